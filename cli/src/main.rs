//! The `antecede` command.

mod analyze;
mod broker;
mod capture;
mod demo;
mod inspect;
mod keys;
mod outputs;
mod view;
mod watch;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Shows which messages raced, on RabbitMQ, NATS and Kafka.
#[derive(Parser)]
#[command(
    name = "antecede",
    version,
    after_help = "Exit codes: 0 success; 1 a finding named by --fail-on; 2 an error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a few agents, two of which race on one key
    Demo(demo::Options),
    /// Decode a stamp, or give the relation of two
    Inspect(inspect::Options),
    /// Observe live traffic and print what races, with no change to any service
    Watch(watch::Options),
    /// Count events, concurrent pairs and findings in logs or in Jaeger
    Analyze(analyze::Options),
    /// Draw logs or traces as a timeline, in one HTML page
    View(view::Options),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The three clients that speak TLS share this one.
    #[allow(deprecated, reason = "the alternative needs a much longer C build")]
    let _ = async_nats::rustls::crypto::ring::default_provider().install_default();
    let mut out = BufWriter::new(io::stdout().lock());
    let result = run(command, &mut out);
    let flushed = out.flush();
    match result.and_then(|code| Ok(flushed.map(|()| code)?)) {
        Ok(code) => code,
        // The reader has what it wanted, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", outputs::plain(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

fn run(command: Command, out: &mut impl Write) -> Result<ExitCode> {
    match command {
        Command::Analyze(options) => return analyze::run(&options, out),
        Command::Demo(options) => demo::run(&options, out)?,
        Command::Inspect(options) => inspect::run(&options, out)?,
        Command::Watch(options) => watch::run(&options, out)?,
        Command::View(options) => view::run(&options, out)?,
    }
    Ok(ExitCode::SUCCESS)
}

//! Antecede beside its alternatives and the bare clients. `docs/performance.md` has the method.

mod amqp;
mod command;
mod fleet;
mod harness;
mod hop;
mod interceptors;
mod kafka;
mod keyed;
mod nats;
mod peers;

use anyhow::Result;
use clap::Parser;

use self::harness::Bench;

/// Prints a ratio for each case; above 1 means that Antecede is faster.
///
/// The broker cases need `integration-tests/stack up`.
#[derive(Parser)]
struct Options {
    /// Print a line of JSON for each case
    #[arg(long)]
    json: bool,
    /// Fewer rounds, and the command's cases only if PREFIX names them
    #[arg(long)]
    quick: bool,
    /// Run only the cases whose names start with this
    #[arg(default_value = "")]
    prefix: String,
}

fn main() -> Result<()> {
    #[allow(
        unsafe_code,
        reason = "the standard variables are the only way to configure `Telemetry::otlp`"
    )]
    for (name, value) in [
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0"),
        ("OTEL_METRICS_EXPORTER", "none"),
    ] {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var(name, value) };
    }
    let Options {
        json,
        quick,
        prefix,
    } = Options::parse();
    let bench = Bench {
        json,
        quick,
        prefix,
        runtime: tokio::runtime::Runtime::new()?,
    };
    hop::run(&bench)?;
    keyed::run(&bench)?;
    interceptors::run(&bench)?;
    nats::run(&bench)?;
    amqp::run(&bench)?;
    kafka::run(&bench)?;
    if !(quick && bench.prefix.is_empty()) {
        command::run(&bench)?;
    }
    Ok(())
}

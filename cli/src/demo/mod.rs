mod stage;
mod story;
mod swarm;

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, Subcommand};

use self::stage::Stage;
use crate::broker::Address;
use crate::outputs::{self, Outputs};

#[derive(Args)]
pub(crate) struct Options {
    /// Use a real broker: amqp://, nats:// or kafka://. Repeat it, and the traffic crosses brokers
    #[arg(long, value_name = "URL", global = true)]
    broker: Vec<String>,
    #[command(flatten)]
    outputs: outputs::Options,
    #[command(subcommand)]
    scenario: Option<Scenario>,
}

#[derive(Subcommand)]
enum Scenario {
    /// Random causal traffic among many agents, with network delays
    Swarm(swarm::Options),
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let addresses = options
        .broker
        .iter()
        .map(|url| Address::parse(url))
        .collect::<Result<Vec<_>>>()?;
    let mut outputs = Outputs::open(&options.outputs)?;
    // In memory, time is simulated: delays cost nothing, and a seed gives the same run.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(addresses.is_empty())
        .build()?;
    runtime.block_on(async {
        let topics = if options.scenario.is_some() {
            swarm::TOPICS
        } else {
            story::TOPICS
        };
        let stage = Stage::set(&addresses, topics).await?;
        let played = match &options.scenario {
            None => story::play(&stage, &mut outputs, out).await,
            Some(Scenario::Swarm(swarm)) => swarm::play(swarm, &stage, &mut outputs, out).await,
        };
        played.and(stage.clear().await)
    })?;
    out.flush()?;
    outputs.finish(&mut io::stderr())
}

//! Agents that publish at random, each message to every other agent.

mod network;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use antecede::{FindingKind, Node, NodeBuilder, NodeId, Ordered, Stamping};
use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use fastrand::Rng;
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt, stream};
use indicatif::ProgressBar;
use tokio::time::{Instant, sleep_until};

use self::network::Network;
use super::Stage;
use crate::broker::{Listener, Received, unordered};
use crate::outputs::{Outputs, json_line};

pub(super) const TOPICS: &[&str] = &["plans", "notes", "results"];
const SCOPE: &str = "swarm";
/// The mean time between two messages of the whole swarm.
const PACE_MICROS: u64 = 2000;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// An agent that knows how much is due gives up after this much silence.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(skip)]
pub(super) struct Options {
    /// How many agents run at a time
    #[arg(long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u32).range(2..=1000))]
    agents: u32,
    /// How many messages they publish in all
    #[arg(long, value_name = "M", default_value_t = 200)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000_000))]
    messages: u32,
    /// How many times an agent restarts, with a new id
    #[arg(long, value_name = "R", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u32).range(..=1_000_000))]
    restarts: u32,
    /// Chooses the traffic and the delays
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Put the messages in one scope, and deliver causes before effects
    #[arg(long)]
    ordered: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
enum Step {
    Publish { topic: usize, key: Option<u32> },
    Restart,
}

#[derive(Default, serde::Serialize)]
struct Tally {
    nodes: u64,
    messages: u64,
    deliveries: u64,
    effects_before_causes: u64,
    unknown_relations: u64,
    findings: std::collections::BTreeMap<FindingKind, u64>,
}

struct Swarm<'a> {
    options: &'a Options,
    stage: &'a Stage,
    builder: &'a dyn Fn(&str) -> NodeBuilder,
    tally: RefCell<Tally>,
    progress: ProgressBar,
}

pub(super) async fn play(
    options: &Options,
    stage: &Stage,
    outputs: &mut Outputs<'_>,
    out: &mut impl Write,
) -> Result<()> {
    let (service, wall, start) = (outputs.service("swarm")?, SystemTime::now(), Instant::now());
    let builder = |name: &str| service(name).time(move || wall + start.elapsed());
    let swarm = Swarm {
        options,
        stage,
        builder: &builder,
        tally: RefCell::default(),
        progress: ProgressBar::new(options.messages.into()),
    };

    let mut random = Rng::with_seed(options.seed);
    let mut agents = Vec::new();
    for (number, script) in scripts(options, &mut random).into_iter().enumerate() {
        agents.push((
            swarm.join(&format!("agent-{}", number + 1)).await?,
            script,
            random.fork(),
        ));
    }
    let start = Instant::now();
    try_join_all(
        agents
            .into_iter()
            .map(|(agent, script, random)| swarm.live(agent, script, start, random)),
    )
    .await?;
    swarm.progress.finish_and_clear();

    let tally = swarm.tally.into_inner();
    if options.json {
        return Ok(json_line(out, &tally)?);
    }
    writeln!(
        out,
        "{} nodes published {} messages, which made {} deliveries.",
        tally.nodes, tally.messages, tally.deliveries
    )?;
    writeln!(
        out,
        "{} deliveries came after one of their own effects.",
        tally.effects_before_causes
    )?;
    let findings: Vec<_> = tally
        .findings
        .iter()
        .map(|(kind, count)| format!("{count} {kind}"))
        .collect();
    writeln!(
        out,
        "Findings, over all nodes: {}. Unknown relations: {}.",
        findings.join(", "),
        tally.unknown_relations
    )?;
    Ok(())
}

/// What each agent does, and when.
fn scripts(options: &Options, random: &mut Rng) -> Vec<Vec<(Duration, Step)>> {
    let mut scripts = vec![Vec::new(); options.agents as usize];
    let length = u64::from(options.messages) * PACE_MICROS;
    for at in 0..options.messages + options.restarts {
        let key = (random.u8(..5) == 0).then(|| random.u32(..4 * options.agents));
        let step = if at < options.messages {
            Step::Publish {
                topic: random.usize(..TOPICS.len()),
                key,
            }
        } else {
            Step::Restart
        };
        let agent = random.usize(..scripts.len());
        scripts[agent].push((Duration::from_micros(random.u64(..length)), step));
    }
    scripts
        .iter_mut()
        .for_each(|script| script.sort_by_key(|&(time, _)| time));
    scripts
}

impl Swarm<'_> {
    async fn join(&self, name: &str) -> Result<(Node, Vec<Listener>)> {
        let node = (self.builder)(name).build()?;
        let listeners =
            try_join_all((0..TOPICS.len()).map(|topic| self.stage.listen(&node, topic))).await?;
        Ok((node, listeners))
    }

    /// Runs one agent through all its restarts.
    async fn live(
        &self,
        mut agent: (Node, Vec<Listener>),
        script: Vec<(Duration, Step)>,
        start: Instant,
        mut random: Rng,
    ) -> Result<()> {
        // Only an agent that never restarts knows how many messages it is due.
        let restarts = script.iter().any(|(_, step)| matches!(step, Step::Restart));
        let due = (!restarts).then(|| u64::from(self.options.messages) - script.len() as u64);
        let mut script = script
            .into_iter()
            .map(|(time, step)| (start + time, step))
            .peekable();
        loop {
            let (node, listeners) = &mut agent;
            let mut inbox = self.inbox(node, listeners, &mut random)?;
            let (mut known, mut heard, mut restarted) = (HashMap::new(), Instant::now(), false);
            let mut delivered = 0;
            while !restarted && (script.peek().is_some() || due != Some(delivered)) {
                let silence = if due.is_some() {
                    PATIENCE
                } else {
                    MAX_WAIT + Duration::from_secs(1)
                };
                let next_step = script.peek().map_or(heard + silence, |&(time, _)| time);
                tokio::select! {
                    biased;
                    message = inbox.next() => {
                        let message = message.context("a broker closed the subscription")??;
                        self.receive(node, &message, &mut known, &mut random);
                        (heard, delivered) = (Instant::now(), delivered + 1);
                    }
                    () = sleep_until(next_step) => match script.next() {
                        Some((_, Step::Publish { topic, key })) => {
                            self.publish(node, topic, key).await?;
                        }
                        Some((_, Step::Restart)) => restarted = true,
                        None => {
                            ensure!(
                                due.is_none(),
                                "{} got {delivered} messages and then none for {PATIENCE:?}",
                                node.name()
                            );
                            break;
                        }
                    },
                }
            }
            drop(inbox);
            self.retire(node);
            if !restarted {
                return Ok(());
            }
            let name = node.name().to_owned();
            agent = self.join(&name).await?;
        }
    }

    fn inbox<'a>(
        &self,
        node: &Node,
        listeners: &'a mut [Listener],
        random: &mut Rng,
    ) -> Result<Pin<Box<dyn Stream<Item = Result<Received>> + 'a>>> {
        let mut sources = listeners
            .iter_mut()
            .map(|listener| Network::new(listener.inbox(), node.id(), random.fork()));
        Ok(match self.options.ordered {
            true => Box::pin(sources.try_fold(
                Ordered::new(node, SCOPE).max_wait(MAX_WAIT),
                Ordered::source,
            )?),
            false => Box::pin(stream::select_all(sources.map(unordered))),
        })
    }

    async fn publish(&self, node: &Node, topic: usize, key: Option<u32>) -> Result<()> {
        self.progress.inc(1);
        let intent = |publisher: antecede::Publisher| {
            let publisher = if self.options.ordered {
                publisher.scope(SCOPE)
            } else {
                publisher
            };
            key.map_or(publisher.clone(), |key| {
                publisher.key(format!("task-{key}"))
            })
        };
        self.stage.publish(node, topic, intent).await
    }

    /// `known` is the latest event of each node that earlier deliveries followed.
    fn receive(
        &self,
        node: &Node,
        message: &Received,
        known: &mut HashMap<NodeId, u64>,
        random: &mut Rng,
    ) {
        let Some(stamp) = message.causality.stamp() else {
            return;
        };
        let is_overtaken = known.get(&stamp.id().node) >= Some(&stamp.id().counter);
        self.tally.borrow_mut().effects_before_causes += u64::from(is_overtaken);
        for event in stamp.clock().iter() {
            let latest = known.entry(event.node).or_default();
            *latest = event.counter.max(*latest);
        }
        if random.u8(..20) == 0 {
            node.event("thinks");
        }
    }

    fn retire(&self, node: &Node) {
        let (stats, mut tally) = (node.stats(), self.tally.borrow_mut());
        tally.nodes += 1;
        tally.messages += stats.published();
        tally.deliveries += stats.stamped;
        tally.unknown_relations += stats.unknown_relations;
        for &kind in FindingKind::ALL {
            *tally.findings.entry(kind).or_default() += stats.findings(kind);
        }
    }
}

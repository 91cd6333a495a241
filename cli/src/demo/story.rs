//! Four agents write a report, and two of them race on it.

use std::io::Write;
use std::time::Duration;

use antecede::{Causality, Node, Publisher, Register, Stamping};
use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;

use super::Stage;
use crate::broker::{Listener, unordered};
use crate::outputs::Outputs;

pub(super) const TOPICS: &[&str] = &["tasks", "facts", "drafts", "reports"];
const TASKS: usize = 0;
const FACTS: usize = 1;
const DRAFTS: usize = 2;
const REPORTS: usize = 3;
const KEY: &str = "report-42";
const PATIENCE: Duration = Duration::from_secs(15);

pub(super) async fn play(
    stage: &Stage,
    outputs: &mut Outputs<'_>,
    out: &mut impl Write,
) -> Result<()> {
    let mut agent = |name: &str| anyhow::Ok(outputs.service(name)?(name).build()?);
    let [planner, researcher, writer, reviewer] = [
        agent("planner")?,
        agent("researcher")?,
        agent("writer")?,
        agent("reviewer")?,
    ];
    let (mut for_researcher, mut for_writer) = (
        stage.listen(&researcher, TASKS).await?,
        stage.listen(&writer, TASKS).await?,
    );
    let (mut facts, mut drafts) = (
        stage.listen(&reviewer, FACTS).await?,
        stage.listen(&reviewer, DRAFTS).await?,
    );
    let mut reports = stage.listen(&planner, REPORTS).await?;

    writeln!(
        out,
        "Four agents work on {KEY}. After each step stands that agent's vector clock:"
    )?;
    writeln!(out, "how many of each agent's events it knows of.\n")?;
    let mut story = Narrator {
        stage,
        cast: [&planner, &researcher, &writer, &reviewer],
        out,
    };

    story.work(&planner, "outlines the report")?;
    story
        .send(&planner, TASKS, "sends the outline", |it| it)
        .await?;
    let researchers_task = story
        .receive(&researcher, &mut for_researcher, "gets the outline")
        .await?;
    let writers_task = story
        .receive(&writer, &mut for_writer, "gets the outline")
        .await?;
    story.work(&researcher, "corrects the figures")?;
    story.work(&writer, "rewrites the summary")?;
    story
        .send(&researcher, FACTS, "sends its version", |it| {
            it.replying_to(&researchers_task)
        })
        .await?;
    story
        .send(&writer, DRAFTS, "sends its version", |it| {
            it.replying_to(&writers_task)
        })
        .await?;
    drop((researchers_task, writers_task));
    let first = story
        .receive(&reviewer, &mut facts, "gets the researcher's version")
        .await?;
    let second = story
        .receive(&reviewer, &mut drafts, "gets the writer's version")
        .await?;

    let conflict = second.conflict().context("the race was not found")?;
    let [written, researched] = [Some(conflict.message()), conflict.other()]
        .map(|seen| seen.map(|it| story.describe(it.stamp().clock())));
    writeln!(
        story.out,
        "\nA conflict on {KEY}: the researcher and the writer raced."
    )?;
    writeln!(
        story.out,
        "  researcher's version  {}",
        researched.unwrap_or_default()
    )?;
    writeln!(
        story.out,
        "  writer's version      {}",
        written.unwrap_or_default()
    )?;
    writeln!(
        story.out,
        "Each clock holds an event that the other lacks, so the two are concurrent: neither was"
    )?;
    writeln!(
        story.out,
        "written knowing the other. Keeping the later one would silently lose the corrected \
         figures.\n"
    )?;

    let mut versions = Register::new();
    for stamp in [&first, &second].into_iter().filter_map(Causality::stamp) {
        versions.apply(stamp, ());
    }
    story.work(
        &reviewer,
        &format!("merges the {} versions", versions.siblings().len()),
    )?;
    story
        .send(&reviewer, REPORTS, "sends the result", |it| {
            it.replying_to(&second).based_on(&versions)
        })
        .await?;
    let report = story
        .receive(&planner, &mut reports, "gets the result")
        .await?;
    ensure!(
        report.findings().is_empty(),
        "the merged report should raise nothing"
    );
    writeln!(
        out,
        "\nThe result is based on both versions, so it supersedes them and the conflict is over."
    )?;
    Ok(())
}

struct Narrator<'a, W> {
    stage: &'a Stage,
    cast: [&'a Node; 4],
    out: &'a mut W,
}

impl<W: Write> Narrator<'_, W> {
    fn work(&mut self, agent: &Node, what: &str) -> Result<()> {
        agent.event(what);
        self.tell(agent, what, "")
    }

    async fn send(
        &mut self,
        agent: &Node,
        topic: usize,
        what: &str,
        intent: impl FnOnce(Publisher) -> Publisher,
    ) -> Result<()> {
        self.stage
            .publish(agent, topic, |publisher| intent(publisher.key(KEY)))
            .await?;
        let broker = self.stage.broker_name(topic);
        self.tell(
            agent,
            what,
            &if broker == "memory" {
                String::new()
            } else {
                format!("  over {broker}")
            },
        )
    }

    async fn receive(
        &mut self,
        agent: &Node,
        listener: &mut Listener,
        what: &str,
    ) -> Result<Causality> {
        let next = tokio::time::timeout(PATIENCE, unordered(listener.inbox()).next()).await;
        let message = next
            .ok()
            .flatten()
            .with_context(|| format!("the {} got no message in {PATIENCE:?}", agent.name()))??;
        self.tell(agent, what, "")?;
        Ok(message.causality)
    }

    fn tell(&mut self, agent: &Node, what: &str, suffix: &str) -> Result<()> {
        let clock = self.describe(&agent.clock());
        writeln!(self.out, "  {:11} {what:30} {clock}{suffix}", agent.name())?;
        Ok(self.out.flush()?)
    }

    fn describe(&self, clock: &antecede::Clock) -> String {
        clock.describe(|id| {
            self.cast
                .iter()
                .find(|agent| agent.id() == id)
                .map(|agent| agent.name())
        })
    }
}

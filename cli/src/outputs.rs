//! Where a run's events go, and how others' text is printed.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use antecede::{EventLog, Node, NodeBuilder, Telemetry};
use anyhow::{Context, Result};
use clap::Args;

use crate::view;

const FLUSH_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Export spans to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, value_name = "URL", global = true)]
    otlp: Option<String>,
    /// Write DIR/events.jsonl and DIR/timeline.html
    #[arg(long, value_name = "DIR", global = true)]
    out: Option<PathBuf>,
}

pub(crate) struct Outputs<'a> {
    options: &'a Options,
    log: Option<EventLog>,
    telemetry: Vec<Telemetry>,
}

impl<'a> Outputs<'a> {
    pub(crate) fn open(options: &'a Options) -> Result<Self> {
        let create = |dir: &PathBuf| {
            let file =
                fs::create_dir_all(dir).and_then(|()| File::create(dir.join("events.jsonl")));
            file.map(EventLog::new)
                .with_context(|| format!("cannot write to {}", dir.display()))
        };
        Ok(Self {
            options,
            log: options.out.as_ref().map(create).transpose()?,
            telemetry: Vec::new(),
        })
    }

    /// Makes the nodes of one service, as Jaeger will list it.
    pub(crate) fn service(
        &mut self,
        service: &str,
    ) -> Result<impl Fn(&str) -> NodeBuilder + use<>> {
        let telemetry = self
            .options
            .otlp
            .as_ref()
            .map(|url| Telemetry::otlp_to(service, url))
            .transpose()?;
        self.telemetry.extend(telemetry.clone());
        let log = self.log.clone();
        Ok(move |name: &str| {
            let builder = log
                .iter()
                .cloned()
                .fold(Node::builder(name), NodeBuilder::hook);
            telemetry
                .iter()
                .cloned()
                .fold(builder, NodeBuilder::telemetry)
        })
    }

    /// Writes everything out, and says where it is.
    pub(crate) fn finish(self, notes: &mut impl Write) -> Result<()> {
        if let Some((log, dir)) = self.log.zip(self.options.out.as_ref()) {
            let (events, page) = (dir.join("events.jsonl"), dir.join("timeline.html"));
            log.flush()
                .with_context(|| format!("cannot write {}", events.display()))?;
            if fs::metadata(&events)?.len() > 0 && view::draw_log(&events, &page)? {
                writeln!(
                    notes,
                    "Events are in {}, and their timeline in {}.",
                    events.display(),
                    page.display()
                )?;
            } else {
                writeln!(
                    notes,
                    "Events are in {}. There are none to draw, or too many.",
                    events.display()
                )?;
            }
        }
        for telemetry in &self.telemetry {
            telemetry
                .flush(FLUSH_DEADLINE)
                .context("is an OTLP/HTTP collector listening at the --otlp URL?")?;
        }
        if !self.telemetry.is_empty() {
            writeln!(
                notes,
                "Spans are exported. In Jaeger, search for the tag antecede.finding=conflict."
            )?;
        }
        Ok(())
    }
}

/// Escapes what a terminal would act on.
pub(crate) fn plain(text: &str) -> String {
    let is_plain = |c: char| matches!(c, '"' | '\'' | '\\');
    text.chars()
        .map(|c| {
            if is_plain(c) {
                c.to_string()
            } else {
                c.escape_debug().to_string()
            }
        })
        .collect()
}

/// One line of JSON. The error stays an `io::Error`, so that a closed pipe is recognised.
pub(crate) fn json_line(
    out: &mut impl Write,
    value: &impl serde::Serialize,
) -> std::io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

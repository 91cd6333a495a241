use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use antecede::{Evidence, FindingKind, NodeId};
use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use crate::capture::{Capture, Conflict, Dot, Found, Sources, shiviz};
use crate::outputs::{json_line, plain};

/// Findings listed of each kind; the counts are always whole.
const LISTED_AS_TEXT: usize = 10;
const LISTED_AS_JSON: usize = 10_000;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    sources: Sources,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 1 if there is a finding of one of these kinds, or a source may be cut short
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = kinds())]
    fail_on: Vec<FindingKind>,
    /// Also exit with 1 if some writes could not be compared
    #[arg(long)]
    fail_on_unknown: bool,
    /// Leave out the conflicts that a later write settled, by having read both sides
    #[arg(long)]
    unsettled: bool,
    /// Report only the findings on this key
    #[arg(long)]
    key: Option<String>,
    /// Also write the events as a log that ShiViz accepts
    #[arg(long, value_name = "FILE")]
    shiviz: Option<PathBuf>,
}

fn kinds() -> impl TypedValueParser<Value = FindingKind> {
    PossibleValuesParser::new(FindingKind::ALL.iter().map(|kind| kind.as_str()))
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

#[derive(Serialize)]
struct Report<'a> {
    events: usize,
    nodes: usize,
    /// Events known only from the records of others. They count in findings, and in nothing above.
    inferred_events: usize,
    concurrent_pairs: u64,
    /// If false, `concurrent_pairs` is an upper bound.
    exact: bool,
    /// Comparisons of writes that were left open. Each could have been a conflict.
    unknown: u64,
    /// Deliveries without a stamp, by destination.
    unstamped: BTreeMap<&'a str, u64>,
    /// Stamps that are taken to be of transactions which did not commit.
    never_sent: usize,
    /// What may be missing from the sources. A finding could be among it.
    omissions: &'a [String],
    finding_counts: BTreeMap<FindingKind, usize>,
    findings: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    kind: FindingKind,
    key: Option<&'a str>,
    evidence: Option<Evidence>,
    settled: bool,
    message: Named<'a>,
    other: Option<Named<'a>>,
    delivery: Option<Named<'a>>,
}

#[derive(Serialize)]
struct Named<'a> {
    node: String,
    id: Option<NodeId>,
    counter: u64,
    destination: Option<&'a str>,
    trace_id: Option<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode> {
    let capture = options.sources.read()?;
    if let Some(path) = &options.shiviz {
        let written = File::create(path)
            .map_err(Into::into)
            .and_then(|file| shiviz::export(&capture, &mut BufWriter::new(file)));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let report = Report::of(&capture, options)?;
    let has_failing = options
        .fail_on
        .iter()
        .any(|kind| report.finding_counts[kind] > 0);
    let is_gate = options.fail_on_unknown || !options.fail_on.is_empty();
    let code = u8::from(
        has_failing
            || options.fail_on_unknown && report.unknown > 0
            || is_gate && !report.omissions.is_empty(),
    );
    let printed = if options.json {
        json_line(out, &report)
    } else {
        report.print(out)
    };
    // A gate must fail even if nobody reads the report.
    match printed.and_then(|()| out.flush()) {
        Err(error) if code == 0 => Err(error.into()),
        _ => Ok(code.into()),
    }
}

impl<'a> Report<'a> {
    fn of(capture: &'a Capture, options: &Options) -> Result<Self> {
        let listed = if options.json {
            LISTED_AS_JSON
        } else {
            LISTED_AS_TEXT
        };
        let is_wanted = |found: &&Found| {
            !(options.unsettled && conflict(capture, found).is_settled)
                && options
                    .key
                    .as_deref()
                    .is_none_or(|key| key_of(capture, found) == Some(key))
        };
        let of_kind = |kind| {
            capture
                .findings
                .iter()
                .filter(move |found| found.kind == kind)
                .filter(is_wanted)
        };
        let has_record = |lane: &&crate::capture::Lane| {
            lane.events
                .iter()
                .any(|&event| capture.events[event].is_recorded)
        };
        Ok(Self {
            events: capture
                .events
                .iter()
                .filter(|event| event.is_recorded)
                .count(),
            inferred_events: capture
                .events
                .iter()
                .filter(|event| !event.is_recorded)
                .count(),
            nodes: capture.lanes.iter().filter(has_record).count(),
            concurrent_pairs: capture.concurrent_pairs()?,
            exact: capture.is_exact(),
            unknown: capture.unknown,
            unstamped: capture
                .unstamped
                .iter()
                .map(|(&to, &count)| (capture.text(to).unwrap_or_default(), count))
                .collect(),
            never_sent: capture.never_sent,
            omissions: &capture.omissions,
            finding_counts: FindingKind::ALL
                .iter()
                .map(|&kind| (kind, of_kind(kind).count()))
                .collect(),
            findings: FindingKind::ALL
                .iter()
                .flat_map(|&kind| of_kind(kind).take(listed))
                .map(|found| Listed::of(capture, found))
                .collect(),
        })
    }

    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        let share = 200.0 * self.concurrent_pairs as f64
            / (self.events as f64 * (self.events as f64 - 1.0)).max(1.0);
        let inferred = Some(self.inferred_events)
            .filter(|&count| count > 0)
            .map(|count| format!(" (and {count} known only from others' records, not counted)"));
        writeln!(
            out,
            "events            {}{}\nnodes             {}",
            self.events,
            inferred.unwrap_or_default(),
            self.nodes
        )?;
        write!(
            out,
            "concurrent pairs  {} ({share:.1}% of all pairs)",
            self.concurrent_pairs
        )?;
        writeln!(
            out,
            "{}",
            if self.exact {
                ""
            } else {
                ", at most: events are missing and clocks have forgotten"
            }
        )?;
        let counts = self.finding_counts.iter().filter(|(_, count)| **count > 0);
        let summary: Vec<_> = counts
            .clone()
            .map(|(kind, count)| format!("{count} {kind}"))
            .collect();
        writeln!(
            out,
            "findings          {}",
            if summary.is_empty() {
                "none".to_owned()
            } else {
                summary.join(", ")
            }
        )?;
        self.print_doubts(out)?;
        for (&kind, &count) in counts {
            writeln!(out)?;
            for finding in self.findings.iter().filter(|finding| finding.kind == kind) {
                writeln!(out, "{}", plain(&finding.sentence()))?;
            }
            if count > LISTED_AS_TEXT {
                writeln!(
                    out,
                    "… and {} more; --json lists them",
                    count - LISTED_AS_TEXT
                )?;
            }
        }
        Ok(())
    }

    /// Says what was not judged, so that a clean report claims no more than it can.
    fn print_doubts(&self, out: &mut impl Write) -> std::io::Result<()> {
        if !self.omissions.is_empty() {
            writeln!(
                out,
                "incomplete        some events may be missing; see the warnings"
            )?;
        }
        if self.unknown > 0 {
            writeln!(
                out,
                "unknown           {} pairs of writes may or may not have raced",
                self.unknown
            )?;
        }
        for (destination, count) in self.unstamped.iter().take(LISTED_AS_TEXT) {
            writeln!(
                out,
                "unstamped         {count} deliveries on {}",
                plain(destination)
            )?;
        }
        if self.never_sent > 0 {
            writeln!(
                out,
                "never sent        {} stamps, which are taken as rolled back",
                self.never_sent
            )?;
        }
        Ok(())
    }
}

impl<'a> Listed<'a> {
    fn of(capture: &'a Capture, found: &Found) -> Self {
        let event = |dot: Dot| capture.find(dot).map(|at| &capture.events[at]);
        let named = |dot: Dot| Named {
            node: capture.name(dot.lane()),
            id: capture.lanes[dot.lane()].id,
            counter: dot.counter(),
            destination: event(dot).and_then(|event| capture.text(event.destination)),
            trace_id: event(dot)
                .and_then(|event| event.trace)
                .map(|trace| trace.trace_id()),
        };
        let Conflict {
            evidence,
            is_settled,
        } = conflict(capture, found);
        Self {
            kind: found.kind,
            key: key_of(capture, found),
            evidence,
            settled: is_settled,
            message: named(found.message),
            other: found.other.map(named),
            delivery: found.at.map(named),
        }
    }

    fn sentence(&self) -> String {
        let is_namesake =
            |other: &Named<'_>| other.node == self.message.node && other.id != self.message.id;
        let has_namesake = self.other.as_ref().is_some_and(is_namesake);
        let name = |it: &Named<'_>| {
            let replica = it
                .id
                .filter(|_| has_namesake)
                .map(|id| format!("#{}", id.short()));
            let destination = it.destination.map(|to| format!(" on {to}"));
            let [replica, destination] = [replica, destination].map(Option::unwrap_or_default);
            format!("{}{replica}:{}{destination}", it.node, it.counter)
        };
        let evidence = match self.evidence {
            Some(Evidence::Basis) => "; a basis shows a stale read",
            Some(Evidence::Overlapped) => "; they overlapped, or came too close together to tell",
            Some(_) => "; they were unaware of each other",
            None => "",
        };
        let link = match self.kind {
            FindingKind::Late => "came after",
            FindingKind::Gap => "was released without",
            _ => "and",
        };
        let key = self
            .key
            .map(|key| format!(" on key {key:?}"))
            .unwrap_or_default();
        let other = self
            .other
            .as_ref()
            .map(|other| format!(" {link} {}", name(other)))
            .unwrap_or_default();
        let receiver = self
            .delivery
            .as_ref()
            .map(|at| format!(", at {}", at.node))
            .unwrap_or_default();
        let settled = if self.settled {
            " (settled by a later write)"
        } else {
            ""
        };
        format!(
            "{}{key}: {}{other}{receiver}{evidence}{settled}",
            self.kind,
            name(&self.message)
        )
    }
}

fn conflict(capture: &Capture, found: &Found) -> Conflict {
    capture.conflicts.get(found).copied().unwrap_or_default()
}

fn key_of<'a>(capture: &'a Capture, found: &Found) -> Option<&'a str> {
    capture.text(capture.events[capture.find(found.message)?].key)
}

//! Reads what `antecede::EventLog` writes.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use antecede::{EventId, EventKind, Evidence, FindingKind, Stamp};
use antecede_core::stamp::View;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Borrowed, Capture, Details, Found};
use crate::outputs::plain;

/// Two stamps of the largest size, with room to spare.
const MAX_LINE: u64 = 1 << 20;

/// Fields that it doesn't know are left for later releases.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    stamp: Cow<'a, str>,
    #[serde(borrow)]
    from: Option<Borrowed<'a>>,
    #[serde(borrow)]
    label: Option<Borrowed<'a>>,
    #[serde(borrow)]
    destination: Option<Borrowed<'a>>,
    #[serde(borrow)]
    key: Option<Borrowed<'a>>,
    #[serde(borrow)]
    traceparent: Option<Borrowed<'a>>,
    #[serde(default)]
    findings: Vec<Finding>,
    #[serde(default)]
    relayed: bool,
}

#[derive(Deserialize)]
struct Finding {
    kind: FindingKind,
    other: Option<EventId>,
    #[serde(default)]
    missing: Vec<EventId>,
    evidence: Option<Evidence>,
    echo_of: Option<IgnoredAny>,
}

pub(super) fn read(name: &str, mut reader: impl BufRead, capture: &mut Capture) -> Result<()> {
    let (mut line, mut has_begun, mut cut) = (Vec::new(), false, None);
    for number in 1_u64.. {
        line.clear();
        if reader
            .by_ref()
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
            .with_context(|| format!("cannot read {name}"))?
            == 0
        {
            break;
        }
        ensure!(
            (line.len() as u64) < MAX_LINE,
            "{name}:{number}: the line is over 1 MiB"
        );
        let lines = match str::from_utf8(&line) {
            Err(_) if is_cut(line.trim_ascii()) => "{",
            lines => lines.with_context(|| format!("{name}:{number}: the line is not UTF-8"))?,
        };
        // JSON holds no bare CR, so one can only end a line.
        for text in lines.split('\r').map(str::trim) {
            let is_title = !has_begun && !text.contains(['{', '}']);
            if text.is_empty() || text.starts_with('#') || is_title {
                continue;
            }
            has_begun = true;
            // The log went on after a restart, so events before that are missing.
            if let Some(cut) = cut.take() {
                let omission = format!("{name}:{cut}: the log was cut here, and began again");
                capture.omissions.push(omission);
            }
            match add(text, capture) {
                Err(_) if is_cut(text.as_bytes()) => cut = Some(number),
                added => added.with_context(|| format!("{name}:{number}"))?,
            }
        }
    }
    if let Some(cut) = cut {
        eprintln!("warning: {}:{cut}: the last line is cut short", plain(name));
    }
    Ok(())
}

/// Whether a line is the start of an event, as a crash or a full disk leaves it.
fn is_cut(line: &[u8]) -> bool {
    line.starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(line).is_err_and(|it| it.is_eof())
}

fn add(text: &str, capture: &mut Capture) -> Result<()> {
    let line: Line<'_> = serde_json::from_str(text).map_err(|error| {
        // The position would say "line 1".
        let cause = error.to_string();
        anyhow!(
            "not an event: {}, at column {}",
            cause
                .rsplit_once(" at line")
                .map_or(&*cause, |(cause, _)| cause),
            error.column()
        )
    })?;
    let stamp: Stamp = line.stamp.trim().parse().context("bad `stamp`")?;
    let kind = match line.kind.trim() {
        kind if kind.eq_ignore_ascii_case("deliver") => EventKind::Deliver,
        kind if kind.eq_ignore_ascii_case("publish") => EventKind::Publish,
        kind if kind.eq_ignore_ascii_case("local") => EventKind::Local,
        kind if kind.eq_ignore_ascii_case("unsent") => {
            let dot = capture.dot(stamp.id())?;
            capture.writes.unsent.insert(dot);
            return Ok(());
        }
        kind => bail!("unknown `kind` {kind:?}: it is local, publish, deliver or unsent"),
    };

    let [label, destination, key, traceparent, from] = [
        &line.label,
        &line.destination,
        &line.key,
        &line.traceparent,
        &line.from,
    ]
    .map(|field| field.as_ref().map(|it| &*it.0));
    let details = Details {
        label,
        destination,
        key,
        trace: traceparent.and_then(|text| text.parse().ok()),
        is_first_hand: true,
    };
    let hearsay = Details {
        label: None,
        is_first_hand: false,
        ..details
    };
    if line.relayed {
        let dot = capture.add(&stamp, kind, hearsay)?.dot;
        capture.writes.hear(dot);
        return Ok(());
    }
    let from = from
        .map(|text| text.trim().parse::<Stamp>().context("bad `from`"))
        .transpose()?;
    let message = match &from {
        Some(from) => Some(capture.add(from, EventKind::Publish, hearsay)?.dot),
        None => None,
    };
    let event = capture.add(&stamp, kind, details)?;
    event.kind = Some(kind);
    event.is_recorded = true;
    event.from = message;
    let (at, destination_text) = (event.dot, event.destination);

    // Version 0.1 logged no relays, so its stamps cannot be told from those that were sent.
    let is_stored =
        destination.is_none() && stamp.key().is_some() && View::from(&stamp).has_account();
    match (kind, from.zip(message)) {
        (EventKind::Publish, _) if is_stored => _ = capture.writes.stored.insert(at),
        (EventKind::Deliver, None) => *capture.unstamped.entry(destination_text).or_default() += 1,
        (_, Some((from, message))) => {
            capture.delivered(&from, stamp.id().node, View::from(&stamp).date())?;
            for finding in line
                .findings
                .iter()
                .filter(|finding| finding.echo_of.is_none())
            {
                let other = finding.other.or(finding.missing.first().copied());
                let other = other.map(|id| capture.dot(id)).transpose()?;
                let found = Found {
                    kind: finding.kind,
                    message,
                    other,
                    at: Some(at),
                };
                capture.report(found, finding.evidence);
            }
        }
        _ => {}
    }
    Ok(())
}

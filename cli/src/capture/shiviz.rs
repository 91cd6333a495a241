//! Reads GoVector and ShiViz logs, and writes one that ShiViz accepts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};
use serde::de::{Deserializer, MapAccess, Visitor};

use super::{Capture, Dot, Lane};

/// GoVector's pattern, which is also the one that exports declare.
const GOVECTOR: &str = r"(?<host>\S*) (?<clock>{.*})\n(?<event>.*)";

pub(super) fn read(
    name: &str,
    mut text: Vec<u8>,
    pattern: Option<&str>,
    capture: &mut Capture,
) -> Result<()> {
    unify_line_ends(&mut text);
    // A file made for upload to ShiViz has its pattern on the first line.
    let first = text
        .split(|&byte| byte == b'\n')
        .find(|line| !line.is_empty())
        .unwrap_or_default();
    let declared = str::from_utf8(first)
        .ok()
        .filter(|line| line.contains("(?<host>"));
    let start = declared.map_or(0, |line| {
        line.as_ptr().addr() - text.as_ptr().addr() + line.len()
    });
    let place = |at: &[u8]| {
        format!(
            "{name}:{}",
            1 + text[..at.as_ptr().addr() - text.as_ptr().addr()]
                .iter()
                .filter(|&&it| it == b'\n')
                .count()
        )
    };

    let mut count = 0;
    let mut add = |host: &[u8], clock: &[u8], event: &[u8]| {
        count += 1;
        add_event(
            &String::from_utf8_lossy(host),
            clock,
            &String::from_utf8_lossy(event),
            capture,
        )
        .with_context(|| place(clock))
    };
    match pattern.or(declared).filter(|&pattern| pattern != GOVECTOR) {
        // Line by line, so that a damaged clock is an error and not text that fails to match.
        None => {
            let mut lines = text[start..]
                .split(|&byte| byte == b'\n')
                .filter(|line| !line.is_empty())
                .peekable();
            while let Some(line) = lines.next() {
                if let Some((host, clock)) = split_clock_line(line) {
                    add(
                        host,
                        clock,
                        lines
                            .next_if(|next| split_clock_line(next).is_none())
                            .unwrap_or_default(),
                    )?;
                }
            }
        }
        Some(pattern) => {
            for found in compile(pattern)?.captures_iter(&text[start..]) {
                let group = |name| {
                    found
                        .name(name)
                        .map_or(&text[start + found.get_match().start()..][..0], |it| {
                            it.as_bytes()
                        })
                };
                add(group("host"), group("clock"), group("event"))?;
            }
        }
    }
    ensure!(
        count > 0,
        "{name}: no events: it is not an event log or Jaeger's JSON, and no line fits the \
         pattern (see --pattern)"
    );
    Ok(())
}

/// Makes CRLF and CR into LF, and drops spaces at the ends of lines.
fn unify_line_ends(text: &mut Vec<u8>) {
    let ends = Regex::new(r"[ \t]*\r\n?|[ \t]+\n").expect("a fixed pattern");
    if let Cow::Owned(unified) = ends.replace_all(text, b"\n") {
        *text = unified;
    }
}

/// `host {"host":1}`, or the start of one. An event's own text may hold JSON too, so the clock
/// must name its host, unless it is cut short.
fn split_clock_line(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.trim_ascii_start();
    let (host, clock) = line.split_at(line.iter().position(u8::is_ascii_whitespace)?);
    let clock = clock.trim_ascii_start();
    let is_counters = || {
        clock.split(|&byte| byte == b':').nth(1).is_none_or(|rest| {
            rest.trim_ascii_start()
                .first()
                .is_none_or(u8::is_ascii_digit)
        })
    };
    let names_host = || clock.split(|&byte| byte == b'"').any(|name| name == host);
    (clock.starts_with(b"{") && (names_host() || !clock.ends_with(b"}") && is_counters()))
        .then_some((host, clock))
}

/// ShiViz's patterns are JavaScript's, where a brace that counts nothing is just a brace.
fn compile(pattern: &str) -> Result<Regex> {
    let tokens = regex::Regex::new(r"\\.|\{\d+(,\d*)?\}|[{}]").expect("a fixed pattern");
    let escaped = tokens.replace_all(pattern, |token: &regex::Captures<'_>| match &token[0] {
        brace @ ("{" | "}") => format!(r"\{brace}"),
        other => other.to_owned(),
    });
    let regex = RegexBuilder::new(&escaped)
        .unicode(false)
        .multi_line(true)
        .build();
    let regex = regex.map_err(|error| {
        anyhow!(
            "the pattern cannot be used: {}",
            error
                .to_string()
                .rsplit("error: ")
                .next()
                .unwrap_or_default()
        )
    })?;
    for group in ["host", "clock", "event"] {
        ensure!(
            regex.capture_names().any(|name| name == Some(group)),
            "the pattern has no group (?<{group}>…)"
        );
    }
    Ok(regex)
}

fn add_event(host: &str, clock: &[u8], text: &str, capture: &mut Capture) -> Result<()> {
    let (start, lane) = (capture.clocks.len(), capture.host(host));
    let clock = String::from_utf8_lossy(clock);
    let mut json = serde_json::Deserializer::from_str(&clock);
    let parsed = json
        .deserialize_map(Entries(capture))
        .and_then(|()| json.end());
    parsed.map_err(|error| {
        anyhow!(
            "the clock is not a JSON object of counters: {}",
            error.to_string().replace("line 1 ", "its ")
        )
    })?;
    let own = capture.clocks[start..]
        .iter()
        .find(|dot| dot.lane() == lane);
    let dot = *own.with_context(|| format!("the clock has no entry for its own host {host:?}"))?;

    if let Some(known) = capture.find(dot) {
        if capture.clock(&capture.events[known]) != &capture.clocks[start..] {
            bail!(
                "{host:?} has two different events numbered {}; if the log holds several runs, \
                 split it",
                dot.counter()
            );
        }
        capture.clocks.truncate(start);
        return Ok(());
    }
    let label = capture.store(text.trim());
    let event = capture.push(dot, start);
    (event.is_recorded, event.label) = (true, label);
    Ok(())
}

impl Capture {
    fn host(&mut self, name: &str) -> usize {
        self.lane_by_host.get(name).copied().unwrap_or_else(|| {
            self.lane_by_host.insert(name.into(), self.lanes.len());
            self.lanes.push(Lane {
                name: name.to_owned(),
                ..Lane::default()
            });
            self.lanes.len() - 1
        })
    }
}

/// Pushes a clock's entries as they are read.
struct Entries<'a>(&'a mut Capture);

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((super::Borrowed(host), counter)) = map.next_entry::<_, u64>()? {
            if counter > 0 {
                let dot =
                    Dot::new(self.0.host(&host), counter).map_err(serde::de::Error::custom)?;
                self.0.clocks.push(dot);
            }
        }
        Ok(())
    }
}

/// ShiViz refuses gaps in a host's counters, so events are renumbered by their places in lanes.
pub(crate) fn export(capture: &Capture, out: &mut impl Write) -> Result<()> {
    let one_word = |text: &str| text.replace(|c: char| c.is_whitespace() || c.is_control(), "_");
    let mut hosts: Vec<_> = (0..capture.lanes.len())
        .map(|lane| one_word(&capture.name(lane)))
        .collect();
    let mut uses = BTreeMap::<String, usize>::new();
    hosts
        .iter()
        .for_each(|host| *uses.entry(host.clone()).or_default() += 1);
    for (lane, host) in hosts
        .iter_mut()
        .enumerate()
        .filter(|(_, host)| uses[&**host] > 1 || host.is_empty())
    {
        *host = format!(
            "{host}#{}",
            capture.lanes[lane]
                .id
                .map_or(lane.to_string(), |id| id.to_string())
        );
    }

    writeln!(out, "{GOVECTOR}\n")?;
    for (lane, host) in capture.lanes.iter().zip(&hosts) {
        // Carried along the lane, to give back what a clock has forgotten.
        let mut known = BTreeMap::new();
        for event in lane.events.iter().map(|&event| &capture.events[event]) {
            for (dot, rank) in capture
                .clock(event)
                .iter()
                .map(|&dot| (dot, capture.rank(dot)))
                .filter(|&(_, rank)| rank > 0)
            {
                let latest = known.entry(hosts[dot.lane()].as_str()).or_default();
                *latest = rank.max(*latest);
            }
            let kind = event.kind.map(|kind| format!("{kind:?}").to_lowercase());
            let words = [
                kind.as_deref(),
                capture.text(event.label),
                capture.text(event.destination),
                capture.text(event.key),
            ];
            let text = words
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ")
                .replace(['\n', '\r', '\u{2028}', '\u{2029}'], " ");
            writeln!(
                out,
                "{host} {}\n{}",
                serde_json::to_string(&known)?,
                if text.is_empty() { "event" } else { &text }
            )?;
        }
    }
    Ok(out.flush()?)
}

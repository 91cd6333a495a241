//! What a span says of messages and findings.
//!
//! Spans hold the stamps of messages, so those are the recorded events. A delivery has only its
//! counter and its message, which is enough to draw it.

use std::time::Duration;

use antecede::{EventId, EventKind, FindingKind, Stamp, TraceParent};
use antecede_core::clock::Date;
use antecede_core::stamp::View;
use anyhow::{Context, Result};
use serde_json::Value;

use crate::capture::{Capture, Details, Dot, Found};

pub(super) struct Span {
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) start_micros: Option<u64>,
    pub(super) tags: Vec<Tag>,
}

#[derive(PartialEq)]
pub(super) struct Tag {
    key: String,
    value: String,
}

impl Tag {
    /// A value of any type is kept as text, which is how Jaeger's search compares it.
    pub(super) fn new(key: String, value: Value) -> Self {
        let value = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        Self { key, value }
    }
}

impl Span {
    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        Some(&self.tags.iter().find(|tag| tag.key == key)?.value)
    }

    pub(super) fn add_from(&self, source: &str, capture: &mut Capture) -> Result<()> {
        self.add(capture)
            .with_context(|| format!("{source}: span {}", self.id))
    }

    fn add(&self, capture: &mut Capture) -> Result<()> {
        let key = self.tag("antecede.key");
        let trace = |id: &str| {
            format!("00-{id:0>32}-{:0>16}-01", self.id)
                .parse::<TraceParent>()
                .ok()
        };
        if let Some(kind) = self.tag("antecede.finding") {
            let kind = FindingKind::ALL.iter().find(|it| it.as_str() == kind);
            let [message, other] = ["message", "other"].map(|role| {
                let tag = |field| self.tag(&format!("antecede.{role}.{field}"));
                let details = Details {
                    destination: tag("destination"),
                    key,
                    trace: tag("trace_id").and_then(trace),
                    ..Details::default()
                };
                match tag("stamp") {
                    Some(stamp) => add_message(&stamp.parse()?, None, details, capture).map(Some),
                    None => tag("id")
                        .map(|id| event(id, tag("sender"), capture))
                        .transpose(),
                }
            });
            if let (Some(&kind), Some(message), other) = (kind, message?, other?) {
                let evidence = self.tag("antecede.finding.evidence");
                let evidence = evidence.and_then(|word| serde_json::from_value(word.into()).ok());
                capture.report(
                    Found {
                        kind,
                        message,
                        other,
                        at: None,
                    },
                    evidence,
                );
            }
            return Ok(());
        }

        let Some(stamp) = self.tag("antecede.stamp") else {
            return Ok(());
        };
        let details = Details {
            destination: self.tag("messaging.destination.name"),
            key,
            trace: trace(&self.trace),
            ..Details::default()
        };
        let sender = self
            .tag("antecede.node")
            .filter(|_| self.tag("antecede.event").is_none());
        let stamp: Stamp = stamp.parse()?;
        let message = add_message(&stamp, sender, details, capture)?;
        if self.tag("error.type").is_some() {
            capture.writes.unsent.insert(message);
        }
        if let Some(id) = self.tag("antecede.event") {
            let date = self
                .start_micros
                .map(|micros| Date::after_epoch(Duration::from_micros(micros)));
            capture.delivered(
                &stamp,
                event_id(id)?.node,
                date.unwrap_or(View::from(&stamp).date()),
            )?;
            add_delivery(
                event(id, self.tag("antecede.node"), capture)?,
                message,
                details.trace,
                capture,
            );
        }
        Ok(())
    }
}

/// `sender` is the node of a send span, which for a relay is not the stamp's.
fn add_message(
    stamp: &Stamp,
    sender: Option<&str>,
    details: Details<'_>,
    capture: &mut Capture,
) -> Result<Dot> {
    let event = capture.add(
        stamp,
        EventKind::Publish,
        Details {
            is_first_hand: sender == Some(stamp.name()),
            ..details
        },
    )?;
    event.is_recorded = true;
    Ok(event.dot)
}

/// Its clock is what the span proves: the message's, and its own counter.
fn add_delivery(dot: Dot, message: Dot, trace: Option<TraceParent>, capture: &mut Capture) {
    let (None, Some(sent)) = (capture.find(dot), capture.find(message)) else {
        return;
    };
    let sent = &capture.events[sent];
    let (destination, key, start) = (sent.destination, sent.key, capture.clocks.len());
    let clock: Vec<_> = capture
        .clock(sent)
        .iter()
        .copied()
        .filter(|entry| entry.lane() != dot.lane())
        .chain([dot])
        .collect();
    capture.clocks.extend(clock);
    let event = capture.push(dot, start);
    (event.kind, event.from, event.trace) = (Some(EventKind::Deliver), Some(message), trace);
    // What its node knew before is not in the span.
    (event.destination, event.key, event.has_forgotten) = (destination, key, true);
}

fn event_id(text: &str) -> Result<EventId> {
    let (node, counter) = text
        .split_once(':')
        .context("an event's id is node:counter")?;
    Ok(EventId {
        node: node.parse()?,
        counter: counter.parse()?,
    })
}

fn event(id: &str, name: Option<&str>, capture: &mut Capture) -> Result<Dot> {
    let dot = capture.dot(event_id(id)?)?;
    capture.name_lane(dot, name.unwrap_or_default());
    Ok(dot)
}

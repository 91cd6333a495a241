//! Reads Jaeger's query API, and its JSON download, which has the same shape.
//!
//! Spans hold the stamps of messages, so those are the recorded events. A delivery has only its
//! counter and its message, which is enough to draw it.

use std::time::{Duration, SystemTime};

use antecede::{EventId, EventKind, FindingKind, Stamp, TraceParent};
use antecede_core::clock::Date;
use antecede_core::stamp::View;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{Capture, Details, Dot, Found};

const MAX_TRACES: usize = 5000;
const LOOKBACK: Duration = Duration::from_secs(24 * 3600);
const MAX_RESPONSE: u64 = 2 << 30;

#[derive(Deserialize)]
struct Response<T> {
    data: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct Trace {
    spans: Vec<Span>,
}

#[derive(Deserialize)]
struct Span {
    #[serde(rename = "traceID")]
    trace: String,
    #[serde(rename = "spanID")]
    id: String,
    /// In microseconds.
    #[serde(rename = "startTime")]
    start: Option<u64>,
    tags: Option<Vec<Tag>>,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    value: Value,
}

/// Where Jaeger's UI is, without credentials, given any of its URLs.
pub(crate) fn root(url: &str) -> Result<String> {
    let url = Url::parse(url).context("the Jaeger URL is malformed")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "a Jaeger URL starts with http:// or https://"
    );
    let end = ["/api/", "/trace/", "/search"]
        .iter()
        .filter_map(|page| url.path().find(page))
        .min();
    Ok(format!(
        "{}{}",
        url.origin().ascii_serialization(),
        url.path()[..end.unwrap_or(url.path().len())].trim_end_matches('/')
    ))
}

pub(super) fn fetch(source: &str, capture: &mut Capture) -> Result<()> {
    let (root, url) = (root(source)?, Url::parse(source)?);
    let config = ureq::Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(5)))
        .timeout_global(Some(Duration::from_secs(120)));
    let agent = ureq::Agent::new_with_config(config.build());
    let get = |path: &str, query: &[(String, String)]| {
        let mut target = Url::parse_with_params(&format!("{root}/api/{path}"), query)?;
        let _ = (
            target.set_username(url.username()),
            target.set_password(url.password()),
        );
        let body = agent.get(target.as_str()).call().and_then(|mut it| {
            it.body_mut()
                .with_config()
                .limit(MAX_RESPONSE)
                .read_to_vec()
        });
        body.map_err(|error| anyhow!("cannot read {root}/api/{path}: {error}"))
    };

    if let Some((_, id)) = url
        .path()
        .rsplit_once("/trace/")
        .or(url.path().rsplit_once("/traces/"))
    {
        return read(&root, &get(&format!("traces/{id}"), &[])?, capture);
    }
    let mut query: Vec<_> = url
        .query_pairs()
        .into_owned()
        .filter(|(_, value)| !value.is_empty())
        .collect();
    let since = (SystemTime::now() - LOOKBACK)
        .duration_since(SystemTime::UNIX_EPOCH)?
        .as_micros();
    for (name, default) in [
        ("limit", MAX_TRACES.to_string()),
        ("start", since.to_string()),
    ] {
        if !query.iter().any(|(key, _)| key == name) {
            query.push((name.to_owned(), default));
        }
    }
    let mut services: Vec<_> = query
        .extract_if(.., |(name, _)| name == "service")
        .map(|(_, service)| service)
        .collect();
    if services.is_empty() {
        let listed = serde_json::from_slice::<Response<String>>(&get("services", &[])?);
        services = listed
            .with_context(|| {
                format!("{root} is not Jaeger's query API, which is usually on port 16686")
            })?
            .data
            .unwrap_or_default();
    }
    for service in services {
        let traces = parse(
            &root,
            &get(
                "traces",
                &[&query[..], &[("service".to_owned(), service.clone())]].concat(),
            )?,
        )?;
        if traces.len() == MAX_TRACES {
            eprintln!(
                "warning: read only {MAX_TRACES} traces of {service:?}; add ?limit= to the URL \
                 for more"
            );
        }
        add_all(&root, &traces, capture)?;
    }
    Ok(())
}

pub(super) fn read(name: &str, json: &[u8], capture: &mut Capture) -> Result<()> {
    add_all(name, &parse(name, json)?, capture)
}

fn parse(name: &str, json: &[u8]) -> Result<Vec<Trace>> {
    match serde_json::from_slice::<Response<Trace>>(json) {
        Ok(response) => Ok(response.data.unwrap_or_default()),
        Err(error) => bail!("{name}:{}: not Jaeger's JSON: {error}", error.line()),
    }
}

fn add_all(name: &str, traces: &[Trace], capture: &mut Capture) -> Result<()> {
    let mut spans = traces.iter().flat_map(|trace| &trace.spans);
    spans.try_for_each(|span| {
        span.add(capture)
            .with_context(|| format!("{name}: span {}", span.id))
    })
}

impl Span {
    fn tag(&self, key: &str) -> Option<&str> {
        self.tags
            .iter()
            .flatten()
            .find(|tag| tag.key == key)?
            .value
            .as_str()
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
                .start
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

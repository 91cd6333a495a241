//! The JSON that Jaeger's UI saves.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::Value;

use super::span::{self, Tag};
use crate::capture::Capture;

#[derive(Deserialize)]
struct Download {
    data: Option<Vec<Trace>>,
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
    #[serde(rename = "startTime")]
    start_micros: Option<u64>,
    tags: Option<Vec<Pair>>,
}

#[derive(Deserialize)]
struct Pair {
    key: String,
    value: Value,
}

pub(in crate::capture) fn read(name: &str, json: &[u8], capture: &mut Capture) -> Result<()> {
    let download: Download = serde_json::from_slice(json)
        .map_err(|error| anyhow!("{name}:{}: not Jaeger's JSON: {error}", error.line()))?;
    let traces = download.data.into_iter().flatten();
    traces.flat_map(|trace| trace.spans).try_for_each(|it| {
        let tags = it.tags.into_iter().flatten();
        let span = span::Span {
            trace: it.trace,
            id: it.id,
            start_micros: it.start_micros,
            tags: tags.map(|it| Tag::new(it.key, it.value)).collect(),
        };
        span.add_from(name, capture)
    })
}

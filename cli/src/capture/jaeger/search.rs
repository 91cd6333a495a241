//! The search that a Jaeger URL asks for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use url::Url;

use super::span::{Span, Tag};

const MAX_TRACES: usize = 5000;
const LOOKBACK: SignedDuration = SignedDuration::from_hours(24);
/// A host's clock may be ahead of this one's.
const LOOKAHEAD: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct Search {
    /// If there are none, all are meant.
    pub(super) services: Vec<String>,
    pub(super) trace_ids: Vec<String>,
    /// How many traces of each service are asked for.
    pub(super) limit: usize,
    /// Jaeger 2.12 cannot search for these, so the reply is sifted here.
    tags: Vec<Tag>,
    parameters: BTreeMap<&'static str, String>,
}

impl Search {
    /// Reads the parameters of Jaeger's UI, or those of its API.
    pub(super) fn of(url: &Url) -> Result<Self> {
        let mut search = Self::default();
        let path = url.path().trim_end_matches('/');
        let id = path.rsplit_once("/trace/").or(path.rsplit_once("/traces/"));
        search.trace_ids.extend(id.map(|(_, id)| id.to_owned()));

        let (mut start, mut end, mut lookback, mut limit) = (None, None, LOOKBACK, MAX_TRACES);
        for (name, value) in url.query_pairs().filter(|(_, value)| !value.is_empty()) {
            let mut pass_on = |name| drop(search.parameters.insert(name, value.to_string()));
            let must_be = |what| format!("`{name}` in the Jaeger URL must be {what}");
            match &*name {
                "service" | "query.service_name" => search.services.push(value.into()),
                "traceID" => search.trace_ids.push(value.into()),
                "operation" if value == "all" => {}
                "operation" | "query.operation_name" => pass_on("query.operation_name"),
                "minDuration" | "query.duration_min" => pass_on("query.duration_min"),
                "maxDuration" | "query.duration_max" => pass_on("query.duration_max"),
                "limit" | "query.num_traces" => {
                    limit = value.parse().with_context(|| must_be("a number"))?;
                }
                "start" | "query.start_time_min" => {
                    start = Some(time(&value).with_context(|| must_be("a time"))?);
                }
                "end" | "query.start_time_max" => {
                    end = Some(time(&value).with_context(|| must_be("a time"))?);
                }
                "lookback" if value == "custom" => {}
                "lookback" => {
                    lookback = length(&value).with_context(|| must_be("like 30m, 1h or 2d"))?;
                }
                "tags" => {
                    let tags: BTreeMap<_, _> =
                        serde_json::from_str(&value).with_context(|| must_be("a JSON object"))?;
                    let tags = tags.into_iter().map(|(key, value)| Tag::new(key, value));
                    search.tags.extend(tags);
                }
                "tag" => {
                    let (key, value) = value
                        .split_once(':')
                        .with_context(|| must_be("key:value"))?;
                    search.tags.push(Tag::new(key.into(), value.into()));
                }
                _ => {}
            }
        }
        let now = Timestamp::now();
        let start = start.map_or(end.unwrap_or(now).checked_sub(lookback), Ok)?;
        let end = end.unwrap_or(now + LOOKAHEAD);
        ensure!(start < end, "the Jaeger URL's search ends before it starts");
        // The limit counts the traces that match, so more must be read to find those.
        search.limit = if search.tags.is_empty() {
            limit
        } else {
            limit.max(MAX_TRACES)
        };
        search.parameters.extend([
            ("query.start_time_min", start.to_string()),
            ("query.start_time_max", end.to_string()),
            ("query.num_traces", search.limit.to_string()),
        ]);
        Ok(search)
    }

    pub(super) fn query<'a>(&'a self, service: &'a str) -> Vec<(&'a str, &'a str)> {
        let parameters = self.parameters.iter().map(|(&name, it)| (name, &**it));
        parameters
            .chain([("query.service_name", service)])
            .collect()
    }

    /// Whether a span makes its trace a result of the search in this service.
    pub(super) fn matches(&self, span: &Span, service: &str) -> bool {
        self.tags.is_empty()
            || span.tag("service.name") == Some(service)
                && self.tags.iter().all(|tag| span.tags.contains(tag))
    }
}

/// Microseconds since the Unix epoch, or RFC 3339.
fn time(text: &str) -> Result<Timestamp, jiff::Error> {
    match text.parse() {
        Ok(micros) => Timestamp::from_microsecond(micros),
        Err(_) => text.parse(),
    }
}

fn length(text: &str) -> Result<SignedDuration, jiff::Error> {
    text.parse::<jiff::Span>()?
        .to_duration(SpanRelativeTo::days_are_24_hours())
}

//! Spans in OpenTelemetry's JSON.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::span::{self, Tag};

const ERROR_STATUS: u64 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Traces {
    #[serde(default)]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans {
    #[serde(default)]
    resource: Attributes,
    #[serde(default)]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Deserialize)]
struct ScopeSpans {
    #[serde(default)]
    spans: Vec<Span>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Span {
    trace_id: String,
    span_id: String,
    /// A 64-bit integer, which may be written as text.
    #[serde(default)]
    start_time_unix_nano: Value,
    #[serde(default)]
    attributes: Vec<Attribute>,
    #[serde(default)]
    status: Value,
}

#[derive(Default, Deserialize)]
struct Attributes {
    #[serde(default)]
    attributes: Vec<Attribute>,
}

#[derive(Clone, Deserialize)]
struct Attribute {
    key: String,
    /// One member, named for the type.
    #[serde(default)]
    value: Map<String, Value>,
}

impl Traces {
    /// Each has its resource's attributes too, and `error` if it failed, as in Jaeger's search.
    pub(super) fn into_spans(self) -> impl Iterator<Item = span::Span> {
        self.resource_spans.into_iter().flat_map(|group| {
            let spans = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
            spans.map(move |span| span.convert(&group.resource.attributes))
        })
    }
}

impl Span {
    fn convert(self, of_resource: &[Attribute]) -> span::Span {
        let start = &self.start_time_unix_nano;
        let start = start.as_u64().or_else(|| start.as_str()?.parse().ok());
        let attributes = self.attributes.into_iter().chain(of_resource.to_vec());
        let tags =
            attributes.filter_map(|it| Some(Tag::new(it.key, it.value.into_values().next()?)));
        let has_failed = self.status["code"] == ERROR_STATUS;
        span::Span {
            trace: self.trace_id,
            id: self.span_id,
            start_micros: start.map(|nanos| nanos / 1000),
            tags: tags
                .chain(has_failed.then(|| Tag::new("error".into(), true.into())))
                .collect(),
        }
    }
}

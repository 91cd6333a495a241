//! Version 3 of Jaeger's query API.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use crate::url;

pub fn get(path: &str, query: &[(&str, &str)]) -> Value {
    let request = ureq::get(format!("{}/api/{path}", url("JAEGER_URL")));
    // A search that finds nothing is a 404.
    let request = request.config().http_status_as_error(false).build();
    let mut reply = request.query_pairs(query.iter().copied()).call().unwrap();
    let body = reply.body_mut().with_config().limit(1 << 30);
    body.read_json().unwrap()
}

#[derive(Clone, Debug)]
pub struct Span {
    json: Value,
    tags: Map<String, Value>,
}

impl Span {
    fn new(json: &Value) -> Self {
        let tag = |attribute: &Value| {
            let value = attribute["value"].as_object().unwrap().values().next();
            let key = attribute["key"].as_str().unwrap().to_owned();
            (key, value.cloned().unwrap_or_default())
        };
        Self {
            json: json.clone(),
            tags: list(&json["attributes"]).map(tag).collect(),
        }
    }

    pub fn name(&self) -> &str {
        self.json["name"].as_str().unwrap()
    }

    pub fn id(&self) -> &str {
        self.json["spanId"].as_str().unwrap()
    }

    pub fn trace(&self) -> &str {
        self.json["traceId"].as_str().unwrap()
    }

    pub fn kind(&self) -> &str {
        let kinds = ["", "internal", "server", "client", "producer", "consumer"];
        kinds[self.json["kind"].as_u64().unwrap() as usize]
    }

    pub fn is_error(&self) -> bool {
        self.json["status"]["code"] == 2
    }

    pub fn tag(&self, key: &str) -> &Value {
        self.tags.get(key).unwrap_or(&Value::Null)
    }

    pub fn parent(&self) -> Option<&str> {
        self.json["parentSpanId"]
            .as_str()
            .filter(|id| !id.is_empty())
    }

    pub fn links(&self) -> Vec<&str> {
        list(&self.json["links"])
            .map(|link| link["spanId"].as_str().unwrap())
            .collect()
    }
}

/// All spans of the traces that a service has a part in and that have a span with these tags, once
/// there are at least `count`.
pub fn spans(service: &str, tags: &Value, count: usize) -> Vec<Span> {
    let deadline = Instant::now() + Duration::from_secs(20);
    let query = [
        ("query.service_name", service),
        ("query.start_time_min", "2020-01-01T00:00:00Z"),
        ("query.start_time_max", "2200-01-01T00:00:00Z"),
        ("query.num_traces", "10000"),
    ];
    loop {
        let reply = get("v3/traces", &query);
        let mut spans: Vec<_> = list(&reply["result"]["resourceSpans"])
            .flat_map(|resource| list(&resource["scopeSpans"]))
            .flat_map(|scope| list(&scope["spans"]))
            .map(Span::new)
            .collect();
        let tags = tags.as_object().unwrap();
        let has_tags = |span: &&Span| tags.iter().all(|(key, value)| span.tag(key) == value);
        let traces = spans
            .iter()
            .filter(has_tags)
            .map(|it| it.trace().to_owned());
        let traces: HashSet<_> = traces.collect();
        spans.retain(|span| traces.contains(span.trace()));
        if spans.len() >= count {
            return spans;
        }
        assert!(
            Instant::now() < deadline,
            "Jaeger has {} spans of {service}, not {count}",
            spans.len()
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

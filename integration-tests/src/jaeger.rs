//! Jaeger's query API.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::url;

pub fn get(path: &str, query: &[(&str, &str)]) -> Vec<Value> {
    let request =
        ureq::get(format!("{}/api/{path}", url("JAEGER_URL"))).query_pairs(query.iter().copied());
    let mut body: Value = request
        .call()
        .unwrap()
        .body_mut()
        .with_config()
        .limit(1 << 30)
        .read_json()
        .unwrap();
    serde_json::from_value::<Option<_>>(body["data"].take())
        .unwrap()
        .unwrap_or_default()
}

#[derive(Clone, Debug)]
pub struct Span(pub Value);

impl Span {
    pub fn name(&self) -> &str {
        self.0["operationName"].as_str().unwrap()
    }

    pub fn id(&self) -> &str {
        self.0["spanID"].as_str().unwrap()
    }

    pub fn trace(&self) -> &str {
        self.0["traceID"].as_str().unwrap()
    }

    pub fn tag(&self, key: &str) -> &Value {
        self.0["tags"]
            .as_array()
            .unwrap()
            .iter()
            .find(|tag| tag["key"] == key)
            .map_or(&Value::Null, |tag| &tag["value"])
    }

    pub fn parent(&self) -> Option<&str> {
        self.references("CHILD_OF").pop()
    }

    pub fn links(&self) -> Vec<&str> {
        self.references("FOLLOWS_FROM")
    }

    fn references(&self, kind: &str) -> Vec<&str> {
        let all = self.0["references"].as_array().into_iter().flatten();
        all.filter(|reference| reference["refType"] == kind)
            .map(|reference| reference["spanID"].as_str().unwrap())
            .collect()
    }
}

/// All spans of the traces that a service has a part in, once there are at least `count`.
pub fn spans(service: &str, tags: &Value, count: usize) -> Vec<Span> {
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        let traces = get(
            "traces",
            &[
                ("service", service),
                ("tags", &tags.to_string()),
                ("limit", "10000"),
            ],
        );
        let spans: Vec<_> = traces
            .iter()
            .flat_map(|trace| trace["spans"].as_array().unwrap())
            .cloned()
            .map(Span)
            .collect();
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

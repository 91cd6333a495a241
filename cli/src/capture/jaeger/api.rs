//! Version 3 of Jaeger's query API.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use ureq::http::StatusCode;
use url::Url;

use super::otlp::Traces;
use super::search::Search;
use super::span::Span;
use crate::capture::Capture;

const MAX_REPLY: u64 = 2 << 30;

/// One message of a reply. A long reply can have several, and can end in an error.
#[derive(Deserialize)]
struct Message {
    result: Option<Traces>,
    #[serde(default)]
    services: Vec<String>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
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

pub(in crate::capture) fn fetch(source: &str, capture: &mut Capture) -> Result<()> {
    let jaeger = Jaeger::at(source)?;
    let search = Search::of(&jaeger.url)?;
    let add = |span: &Span, capture: &mut Capture| span.add_from(&jaeger.root, capture);
    if !search.trace_ids.is_empty() {
        for id in &search.trace_ids {
            let spans = jaeger.spans(&format!("traces/{id}"), &[])?;
            ensure!(!spans.is_empty(), "{} has no trace {id}", jaeger.root);
            spans.iter().try_for_each(|span| add(span, capture))?;
        }
        return Ok(());
    }

    let mut services = search.services.clone();
    if services.is_empty() {
        let messages = jaeger.get("services", &[])?;
        services.extend(messages.into_iter().flat_map(|it| it.services));
    }
    for service in services {
        let spans = jaeger.spans("traces", &search.query(&service))?;
        let traces: HashSet<_> = spans.iter().map(|span| &span.trace).collect();
        if traces.len() >= search.limit {
            capture.omissions.push(format!(
                "Jaeger may have more than the {} traces of {service:?} that were asked for; \
                 raise `limit` in the URL, or shorten `lookback`",
                search.limit
            ));
        }
        let matching = spans.iter().filter(|span| search.matches(span, &service));
        let wanted: HashSet<_> = matching.map(|span| &span.trace).collect();
        let mut spans = spans.iter().filter(|span| wanted.contains(&span.trace));
        spans.try_for_each(|span| add(span, capture))?;
    }
    Ok(())
}

struct Jaeger {
    agent: ureq::Agent,
    root: String,
    /// As the user gave it, with any credentials.
    url: Url,
}

impl Jaeger {
    fn at(source: &str) -> Result<Self> {
        let config = ureq::Agent::config_builder()
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(120)))
            .http_status_as_error(false);
        Ok(Self {
            agent: config.build().into(),
            root: root(source)?,
            url: Url::parse(source)?,
        })
    }

    fn spans(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Span>> {
        let results = self
            .get(path, query)?
            .into_iter()
            .filter_map(|it| it.result);
        Ok(results.flat_map(Traces::into_spans).collect())
    }

    fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Message>> {
        let place = format!("{}/api/v3/{path}", self.root);
        let mut target = Url::parse_with_params(&place, query)?;
        let _ = (
            target.set_username(self.url.username()),
            target.set_password(self.url.password()),
        );
        let reply = self.agent.get(target.as_str()).call().and_then(|mut it| {
            let body = it.body_mut().with_config().limit(MAX_REPLY).read_to_vec()?;
            Ok((it.status(), body))
        });
        let (status, body) = reply.map_err(|error| anyhow!("cannot read {place}: {error}"))?;
        let messages = serde_json::Deserializer::from_slice(&body).into_iter();
        let messages: Vec<Message> = match messages.collect() {
            Ok(messages) => messages,
            Err(error) if error.is_eof() => bail!("the reply from {place} was cut short"),
            Err(_) if status.is_success() || status == StatusCode::NOT_FOUND => bail!(
                "{} is not Jaeger's query API, which is usually on port 16686",
                self.root
            ),
            Err(_) => Vec::new(),
        };
        match messages.iter().find_map(|it| it.error.as_ref()) {
            // This is how it says that nothing matches.
            Some(_) if status == StatusCode::NOT_FOUND => Ok(Vec::new()),
            Some(Failure { message }) => bail!("cannot read {place}: Jaeger says {message:?}"),
            None if !status.is_success() => bail!("cannot read {place}: {status}"),
            None if messages.is_empty() => bail!("the reply from {place} was cut short"),
            None => Ok(messages),
        }
    }
}

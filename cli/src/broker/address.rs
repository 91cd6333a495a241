use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Amqp,
    Nats,
    Kafka,
}

/// A broker's URL. It prints without credentials or query.
#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) kind: Kind,
    pub(super) url: Url,
}

impl Address {
    /// Errors never quote the text, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        const FORMS: &str =
            "a broker URL is amqp://host:port, nats://host:port or kafka://host:port";
        ensure!(text.contains("://"), "the scheme is missing: {FORMS}");
        // `#` is AMQP's wildcard and may be in a password; a fragment means nothing here.
        let url = Url::parse(&text.trim().replace('#', "%23")).context(FORMS)?;
        let kind = match url.scheme() {
            "amqp" | "amqps" => Kind::Amqp,
            "nats" | "tls" => Kind::Nats,
            "kafka" => Kind::Kafka,
            scheme => bail!("unknown scheme {scheme:?}: {FORMS}"),
        };
        ensure!(
            url.host_str().is_some_and(|host| !host.is_empty()),
            "the host is missing: {FORMS}"
        );
        Ok(Self { kind, url })
    }

    pub(super) fn host_and_port(&self) -> String {
        let default = match (self.kind, self.url.scheme()) {
            (_, "amqps") => 5671,
            (Kind::Amqp, _) => 5672,
            (Kind::Nats, _) => 4222,
            (Kind::Kafka, _) => 9092,
        };
        format!(
            "{}:{}",
            self.url.host_str().unwrap_or_default(),
            self.url.port().unwrap_or(default)
        )
    }

    /// The subject, the topics or the virtual host.
    pub(super) fn path(&self) -> String {
        decode(self.url.path().trim_start_matches('/'))
    }

    pub(super) fn user(&self) -> Option<(String, Option<String>)> {
        (!self.url.username().is_empty())
            .then(|| (decode(self.url.username()), self.url.password().map(decode)))
    }

    pub(super) fn values(&self, name: &str) -> Vec<String> {
        self.url
            .query_pairs()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
            .collect()
    }

    pub(super) fn value(&self, name: &str) -> Option<String> {
        self.values(name).pop()
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.url.scheme(), self.host_and_port())
    }
}

//! Lets the node see the delivery reports of a producer whose `send` only enqueues.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::error::Error;
use std::ops::Deref;
use std::sync::Arc;

use antecede::transport::{HEADER, Headers, Publication};
use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::producer::{DeliveryResult, Partitioner, ProducerContext};
use rdkafka::{ClientContext, Message, Statistics};

use crate::ffi::Incoming;
use crate::outcome::may_be_written;

/// The application's producer context, which [`create_reporting`](crate::create_reporting) has
/// wrapped. It passes every call on, and dereferences to that context.
#[derive(Debug)]
pub struct Reporting<C> {
    pub(crate) context: C,
    pub(crate) awaited: Arc<Awaited>,
}

/// The publications that have had no report, by their headers. A relayed stamp can have several.
#[derive(Debug, Default)]
pub(crate) struct Awaited(pub(crate) Mutex<HashMap<Vec<u8>, Vec<Publication>>>);

impl Awaited {
    fn take(&self, header: &[u8]) -> Option<Publication> {
        let mut all = self.0.lock();
        let Entry::Occupied(mut entry) = all.entry(header.to_vec()) else {
            return None;
        };
        match entry.get().len() {
            1 => entry.remove().pop(),
            _ => entry.get_mut().pop(),
        }
    }
}

impl<C> Deref for Reporting<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.context
    }
}

impl<C: ProducerContext<Part>, Part: Partitioner> ProducerContext<Part> for Reporting<C> {
    type DeliveryOpaque = C::DeliveryOpaque;

    fn delivery(&self, result: &DeliveryResult<'_>, opaque: Self::DeliveryOpaque) {
        let (message, is_sent) = match result {
            Ok(message) => (message, true),
            Err((error, message)) => (message, may_be_written(error)),
        };
        let headers = Incoming(message.headers());
        if let Some(publication) = headers.get(HEADER).and_then(|it| self.awaited.take(it)) {
            publication.settle(is_sent);
        }
        self.context.delivery(result, opaque);
    }

    fn get_custom_partitioner(&self) -> Option<&Part> {
        self.context.get_custom_partitioner()
    }
}

impl<C: ClientContext> ClientContext for Reporting<C> {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = C::ENABLE_REFRESH_OAUTH_TOKEN;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.context.log(level, facility, message);
    }

    fn stats(&self, statistics: Statistics) {
        self.context.stats(statistics);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.context.stats_raw(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(error, reason);
    }

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.context.generate_oauth_token(config)
    }
}

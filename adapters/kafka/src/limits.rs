//! How large a record each topic takes.
//!
//! The broker refuses a record only after later ones may have been written. So the limit is asked
//! for first, and a stamp that would not fit is left off.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;

use crate::ffi::TopicQuery;

/// What a batch of one record takes besides its key, payload and headers, at most.
const RECORD_OVERHEAD: usize = 61 + 23;
/// How long the first record to a topic waits for the answer.
const FIRST_WAIT: Duration = Duration::from_secs(2);
/// After such a wait in vain, no record waits for this long.
const PAUSE: Duration = Duration::from_secs(60);
/// As often as librdkafka renews its metadata.
const RENEWAL: Duration = Duration::from_secs(300);
/// For a topic that the first record may have created, or a broker that was down.
const RETRY: Duration = Duration::from_secs(5);
const MAX_TOPICS: usize = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Limits(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    topics: HashMap<String, Topic>,
    waited_in_vain: Option<Instant>,
}

#[derive(Debug)]
struct Topic {
    limit: Option<usize>,
    query: Option<TopicQuery>,
    next_query: Instant,
}

impl Limits {
    /// The bytes that a topic leaves for the headers of a record whose key and payload take `size`.
    pub(crate) fn room(
        &self,
        client: &Client<impl ClientContext>,
        topic: &str,
        size: usize,
    ) -> Option<usize> {
        let limit = self.0.lock().limit(client, topic)?;
        // A larger record can fit only once it is compressed, so its size says nothing.
        (size <= limit).then(|| limit.saturating_sub(size + RECORD_OVERHEAD))
    }
}

impl State {
    fn limit(&mut self, client: &Client<impl ClientContext>, name: &str) -> Option<usize> {
        let now = Instant::now();
        if let Some(topic) = self.topics.get_mut(name) {
            return topic.learn(client, name, now, Duration::ZERO);
        }
        if self.topics.len() >= MAX_TOPICS {
            self.topics.clear();
        }
        let mut topic = Topic {
            limit: None,
            query: None,
            next_query: now,
        };
        let may_wait = self.waited_in_vain.is_none_or(|then| now > then + PAUSE);
        let wait = if may_wait { FIRST_WAIT } else { Duration::ZERO };
        let limit = topic.learn(client, name, now, wait);
        if may_wait && topic.query.is_some() {
            self.waited_in_vain = Some(now);
        }
        self.topics.insert(name.to_owned(), topic);
        limit
    }
}

impl Topic {
    fn learn(
        &mut self,
        client: &Client<impl ClientContext>,
        name: &str,
        now: Instant,
        wait: Duration,
    ) -> Option<usize> {
        if self.query.is_none() && now >= self.next_query {
            self.query = TopicQuery::start(client, name);
        }
        let query = self.query.as_ref();
        if let Some(answer) = query.and_then(|it| it.answer("max.message.bytes", wait)) {
            let is_passing = matches!(
                answer,
                Err(RDKafkaErrorCode::UnknownTopicOrPartition
                    | RDKafkaErrorCode::OperationTimedOut
                    | RDKafkaErrorCode::BrokerTransportFailure)
            );
            self.query = None;
            self.next_query = now + if is_passing { RETRY } else { RENEWAL };
            self.limit = answer.ok().and_then(|it| it.parse().ok()).or(self.limit);
        }
        self.limit
    }
}

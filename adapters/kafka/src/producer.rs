//! What all producers share, and the two whose `send` only enqueues.

use std::sync::Arc;

use antecede::transport::{HEADER, Headers, Publication, Route, Transaction};
use antecede::{Node, Publisher, Stamping};
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{OwnedHeaders, ToBytes};
use rdkafka::producer::{
    self as raw, BaseRecord, DefaultProducerContext, FutureRecord, NoCustomPartitioner,
    Partitioner, Producer, ProducerContext, PurgeConfig,
};
use rdkafka::util::{IntoOpaque, Timeout};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

use crate::ffi::{self, Outgoing};
use crate::limits::Limits;
use crate::outcome::refusal;
use crate::reporting::{Awaited, Reporting};
use crate::{Client, Role, SYSTEM, Wrapped, transactions, wrap};

/// A wrapped [`rdkafka::producer::BaseProducer`].
pub type BaseProducer<C = DefaultProducerContext, Part = NoCustomPartitioner> =
    Wrapped<raw::BaseProducer<C, Part>>;
/// A wrapped [`rdkafka::producer::ThreadedProducer`].
pub type ThreadedProducer<C, Part = NoCustomPartitioner> = Wrapped<raw::ThreadedProducer<C, Part>>;

/// Creates a [`BaseProducer`] or a [`ThreadedProducer`] whose node sees its delivery reports.
///
/// rdkafka gives those to the producer's context alone, which cannot be changed once the producer
/// exists. So with [`wrap`], a record is in doubt from when it is enqueued, and counts as sent.
///
/// # Errors
/// As [`ClientConfig::create_with_context`].
pub fn create_reporting<T, C>(
    config: &ClientConfig,
    context: C,
    node: &Node,
) -> KafkaResult<Wrapped<T>>
where
    T: Client<Role = Sender> + FromClientConfigAndContext<Reporting<C>> + Enqueuing,
    C: ClientContext,
{
    let awaited = Arc::<Awaited>::default();
    let context = Reporting {
        context,
        awaited: awaited.clone(),
    };
    let mut producer = wrap(config.create_with_context::<_, T>(context)?, node);
    producer.role.awaited = Some(awaited);
    Ok(producer)
}

/// The producers whose `send` only enqueues.
pub trait Enqueuing {}

/// What wrapping adds to a producer.
#[derive(Clone, Debug)]
pub struct Sender {
    publisher: Publisher,
    shared: Arc<Shared>,
    /// Where publications wait for their delivery reports, if the context passes those on.
    awaited: Option<Arc<Awaited>>,
}

#[derive(Debug, Default)]
struct Shared {
    transaction: Transaction,
    limits: Limits,
}

impl Role for Sender {}

impl Sender {
    pub(crate) fn new(client: &rdkafka::client::Client<impl ClientContext>, node: &Node) -> Self {
        if ffi::setting(client, c"transactional.id").is_some() {
            transactions::expect();
        }
        Self {
            publisher: Publisher::new(node, SYSTEM),
            shared: Arc::default(),
            awaited: None,
        }
    }

    /// Stamps a record and gives it to the client, in counter order. The publication comes back
    /// unless it waits for a transaction or a report.
    pub(crate) fn send<'a, R: Record<'a>, T>(
        &self,
        client: &rdkafka::client::Client<impl ClientContext>,
        mut record: R,
        enqueue: impl Fn(R) -> Result<T, (KafkaError, R)>,
    ) -> Result<(T, Option<Publication>), (KafkaError, R)> {
        let (topic, key, payload) = record.parts();
        let size = key.map_or(0, <[u8]>::len) + payload.len();
        let room = self.shared.limits.room(client, topic, size);
        let take_headers = |record: &mut R| Outgoing {
            list: record.headers().take(),
            room,
        };
        let route = Route::new(topic).record_key(key).body(payload);
        let headers = take_headers(&mut record);
        self.publisher
            .send(headers, route, |mut headers, mut publication| {
                // Locked first, because the report can come before `enqueue` returns.
                let mut awaited = self.awaited.as_ref().map(|it| it.0.lock());
                loop {
                    let stamp = awaited
                        .as_ref()
                        .and_then(|_| headers.get(HEADER).map(Vec::from));
                    *record.headers() = headers.list;
                    let error;
                    (error, record) = match enqueue(record) {
                        Ok(sent) => {
                            let mut publication = self.shared.transaction.claim(publication);
                            if let Some((awaited, stamp)) = awaited.as_mut().zip(stamp)
                                && let Some(publication) = publication.take()
                            {
                                awaited.entry(stamp).or_default().push(publication);
                            }
                            return Ok((sent, publication));
                        }
                        Err(refused) => refused,
                    };
                    match publication.retry(refusal(&error), || take_headers(&mut record)) {
                        Some(bare) => headers = bare,
                        None => return Err((error, record)),
                    }
                }
            })
    }
}

/// rdkafka's two kinds of record.
pub(crate) trait Record<'a> {
    fn headers(&mut self) -> &mut Option<OwnedHeaders>;
    /// Its topic, its key, and its payload.
    fn parts(&self) -> (&'a str, Option<&'a [u8]>, &'a [u8]);
}

macro_rules! record {
    ($type:ty $(, $opaque:ident)?) => {
        impl<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized $(, $opaque: IntoOpaque)?> Record<'a>
            for $type
        {
            fn headers(&mut self) -> &mut Option<OwnedHeaders> {
                &mut self.headers
            }

            fn parts(&self) -> (&'a str, Option<&'a [u8]>, &'a [u8]) {
                let payload = self.payload.map(ToBytes::to_bytes).unwrap_or_default();
                (self.topic, self.key.map(ToBytes::to_bytes), payload)
            }
        }
    };
}

record!(BaseRecord<'a, K, P, D>, D);
record!(FutureRecord<'a, K, P>);

macro_rules! enqueuing_producer {
    ($name:ident, $doc:literal) => {
        impl<C: ProducerContext<Part> + 'static, Part: Partitioner> Client for raw::$name<C, Part> {
            type Role = Sender;

            fn role(&self, node: &Node) -> Sender {
                Sender::new(self.client(), node)
            }
        }

        impl<C: ProducerContext<Part> + 'static, Part: Partitioner> Enqueuing
            for raw::$name<C, Part>
        {
        }

        impl<C: ProducerContext<Part> + 'static, Part: Partitioner> $name<C, Part> {
            #[doc = concat!("As [`", $doc, "::send`], stamped. The node learns of a later")]
            /// failure only if the producer comes from [`create_reporting`].
            #[allow(clippy::result_large_err, reason = "the client's own signature")]
            pub fn send<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized>(
                &self,
                record: BaseRecord<'a, K, P, C::DeliveryOpaque>,
            ) -> Result<(), (KafkaError, BaseRecord<'a, K, P, C::DeliveryOpaque>)> {
                self.role
                    .send(self.raw.client(), record, |record| self.raw.send(record))
                    .map(|_| ())
            }

            antecede::__forward! { $doc at [raw];
                fn poll[T: Into<Timeout>](&self, timeout: T);
            }
        }
    };
}

enqueuing_producer!(BaseProducer, "rdkafka::producer::BaseProducer");
enqueuing_producer!(ThreadedProducer, "rdkafka::producer::ThreadedProducer");

impl<T: Client<Role = Sender>> Clone for Wrapped<T> {
    fn clone(&self) -> Self {
        Self {
            raw: self.raw.clone(),
            role: self.role.clone(),
        }
    }
}

impl<T: Client<Role = Sender>> Stamping for Wrapped<T> {
    fn publisher(&self) -> &Publisher {
        &self.role.publisher
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        Self {
            raw: self.raw.clone(),
            role: Sender {
                publisher,
                shared: self.role.shared.clone(),
                awaited: self.role.awaited.clone(),
            },
        }
    }
}

/// Records sent in a transaction count in conflicts only once it commits. The offsets that it is
/// given never pass a message that an ordered consumer holds.
impl<T: Client<Role = Sender> + Producer<C, Part>, C: ProducerContext<Part>, Part: Partitioner>
    Producer<C, Part> for Wrapped<T>
{
    fn begin_transaction(&self) -> KafkaResult<()> {
        self.raw
            .begin_transaction()
            .inspect(|()| self.role.shared.transaction.begin())
    }

    fn commit_transaction<W: Into<Timeout>>(&self, timeout: W) -> KafkaResult<()> {
        let transaction = &self.role.shared.transaction;
        let result = self.raw.commit_transaction(timeout);
        match &result {
            Ok(()) => transaction.commit(),
            // The commit was never asked for, or was refused.
            Err(KafkaError::Flush(_)) => {}
            Err(KafkaError::Transaction(error)) if error.txn_requires_abort() => {}
            Err(_) => transaction.committing(),
        }
        result
    }

    fn abort_transaction<W: Into<Timeout>>(&self, timeout: W) -> KafkaResult<()> {
        self.raw
            .abort_transaction(timeout)
            .inspect(|()| self.role.shared.transaction.abort())
    }

    fn init_transactions<W: Into<Timeout>>(&self, timeout: W) -> KafkaResult<()> {
        self.raw.init_transactions(timeout)
    }

    fn send_offsets_to_transaction<W: Into<Timeout>>(
        &self,
        offsets: &TopicPartitionList,
        group: &ConsumerGroupMetadata,
        timeout: W,
    ) -> KafkaResult<()> {
        let offsets = transactions::offsets(offsets, group)?;
        self.raw
            .send_offsets_to_transaction(&offsets, group, timeout)
    }

    fn client(&self) -> &rdkafka::client::Client<C> {
        self.raw.client()
    }

    fn in_flight_count(&self) -> i32 {
        self.raw.in_flight_count()
    }

    fn flush<W: Into<Timeout>>(&self, timeout: W) -> KafkaResult<()> {
        self.raw.flush(timeout)
    }

    fn purge(&self, flags: PurgeConfig) {
        self.raw.purge(flags);
    }
}

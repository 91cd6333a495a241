//! What all producers share, and the two whose `send` only enqueues.

use std::sync::Arc;

use antecede::transport::{Attempt, Publication, Route, Transaction};
use antecede::{Node, Publisher, Stamping};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{OwnedHeaders, ToBytes};
use rdkafka::producer::{
    self as raw, BaseRecord, DefaultProducerContext, FutureRecord, NoCustomPartitioner,
    Partitioner, Producer, ProducerContext, PurgeConfig,
};
use rdkafka::util::{IntoOpaque, Timeout};

use crate::ffi::Outgoing;
use crate::{Client, Role, SYSTEM, Wrapped};

/// A wrapped [`rdkafka::producer::BaseProducer`].
pub type BaseProducer<C = DefaultProducerContext, Part = NoCustomPartitioner> =
    Wrapped<raw::BaseProducer<C, Part>>;
/// A wrapped [`rdkafka::producer::ThreadedProducer`].
pub type ThreadedProducer<C, Part = NoCustomPartitioner> = Wrapped<raw::ThreadedProducer<C, Part>>;

/// What wrapping adds to a producer.
#[derive(Clone, Debug)]
pub struct Sender {
    publisher: Publisher,
    transaction: Arc<Transaction>,
}

impl Role for Sender {
    fn new(node: &Node) -> Self {
        Self {
            publisher: Publisher::new(node, SYSTEM),
            transaction: Arc::default(),
        }
    }
}

impl Sender {
    /// Stamps a record and gives it to the client, in counter order. The publication comes back
    /// unless a transaction keeps it.
    pub(crate) fn send<'a, R: Record<'a>, T>(
        &self,
        mut record: R,
        enqueue: impl Fn(R) -> Result<T, (KafkaError, R)>,
    ) -> Result<(T, Option<Publication>), (KafkaError, R)> {
        self.publisher.send(
            Outgoing(record.headers().take()),
            record.route(),
            |headers, mut publication| {
                *record.headers() = headers.0;
                loop {
                    let error;
                    (error, record) = match enqueue(record) {
                        Ok(sent) => return Ok((sent, self.transaction.claim(publication))),
                        Err(refusal) => refusal,
                    };
                    match publication.retry(attempt(&error), || Outgoing(record.headers().take())) {
                        Some(bare) => *record.headers() = bare.0,
                        None => return Err((error, record)),
                    }
                }
            },
        )
    }
}

/// What an error says of the record that met it.
pub(crate) fn attempt(error: &KafkaError) -> Attempt {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::MessageSizeTooLarge) => Attempt::TooLarge,
        // It may well have been written.
        Some(RDKafkaErrorCode::MessageTimedOut) => Attempt::Sent,
        _ => Attempt::Unsent,
    }
}

/// rdkafka's two kinds of record.
pub(crate) trait Record<'a> {
    fn headers(&mut self) -> &mut Option<OwnedHeaders>;
    fn route(&self) -> Route<'a>;
}

macro_rules! record {
    ($type:ty $(, $opaque:ident)?) => {
        impl<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized $(, $opaque: IntoOpaque)?> Record<'a>
            for $type
        {
            fn headers(&mut self) -> &mut Option<OwnedHeaders> {
                &mut self.headers
            }

            fn route(&self) -> Route<'a> {
                let size = self.payload.map_or(0, |payload| payload.to_bytes().len());
                Route::new(self.topic).record_key(self.key.map(ToBytes::to_bytes)).body_size(size)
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
        }

        impl<C: ProducerContext<Part> + 'static, Part: Partitioner> $name<C, Part> {
            #[doc = concat!("As [`", $doc, "::send`], stamped. The delivery report goes to the")]
            /// application's context alone, so the node counts the record as sent once enqueued.
            #[allow(clippy::result_large_err, reason = "the client's own signature")]
            pub fn send<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized>(
                &self,
                record: BaseRecord<'a, K, P, C::DeliveryOpaque>,
            ) -> Result<(), (KafkaError, BaseRecord<'a, K, P, C::DeliveryOpaque>)> {
                self.role
                    .send(record, |record| self.raw.send(record))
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
                transaction: self.role.transaction.clone(),
            },
        }
    }
}

/// Records sent in a transaction count in conflicts only once it commits.
impl<T: Client<Role = Sender> + Producer<C, Part>, C: ProducerContext<Part>, Part: Partitioner>
    Producer<C, Part> for Wrapped<T>
{
    fn begin_transaction(&self) -> KafkaResult<()> {
        self.raw
            .begin_transaction()
            .inspect(|()| self.role.transaction.begin())
    }

    // After an error the transaction is still open, to be retried or aborted.
    fn commit_transaction<W: Into<Timeout>>(&self, timeout: W) -> KafkaResult<()> {
        self.raw
            .commit_transaction(timeout)
            .inspect(|()| self.role.transaction.commit())
    }

    fn abort_transaction<W: Into<Timeout>>(&self, timeout: W) -> KafkaResult<()> {
        self.raw
            .abort_transaction(timeout)
            .inspect(|()| self.role.transaction.abort())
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
        self.raw
            .send_offsets_to_transaction(offsets, group, timeout)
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

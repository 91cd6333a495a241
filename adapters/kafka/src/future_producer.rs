use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use antecede::Node;
use antecede::transport::Publication;
use futures_channel::oneshot::Canceled;
use futures_util::FutureExt;
use rdkafka::Timestamp;
use rdkafka::client::{ClientContext, DefaultClientContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{OwnedMessage, ToBytes};
use rdkafka::producer::future_producer::OwnedDeliveryResult;
use rdkafka::producer::{self as raw, FutureRecord, Producer};
use rdkafka::util::{AsyncRuntime, DefaultRuntime, Timeout};

use crate::outcome::may_be_written;
use crate::producer::Sender;
use crate::{Client, Wrapped};

/// As often as rdkafka's own `send` tries a full queue.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A wrapped [`rdkafka::producer::FutureProducer`].
pub type FutureProducer<C = DefaultClientContext, R = DefaultRuntime> =
    Wrapped<raw::FutureProducer<C, R>>;

impl<C: ClientContext + 'static, R: AsyncRuntime> Client for raw::FutureProducer<C, R> {
    type Role = Sender;

    fn role(&self, node: &Node) -> Sender {
        Sender::new(self.client(), node)
    }
}

impl<C: ClientContext + 'static, R: AsyncRuntime> FutureProducer<C, R> {
    /// As [`rdkafka::producer::FutureProducer::send`], stamped. Each try at a full queue takes a
    /// new stamp, so that sends which overtake it stay in counter order.
    pub async fn send<K: ToBytes + ?Sized, P: ToBytes + ?Sized, T: Into<Timeout>>(
        &self,
        mut record: FutureRecord<'_, K, P>,
        queue_timeout: T,
    ) -> OwnedDeliveryResult {
        let (queue_timeout, mut first_refusal) = (queue_timeout.into(), None);
        loop {
            let error;
            (error, record) = match self.send_result(record) {
                Ok(delivery) => {
                    return delivery
                        .await
                        .expect("the producer is borrowed, so it still runs");
                }
                Err(refusal) => refusal,
            };
            let waited = first_refusal.get_or_insert_with(Instant::now).elapsed();
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull)
                || Timeout::After(waited) >= queue_timeout
            {
                return Err((error, into_message(record)));
            }
            R::delay_for(RETRY_INTERVAL).await;
        }
    }

    /// As [`rdkafka::producer::FutureProducer::send_result`], stamped.
    #[allow(clippy::result_large_err, reason = "the client's own signature")]
    pub fn send_result<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized>(
        &self,
        record: FutureRecord<'a, K, P>,
    ) -> Result<DeliveryFuture, (KafkaError, FutureRecord<'a, K, P>)> {
        let (raw, publication) = self.role.send(self.raw.client(), record, |record| {
            self.raw.send_result(record)
        })?;
        Ok(DeliveryFuture { raw, publication })
    }

    antecede::__forward! { "rdkafka::producer::FutureProducer" at [raw];
        fn poll[T: Into<Timeout>](&self, timeout: T);
    }
}

fn into_message<K: ToBytes + ?Sized, P: ToBytes + ?Sized>(
    record: FutureRecord<'_, K, P>,
) -> OwnedMessage {
    let FutureRecord {
        topic,
        partition,
        payload,
        key,
        timestamp,
        headers,
    } = record;
    let (payload, key) = (
        payload.map(|it| it.to_bytes().to_vec()),
        key.map(|it| it.to_bytes().to_vec()),
    );
    let timestamp = timestamp.map_or(Timestamp::NotAvailable, Timestamp::CreateTime);
    OwnedMessage::new(
        payload,
        key,
        topic.to_owned(),
        timestamp,
        partition.unwrap_or(-1),
        0,
        headers,
    )
}

/// An [`rdkafka::producer::DeliveryFuture`] that also tells the node when a record failed.
pub struct DeliveryFuture {
    raw: raw::DeliveryFuture,
    publication: Option<Publication>,
}

impl Future for DeliveryFuture {
    type Output = Result<OwnedDeliveryResult, Canceled>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let result = ready!(this.raw.poll_unpin(cx));
        if let Some(publication) = this.publication.take() {
            publication.settle(!matches!(&result, Ok(Err((error, _))) if !may_be_written(error)));
        }
        Poll::Ready(result)
    }
}

impl fmt::Debug for DeliveryFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliveryFuture").finish_non_exhaustive()
    }
}

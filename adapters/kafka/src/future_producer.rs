use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use antecede::transport::Publication;
use futures_channel::oneshot::Canceled;
use futures_util::FutureExt;
use rdkafka::Timestamp;
use rdkafka::client::{ClientContext, DefaultClientContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Message, OwnedHeaders, OwnedMessage, ToBytes};
use rdkafka::producer::future_producer::OwnedDeliveryResult;
use rdkafka::producer::{self as raw, FutureRecord};
use rdkafka::util::{AsyncRuntime, DefaultRuntime, Timeout};

use crate::ffi::Outgoing;
use crate::producer::{Sender, attempt};
use crate::{Client, Wrapped};

/// As often as rdkafka's own `send` tries a full queue.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A wrapped [`rdkafka::producer::FutureProducer`].
pub type FutureProducer<C = DefaultClientContext, R = DefaultRuntime> =
    Wrapped<raw::FutureProducer<C, R>>;

impl<C: ClientContext + 'static, R> Client for raw::FutureProducer<C, R> {
    type Role = Sender;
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
        let (raw, publication) = self
            .role
            .send(record, |record| self.raw.send_result(record))?;
        Ok(DeliveryFuture {
            raw,
            publication,
            producer: Arc::downgrade(&self.raw) as _,
        })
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
///
/// If the topic refuses the record for its size, it is sent once more without the stamp.
pub struct DeliveryFuture {
    raw: raw::DeliveryFuture,
    publication: Option<Publication>,
    producer: Weak<dyn Resend>,
}

impl Future for DeliveryFuture {
    type Output = Result<OwnedDeliveryResult, Canceled>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        loop {
            let result = ready!(this.raw.poll_unpin(cx))?;
            if let (Err((error, message)), Some(publication)) = (&result, &mut this.publication)
                && let Some(bare) =
                    publication.retry(attempt(error), || Outgoing(message.headers().cloned()))
            {
                if let Some(resent) = this
                    .producer
                    .upgrade()
                    .and_then(|it| it.resend(message, bare.0))
                {
                    this.raw = resent;
                    continue;
                }
                this.publication
                    .take()
                    .into_iter()
                    .for_each(Publication::failed);
            }
            // It counts as its last attempt ended.
            this.publication = None;
            return Poll::Ready(Ok(result));
        }
    }
}

impl fmt::Debug for DeliveryFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliveryFuture").finish_non_exhaustive()
    }
}

/// A producer with its type parameters erased.
trait Resend: Send + Sync {
    fn resend(
        &self,
        message: &OwnedMessage,
        headers: Option<OwnedHeaders>,
    ) -> Option<raw::DeliveryFuture>;
}

impl<C: ClientContext + 'static, R: AsyncRuntime> Resend for raw::FutureProducer<C, R> {
    fn resend(
        &self,
        message: &OwnedMessage,
        headers: Option<OwnedHeaders>,
    ) -> Option<raw::DeliveryFuture> {
        let (topic, partition, timestamp) = (
            message.topic(),
            Some(message.partition()),
            message.timestamp().to_millis(),
        );
        self.send_result(FutureRecord {
            topic,
            partition,
            payload: message.payload(),
            key: message.key(),
            timestamp,
            headers,
        })
        .ok()
    }
}

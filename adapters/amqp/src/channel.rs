use std::pin::pin;
use std::sync::Arc;

use antecede::transport::Subscription;
use antecede::{Node, NodeId, Publisher, Stamping};
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use hashlink::LruCache;
use lapin::options::*;
use lapin::types::{
    Boolean, ChannelId, DeliveryTag, FieldTable, MessageCount, ReplyCode, ShortString, ShortUInt,
};
use lapin::{BasicProperties, ChannelStatus, Error, ExchangeKind, Queue, Result};
use parking_lot::Mutex;

use crate::headers::{Outgoing, destination, integer, route};
use crate::ledger::{Ledger, Verdict};
use crate::message::{BasicGetMessage, BasicReturnMessage};
use crate::receiver::Receiver;
use crate::returns::Returns;
use crate::{Consumer, PublisherConfirm, SYSTEM};

/// Queues polled with `basic_get` whose earlier messages are remembered.
const MAX_POLLED_QUEUES: usize = 64;
/// Queues declared with a delivery limit whose limit is remembered.
const MAX_LIMITED_QUEUES: usize = 1024;

/// A [`lapin::Channel`] that stamps what it sends and merges what it delivers.
///
/// Clones share the channel and the node. [`Stamping`] adds keys, a basis and scopes.
#[derive(Clone, Debug)]
pub struct Channel {
    shared: Arc<Shared>,
    publisher: Publisher,
}

#[derive(Debug)]
struct Shared {
    raw: Arc<lapin::Channel>,
    frame_max: usize,
    ledger: Arc<Ledger>,
    polled: Mutex<LruCache<(NodeId, ShortString), Subscription>>,
    delivery_limits: Mutex<LruCache<ShortString, i64>>,
}

impl Channel {
    /// Opens a wrapped channel on a connection that stays the caller's, as a pool's does.
    ///
    /// # Errors
    /// As [`lapin::Connection::create_channel`].
    pub async fn open(connection: &lapin::Connection, node: &Node) -> Result<Self> {
        let raw = Arc::new(connection.create_channel().await?);
        let shared = Shared {
            ledger: Arc::new(Ledger::new(
                Arc::downgrade(&raw),
                connection.events_listener(),
            )),
            raw,
            frame_max: Some(connection.configuration().frame_max() as usize)
                .filter(|&max| max > 0)
                .unwrap_or(usize::MAX),
            delivery_limits: Mutex::new(LruCache::new(MAX_LIMITED_QUEUES)),
            polled: Mutex::new(LruCache::new(MAX_POLLED_QUEUES)),
        };
        Ok(Self {
            shared: Arc::new(shared),
            publisher: Publisher::new(node, SYSTEM),
        })
    }

    /// The channel itself. What goes through it carries no clock.
    pub fn raw(&self) -> &lapin::Channel {
        &self.shared.raw
    }

    /// As [`lapin::Channel::basic_publish`], stamped.
    pub async fn basic_publish(
        &self,
        exchange: ShortString,
        routing_key: ShortString,
        options: BasicPublishOptions,
        payload: &[u8],
        properties: BasicProperties,
    ) -> Result<PublisherConfirm> {
        let destination = destination(exchange.as_str(), routing_key.as_str());
        let headers = Outgoing::new(properties, self.shared.frame_max);
        let transaction = self.shared.ledger.publishes();
        let mut written = pin!(futures_util::future::MaybeDone::Gone);
        let publication = self.publisher.send(
            headers,
            route(&destination).body(payload),
            |headers, publication| {
                // The first poll enqueues the frames, and dropping the future no longer stops them.
                written.set(maybe_done(self.raw().basic_publish(
                    exchange,
                    routing_key,
                    options,
                    payload,
                    headers.into_properties(),
                )));
                written.as_mut().now_or_never();
                let is_refused = written
                    .as_mut()
                    .output_mut()
                    .is_some_and(|result| result.is_err());
                if is_refused {
                    None
                } else {
                    transaction.claim(publication)
                }
            },
        );
        written.as_mut().await;
        let raw = written.take_output().expect("awaited above")?;
        Ok(PublisherConfirm {
            raw,
            publication: publication.filter(|_| self.status().confirm()),
        })
    }

    /// As [`lapin::Channel::basic_consume`].
    pub async fn basic_consume(
        &self,
        queue: ShortString,
        consumer_tag: ShortString,
        options: BasicConsumeOptions,
        arguments: FieldTable,
    ) -> Result<Consumer> {
        let raw = self
            .raw()
            .basic_consume(queue, consumer_tag, options, arguments)
            .await?;
        let subscription = Subscription::new(self.publisher.node(), SYSTEM);
        Ok(Consumer {
            receiver: self.receiver(raw.queue(), subscription, options.no_ack),
            returns: Arc::new(Returns::new(&raw, &self.shared.ledger)),
            delivery_limit: self
                .shared
                .delivery_limits
                .lock()
                .peek(&raw.queue())
                .copied(),
            raw,
        })
    }

    /// As [`lapin::Channel::basic_cancel`].
    pub async fn basic_cancel(
        &self,
        consumer_tag: ShortString,
        options: BasicCancelOptions,
    ) -> Result<()> {
        self.shared.ledger.end_consumer(&consumer_tag, None);
        self.raw().basic_cancel(consumer_tag, options).await
    }

    /// As [`lapin::Channel::basic_get`]. The calls on one queue are one subscription.
    pub async fn basic_get(
        &self,
        queue: ShortString,
        options: BasicGetOptions,
    ) -> Result<Option<BasicGetMessage>> {
        let Some(raw) = self.raw().basic_get(queue.clone(), options).await? else {
            return Ok(None);
        };
        let node = self.publisher.node();
        let subscription = {
            let (mut polled, key) = (self.shared.polled.lock(), (node.id(), queue.clone()));
            let subscription = polled
                .remove(&key)
                .unwrap_or_else(|| Subscription::new(node, SYSTEM));
            polled.insert(key, subscription.clone());
            subscription
        };
        let delivery = self
            .receiver(queue, subscription, options.no_ack)
            .deliver(raw.delivery);
        Ok(Some(BasicGetMessage {
            delivery,
            message_count: raw.message_count,
        }))
    }

    /// As [`lapin::Channel::basic_ack`], with `multiple` as on an [`Acker`](crate::Acker).
    pub async fn basic_ack(
        &self,
        delivery_tag: DeliveryTag,
        options: BasicAckOptions,
    ) -> Result<()> {
        let ledger = &self.shared.ledger;
        match ledger.finish(delivery_tag, options.multiple) {
            Some(each) => ledger.settle_each(each, Verdict::Ack).await.map(drop),
            None => self.raw().basic_ack(delivery_tag, options).await,
        }
    }

    /// As [`lapin::Channel::basic_nack`], with `multiple` as on an [`Acker`](crate::Acker).
    pub async fn basic_nack(
        &self,
        delivery_tag: DeliveryTag,
        options: BasicNackOptions,
    ) -> Result<()> {
        let ledger = &self.shared.ledger;
        match ledger.finish(delivery_tag, options.multiple) {
            Some(each) => ledger.settle_each(each, options.into()).await.map(drop),
            None => self.raw().basic_nack(delivery_tag, options).await,
        }
    }

    /// As [`lapin::Channel::basic_reject`].
    pub async fn basic_reject(
        &self,
        delivery_tag: DeliveryTag,
        options: BasicRejectOptions,
    ) -> Result<()> {
        self.shared.ledger.finish(delivery_tag, false);
        self.raw().basic_reject(delivery_tag, options).await
    }

    /// As [`lapin::Channel::basic_recover`]. Messages that ordering holds are let go.
    pub async fn basic_recover(&self, options: BasicRecoverOptions) -> Result<()> {
        self.shared.ledger.recover();
        self.raw().basic_recover(options).await
    }

    /// As [`lapin::Channel::basic_recover_async`]. Messages that ordering holds are let go.
    pub async fn basic_recover_async(&self, options: BasicRecoverAsyncOptions) -> Result<()> {
        self.shared.ledger.recover();
        self.raw().basic_recover_async(options).await
    }

    /// As [`lapin::Channel::tx_select`]. Publishes then count in conflicts only once committed.
    pub async fn tx_select(&self) -> Result<()> {
        self.raw()
            .tx_select()
            .await
            .inspect(|()| self.shared.ledger.begin_transactions())
    }

    /// As [`lapin::Channel::tx_commit`]. If its answer is lost, the publishes count as sent.
    pub async fn tx_commit(&self) -> Result<()> {
        let ledger = &self.shared.ledger;
        ledger.requeue(ledger.adopt(None)).await?;
        let publishes = ledger.publishes();
        if self.status().connected() {
            publishes.committing();
        }
        // An error ends the channel, and with it the transaction.
        let result = self.raw().tx_commit().await;
        result
            .inspect(|()| ledger.commit())
            .inspect_err(|_| publishes.lose())
    }

    /// As [`lapin::Channel::tx_rollback`].
    pub async fn tx_rollback(&self) -> Result<()> {
        let result = self.raw().tx_rollback().await;
        self.shared.ledger.roll_back();
        result
    }

    /// As [`lapin::Channel::queue_declare`]. Ordering heeds an `x-delivery-limit` that is set here.
    pub async fn queue_declare(
        &self,
        queue: ShortString,
        options: QueueDeclareOptions,
        arguments: FieldTable,
    ) -> Result<Queue> {
        let limit = integer(&arguments, "x-delivery-limit");
        let queue = self.raw().queue_declare(queue, options, arguments).await?;
        if let Some(limit) = limit {
            let mut limits = self.shared.delivery_limits.lock();
            limits.insert(queue.name().clone(), limit);
        }
        Ok(queue)
    }

    antecede::__forward! { "lapin::Channel" at [shared.raw];
        fn id(&self) -> ChannelId;
        fn status(&self) -> &ChannelStatus;
        async fn close(&self, reply_code: ReplyCode, reply_text: ShortString) -> Result<()>;
        async fn wait_for_recovery(&self, error: Error) -> Result<()>;
        async fn wait_for_confirms(&self) -> Result<Vec<BasicReturnMessage>>;
        async fn confirm_select(&self, options: ConfirmSelectOptions) -> Result<()>;
        async fn channel_flow(&self, options: ChannelFlowOptions) -> Result<Boolean>;
        async fn access_request(&self, realm: ShortString, options: AccessRequestOptions)
            -> Result<()>;
        async fn basic_qos(&self, prefetch_count: ShortUInt, options: BasicQosOptions)
            -> Result<()>;
        async fn exchange_declare(
            &self, exchange: ShortString, kind: ExchangeKind, options: ExchangeDeclareOptions,
            arguments: FieldTable
        ) -> Result<()>;
        async fn exchange_delete(&self, exchange: ShortString, options: ExchangeDeleteOptions)
            -> Result<()>;
        async fn exchange_bind(
            &self, destination: ShortString, source: ShortString, routing_key: ShortString,
            options: ExchangeBindOptions, arguments: FieldTable
        ) -> Result<()>;
        async fn exchange_unbind(
            &self, destination: ShortString, source: ShortString, routing_key: ShortString,
            options: ExchangeUnbindOptions, arguments: FieldTable
        ) -> Result<()>;
        async fn queue_bind(
            &self, queue: ShortString, exchange: ShortString, routing_key: ShortString,
            options: QueueBindOptions, arguments: FieldTable
        ) -> Result<()>;
        async fn queue_unbind(
            &self, queue: ShortString, exchange: ShortString, routing_key: ShortString,
            arguments: FieldTable
        ) -> Result<()>;
        async fn queue_purge(&self, queue: ShortString, options: QueuePurgeOptions)
            -> Result<MessageCount>;
        async fn queue_delete(&self, queue: ShortString, options: QueueDeleteOptions)
            -> Result<MessageCount>;
    }

    fn receiver(&self, queue: ShortString, subscription: Subscription, no_ack: bool) -> Receiver {
        Receiver {
            queue,
            subscription: subscription.into(),
            ledger: self.shared.ledger.clone(),
            no_ack,
        }
    }
}

impl Stamping for Channel {
    fn publisher(&self) -> &Publisher {
        &self.publisher
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        Self {
            shared: self.shared.clone(),
            publisher,
        }
    }
}

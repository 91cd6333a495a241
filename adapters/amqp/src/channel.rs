use std::pin::pin;
use std::sync::Arc;

use antecede::transport::{Subscription, Transaction};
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

use crate::acker::{Ledger, ack_each, nack_each};
use crate::headers::{Outgoing, destination, route};
use crate::message::{BasicGetMessage, BasicReturnMessage};
use crate::receiver::Receiver;
use crate::{Consumer, PublisherConfirm, SYSTEM};

/// Queues polled with `basic_get` whose earlier messages are remembered.
const MAX_POLLED_QUEUES: usize = 64;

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
    raw: lapin::Channel,
    frame_max: usize,
    transaction: Transaction,
    ledger: Arc<Ledger>,
    polled: Mutex<LruCache<(NodeId, ShortString), Subscription>>,
}

impl Channel {
    /// Opens a wrapped channel on a connection that stays the caller's, as a pool's does.
    ///
    /// # Errors
    /// As [`lapin::Connection::create_channel`].
    pub async fn open(connection: &lapin::Connection, node: &Node) -> Result<Self> {
        let shared = Shared {
            raw: connection.create_channel().await?,
            frame_max: Some(connection.configuration().frame_max() as usize)
                .filter(|&max| max > 0)
                .unwrap_or(usize::MAX),
            transaction: Transaction::chained(),
            ledger: Arc::default(),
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
        let mut written = pin!(futures_util::future::MaybeDone::Gone);
        let publication = self.publisher.send(
            headers,
            route(&destination).body_size(payload.len()),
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
                    self.shared.transaction.claim(publication)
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
        Ok(Consumer {
            raw,
            receiver: self.receiver(
                Subscription::new(self.publisher.node(), SYSTEM),
                options.no_ack,
            ),
        })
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
            let (mut polled, key) = (self.shared.polled.lock(), (node.id(), queue));
            let subscription = polled
                .remove(&key)
                .unwrap_or_else(|| Subscription::new(node, SYSTEM));
            polled.insert(key, subscription.clone());
            subscription
        };
        let delivery = self
            .receiver(subscription, options.no_ack)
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
        match self.shared.ledger.settle(delivery_tag, options.multiple) {
            Some(ackers) => ack_each(ackers).await.map(|_| ()),
            None => self.raw().basic_ack(delivery_tag, options).await,
        }
    }

    /// As [`lapin::Channel::basic_nack`], with `multiple` as on an [`Acker`](crate::Acker).
    pub async fn basic_nack(
        &self,
        delivery_tag: DeliveryTag,
        options: BasicNackOptions,
    ) -> Result<()> {
        match self.shared.ledger.settle(delivery_tag, options.multiple) {
            Some(ackers) => nack_each(ackers, options).await.map(|_| ()),
            None => self.raw().basic_nack(delivery_tag, options).await,
        }
    }

    /// As [`lapin::Channel::basic_reject`].
    pub async fn basic_reject(
        &self,
        delivery_tag: DeliveryTag,
        options: BasicRejectOptions,
    ) -> Result<()> {
        self.shared.ledger.settle(delivery_tag, false);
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
            .inspect(|()| self.shared.transaction.begin())
    }

    /// As [`lapin::Channel::tx_commit`].
    pub async fn tx_commit(&self) -> Result<()> {
        let result = self.raw().tx_commit().await;
        match result {
            Ok(()) => self.shared.transaction.commit(),
            Err(_) => self.shared.transaction.abort(),
        }
        result
    }

    /// As [`lapin::Channel::tx_rollback`].
    pub async fn tx_rollback(&self) -> Result<()> {
        let result = self.raw().tx_rollback().await;
        self.shared.transaction.abort();
        result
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
        async fn basic_cancel(&self, consumer_tag: ShortString, options: BasicCancelOptions)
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
        async fn queue_declare(
            &self, queue: ShortString, options: QueueDeclareOptions, arguments: FieldTable
        ) -> Result<Queue>;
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

    fn receiver(&self, subscription: Subscription, no_ack: bool) -> Receiver {
        Receiver {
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

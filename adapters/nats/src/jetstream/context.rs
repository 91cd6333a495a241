//! Publishing to streams, and managing them.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use antecede::{Publisher, Stamping};
use async_nats::jetstream::account::Account;
use async_nats::jetstream::consumer::{FromConsumer, IntoConsumerConfig};
pub use async_nats::jetstream::context::*;
use async_nats::jetstream::message::{OutboundMessage, PublishMessage};
use async_nats::jetstream::{self as raw, stream};
use async_nats::{HeaderMap, Request, Subject, ToSubject};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use super::ack::PublishAckFuture;
use super::consumer::Consumer;
use super::stream::Stream;
use crate::Client;
use crate::limits::Limits;
use crate::sender::{Connection, Draft, Queue, Sender};

/// An [`async_nats::jetstream::Context`] that stamps what it publishes, and whose streams and
/// consumers merge what they deliver. [`Stamping`] adds keys, a basis and scopes.
#[derive(Clone, Debug)]
pub struct Context {
    raw: Arc<raw::Context>,
    limits: Arc<Limits>,
    sender: Sender,
}

impl Context {
    pub(super) fn new(
        connection: Arc<Connection>,
        publisher: Publisher,
        raw: raw::Context,
    ) -> Self {
        let limits = Arc::new(Limits::new(raw.clone()));
        Self {
            raw: Arc::new(raw),
            sender: Sender::new(connection, publisher, Queue::JetStream(limits.clone())),
            limits,
        }
    }

    /// The context itself. What goes through it carries no clock.
    pub fn raw(&self) -> &raw::Context {
        &self.raw
    }

    /// The wrapped client beneath.
    pub fn client(&self) -> Client {
        Client::from_sender(Sender::new(
            self.sender.connection.clone(),
            self.sender.publisher.clone(),
            Queue::Core,
        ))
    }

    /// As [`async_nats::jetstream::Context::set_timeout`].
    pub fn set_timeout(&mut self, timeout: Duration) {
        Arc::make_mut(&mut self.raw).set_timeout(timeout);
    }

    /// As [`async_nats::jetstream::Context::publish`], stamped.
    pub async fn publish<S: ToSubject>(
        &self,
        subject: S,
        payload: Bytes,
    ) -> Result<PublishAckFuture, PublishError> {
        self.publish_message(OutboundMessage::new(subject.to_subject(), payload, None))
            .await
    }

    /// As [`async_nats::jetstream::Context::publish_with_headers`], stamped.
    pub async fn publish_with_headers<S: ToSubject>(
        &self,
        subject: S,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<PublishAckFuture, PublishError> {
        self.publish_message(OutboundMessage::new(
            subject.to_subject(),
            payload,
            Some(headers),
        ))
        .await
    }

    /// As [`async_nats::jetstream::Context::send_publish`], stamped.
    pub async fn send_publish<S: ToSubject>(
        &self,
        subject: S,
        publish: PublishMessage,
    ) -> Result<PublishAckFuture, PublishError> {
        self.publish_message(publish.outbound_message(subject))
            .await
    }

    /// As [`traits::Publisher::publish_message`], stamped. The trait itself is not implemented,
    /// because it names the client's own ack, which would hide a failed publish from the node.
    pub async fn publish_message(
        &self,
        message: OutboundMessage,
    ) -> Result<PublishAckFuture, PublishError> {
        let OutboundMessage {
            subject,
            payload,
            headers,
        } = message;
        let draft = Draft::new(subject, headers, payload);
        let raw = self.raw.clone();
        let enqueue = async move |subject: Subject, headers, payload| {
            raw.publish_with_headers(subject, headers, payload).await
        };
        let (raw, publication) = self.sender.send(draft, enqueue).await?;
        Ok(PublishAckFuture {
            raw,
            publication,
            limits: self.limits.clone(),
        })
    }

    /// As [`async_nats::jetstream::Context::create_stream`].
    pub async fn create_stream<S>(&self, stream_config: S) -> Result<Stream, CreateStreamError>
    where
        stream::Config: From<S>,
    {
        self.raw()
            .create_stream(stream_config)
            .await
            .map(|raw| self.stream(raw))
    }

    antecede::__forward! { "async_nats::jetstream::Context" at [raw];
        async fn query_account(&self) -> Result<Account, AccountError>;
        async fn request[S: ToSubject, T: ?Sized + Serialize, V: DeserializeOwned](
            &self, subject: S, payload: &T
        ) -> Result<V, RequestError>;
        async fn send_request[S: ToSubject](&self, subject: S, request: Request)
            -> Result<(), async_nats::PublishError>;
        async fn wait_for_acks(&self);

        async fn get_stream[T: AsRef<str>](&self, stream: T)
            -> Result<Stream, GetStreamError> => stream;
        async fn get_stream_no_info[T: AsRef<str>](&self, stream: T)
            -> Result<Stream<()>, GetStreamError> => stream;
        async fn get_or_create_stream[S: Into<stream::Config>](&self, stream_config: S)
            -> Result<Stream, CreateStreamError> => stream;
        async fn update_stream[S: Borrow<stream::Config>](&self, config: S)
            -> Result<stream::Info, UpdateStreamError>;
        async fn create_or_update_stream(&self, config: stream::Config)
            -> Result<stream::Info, CreateStreamError>;
        async fn delete_stream[T: AsRef<str>](&self, stream: T)
            -> Result<stream::DeleteStatus, DeleteStreamError>;
        async fn stream_by_subject[T: Into<String>](&self, subject: T)
            -> Result<String, GetStreamByNameError>;
        fn stream_names(&self) -> StreamNames;
        fn streams(&self) -> Streams;

        async fn get_consumer_from_stream[T: FromConsumer + IntoConsumerConfig, C: AsRef<str>, S: AsRef<str>](
             &self, consumer: C, stream: S
        ) -> Result<Consumer<T>, stream::ConsumerError> => consumer;
        async fn create_consumer_on_stream[C: FromConsumer + IntoConsumerConfig, S: AsRef<str>](
            &self, config: C, stream: S
        ) -> Result<Consumer<C>, stream::ConsumerError> => consumer;
        #[cfg(feature = "server_2_10")]
        async fn update_consumer_on_stream[C: FromConsumer + IntoConsumerConfig, S: AsRef<str>](
            &self, config: C, stream: S
        ) -> Result<Consumer<C>, stream::ConsumerUpdateError> => consumer;
        #[cfg(feature = "server_2_10")]
        async fn create_consumer_strict_on_stream[C: FromConsumer + IntoConsumerConfig, S: AsRef<str>](
             &self, config: C, stream: S
        ) -> Result<Consumer<C>, stream::ConsumerCreateStrictError> => consumer;
        async fn delete_consumer_from_stream[C: AsRef<str>, S: AsRef<str>](
            &self, consumer: C, stream: S
        ) -> Result<stream::DeleteStatus, stream::ConsumerError>;
    }

    #[cfg(feature = "kv")]
    antecede::__forward! { "async_nats::jetstream::Context" at [raw];
        async fn get_key_value[T: Into<String>](&self, bucket: T)
            -> Result<raw::kv::Store, KeyValueError>;
        async fn create_key_value(&self, config: raw::kv::Config)
            -> Result<raw::kv::Store, CreateKeyValueError>;
        async fn update_key_value(&self, config: raw::kv::Config)
            -> Result<raw::kv::Store, UpdateKeyValueError>;
        async fn create_or_update_key_value(&self, config: raw::kv::Config)
            -> Result<raw::kv::Store, CreateKeyValueError>;
        async fn delete_key_value[T: AsRef<str>](&self, bucket: T)
            -> Result<stream::DeleteStatus, KeyValueError>;
    }

    #[cfg(feature = "object-store")]
    antecede::__forward! { "async_nats::jetstream::Context" at [raw];
        async fn create_object_store(&self, config: raw::object_store::Config)
            -> Result<raw::object_store::ObjectStore, CreateObjectStoreError>;
        async fn get_object_store[T: AsRef<str>](&self, bucket_name: T)
            -> Result<raw::object_store::ObjectStore, ObjectStoreError>;
        async fn delete_object_store[T: AsRef<str>](&self, bucket_name: T)
            -> Result<(), DeleteObjectStore>;
    }

    fn stream<I>(&self, raw: stream::Stream<I>) -> Stream<I> {
        Stream {
            raw,
            sender: self.sender.clone(),
        }
    }

    fn consumer<T: IntoConsumerConfig>(&self, raw: raw::consumer::Consumer<T>) -> Consumer<T> {
        Consumer::new(raw, &self.sender)
    }
}

impl Stamping for Context {
    fn publisher(&self) -> &Publisher {
        &self.sender.publisher
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        Self {
            raw: self.raw.clone(),
            limits: self.limits.clone(),
            sender: self.sender.with_publisher(publisher),
        }
    }
}

impl traits::Requester for Context {
    async fn request<S: ToSubject, T: ?Sized + Serialize, V: DeserializeOwned>(
        &self,
        subject: S,
        payload: &T,
    ) -> Result<V, RequestError> {
        self.raw.request(subject, payload).await
    }
}

impl traits::RequestSender for Context {
    async fn send_request<S: ToSubject>(
        &self,
        subject: S,
        request: Request,
    ) -> Result<(), async_nats::PublishError> {
        self.raw.send_request(subject, request).await
    }
}

impl traits::TimeoutProvider for Context {
    fn timeout(&self) -> Duration {
        traits::TimeoutProvider::timeout(self.raw())
    }
}

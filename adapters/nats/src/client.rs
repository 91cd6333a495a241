use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use antecede::{Publisher, Stamping};
use async_nats::client::{
    DrainError, FlushError, ReconnectError, ServerPoolError, SetServerPoolError, traits,
};
use async_nats::connection::State;
use async_nats::message::OutboundMessage;
use async_nats::{
    HeaderMap, PublishError, Request, RequestError, RequestErrorKind, Server, ServerInfo,
    Statistics, Subject, SubscribeError, ToServerAddrs, ToSubject,
};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::maybe_done;

use crate::receiver::{Receiver, deliver_one};
use crate::sender::{Connection, Draft, Queue, Sender};
use crate::sink::InFlight;
use crate::{Message, Subscriber};

/// An [`async_nats::Client`] that stamps what it sends and merges what it delivers.
///
/// Clones share the connection and the node. [`Stamping`] adds keys, a basis and scopes.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) sender: Sender,
    pub(crate) in_flight: InFlight,
}

impl Client {
    pub(crate) fn new(raw: async_nats::Client, publisher: Publisher) -> Self {
        Self::from_sender(Sender::new(Connection::new(raw), publisher, Queue::Core))
    }

    pub(crate) fn from_sender(sender: Sender) -> Self {
        Self {
            sender,
            in_flight: InFlight::default(),
        }
    }

    /// The client itself. What goes through it carries no clock.
    pub fn raw(&self) -> &async_nats::Client {
        &self.sender.connection.client
    }

    /// As [`async_nats::Client::publish`], stamped.
    pub async fn publish<S: ToSubject>(
        &self,
        subject: S,
        payload: Bytes,
    ) -> Result<(), PublishError> {
        self.send(OutboundMessage {
            subject: subject.to_subject(),
            reply: None,
            payload,
            headers: None,
        })
        .await
    }

    /// As [`async_nats::Client::publish_with_headers`], stamped.
    pub async fn publish_with_headers<S: ToSubject>(
        &self,
        subject: S,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<(), PublishError> {
        self.send(OutboundMessage {
            subject: subject.to_subject(),
            reply: None,
            payload,
            headers: Some(headers),
        })
        .await
    }

    /// As [`async_nats::Client::publish_with_reply`], stamped.
    pub async fn publish_with_reply<S: ToSubject, R: ToSubject>(
        &self,
        subject: S,
        reply: R,
        payload: Bytes,
    ) -> Result<(), PublishError> {
        self.publish_with_reply_and_headers(subject, reply, HeaderMap::new(), payload)
            .await
    }

    /// As [`async_nats::Client::publish_with_reply_and_headers`], stamped.
    pub async fn publish_with_reply_and_headers<S: ToSubject, R: ToSubject>(
        &self,
        subject: S,
        reply: R,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<(), PublishError> {
        let (subject, reply) = (subject.to_subject(), Some(reply.to_subject()));
        self.send(OutboundMessage {
            subject,
            reply,
            payload,
            headers: Some(headers),
        })
        .await
    }

    /// As [`async_nats::Client::request`]: the request is stamped and the reply merged.
    pub async fn request<S: ToSubject>(
        &self,
        subject: S,
        payload: Bytes,
    ) -> Result<Message, RequestError> {
        self.send_request(subject, Request::new().payload(payload))
            .await
    }

    /// As [`async_nats::Client::request_with_headers`]: the request is stamped and the reply
    /// merged.
    pub async fn request_with_headers<S: ToSubject>(
        &self,
        subject: S,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Message, RequestError> {
        self.send_request(subject, Request::new().headers(headers).payload(payload))
            .await
    }

    /// As [`async_nats::Client::send_request`]: the request is stamped and the reply merged.
    pub async fn send_request<S: ToSubject>(
        &self,
        subject: S,
        mut request: Request,
    ) -> Result<Message, RequestError> {
        let payload = request.payload.take().unwrap_or_default();
        let draft = Draft::new(subject.to_subject(), request.headers.take(), payload);
        let connection = self.sender.connection.clone();
        let enqueue = async move |subject: Subject, headers, payload| {
            let request = request.headers(headers).payload(payload);
            let reply = async move { connection.client.send_request(subject, request).await };
            // The first poll enqueues the request, or joins the line for room in the client's
            // queue.
            let mut reply = Box::pin(maybe_done(reply));
            reply.as_mut().now_or_never();
            Ok::<_, Infallible>(reply)
        };
        let Ok((mut reply, publication)) = self.sender.send(draft, enqueue).await;
        reply.as_mut().await;
        let reply = reply.as_mut().take_output().expect("awaited above");
        // After a timeout or a lost connection, it may well have been read.
        let is_refused = |error: &RequestError| {
            !matches!(
                error.kind(),
                RequestErrorKind::TimedOut | RequestErrorKind::Other
            )
        };
        publication.settle(!reply.as_ref().is_err_and(is_refused));
        let reply = reply?;
        let causality = deliver_one(
            self.publisher().node(),
            &reply.subject,
            reply.headers.as_ref(),
            &reply.payload,
        );
        Ok(Message::new(reply, causality))
    }

    antecede::__forward! { "async_nats::Client" at [sender.connection.client];
        async fn subscribe[S: ToSubject](&self, subject: S)
            -> Result<Subscriber, SubscribeError> => subscriber;
        async fn queue_subscribe[S: ToSubject](&self, subject: S, queue_group: String)
            -> Result<Subscriber, SubscribeError> => subscriber;
        async fn flush(&self) -> Result<(), FlushError>;
        async fn drain(&self) -> Result<(), DrainError>;
        async fn force_reconnect(&self) -> Result<(), ReconnectError>;
        async fn set_server_pool[A: ToServerAddrs](&self, addrs: A)
            -> Result<(), SetServerPoolError>;
        async fn server_pool(&self) -> Result<Vec<Server>, ServerPoolError>;
        fn new_inbox(&self) -> String;
        fn timeout(&self) -> Option<Duration>;
        fn server_info(&self) -> ServerInfo;
        fn try_server_info(&self) -> Option<ServerInfo>;
        fn max_payload(&self) -> usize;
        fn is_server_compatible(&self, major: i64, minor: i64, patch: i64) -> bool;
        fn connection_state(&self) -> State;
        fn statistics(&self) -> Arc<Statistics>;
    }

    pub(crate) async fn send(&self, message: OutboundMessage) -> Result<(), PublishError> {
        let OutboundMessage {
            subject,
            reply,
            payload,
            headers,
        } = message;
        let draft = Draft::new(subject, headers, payload);
        let connection = self.sender.connection.clone();
        let enqueue = async move |subject: Subject, headers, payload| {
            let client = &connection.client;
            match reply {
                Some(reply) => {
                    client
                        .publish_with_reply_and_headers(subject, reply, headers, payload)
                        .await
                }
                None => client.publish_with_headers(subject, headers, payload).await,
            }
        };
        self.sender.send(draft, enqueue).await.map(drop)
    }

    fn subscriber(&self, raw: async_nats::Subscriber) -> Subscriber {
        Subscriber {
            raw,
            receiver: Receiver::new(&self.sender),
        }
    }
}

impl Stamping for Client {
    fn publisher(&self) -> &Publisher {
        &self.sender.publisher
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        Self::from_sender(self.sender.with_publisher(publisher))
    }
}

impl traits::Publisher for Client {
    async fn publish_with_reply<S: ToSubject, R: ToSubject>(
        &self,
        subject: S,
        reply: R,
        payload: Bytes,
    ) -> Result<(), PublishError> {
        self.publish_with_reply(subject, reply, payload).await
    }

    async fn publish_message(&self, message: OutboundMessage) -> Result<(), PublishError> {
        self.send(message).await
    }
}

/// The trait names the client's own message type, so the reply is merged but its causality is
/// left to hooks.
impl traits::Requester for Client {
    async fn send_request<S: ToSubject>(
        &self,
        subject: S,
        request: Request,
    ) -> Result<async_nats::Message, RequestError> {
        Ok(self.send_request(subject, request).await?.into_parts().0)
    }
}

impl traits::TimeoutProvider for Client {
    fn timeout(&self) -> Option<Duration> {
        self.timeout()
    }
}

//! The service API, with requests merged and responses stamped.

use std::collections::HashMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use antecede::{Causality, Publisher, Stamping};
use async_nats::service::{self as raw, ServiceExt};
pub use async_nats::service::{
    Config, Info, NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, PingResponse, Stats, StatsHandler,
    Verb, endpoint, error,
};
use async_nats::{Error, HeaderMap, PublishError};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};

use crate::receiver::Receiver;
use crate::sender::{Draft, Sender};
use crate::{Client, Message};

impl Client {
    /// As [`ServiceExt::add_service`].
    pub async fn add_service(&self, config: Config) -> Result<Service, Error> {
        Ok(Service {
            raw: self.raw().add_service(config).await?,
            sender: self.sender.clone(),
        })
    }

    /// As [`ServiceExt::service_builder`].
    pub fn service_builder(&self) -> ServiceBuilder {
        ServiceBuilder {
            raw: self.raw().service_builder(),
            sender: self.sender.clone(),
        }
    }
}

/// Wraps [`async_nats::service::ServiceBuilder`].
pub struct ServiceBuilder {
    raw: raw::ServiceBuilder,
    sender: Sender,
}

impl ServiceBuilder {
    antecede::__forward! { "async_nats::service::ServiceBuilder" at [raw];
        with description(description: impl ToString);
        with metadata(metadata: HashMap<String, String>);
        with queue_group(queue_group: impl ToString);
        with stats_handler(
            handler: impl FnMut(String,
            endpoint::Stats) -> serde_json::Value + Send + Sync + 'static
        );
    }

    /// As [`async_nats::service::ServiceBuilder::start`].
    pub async fn start(
        self,
        name: impl ToString,
        version: impl ToString,
    ) -> Result<Service, Error> {
        Ok(Service {
            raw: self.raw.start(name, version).await?,
            sender: self.sender,
        })
    }
}

impl fmt::Debug for ServiceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServiceBuilder").finish_non_exhaustive()
    }
}

/// Wraps [`async_nats::service::Service`].
#[derive(Debug)]
pub struct Service {
    raw: raw::Service,
    sender: Sender,
}

impl Service {
    antecede::__forward! { "async_nats::service::Service" at [raw];
        async fn stop(self) -> Result<(), Error>;
        async fn reset(&mut self);
        async fn stats(&self) -> HashMap<String, endpoint::Stats>;
        async fn info(&self) -> Info;
    }
}

/// Wraps [`async_nats::service::Group`].
pub struct Group {
    raw: raw::Group,
    sender: Sender,
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").finish_non_exhaustive()
    }
}

macro_rules! holds_endpoints {
    ($($type:ty),*) => {$(
        impl $type {
            /// A group of endpoints under a prefix.
            pub fn group(&self, prefix: impl ToString) -> Group {
                Group { raw: self.raw.group(prefix), sender: self.sender.clone() }
            }

            /// A group of endpoints under a prefix, with a queue group of its own.
            pub fn group_with_queue_group(
                &self,
                prefix: impl ToString,
                queue_group: impl ToString,
            ) -> Group {
                let raw = self.raw.group_with_queue_group(prefix, queue_group);
                Group { raw, sender: self.sender.clone() }
            }

            /// Sets up an endpoint with options.
            pub fn endpoint_builder(&self) -> EndpointBuilder {
                EndpointBuilder { raw: self.raw.endpoint_builder(), sender: self.sender.clone() }
            }

            /// Adds an endpoint.
            pub async fn endpoint(&self, subject: impl ToString) -> Result<Endpoint, Error> {
                Ok(Endpoint::new(self.raw.endpoint(subject).await?, self.sender.clone()))
            }
        }
    )*};
}

holds_endpoints!(Service, Group);

/// Wraps [`async_nats::service::EndpointBuilder`].
#[derive(Debug)]
pub struct EndpointBuilder {
    raw: raw::EndpointBuilder,
    sender: Sender,
}

impl EndpointBuilder {
    antecede::__forward! { "async_nats::service::EndpointBuilder" at [raw];
        with name(name: impl ToString);
        with metadata(metadata: HashMap<String, String>);
        with queue_group(queue_group: impl ToString);
    }

    /// As [`async_nats::service::EndpointBuilder::add`].
    pub async fn add(self, subject: impl ToString) -> Result<Endpoint, Error> {
        Ok(Endpoint::new(self.raw.add(subject).await?, self.sender))
    }
}

/// An [`endpoint::Endpoint`] that merges each request as it yields it.
pub struct Endpoint {
    raw: endpoint::Endpoint,
    sender: Sender,
    receiver: Receiver,
}

impl Endpoint {
    fn new(raw: endpoint::Endpoint, sender: Sender) -> Self {
        Self {
            raw,
            receiver: Receiver::new(&sender),
            sender,
        }
    }

    antecede::__key_by!(async_nats::Message, at receiver.subscription);

    antecede::__forward! { "endpoint::Endpoint" at [raw];
        async fn stop(&mut self) -> Result<(), std::io::Error>;
    }
}

impl Stream for Endpoint {
    type Item = Request;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Request>> {
        self.raw.poll_next_unpin(cx).map(|raw| {
            let mut raw = raw?;
            let headers = raw.message.headers.take();
            let message = self.receiver.deliver(async_nats::Message {
                headers,
                ..raw.message.clone()
            });
            let sender = self
                .sender
                .with_publisher(self.sender.publisher.replying_to(&message));
            Some(Request {
                message,
                raw: Arc::new(raw),
                sender,
            })
        })
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

/// A request that is merged already. Its response continues its trace, and if given a key with
/// [`Stamping::key`], is based on it.
#[derive(Debug)]
pub struct Request {
    /// The request's message.
    pub message: Message,
    raw: Arc<raw::Request>,
    sender: Sender,
}

impl Request {
    /// Its status, stamp and findings.
    pub fn causality(&self) -> &Causality {
        self.message.causality()
    }

    /// As [`async_nats::service::Request::respond`], stamped.
    pub async fn respond(&self, response: Result<Bytes, error::Error>) -> Result<(), PublishError> {
        self.respond_with_headers(response, HeaderMap::new()).await
    }

    /// As [`async_nats::service::Request::respond_with_headers`], stamped.
    pub async fn respond_with_headers(
        &self,
        response: Result<Bytes, error::Error>,
        headers: HeaderMap,
    ) -> Result<(), PublishError> {
        let payload = response.as_ref().ok().cloned().unwrap_or_default();
        let subject = self.raw.message.reply.clone().unwrap_or("".into());
        let draft = Draft {
            is_reply: true,
            ..Draft::new(subject, Some(headers), payload)
        };
        let raw = self.raw.clone();
        let enqueue = async move |_, headers, _| raw.respond_with_headers(response, headers).await;
        self.sender.send(draft, enqueue).await.map(drop)
    }
}

impl AsRef<Causality> for Request {
    fn as_ref(&self) -> &Causality {
        self.causality()
    }
}

impl Stamping for Request {
    fn publisher(&self) -> &Publisher {
        &self.sender.publisher
    }

    fn with_publisher(&self, publisher: Publisher) -> Self {
        Self {
            message: self.message.clone(),
            raw: self.raw.clone(),
            sender: self.sender.with_publisher(publisher),
        }
    }
}

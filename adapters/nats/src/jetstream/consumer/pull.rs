//! Pull consumers.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::consumer::pull as raw;
pub use async_nats::jetstream::consumer::pull::*;
use futures_util::StreamExt;

use super::{Consumer, Feed, Messages, StreamError};

/// The messages of a pull consumer.
pub type Stream = Messages<raw::Stream>;
/// The messages of one batch.
pub type Batch = Messages<raw::Batch>;
/// The messages of an ordered pull consumer.
pub type Ordered = Messages<raw::Ordered>;

impl Consumer<Config> {
    /// The consumer's messages, each merged as it is yielded.
    pub async fn messages(&self) -> Result<Stream, StreamError> {
        Ok(self.feed.messages(self.raw.messages().await?))
    }

    /// Sets up a stream of messages.
    pub fn stream(&self) -> StreamBuilder<'_> {
        StreamBuilder {
            raw: self.raw.stream(),
            feed: &self.feed,
        }
    }

    /// Sets up a batch of the messages that are there now.
    pub fn fetch(&self) -> FetchBuilder<'_> {
        FetchBuilder {
            raw: self.raw.fetch(),
            feed: &self.feed,
        }
    }

    /// Sets up a batch that waits to be filled.
    pub fn batch(&self) -> BatchBuilder<'_> {
        BatchBuilder {
            raw: self.raw.batch(),
            feed: &self.feed,
        }
    }

    /// One batch after another.
    pub fn sequence(&self, batch: usize) -> Result<Sequence, BatchError> {
        Ok(Sequence {
            raw: self.raw.sequence(batch)?,
            feed: self.feed.clone(),
        })
    }

    /// Asks for a batch on an inbox. A wrapped subscriber of that inbox merges it.
    pub async fn request_batch<I: Into<BatchConfig>>(
        &self,
        batch: I,
        inbox: Subject,
    ) -> Result<(), BatchRequestError> {
        self.raw.request_batch(batch, inbox).await
    }
}

impl Consumer<OrderedConfig> {
    /// The consumer's messages, each merged as it is yielded.
    pub async fn messages(self) -> Result<Ordered, StreamError> {
        Ok(self.feed.messages(self.raw.messages().await?))
    }
}

/// Wraps [`async_nats::jetstream::consumer::pull::Sequence`].
pub struct Sequence {
    raw: raw::Sequence,
    feed: Feed,
}

impl futures_util::Stream for Sequence {
    type Item = Result<Batch, MessagesError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.raw
            .poll_next_unpin(cx)
            .map_ok(|batch| self.feed.messages(batch))
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequence").finish_non_exhaustive()
    }
}

macro_rules! pull_builder {
    ($name:ident, $doc:literal, $output:ty, $($setters:tt)*) => {
        #[doc = concat!("Wraps [`", $doc, "`].")]
        pub struct $name<'a> {
            raw: raw::$name<'a>,
            feed: &'a Feed,
        }

        impl $name<'_> {
            antecede::__forward! { $doc at [raw];
                with heartbeat(heartbeat: Duration);
                with expires(expires: Duration);
                with min_pending(min_pending: usize);
                with min_ack_pending(min_ack_pending: usize);
                with group(group: impl Into<String>);
                $($setters)*
            }

            /// The messages, each merged as it is yielded.
            pub async fn messages(self) -> $output {
                Ok(self.feed.messages(self.raw.messages().await?))
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pull_builder! { StreamBuilder, "async_nats::jetstream::consumer::pull::StreamBuilder",
    Result<Stream, StreamError>,
    with max_bytes_per_batch(max_bytes: usize);
    with max_messages_per_batch(batch: usize);
    #[cfg(feature = "server_2_12")]
    with priority(priority: usize);
}

pull_builder! { FetchBuilder, "async_nats::jetstream::consumer::pull::FetchBuilder",
    Result<Batch, BatchError>,
    with max_bytes(max_bytes: usize);
    with max_messages(batch: usize);
    #[cfg(feature = "server_2_12")]
    with priority(priority: usize);
}

pull_builder! { BatchBuilder, "async_nats::jetstream::consumer::pull::BatchBuilder",
    Result<Batch, BatchError>,
    with max_bytes(max_bytes: usize);
    with max_messages(batch: usize);
}

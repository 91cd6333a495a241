//! A stream's consumers and stored messages.

use std::fmt;

use antecede::Node;
use async_nats::jetstream::consumer::{self, FromConsumer, IntoConsumerConfig};
use async_nats::jetstream::context::ConsumerInfoError;
use async_nats::jetstream::stream as raw;
pub use async_nats::jetstream::stream::*;

use super::consumer::Consumer;
use super::message::StreamMessage;
use crate::sender::Sender;

/// An [`async_nats::jetstream::stream::Stream`] whose consumers and reads merge what they deliver.
#[derive(Clone, Debug)]
pub struct Stream<T = Info> {
    pub(super) raw: raw::Stream<T>,
    pub(super) sender: Sender,
}

impl Stream<Info> {
    antecede::__forward! { "async_nats::jetstream::stream::Stream" at [raw];
        async fn info(&mut self) -> Result<&Info, InfoError>;
        fn cached_info(&self) -> &Info;
    }
}

impl<I> Stream<I> {
    /// The stream itself. What is read through it is not merged.
    pub fn raw(&self) -> &raw::Stream<I> {
        &self.raw
    }

    /// As [`async_nats::jetstream::stream::Stream::direct_get_builder`].
    pub fn direct_get_builder(&self) -> DirectGetBuilder {
        DirectGetBuilder {
            raw: self.raw.direct_get_builder(),
            node: self.sender.publisher.node().clone(),
        }
    }

    /// As [`async_nats::jetstream::stream::Stream::raw_message_builder`].
    pub fn raw_message_builder(&self) -> RawMessageBuilder {
        RawMessageBuilder {
            raw: self.raw.raw_message_builder(),
            node: self.sender.publisher.node().clone(),
        }
    }

    antecede::__forward! { "async_nats::jetstream::stream::Stream" at [raw];
        async fn direct_get(&self, sequence: u64)
            -> Result<StreamMessage, DirectGetError> => deliver;
        async fn direct_get_first_for_subject[T: Into<String>](&self, subject: T)
            -> Result<StreamMessage, DirectGetError> => deliver;
        async fn direct_get_last_for_subject[T: Into<String>](&self, subject: T)
            -> Result<StreamMessage, DirectGetError> => deliver;
        async fn direct_get_next_for_subject[T: Into<String>](
            &self, subject: T, sequence: Option<u64>
        ) -> Result<StreamMessage, DirectGetError> => deliver;
        async fn get_raw_message(&self, sequence: u64)
            -> Result<StreamMessage, RawMessageError> => deliver;
        async fn get_first_raw_message_by_subject[T: AsRef<str>](&self, subject: T, sequence: u64)
            -> Result<StreamMessage, RawMessageError> => deliver;
        async fn get_next_raw_message_by_subject[T: AsRef<str>](&self, subject: T)
            -> Result<StreamMessage, RawMessageError> => deliver;
        async fn get_last_raw_message_by_subject(&self, stream_subject: &str)
            -> Result<StreamMessage, LastRawMessageError> => deliver;

        async fn get_info(&self) -> Result<Info, InfoError>;
        async fn info_with_subjects[F: AsRef<str>](&self, subjects_filter: F)
            -> Result<InfoWithSubjects, InfoError>;
        fn info_builder(&self) -> StreamInfoBuilder;
        async fn delete_message(&self, sequence: u64) -> Result<bool, DeleteMessageError>;
        fn purge(&self) -> Purge<No, No>;
    }

    antecede::__forward! { "async_nats::jetstream::stream::Stream" at [raw];
        async fn create_consumer[C: IntoConsumerConfig + FromConsumer](&self, config: C)
            -> Result<Consumer<C>, ConsumerError> => consumer;
        async fn get_consumer[T: IntoConsumerConfig + FromConsumer](&self, name: &str)
            -> Result<Consumer<T>, async_nats::Error> => consumer;
        async fn get_or_create_consumer[T: IntoConsumerConfig + FromConsumer](
            &self, name: &str, config: T
        ) -> Result<Consumer<T>, ConsumerError> => consumer;
        #[cfg(feature = "server_2_10")]
        async fn update_consumer[C: IntoConsumerConfig + FromConsumer](&self, config: C)
            -> Result<Consumer<C>, ConsumerUpdateError> => consumer;
        #[cfg(feature = "server_2_10")]
        async fn create_consumer_strict[C: IntoConsumerConfig + FromConsumer](&self, config: C)
            -> Result<Consumer<C>, ConsumerCreateStrictError> => consumer;
        async fn consumer_info[T: AsRef<str>](&self, name: T)
            -> Result<consumer::Info, ConsumerInfoError>;
        async fn delete_consumer(&self, name: &str) -> Result<DeleteStatus, ConsumerError>;
        #[cfg(feature = "server_2_11")]
        async fn pause_consumer(&self, name: &str, pause_until: async_nats::datetime::DateTime)
            -> Result<PauseResponse, ConsumerError>;
        #[cfg(feature = "server_2_11")]
        async fn resume_consumer(&self, name: &str) -> Result<PauseResponse, ConsumerError>;
        #[cfg(feature = "server_2_11")]
        async fn unpin_consumer(&self, name: &str, group: &str) -> Result<(), ConsumerError>;
        #[cfg(feature = "server_2_14")]
        async fn reset_consumer(&self, name: &str, seq: Option<u64>)
            -> Result<ConsumerResetResponse, ConsumerResetError>;
        fn consumer_names(&self) -> ConsumerNames;
        fn consumers(&self) -> Consumers;
    }

    fn consumer<T: IntoConsumerConfig>(&self, raw: consumer::Consumer<T>) -> Consumer<T> {
        Consumer::new(raw, &self.sender)
    }

    fn deliver(&self, raw: async_nats::jetstream::message::StreamMessage) -> StreamMessage {
        StreamMessage::deliver(raw, self.sender.publisher.node())
    }
}

macro_rules! read_builder {
    ($name:ident, $doc:literal, $error:ty) => {
        #[doc = concat!("Wraps [`", $doc, "`].")]
        pub struct $name {
            raw: raw::$name,
            node: Node,
        }

        impl $name {
            antecede::__forward! { $doc at [raw];
                with sequence(seq: u64);
                with last_by_subject(subject: impl Into<String>);
                with next_by_subject(subject: impl Into<String>);
            }

            /// Reads the message, and merges it.
            pub async fn send(self) -> Result<StreamMessage, $error> {
                Ok(StreamMessage::deliver(self.raw.send().await?, &self.node))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

read_builder!(
    DirectGetBuilder,
    "async_nats::jetstream::stream::DirectGetBuilder",
    DirectGetError
);
read_builder!(
    RawMessageBuilder,
    "async_nats::jetstream::stream::RawMessageBuilder",
    RawMessageError
);

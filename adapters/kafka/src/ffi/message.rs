//! rdkafka's `Message`, which has an `unsafe` method. All of it is forwarded.

use rdkafka::message::{BorrowedHeaders, Message, OwnedHeaders};

use crate::message::{BorrowedMessage, OwnedMessage};

macro_rules! forward_message {
    ($type:ty, $headers:ty) => {
        impl Message for $type {
            type Headers = $headers;

            fn key(&self) -> Option<&[u8]> {
                self.raw.key()
            }

            fn payload(&self) -> Option<&[u8]> {
                self.raw.payload()
            }

            unsafe fn payload_mut(&mut self) -> Option<&mut [u8]> {
                // SAFETY: the caller's promise is passed on.
                unsafe { self.raw.payload_mut() }
            }

            fn topic(&self) -> &str {
                self.raw.topic()
            }

            fn partition(&self) -> i32 {
                self.raw.partition()
            }

            fn offset(&self) -> i64 {
                self.raw.offset()
            }

            fn timestamp(&self) -> rdkafka::Timestamp {
                self.raw.timestamp()
            }

            fn headers(&self) -> Option<&$headers> {
                self.raw.headers()
            }
        }
    };
}

forward_message!(BorrowedMessage<'_>, BorrowedHeaders);
forward_message!(OwnedMessage, OwnedHeaders);

use std::error::Error as _;
use std::fmt;
use std::sync::Arc;

use antecede::transport::{Attempt, Publication};
use async_nats::jetstream::context::{self as raw, PublishError, PublishErrorKind};
use async_nats::jetstream::message::OutboundMessage;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::{Context, Error, ErrorCode};
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::headers::Outgoing;

/// As [`async_nats::jetstream::context::PublishAckFuture`].
///
/// If the stream refuses the message for its size, it is sent once more without the stamp. That
/// happens even if this is dropped.
pub struct PublishAckFuture(pub(super) Option<Pending>);

/// What all handles to one context share.
#[derive(Clone, Debug)]
pub(super) struct Shared {
    pub(super) raw: Context,
    /// Dropped acks that are still being waited for, and may yet cause a resend.
    pub(super) unattended: watch::Sender<usize>,
}

pub(super) struct Pending {
    pub(super) ack: raw::PublishAckFuture,
    pub(super) publication: Publication,
    pub(super) context: Arc<Shared>,
    /// The message as the application gave it.
    pub(super) original: OutboundMessage,
}

impl Pending {
    async fn settle(self) -> Result<PublishAck, PublishError> {
        let Self {
            ack,
            mut publication,
            context,
            original,
        } = self;
        let OutboundMessage {
            subject,
            payload,
            headers,
        } = original;
        let headers = || Outgoing {
            map: headers.clone().unwrap_or_default(),
            room: 0,
        };
        let mut result = ack.await;
        while let Some(bare) = publication.retry(attempt(&result), headers) {
            let resend =
                context
                    .raw
                    .publish_with_headers(subject.clone(), bare.map, payload.clone());
            // Boxed, so that the future of every publish does not carry room for a resend.
            result = Box::pin(async { resend.await?.await }).await;
        }
        result
    }
}

fn attempt(result: &Result<PublishAck, PublishError>) -> Attempt {
    let error = match result {
        // The stream kept the earlier message with this id, and its stamp.
        Ok(ack) if ack.duplicate => return Attempt::Unsent,
        Ok(_) => return Attempt::Sent,
        Err(error) => error,
    };
    let code = error
        .source()
        .and_then(|source| source.downcast_ref())
        .map(Error::error_code);
    match (error.kind(), code) {
        (
            _,
            Some(
                ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM
                | ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM,
            ),
        ) => Attempt::TooLarge,
        // With no answer, it may well have been stored.
        (PublishErrorKind::TimedOut | PublishErrorKind::BrokenPipe, _) => Attempt::Sent,
        _ => Attempt::Unsent,
    }
}

impl IntoFuture for PublishAckFuture {
    type Output = Result<PublishAck, PublishError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(self.0.take().expect("present until consumed").settle())
    }
}

impl Drop for PublishAckFuture {
    fn drop(&mut self) {
        if let Some(pending) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let context = pending.context.clone();
            context.unattended.send_modify(|count| *count += 1);
            runtime.spawn(async move {
                let _ = pending.settle().await;
                context.unattended.send_modify(|count| *count -= 1);
            });
        }
    }
}

impl fmt::Debug for PublishAckFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublishAckFuture").finish_non_exhaustive()
    }
}

use std::error::Error as _;
use std::fmt;
use std::sync::Arc;

use antecede::transport::Publication;
use async_nats::jetstream::context::{self as raw, PublishError, PublishErrorKind};
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::{Context, Error, ErrorCode};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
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
    pub(super) original: (Subject, Option<HeaderMap>, Bytes),
}

impl Pending {
    async fn settle(self) -> Result<PublishAck, PublishError> {
        let Self {
            ack,
            mut publication,
            context,
            original: (subject, headers, payload),
        } = self;
        let mut result = ack.await;
        if result.as_ref().is_err_and(is_too_large) {
            let mut headers = Outgoing {
                map: headers.unwrap_or_default(),
                room: 0,
            };
            if publication.leave_off(&mut headers) {
                result = Box::pin(async {
                    context
                        .raw
                        .publish_with_headers(subject, headers.map, payload)
                        .await?
                        .await
                })
                .await;
            }
        }
        publication.settle(match &result {
            // The stream kept the earlier message with this id, and its stamp.
            Ok(ack) => !ack.duplicate,
            // With no answer, it may well have been stored.
            Err(error) => matches!(
                error.kind(),
                PublishErrorKind::TimedOut | PublishErrorKind::BrokenPipe
            ),
        });
        result
    }
}

fn is_too_large(error: &PublishError) -> bool {
    let code = error
        .source()
        .and_then(|source| source.downcast_ref())
        .map(Error::error_code);
    code == Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
        || code == Some(ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM)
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

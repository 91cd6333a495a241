use std::error::Error as _;
use std::fmt;
use std::sync::Arc;

use antecede::transport::Publication;
use async_nats::jetstream::context::{self as raw, PublishError, PublishErrorKind};
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::{Error, ErrorCode};
use futures_util::future::BoxFuture;

use crate::limits::Limits;

/// An [`async_nats::jetstream::context::PublishAckFuture`] that also tells the node when the stream
/// refused the message.
pub struct PublishAckFuture {
    pub(super) raw: raw::PublishAckFuture,
    pub(super) publication: Publication,
    pub(super) limits: Arc<Limits>,
}

impl IntoFuture for PublishAckFuture {
    type Output = Result<PublishAck, PublishError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let result = self.raw.await;
            if result.as_ref().err().and_then(code)
                == Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM)
            {
                self.limits.forget();
            }
            self.publication.settle(may_be_stored(&result));
            result
        })
    }
}

/// Only the server's word rules that out. With no answer, or the empty one that it gives within an
/// atomic batch, the message may be stored.
fn may_be_stored(result: &Result<PublishAck, PublishError>) -> bool {
    match result {
        // The stream kept the earlier message with this id, and its stamp.
        Ok(ack) => !ack.duplicate,
        Err(error) => code(error).is_none() && error.kind() != PublishErrorKind::StreamNotFound,
    }
}

fn code(error: &PublishError) -> Option<ErrorCode> {
    error.source()?.downcast_ref().map(Error::error_code)
}

impl fmt::Debug for PublishAckFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublishAckFuture").finish_non_exhaustive()
    }
}

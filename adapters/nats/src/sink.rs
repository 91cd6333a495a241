use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use async_nats::PublishError;
use async_nats::message::OutboundMessage;
use futures_util::Sink;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::unconstrained;

use crate::Client;

/// The sink's message that is waiting for room. The mutex only keeps the client `Sync`.
#[derive(Default)]
pub(crate) struct InFlight(Mutex<Option<BoxFuture<'static, Result<(), PublishError>>>>);

impl InFlight {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), PublishError>> {
        let slot = self.0.get_mut();
        let Some(send) = slot else { return Poll::Ready(Ok(())) };
        let result = ready!(send.as_mut().poll(cx));
        *slot = None;
        Poll::Ready(result)
    }
}

impl Clone for InFlight {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for InFlight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InFlight").finish_non_exhaustive()
    }
}

impl Sink<OutboundMessage> for Client {
    type Error = PublishError;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), PublishError>> {
        self.in_flight.poll(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, message: OutboundMessage) -> Result<(), PublishError> {
        let client = self.clone();
        *self.in_flight.0.get_mut() =
            Some(Box::pin(unconstrained(async move { client.send(message).await })));
        // Usually there is room, and the message goes at once as it does on the client's own sink.
        match self.in_flight.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => Ok(()),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), PublishError>> {
        self.poll_ready(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), PublishError>> {
        self.poll_ready(cx)
    }
}

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_nats::PublishError;
use async_nats::client::PublishErrorKind;
use async_nats::message::OutboundMessage;
use futures_util::{FutureExt, Sink};
use tokio::task::JoinHandle;

use crate::Client;

/// The sink's message that is waiting for its turn.
#[derive(Debug, Default)]
pub(crate) struct InFlight(Option<JoinHandle<Result<(), PublishError>>>);

impl Clone for InFlight {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Sink<OutboundMessage> for Client {
    type Error = PublishError;

    fn poll_ready(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), PublishError>> {
        let Some(send) = &mut self.in_flight.0 else {
            return Poll::Ready(Ok(()));
        };
        let result = ready!(send.poll_unpin(cx));
        self.in_flight.0 = None;
        Poll::Ready(result.unwrap_or(Err(PublishErrorKind::Send.into())))
    }

    fn start_send(mut self: Pin<&mut Self>, message: OutboundMessage) -> Result<(), PublishError> {
        let client = self.clone();
        let mut send = Box::pin(async move { client.send(message).await });
        (&mut send).now_or_never().unwrap_or_else(|| {
            // It must go on even if the sink is dropped.
            self.in_flight.0 = Some(tokio::spawn(send));
            Ok(())
        })
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), PublishError>> {
        self.poll_ready(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), PublishError>> {
        self.poll_ready(cx)
    }
}

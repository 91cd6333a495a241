use std::pin::Pin;
use std::task::{Context, Poll, ready};

use antecede::transport::Publication;
use futures_util::FutureExt;
use lapin::{Confirmation, Result};

use crate::headers::Incoming;

/// A [`lapin::PublisherConfirm`] that also tells the node when a message was returned.
#[derive(Debug)]
pub struct PublisherConfirm {
    pub(crate) raw: lapin::PublisherConfirm,
    pub(crate) publication: Option<Publication>,
}

impl Future for PublisherConfirm {
    type Output = Result<Confirmation>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = ready!(self.raw.poll_unpin(cx));
        if let Some(publication) = self.publication.take() {
            // Only a return shows that no queue has the message. After a nack, or an error such as
            // a lost connection, some may.
            let is_unsent = match &result {
                // lapin gives a return to the next confirm that comes, which may be another's.
                Ok(Confirmation::Ack(Some(back)) | Confirmation::Nack(Some(back))) => {
                    publication.can_be(&Incoming(&back.properties))
                }
                _ => false,
            };
            publication.settle(!is_unsent);
        }
        Poll::Ready(result)
    }
}

use std::sync::Arc;

use lapin::Result;
use lapin::options::{BasicAckOptions, BasicNackOptions, BasicRejectOptions};
use lapin::types::DeliveryTag;

use crate::ledger::{Ledger, Verdict};

/// A [`lapin::Acker`] whose `multiple` never passes a message that ordering holds.
///
/// On a channel with an ordered consumer, `multiple` settles this delivery and those that the
/// application got before it, one by one. On any other channel it is the broker's own.
#[derive(Clone, Debug)]
pub struct Acker {
    pub(crate) raw: lapin::Acker,
    pub(crate) tag: DeliveryTag,
    pub(crate) ledger: Arc<Ledger>,
}

impl Acker {
    /// As [`lapin::Acker::ack`].
    pub async fn ack(&self, options: BasicAckOptions) -> Result<bool> {
        match self.settles(options.multiple) {
            Some(each) => self.ledger.settle_each(each, Verdict::Ack).await,
            None => self.raw.ack(options).await,
        }
    }

    /// As [`lapin::Acker::nack`].
    pub async fn nack(&self, options: BasicNackOptions) -> Result<bool> {
        match self.settles(options.multiple) {
            Some(each) => self.ledger.settle_each(each, options.into()).await,
            None => self.raw.nack(options).await,
        }
    }

    /// As [`lapin::Acker::reject`].
    pub async fn reject(&self, options: BasicRejectOptions) -> Result<bool> {
        self.settles(false);
        self.raw.reject(options).await
    }

    antecede::__forward! { "lapin::Acker" at [raw];
        fn poisoned(&self) -> bool;
        fn usable(&self) -> bool;
    }

    fn settles(&self, multiple: bool) -> Option<Vec<(DeliveryTag, lapin::Acker)>> {
        // After a recovery, this tag may be another delivery's.
        self.raw
            .usable()
            .then(|| self.ledger.finish(self.tag, multiple))?
    }
}

impl PartialEq for Acker {
    fn eq(&self, other: &Self) -> bool {
        self.raw == other.raw
    }
}

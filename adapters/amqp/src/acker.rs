use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::future::try_join_all;
use hashlink::LinkedHashMap;
use lapin::Result;
use lapin::options::{BasicAckOptions, BasicNackOptions, BasicRejectOptions};
use lapin::types::DeliveryTag;
use parking_lot::Mutex;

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
            Some(ackers) => ack_each(ackers).await,
            None => self.raw.ack(options).await,
        }
    }

    /// As [`lapin::Acker::nack`].
    pub async fn nack(&self, options: BasicNackOptions) -> Result<bool> {
        match self.settles(options.multiple) {
            Some(ackers) => nack_each(ackers, options).await,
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

    fn settles(&self, multiple: bool) -> Option<Vec<lapin::Acker>> {
        // After a recovery, this tag may be another delivery's.
        self.raw
            .usable()
            .then(|| self.ledger.settle(self.tag, multiple))?
    }
}

/// A channel's unsettled deliveries in the order in which the application got them. It is kept
/// only once a consumer of the channel is ordered.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    unsettled: OnceLock<Mutex<LinkedHashMap<DeliveryTag, lapin::Acker>>>,
    recoveries: AtomicU64,
}

impl Ledger {
    pub(crate) fn open(&self) {
        self.unsettled.get_or_init(Mutex::default);
    }

    /// Voids every tag given out so far, as `basic_recover` does at the broker.
    pub(crate) fn recover(&self) {
        self.recoveries.fetch_add(1, Ordering::Relaxed);
        self.settle(0, true);
    }

    pub(crate) fn recoveries(&self) -> u64 {
        self.recoveries.load(Ordering::Relaxed)
    }

    pub(crate) fn enter(&self, tag: DeliveryTag, acker: &lapin::Acker) {
        if let Some(mut unsettled) = self.unsettled.get().map(Mutex::lock) {
            while unsettled.front().is_some_and(|(_, acker)| !acker.usable()) {
                unsettled.pop_front();
            }
            unsettled.insert(tag, acker.clone());
        }
    }

    /// Strikes a delivery off. For `multiple`, returns those to settle singly in its place.
    pub(crate) fn settle(&self, tag: DeliveryTag, multiple: bool) -> Option<Vec<lapin::Acker>> {
        let mut unsettled = self.unsettled.get()?.lock();
        if !multiple {
            unsettled.remove(&tag);
            return None;
        }
        // Tag zero means all.
        let count = match tag {
            0 => unsettled.len(),
            _ => unsettled
                .keys()
                .position(|&entered| entered == tag)
                .map_or(0, |at| at + 1),
        };
        Some(
            (0..count)
                .filter_map(|_| unsettled.pop_front())
                .map(|(_, acker)| acker)
                .collect(),
        )
    }
}

pub(crate) async fn ack_each(ackers: Vec<lapin::Acker>) -> Result<bool> {
    Ok(try_join_all(
        ackers
            .iter()
            .map(|acker| acker.ack(BasicAckOptions::default())),
    )
    .await?
    .contains(&true))
}

pub(crate) async fn nack_each(
    ackers: Vec<lapin::Acker>,
    options: BasicNackOptions,
) -> Result<bool> {
    let options = BasicNackOptions {
        multiple: false,
        ..options
    };
    Ok(try_join_all(ackers.iter().map(|acker| acker.nack(options)))
        .await?
        .contains(&true))
}

//! A message as the sequencer sees it.

use std::time::Duration;

use super::doubt::Doubt;
use super::patience::Moment;
use super::progress::Sender;
use crate::clock::{Date, EventId, NodeId};
use crate::stamp::Stamp;

/// The memory of a held message besides its payload and its header, about.
const HOLD_OVERHEAD: usize = 768;

/// What a [`Sequencer`](super::Sequencer) needs of a message.
pub trait Sequenced {
    /// Its stamp, if it has one that reads.
    fn stamp(&self) -> Option<&Stamp>;
    /// The payload's length.
    fn body_size(&self) -> usize;
    /// What its broker allows.
    fn holding(&self) -> Holding;
    /// Where the sequencer writes what became of it.
    fn wait(&mut self) -> &mut Wait;
}

/// How a message may be held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holding {
    /// Until its causes have come, while others pass it.
    #[default]
    Freely,
    /// As freely, but nothing more may be taken from its consumer meanwhile.
    InLine,
    /// Not at all. If it lacks a cause, that is a gap at once.
    Never,
    /// The application has had it. It only frees its effects.
    Finished,
}

/// What became of a message in a [`Sequencer`](super::Sequencer).
#[derive(Debug, Default)]
pub struct Wait {
    /// How long it was held, if it was.
    pub time: Option<Duration>,
    /// The causes that it was released without.
    pub missing: Vec<EventId>,
}

/// A message on its way through a [`Sequencer`](super::Sequencer).
#[derive(Debug)]
pub struct Parcel<T> {
    /// The message.
    pub item: T,
    /// Its id, if it is a message of the scope.
    pub(super) member: Option<EventId>,
    /// When it was first held, by the clock of patience.
    pub(super) first_held: Option<Moment>,
    // Once it is ready, what its release changed. The broker may yet take it back.
    pub(super) counter_before: Option<u64>,
    pub(super) forced: Option<Box<Forced>>,
}

/// How things stood before a message was released without its causes.
#[derive(Debug)]
pub(super) struct Forced {
    pub(super) senders: Vec<(NodeId, Option<Sender>)>,
    pub(super) doubt: Doubt,
}

impl<T: Sequenced> Parcel<T> {
    pub(super) fn new(item: T, scope: &[u8]) -> Self {
        let is_member = |stamp: &&Stamp| stamp.view().scope() == Some(scope);
        Self {
            member: item.stamp().filter(is_member).map(Stamp::id),
            item,
            first_held: None,
            counter_before: None,
            forced: None,
        }
    }

    pub(super) fn date(&self) -> Option<Date> {
        self.item.stamp().map(|stamp| stamp.view().date())
    }

    pub(super) fn weight(&self) -> usize {
        self.item.body_size() + self.item.stamp().map_or(0, Stamp::header_len) + HOLD_OVERHEAD
    }
}

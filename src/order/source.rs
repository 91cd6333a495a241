use std::task::{Context, Poll};
use std::time::Duration;

use slab::Slab;

use crate::error::ConfigError;
use crate::intercept::Arrival;

/// A consumer whose messages [`Ordered`](crate::Ordered) can hold back before they are merged.
///
/// No method has a default, because a wrong one would lose messages. A source that wraps another
/// passes every call on. [`Custody`](crate::transport::Custody) keeps account of the messages.
pub trait Source: Send {
    /// A message as the client gave it.
    type Raw: Send;
    /// What the application gets.
    type Item;

    /// Called once, before any message is taken.
    ///
    /// # Errors
    /// If holding messages could lose them under the client's settings.
    fn prepare_to_hold(&mut self) -> Result<(), ConfigError>;

    /// Takes the next message, [`read`](crate::transport::Subscription::read) but not handed over.
    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Self::Item>>>;

    /// False if the broker has taken the message back, and will deliver it anew. It is then
    /// dropped.
    fn still_holds(&mut self, raw: &Self::Raw, arrival: &Arrival) -> bool;

    /// [Hands a message over](crate::transport::Subscription::hand_over).
    fn hand_over(&mut self, raw: Self::Raw, arrival: Arrival) -> Self::Item;

    /// Gets back a message that was still held when the stream was dropped. The consumer, or the
    /// next one, must get it again.
    fn give_back(&mut self, raw: Self::Raw);

    /// Called when this held message runs far ahead of a backlog, so that no more should be taken
    /// behind it for now. If this returns true, the source is not polled until the message has
    /// gone. Return false if that could lose messages, or if only a part of the source is paused.
    fn pause_behind(&mut self, raw: &Self::Raw) -> bool;

    /// How often the broker must hear that a held message is still wanted, if it must.
    fn keep_alive_interval(&self) -> Option<Duration>;

    /// Tells it so, without waiting.
    fn keep_alive(&self, raw: &Self::Raw);
}

/// What a [`Source`] yields.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every one is a message")]
pub enum Taken<Raw, Item> {
    /// A message, which may have to wait.
    Message(Raw, Arrival),
    /// Anything else, such as an error, which goes to the application at once.
    Other(Item),
}

impl<Raw, T, E> Taken<Raw, Result<T, E>> {
    /// For a client whose stream yields results: a message is `read`, and an error passes.
    pub fn from_result(next: Result<Raw, E>, read: impl FnOnce(&Raw) -> Arrival) -> Self {
        match next {
            Ok(raw) => {
                let arrival = read(&raw);
                Self::Message(raw, arrival)
            }
            Err(error) => Self::Other(Err(error)),
        }
    }
}

/// A source with its types erased. It keeps the raw messages, so none is boxed.
pub(super) trait Input<T>: Send {
    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<usize, T>>>;
    fn still_holds(&mut self, slot: usize, arrival: &Arrival) -> bool;
    fn hand_over(&mut self, slot: usize, arrival: Arrival) -> T;
    fn discard(&mut self, slot: usize);
    fn pause_behind(&mut self, slot: usize) -> bool;
    fn keep_alive(&self, slot: usize);
}

pub(super) struct Mapped<S: Source, F> {
    source: S,
    map: F,
    taken: Slab<S::Raw>,
}

impl<S: Source, F> Mapped<S, F> {
    pub(super) fn new(source: S, map: F) -> Self {
        Self {
            source,
            map,
            taken: Slab::new(),
        }
    }
}

impl<S: Source, F: FnMut(S::Item) -> T + Send, T> Input<T> for Mapped<S, F> {
    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<usize, T>>> {
        self.source.poll_take(cx).map(|taken| {
            Some(match taken? {
                Taken::Message(raw, arrival) => Taken::Message(self.taken.insert(raw), arrival),
                Taken::Other(item) => Taken::Other((self.map)(item)),
            })
        })
    }

    fn still_holds(&mut self, slot: usize, arrival: &Arrival) -> bool {
        self.source.still_holds(&self.taken[slot], arrival)
    }

    fn hand_over(&mut self, slot: usize, arrival: Arrival) -> T {
        (self.map)(self.source.hand_over(self.taken.remove(slot), arrival))
    }

    fn discard(&mut self, slot: usize) {
        self.taken.remove(slot);
    }

    fn pause_behind(&mut self, slot: usize) -> bool {
        self.source.pause_behind(&self.taken[slot])
    }

    fn keep_alive(&self, slot: usize) {
        self.source.keep_alive(&self.taken[slot]);
    }
}

impl<S: Source, F> Drop for Mapped<S, F> {
    fn drop(&mut self) {
        self.taken
            .drain()
            .for_each(|raw| self.source.give_back(raw));
    }
}

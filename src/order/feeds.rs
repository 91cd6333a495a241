//! The sources of one ordered stream, read in rotation.

use std::task::{Context, Poll};

use antecede_core::order::{Holding, Sequenced, Wait};
use antecede_core::stamp::Stamp;

use super::source::{Input, Taken};
use crate::intercept::Arrival;

pub(super) struct Feeds<'a, T> {
    all: Vec<Feed<'a, T>>,
    next: usize,
    /// How often a message has been asked for.
    takes: u64,
}

struct Feed<'a, T> {
    input: Box<dyn Input<T> + 'a>,
    has_ended: bool,
    /// The slot of the message that must go before more is taken.
    paused_behind: Option<usize>,
    /// Whether that is only to let the other sources catch up.
    is_ahead: bool,
}

/// A message in the sequencer. The client's own form of it stays with its source.
pub(super) struct Ticket {
    feed: usize,
    slot: usize,
    /// The take that brought it.
    take: u64,
    arrival: Arrival,
}

impl Sequenced for Ticket {
    fn stamp(&self) -> Option<&Stamp> {
        self.arrival.stamp()
    }

    fn body_size(&self) -> usize {
        self.arrival.passage.body_size
    }

    fn holding(&self) -> Holding {
        self.arrival.holding
    }

    fn wait(&mut self) -> &mut Wait {
        &mut self.arrival.wait
    }
}

/// Why no message was taken.
pub(super) enum Stop<T> {
    /// A source gave an item that needs no ordering.
    Unordered(T),
    /// None of them has anything now.
    Drained,
    /// All of them have ended.
    Ended,
}

impl<'a, T> Feeds<'a, T> {
    pub(super) fn new() -> Self {
        Self {
            all: Vec::new(),
            next: 0,
            takes: 0,
        }
    }

    pub(super) fn add(&mut self, input: impl Input<T> + 'a) {
        self.all.push(Feed {
            input: Box::new(input),
            has_ended: false,
            paused_behind: None,
            is_ahead: false,
        });
    }

    /// One message from the next source that has any.
    pub(super) fn take(&mut self, cx: &mut Context<'_>) -> Result<Ticket, Stop<T>> {
        self.takes += 1;
        for _ in 0..self.all.len() {
            let at = self.next;
            self.next = if at + 1 < self.all.len() { at + 1 } else { 0 };
            let feed = &mut self.all[at];
            if feed.has_ended || feed.paused_behind.is_some() {
                continue;
            }
            match feed.input.poll_take(cx) {
                Poll::Ready(Some(Taken::Message(slot, arrival))) => {
                    feed.paused_behind = (arrival.holding == Holding::InLine).then_some(slot);
                    feed.is_ahead = false;
                    return Ok(Ticket {
                        feed: at,
                        slot,
                        take: self.takes,
                        arrival,
                    });
                }
                Poll::Ready(Some(Taken::Other(item))) => return Err(Stop::Unordered(item)),
                Poll::Ready(None) => feed.has_ended = true,
                Poll::Pending => {}
            }
        }
        match self.all.iter().all(|feed| feed.has_ended) {
            true => Err(Stop::Ended),
            false => Err(Stop::Drained),
        }
    }

    pub(super) fn pause_behind(&mut self, ticket: &Ticket) {
        let has_others = self.all.len() > 1;
        let feed = &mut self.all[ticket.feed];
        if feed.paused_behind.is_none() && feed.input.pause_behind(ticket.slot) && has_others {
            (feed.paused_behind, feed.is_ahead) = (Some(ticket.slot), true);
        }
    }

    /// A cause that the other sources have not brought may be further on in a paused one.
    pub(super) fn resume(&mut self) {
        for feed in self.all.iter_mut().filter(|feed| feed.is_ahead) {
            feed.paused_behind = None;
        }
    }

    /// A client serves rebalances when it is polled, so even a message that never waited for a
    /// cause may have been taken back.
    pub(super) fn note_if_passed(&self, ticket: &mut Ticket) {
        ticket.arrival.is_passed = ticket.take != self.takes;
    }

    /// Whether the broker has left the message with us. If not, it is dropped.
    pub(super) fn keeps(&mut self, ticket: &Ticket) -> bool {
        let input = &mut self.all[ticket.feed].input;
        let holds = input.still_holds(ticket.slot, &ticket.arrival);
        if !holds {
            self.leave(ticket).discard(ticket.slot);
        }
        holds
    }

    /// `None` for a message that the application has had already.
    pub(super) fn hand_over(&mut self, ticket: Ticket) -> Option<T> {
        let input = self.leave(&ticket);
        if ticket.holding() == Holding::Finished {
            input.discard(ticket.slot);
            return None;
        }
        Some(input.hand_over(ticket.slot, ticket.arrival))
    }

    pub(super) fn keep_alive(&self, ticket: &Ticket) {
        self.all[ticket.feed].input.keep_alive(ticket.slot);
    }

    fn leave(&mut self, ticket: &Ticket) -> &mut (dyn Input<T> + 'a) {
        let feed = &mut self.all[ticket.feed];
        feed.paused_behind.take_if(|slot| *slot == ticket.slot);
        &mut *feed.input
    }
}

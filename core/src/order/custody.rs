//! The life of a message between its broker and the application.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

/// For an application that never settles: older deliveries than this count as finished.
const MAX_HANDED: usize = 100_000;

/// The messages that share one numbering at their broker, such as a channel's delivery tags or a
/// partition's offsets, for as long as they are not finished.
///
/// ```text
///           take          hand_over            finish
/// broker ────────► held ────────────► handed ─────────► finished
///                  │  ▲                 │  ▲               │
///        give_back │  │ take            │  └───────────────┘
///        take_back ▼  │                 │      roll_back
///                returned ◄─────────────┘
///                            take_back
/// ```
///
/// A *returned* message will be taken again. A broker may be told that a message is done only once
/// it is finished. `T` is whatever the adapter needs to tell it.
#[derive(Debug)]
pub struct Custody<T = ()> {
    /// What the application has not got, by number.
    waiting: BTreeMap<u64, Waiting>,
    /// The turn of each handed message, by number.
    turns: BTreeMap<u64, Turn>,
    handed: BTreeMap<Turn, (u64, T)>,
    /// What the open transaction has finished, if one is open.
    provisional: Option<Vec<(Turn, u64, T)>>,
    /// Counts takes and hand-overs.
    steps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Waiting {
    Held(Claim),
    Returned,
}

/// A place in the order in which the application got its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn(pub(super) u64);

/// One copy of a message in a [`Custody`]. A later copy under the same number has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub(super) number: u64,
    step: u64,
}

impl<T> Default for Custody<T> {
    fn default() -> Self {
        Self {
            waiting: BTreeMap::new(),
            turns: BTreeMap::new(),
            handed: BTreeMap::new(),
            provisional: None,
            steps: 0,
        }
    }
}

impl<T: Clone> Custody<T> {
    /// A message has come from the client, and is held.
    pub fn take(&mut self, number: u64) -> Claim {
        self.steps += 1;
        let claim = Claim {
            number,
            step: self.steps,
        };
        self.waiting.insert(number, Waiting::Held(claim));
        claim
    }

    /// Whether this copy is still held, and so may be handed over.
    pub fn holds(&self, claim: Claim) -> bool {
        self.waiting.get(&claim.number) == Some(&Waiting::Held(claim))
    }

    /// Whether the message with this number is to be taken again.
    pub fn is_returned(&self, number: u64) -> bool {
        self.waiting.get(&number) == Some(&Waiting::Returned)
    }

    /// The application gets a message, which need not have been held.
    pub fn hand_over(&mut self, number: u64, note: T) {
        self.steps += 1;
        self.waiting.remove(&number);
        self.put_handed(Turn(self.steps), number, note);
        if self.handed.len() > MAX_HANDED
            && let Some((_, (oldest, _))) = self.handed.pop_first()
        {
            self.turns.remove(&oldest);
        }
    }

    /// Returns a held message. False if this copy was no longer held.
    pub fn give_back(&mut self, claim: Claim) -> bool {
        let holds = self.holds(claim);
        if holds {
            self.waiting.insert(claim.number, Waiting::Returned);
        }
        holds
    }

    /// The broker will deliver all from this number on again, under the same numbers.
    pub fn take_back(&mut self, from: u64) {
        for (_, waiting) in self.waiting.range_mut(from..) {
            *waiting = Waiting::Returned;
        }
        for (number, turn) in self.turns.split_off(&from) {
            self.handed.remove(&turn);
            self.waiting.insert(number, Waiting::Returned);
        }
    }

    /// Forgets the returned messages in a range, which will not come under those numbers after all.
    pub fn write_off(&mut self, numbers: impl RangeBounds<u64>) {
        self.waiting
            .extract_if(numbers, |_, waiting| *waiting == Waiting::Returned)
            .for_each(drop);
    }

    /// Forgets every message, as the broker has. It will deliver them under new numbers.
    pub fn void(&mut self) {
        *self = Self {
            provisional: self.provisional.is_some().then(Vec::new),
            steps: self.steps,
            ..Self::default()
        };
    }

    /// The application has finished one message.
    pub fn finish(&mut self, number: u64) -> Option<T> {
        let turn = self.turns.remove(&number)?;
        let (_, note) = self.handed.remove(&turn)?;
        if let Some(provisional) = &mut self.provisional {
            provisional.push((turn, number, note.clone()));
        }
        Some(note)
    }

    /// The application has finished a message and all that it *got* before it. Returns those.
    pub fn finish_through(&mut self, number: u64) -> Vec<(u64, T)> {
        let turn = self.turn_of(number);
        turn.map_or_else(Vec::new, |turn| self.finish_to(turn))
    }

    /// The application has finished all that it got up to this number. Returns those.
    pub fn finish_up_to(&mut self, last: u64) -> Vec<(u64, T)> {
        let numbers: Vec<_> = self.handed(..=last).collect();
        let finish = |number| Some((number, self.finish(number)?));
        numbers.into_iter().filter_map(finish).collect()
    }

    /// The application has finished all that it got. Returns those.
    pub fn finish_all(&mut self) -> Vec<(u64, T)> {
        self.finish_to(self.turn())
    }

    /// Opens a transaction, or keeps what the open one has finished and opens the next.
    pub fn begin(&mut self) {
        self.provisional = Some(Vec::new());
    }

    /// Keeps what the open transaction has finished, and opens no other.
    pub fn end(&mut self) {
        self.provisional = None;
    }

    /// What the open transaction has finished is the application's again.
    pub fn roll_back(&mut self) {
        let undone = self.provisional.as_mut().map(std::mem::take);
        for (turn, number, note) in undone.unwrap_or_default() {
            self.put_handed(turn, number, note);
        }
    }

    /// The turn of the latest message that the application got.
    pub(super) fn turn(&self) -> Turn {
        Turn(self.steps)
    }

    /// Of the handed messages, the one that the application got last.
    pub(super) fn last_handed(&self) -> Option<u64> {
        self.handed.last_key_value().map(|(_, (number, _))| *number)
    }

    /// The turn of a message that is handed.
    pub(super) fn turn_of(&self, number: u64) -> Option<Turn> {
        self.turns.get(&number).copied()
    }

    pub(super) fn finish_to(&mut self, last: Turn) -> Vec<(u64, T)> {
        let mut finished = Vec::new();
        while let Some((&turn, &(number, _))) = self.handed.first_key_value()
            && turn <= last
        {
            finished.extend(self.finish(number).map(|note| (number, note)));
        }
        finished
    }

    /// The numbers in a range that are held or returned, ascending.
    pub(super) fn waiting(
        &self,
        numbers: impl RangeBounds<u64>,
    ) -> impl DoubleEndedIterator<Item = u64> {
        self.waiting.range(numbers).map(|(&number, _)| number)
    }

    /// The numbers in a range that are handed, ascending.
    pub(super) fn handed(
        &self,
        numbers: impl RangeBounds<u64>,
    ) -> impl DoubleEndedIterator<Item = u64> {
        self.turns.range(numbers).map(|(&number, _)| number)
    }

    /// The claims in a range that hold, ascending.
    pub(super) fn held(&self, numbers: impl RangeBounds<u64>) -> impl Iterator<Item = Claim> {
        let held = |(_, waiting): (_, &Waiting)| match *waiting {
            Waiting::Held(claim) => Some(claim),
            Waiting::Returned => None,
        };
        self.waiting.range(numbers).filter_map(held)
    }

    fn put_handed(&mut self, turn: Turn, number: u64, note: T) {
        if let Some(earlier) = self.turns.insert(number, turn) {
            self.handed.remove(&earlier);
        }
        self.handed.insert(turn, (number, note));
    }
}

#[cfg(test)]
mod tests {
    use super::Custody;

    fn numbers(finished: Vec<(u64, ())>) -> Vec<u64> {
        finished.into_iter().map(|(number, ())| number).collect()
    }

    #[test]
    fn finishing_follows_the_order_of_hand_over_and_passes_nothing_held() {
        let mut custody = Custody::default();
        let held = custody.take(1);
        for number in [4, 2, 3] {
            custody.hand_over(number, ());
        }
        assert_eq!(numbers(custody.finish_through(2)), [4, 2]);
        assert_eq!(numbers(custody.finish_all()), [3]);
        assert!(custody.holds(held));
    }

    #[test]
    fn a_roll_back_restores_only_what_its_transaction_finished() {
        let mut custody = Custody::default();
        for number in [1, 3, 2] {
            custody.hand_over(number, ());
        }
        custody.begin();
        custody.finish(1);
        custody.begin();
        custody.finish(3);
        custody.roll_back();
        assert_eq!(numbers(custody.finish_through(2)), [3, 2]);
    }

    #[test]
    fn a_claim_holds_for_one_copy() {
        let mut custody = Custody::<()>::default();
        let first = custody.take(7);
        custody.take_back(0);
        let second = custody.take(7);
        assert!(!custody.give_back(first) && custody.holds(second));
        custody.void();
        custody.take(7);
        assert!(!custody.holds(second));
    }
}

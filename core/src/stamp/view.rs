//! A stamp that is read in place.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::columns::{check, take_subclock};
use super::error::StampError;
use super::layout::{Layout, Listing, listings};
use super::text::{MAX_KEY, MAX_NAME, MAX_SCOPE};
use crate::clock::{Answer, Date, Entry, EventId, Generation, NodeId, Packed, position_near};

/// How one event stands to another. It is never wrong; at worst it is `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// A path of tracked events leads from the first to the second.
    Before,
    /// A path leads from the second to the first.
    After,
    /// They are the same event.
    Equal,
    /// No path leads either way.
    Concurrent,
    /// What would settle it has been forgotten.
    Unknown,
}

/// A borrowed [`Stamp`](crate::stamp::Stamp), with what the layers above need of one. Nothing is
/// unpacked until it is asked for.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub(super) envelope: &'a [u8],
    pub(super) layout: &'a Layout,
}

/// An envelope that was kept as plain bytes, made ready to be viewed again.
#[derive(Debug)]
pub(crate) struct Reopened<'a> {
    envelope: &'a [u8],
    layout: Layout,
}

impl<'a> Reopened<'a> {
    /// `envelope` must be the [`View::envelope`] of a stamp.
    #[inline]
    pub(crate) fn new(envelope: &'a [u8]) -> Self {
        let mut reopened = Self {
            envelope,
            layout: Layout::default(),
        };
        reopened
            .layout
            .locate(envelope)
            .expect("the envelope was a stamp's");
        reopened
    }

    pub(crate) fn view(&self) -> View<'_> {
        View {
            envelope: self.envelope,
            layout: &self.layout,
        }
    }
}

impl<'a> View<'a> {
    /// The event's date, by its own node's clock.
    pub fn date(self) -> Date {
        self.layout.event.date
    }

    /// How many messages of its trace led to this one.
    pub fn trace_depth(self) -> u8 {
        self.layout.trace_depth
    }

    /// The latest event that the stamp knows of each node, in the order of their ids.
    pub fn known(self) -> impl Iterator<Item = EventId> + 'a {
        self.clock().entries().map(Entry::id)
    }

    /// The latest event of each node in its basis, if it has one.
    pub fn basis_events(self) -> impl Iterator<Item = EventId> + 'a {
        self.basis()
            .into_iter()
            .flat_map(Packed::entries)
            .map(Entry::id)
    }

    /// Whether anything in the event's past was forgotten.
    pub fn has_forgotten(self) -> bool {
        !self.clock().floor.is_empty()
    }

    /// Whether the publisher said what the message was derived from.
    pub fn has_basis(self) -> bool {
        self.layout.basis.is_some()
    }

    pub(crate) fn envelope(self) -> &'a [u8] {
        self.envelope
    }

    #[inline]
    pub(crate) fn event(self) -> Entry {
        self.layout.event
    }

    #[inline]
    pub(crate) fn generation(self) -> Generation {
        Generation::of(self.clock().floor())
    }

    pub(crate) fn shares_generation(self, other: View<'_>) -> bool {
        self.generation().number == other.generation().number
    }

    /// The bytes that each mark of the clock takes.
    #[inline]
    pub(crate) fn mark_width(self) -> usize {
        self.layout.mark_width.into()
    }

    /// The event's position in its clock.
    pub(crate) fn event_at(self) -> usize {
        self.layout.event_at.into()
    }

    #[inline]
    pub(crate) fn name(self) -> &'a [u8] {
        self.layout.name.of(self.envelope)
    }

    #[inline]
    pub(crate) fn key(self) -> Option<&'a [u8]> {
        self.layout.key.map(|span| span.of(self.envelope))
    }

    #[inline(always)]
    pub(crate) fn clock(self) -> Packed<'a> {
        self.layout.clock(self.envelope)
    }

    #[inline]
    pub(crate) fn basis(self) -> Option<Packed<'a>> {
        self.try_basis()?.ok()
    }

    #[inline]
    pub(crate) fn account(self) -> Option<Account<'a>> {
        Account::new(self.layout.account?.of(self.envelope))
    }

    #[inline]
    pub(crate) fn has_scopes(self) -> bool {
        self.layout.scopes.is_some()
    }

    pub(crate) fn scopes(self) -> impl Iterator<Item = Listing<'a>> {
        self.try_scopes()
            .and_then(Result::ok)
            .into_iter()
            .flatten()
            .flatten()
    }

    /// The scope that the message itself is in.
    #[inline]
    pub(crate) fn scope(self) -> Option<&'a [u8]> {
        self.layout.scopes?;
        self.scopes()
            .find(|scope| scope.is_own)
            .map(|scope| scope.name)
    }

    /// A node's position in the clock. `hint` is where it stands in another clock.
    #[inline]
    pub(crate) fn position(self, node: NodeId, hint: usize) -> Option<usize> {
        position_near(self.layout.ids(self.envelope), node, hint).ok()
    }

    /// Whether the clock's past holds an event.
    #[inline]
    fn covers(self, event: Entry) -> Answer {
        let counter = self
            .position(event.node, 0)
            .map_or(0, |at| self.clock().counter_at(at));
        Answer::covering(event, counter, self.clock().floor())
    }

    /// Whether `earlier` happened before this event.
    pub(crate) fn follows(self, earlier: Entry) -> Answer {
        match self.event() {
            own if own.node != earlier.node => self.covers(earlier),
            own if own.counter() > earlier.counter() => Answer::Yes,
            _ => Answer::No,
        }
    }

    pub(crate) fn relation(self, other: View<'_>) -> Relation {
        match self.relation_by_clocks(other) {
            // The later generation may have dropped its record of the other event.
            Relation::Concurrent if !self.shares_generation(other) => Relation::Unknown,
            relation => relation,
        }
    }

    pub(crate) fn relation_by_clocks(self, other: View<'_>) -> Relation {
        if self.event().id() == other.event().id() {
            return Relation::Equal;
        }
        match other.follows(self.event()) {
            Answer::Yes => Relation::Before,
            forward => match (forward, self.follows(other.event())) {
                (_, Answer::Yes) => Relation::After,
                (Answer::No, Answer::No) => Relation::Concurrent,
                _ => Relation::Unknown,
            },
        }
    }

    /// Checks what the parts hold. Once it has passed, no accessor can meet an error.
    pub(super) fn check(self) -> Result<(), StampError> {
        check_text(self.name(), MAX_NAME)?;
        check(&self.clock())?;
        if let Some(key) = self.key() {
            check_text(key, MAX_KEY)?;
        }
        if let Some(basis) = self.try_basis() {
            check(&basis?)?;
        }
        if self.layout.account.is_some() {
            self.account()
                .ok_or(StampError::Truncated)?
                .check(self.layout.ids(self.envelope).len())?;
        }
        if let Some(scopes) = self.try_scopes() {
            for scope in scopes? {
                let scope = scope?;
                check_text(scope.name, MAX_SCOPE)?;
                check(&scope.latest)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn try_basis(self) -> Option<Result<Packed<'a>, StampError>> {
        let mut body = self.layout.basis?.of(self.envelope);
        Some(take_subclock(&mut body, self.layout.ids(self.envelope)))
    }

    #[inline]
    fn try_scopes(
        self,
    ) -> Option<Result<impl Iterator<Item = Result<Listing<'a>, StampError>>, StampError>> {
        let body = self.layout.scopes?.of(self.envelope);
        let more = self.layout.more_scopes.map(|it| it.of(self.envelope));
        Some(listings(body, more, self.layout.ids(self.envelope)))
    }
}

fn check_text(bytes: &[u8], limit: usize) -> Result<(), StampError> {
    let is_text = bytes.is_ascii() || str::from_utf8(bytes).is_ok();
    if is_text && bytes.len() <= limit {
        Ok(())
    } else {
        Err(StampError::BadText)
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

//! A write's account of what it read: section 5 of the header.

use super::error::StampError;
use super::excuse::{Excuse, ExcuseBytes, MAX_EXCUSES};
use super::missed::Stretch;
use super::primitives::{
    put_bytes, put_len, put_nested, put_number, take_array, take_bytes, take_len, take_number,
};
use crate::clock::{Clock, EventId, Interval, NodeId};

/// How many stretches of writes one stamp can name as missed.
pub(crate) const MAX_MISSED: usize = 64;

const RULE_BITS: u8 = 0b11;
const SERIALIZED: u8 = 1 << 2;
const BROKEN_PATH: u8 = 1 << 3;
const SUCCESSOR: u8 = 1 << 4;

/// Where a write got its state from. Of those that apply, the one with the highest number counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rule {
    /// What its node knew when it was made.
    #[default]
    Node = 0,
    /// What its node knew when its handler began.
    Handler = 1,
    /// The write on the same key that its handler was given.
    Reply = 2,
    /// What the application said it was based on.
    Basis = 3,
}

/// The part of an account that is of fixed size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) rule: Rule,
    /// Its service's store takes one write at a time.
    pub(crate) is_serialized: bool,
    /// It follows a message that had no stamp.
    pub(crate) has_broken_path: bool,
    /// It read one write of its key, and nothing that this one had not read.
    pub(crate) is_successor: bool,
    /// How long before the write its state was read, if that came from a store.
    pub(crate) lasted: Interval,
    /// How many of its node's events directly before it do not count as read.
    pub(crate) own_unread: u64,
}

/// An account as it stands in a header. Empty fields are left off its end, so the usual one is only
/// its flags, and each field is found when it is asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Account<'a> {
    flags: u8,
    fields: &'a [u8],
}

/// The fields after the two numbers, each a string of bytes.
#[derive(Clone, Copy)]
enum List {
    Excuses,
    Rewinds,
    Missed,
    Unnamed,
}

/// An entry of the clock that advanced after the handler began.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rewind {
    pub(super) at: usize,
    /// By how much.
    pub(super) by: u64,
}

impl<'a> Account<'a> {
    #[inline]
    pub(super) fn new(body: &'a [u8]) -> Option<Self> {
        body.split_first()
            .map(|(&flags, fields)| Self { flags, fields })
    }

    pub(crate) fn rule(self) -> Rule {
        [Rule::Node, Rule::Handler, Rule::Reply, Rule::Basis][usize::from(self.flags & RULE_BITS)]
    }

    pub(crate) fn is_serialized(self) -> bool {
        self.flags & SERIALIZED != 0
    }

    pub(crate) fn has_broken_path(self) -> bool {
        self.flags & BROKEN_PATH != 0
    }

    pub(crate) fn is_successor(self) -> bool {
        self.flags & SUCCESSOR != 0
    }

    pub(crate) fn lasted(mut self) -> Interval {
        Interval(number(&mut self.fields).unwrap_or_default())
    }

    pub(crate) fn own_unread(mut self) -> u64 {
        number(&mut self.fields)
            .and_then(|_| number(&mut self.fields))
            .unwrap_or_default()
    }

    pub(super) fn summary(self) -> Summary {
        Summary {
            rule: self.rule(),
            is_serialized: self.is_serialized(),
            has_broken_path: self.has_broken_path(),
            is_successor: self.is_successor(),
            lasted: self.lasted(),
            own_unread: self.own_unread(),
        }
    }

    /// A digest of the writes that it read, but had no room to name.
    pub(crate) fn unnamed(self) -> Option<u64> {
        self.list(List::Unnamed)
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes)
    }

    /// The writes that its counters cover, but that it has not read.
    pub(crate) fn missed(self) -> impl Iterator<Item = Stretch> + 'a {
        self.try_missed().flatten()
    }

    #[inline]
    pub(super) fn has_missed(self, write: EventId) -> bool {
        !self.list(List::Missed).is_empty() && self.missed().any(|missed| missed.holds(write))
    }

    /// The excuses that it inherited from the writes that it was derived from.
    pub(crate) fn excuses(self) -> impl Iterator<Item = Excuse> + 'a {
        self.list(List::Excuses)
            .as_chunks()
            .0
            .iter()
            .map(Excuse::from_bytes)
    }

    pub(super) fn rewinds(self) -> impl Iterator<Item = Rewind> + 'a {
        self.try_rewinds().flatten()
    }

    /// Checks the lists, for a stamp whose clock has `entries` entries.
    #[inline]
    pub(super) fn check(self, entries: usize) -> Result<(), StampError> {
        if self.fields.is_empty() {
            Ok(())
        } else {
            self.check_lists(entries)
        }
    }

    #[inline(never)]
    fn check_lists(self, entries: usize) -> Result<(), StampError> {
        self.try_list(List::Unnamed)?;
        let (excuses, rest) = self
            .list(List::Excuses)
            .as_chunks::<{ size_of::<ExcuseBytes>() }>();
        let missed = self
            .try_missed()
            .try_fold(0, |count, stretch| stretch.map(|_| count + 1))?;
        let mut next = 0;
        for rewind in self.try_rewinds() {
            let at = rewind?.at;
            if !(next..entries).contains(&at) {
                return Err(StampError::BadLayout);
            }
            next = at + 1;
        }
        let fits = missed <= MAX_MISSED && excuses.len() <= MAX_EXCUSES && rest.is_empty();
        if fits {
            Ok(())
        } else {
            Err(StampError::BadLayout)
        }
    }

    #[inline]
    fn list(self, list: List) -> &'a [u8] {
        self.try_list(list).unwrap_or_default()
    }

    #[inline]
    fn try_list(self, list: List) -> Result<&'a [u8], StampError> {
        let (mut input, mut bytes) = (self.fields, &[][..]);
        number(&mut input)?;
        number(&mut input)?;
        for _ in 0..list as usize + 1 {
            if input.is_empty() {
                return Ok(&[]);
            }
            bytes = take_bytes(&mut input)?;
        }
        Ok(bytes)
    }

    /// Each node's stretches are one run: its id, their number, and for each how far it starts
    /// after the one before and how far it reaches.
    fn try_missed(self) -> impl Iterator<Item = Result<Stretch, StampError>> + 'a {
        let (mut end, mut left) = (
            EventId {
                node: NodeId::default(),
                counter: 0,
            },
            0,
        );
        items(self.list(List::Missed), move |input| {
            if left == 0 {
                end = EventId {
                    node: NodeId::from_bytes(take_array(input)?),
                    counter: 0,
                };
                left = take_len(input)?;
            }
            left = left.checked_sub(1).ok_or(StampError::BadLayout)?;
            let first = end.counter.saturating_add(take_number(input)?);
            end.counter = first.saturating_add(take_number(input)?);
            let stretch = Stretch {
                node: end.node,
                first,
                last: end.counter,
            };
            (first > 0 && end.is_in_range())
                .then_some(stretch)
                .ok_or(StampError::CounterOutOfRange)
        })
    }

    fn try_rewinds(self) -> impl Iterator<Item = Result<Rewind, StampError>> + 'a {
        items(self.list(List::Rewinds), |input| {
            Ok(Rewind {
                at: take_len(input)?,
                by: take_number(input)?,
            })
        })
    }
}

/// A number that may have been left off the end.
#[inline]
fn number(input: &mut &[u8]) -> Result<u64, StampError> {
    if input.is_empty() {
        Ok(0)
    } else {
        take_number(input)
    }
}

/// Takes items until the input ends. The caller stops at the first error.
fn items<'a, T>(
    mut input: &'a [u8],
    mut take: impl FnMut(&mut &'a [u8]) -> Result<T, StampError>,
) -> impl Iterator<Item = Result<T, StampError>> {
    std::iter::from_fn(move || (!input.is_empty()).then(|| take(&mut input)))
}

/// An account that is to be written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AccountDraft<'a> {
    pub(crate) summary: Summary,
    /// Sorted.
    pub(crate) missed: &'a [Stretch],
    pub(crate) excuses: &'a [Excuse],
    /// The node's clock when the handler began, if it has advanced since.
    pub(crate) start: Option<&'a Clock>,
    pub(crate) unnamed: Option<u64>,
}

impl AccountDraft<'_> {
    /// `own_at` is the position of the write itself in `clock`.
    pub(super) fn put(&self, out: &mut Vec<u8>, clock: &Clock, own_at: usize) {
        let Summary {
            rule,
            is_serialized,
            has_broken_path,
            is_successor,
            lasted,
            own_unread,
        } = self.summary;
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        out.push(
            rule as u8
                | flag(is_serialized, SERIALIZED)
                | flag(has_broken_path, BROKEN_PATH)
                | flag(is_successor, SUCCESSOR),
        );

        // An empty field is a single zero. It is written only once a later field needs it.
        let mut skipped = 0;
        let mut field = |is_empty: bool, put: &dyn Fn(&mut Vec<u8>)| {
            if is_empty {
                skipped += 1;
            } else {
                out.resize(out.len() + std::mem::take(&mut skipped), 0);
                put(out);
            }
        };
        field(lasted.0 == 0, &|out| put_number(out, lasted.0));
        field(own_unread == 0, &|out| put_number(out, own_unread));
        field(self.excuses.is_empty(), &|out| {
            put_len(out, self.excuses.len() * size_of::<ExcuseBytes>());
            self.excuses
                .iter()
                .for_each(|excuse| out.extend_from_slice(&excuse.to_bytes()));
        });
        field(self.start.is_none(), &|out| {
            put_nested(out, |out| self.put_rewinds(out, clock, own_at))
        });
        field(self.missed.is_empty(), &|out| {
            put_nested(out, |out| self.put_missed(out))
        });
        field(self.unnamed.is_none(), &|out| {
            put_bytes(out, &self.unnamed.unwrap_or_default().to_le_bytes());
        });
    }

    fn put_rewinds(&self, out: &mut Vec<u8>, clock: &Clock, own_at: usize) {
        let Some(start) = self.start else { return };
        for (at, entry) in clock.entries().enumerate().filter(|&(at, _)| at != own_at) {
            let then = start
                .position_near(entry.node, at)
                .map_or(0, |at| start.entry(at).counter());
            if entry.counter() > then {
                put_len(out, at);
                put_number(out, entry.counter() - then);
            }
        }
    }

    fn put_missed(&self, out: &mut Vec<u8>) {
        for run in self.missed.chunk_by(|a, b| a.node == b.node) {
            out.extend_from_slice(&run[0].node.to_bytes());
            put_len(out, run.len());
            let mut last = 0;
            for stretch in run {
                put_number(out, stretch.first - last);
                put_number(out, stretch.last - stretch.first);
                last = stretch.last;
            }
        }
    }
}

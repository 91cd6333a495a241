//! A clock that is read where it stands in a header, with nothing copied.

use super::entry::Entry;
use super::floor::Answer;
use super::id::{IdBytes, NodeId, position};
use super::loops;
use super::range::Range;
use super::time::{Date, DateBytes};

/// A range of the floor as it stands on the wire.
pub(crate) type RangeBytes = [u8; 2 * size_of::<DateBytes>() + 1];

/// A clock's columns, borrowed. They are all of one length, in the order of the ids.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed<'a> {
    pub(crate) ids: Ids<'a>,
    pub(crate) marks: Column<'a>,
    pub(crate) dates: Column<'a>,
    pub(crate) floor: &'a [RangeBytes],
}

/// Integers of one width, each to be added to `base`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Column<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) width: usize,
    pub(crate) base: u64,
}

/// A clock's ids. A stamp's further clocks mostly hold the ids of its main one, so they name
/// those with a bit each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ids<'a> {
    /// The ids that are written out. For a main clock, that is all of them.
    pub(crate) listed: &'a [IdBytes],
    pub(crate) main: &'a [IdBytes],
    /// Which of `main` this clock holds.
    pub(crate) bitmap: &'a [u8],
}

impl<'a> Packed<'a> {
    /// Whether the clock's past holds the event.
    pub(crate) fn covers(self, event: Entry) -> Answer {
        let counter = self
            .ids
            .position(event.node)
            .map_or(0, |at| self.counter_at(at));
        Answer::covering(event, counter, self.floor())
    }

    pub(crate) fn get(self, node: NodeId) -> Option<Entry> {
        self.ids.position(node).map(|at| self.entry(at, node))
    }

    #[inline]
    pub(crate) fn counter_at(self, at: usize) -> u64 {
        Entry {
            mark: self.marks.get(at),
            ..Entry::default()
        }
        .counter()
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = Entry> + 'a {
        self.ids
            .iter()
            .enumerate()
            .map(move |(at, node)| self.entry(at, node))
    }

    /// The entry at a position, whose id the caller has at hand.
    #[inline]
    pub(crate) fn entry(self, at: usize, node: NodeId) -> Entry {
        Entry {
            node,
            mark: self.marks.get(at),
            date: Date(self.dates.get(at)),
        }
    }

    pub(crate) fn floor(self) -> impl Iterator<Item = Range> + 'a {
        self.floor.iter().map(range_from_bytes)
    }
}

impl Column<'_> {
    #[inline(always)]
    fn get(self, at: usize) -> u64 {
        // The usual widths need no loop.
        let value = match self.width {
            1 => self.bytes[at].into(),
            2 => loops::integer(&self.bytes[2 * at..][..2]),
            3 => loops::integer(&self.bytes[3 * at..][..3]),
            4 => loops::integer(&self.bytes[4 * at..][..4]),
            width => loops::integer(&self.bytes[width * at..][..width]),
        };
        self.base + value
    }

    /// Raises `values` to those of this column from position `at` on.
    #[inline(always)]
    pub(super) fn raise(self, values: &mut [u64], at: usize) {
        loops::raise(
            values,
            &self.bytes[at * self.width..],
            self.width,
            self.base,
        );
    }
}

impl<'a> Ids<'a> {
    pub(crate) fn len(self) -> usize {
        self.listed.len() + ones(self.bitmap)
    }

    /// In ascending order.
    pub(crate) fn iter(self) -> impl Iterator<Item = NodeId> + 'a {
        let shared = self
            .main
            .iter()
            .enumerate()
            .filter(move |&(at, _)| self.is_shared(at));
        let mut shared = shared.map(|(_, id)| NodeId::from_bytes(id)).peekable();
        let mut listed = self.listed.iter().map(NodeId::from_bytes).peekable();
        std::iter::from_fn(move || match listed.peek() {
            Some(next) => shared.next_if(|id| id < next).or_else(|| listed.next()),
            None => shared.next(),
        })
    }

    #[inline]
    pub(crate) fn position(self, node: NodeId) -> Option<usize> {
        let search = |ids| position(ids, node);
        match (search(self.listed), search(self.main)) {
            (Ok(listed), Ok(main) | Err(main)) => Some(listed + self.shared_before(main)),
            (Err(listed), Ok(main)) if self.is_shared(main) => {
                Some(listed + self.shared_before(main))
            }
            _ => None,
        }
    }

    fn is_shared(self, at: usize) -> bool {
        self.bitmap[at / 8] >> (at % 8) & 1 == 1
    }

    fn shared_before(self, at: usize) -> usize {
        let partial = self
            .bitmap
            .get(at / 8)
            .map_or(0, |byte| byte & !(u8::MAX << (at % 8)));
        ones(&self.bitmap[..at / 8]) + partial.count_ones() as usize
    }
}

fn ones(bytes: &[u8]) -> usize {
    bytes.iter().map(|byte| byte.count_ones() as usize).sum()
}

fn range_from_bytes(&[a, b, c, d, e, ref to @ .., age]: &RangeBytes) -> Range {
    Range {
        from: Date::from_bytes(&[a, b, c, d, e]),
        to: Date::from_bytes(to),
        age,
    }
}

pub(crate) fn range_to_bytes(range: Range) -> RangeBytes {
    let ([a, b, c, d, e], [f, g, h, i, j]) = (range.from.to_bytes(), range.to.to_bytes());
    [a, b, c, d, e, f, g, h, i, j, range.age]
}

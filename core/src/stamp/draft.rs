//! Writing a stamp.

use std::ops::Range;

use super::account::AccountDraft;
use super::columns::{put_clock, put_subclock};
use super::error::StampError;
use super::layout::{MAX_FIRST_SCOPES, tag};
use super::missed::Missed;
use super::primitives::{put_bytes, put_len, put_nested};
use super::scopes::Scopes;
use super::value::{Stamp, header_len};
use super::view::View;
use crate::clock::{Clock, SKEW};

/// The parts of a stamp, borrowed from wherever they are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draft<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) clock: &'a Clock,
    /// The position of the event in `clock`.
    pub(crate) event_at: usize,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) basis: Option<&'a Clock>,
    pub(crate) scopes: Option<Listed<'a>>,
    pub(crate) trace_depth: u8,
    pub(crate) account: Option<AccountDraft<'a>>,
}

/// The scopes that a stamp lists.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listed<'a> {
    pub(crate) scopes: &'a Scopes,
    /// How many of the latest.
    pub(crate) count: usize,
    /// Whether the message itself is in the first of them.
    pub(crate) is_in_first: bool,
}

/// By how many bytes a header would pass its budget.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Excess(pub(crate) usize);

impl Draft<'_> {
    /// The stamp, if its header keeps to the budget.
    pub(crate) fn encode(&self, budget: usize) -> Result<Stamp, Excess> {
        let stamp = Stamp::write(|envelope| {
            self.write(envelope);
            match header_len(envelope) {
                len if len > budget => Err(StampError::Oversized(len)),
                _ => Ok(()),
            }
        });
        stamp.map_err(|error| match error {
            StampError::Oversized(len) => Excess(len - budget),
            error => unreachable!("a draft always reads back, but: {error}"),
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_bytes(out, self.name);
        put_len(out, self.event_at);
        put_clock(out, self.clock);

        let mut sections = Sections::begin(out);
        if let Some(key) = self.key {
            sections.add(tag::KEY, |out| out.extend_from_slice(key));
        }
        if let Some(basis) = self.basis {
            sections.add(tag::BASIS, |out| put_subclock(out, basis, self.clock));
        }
        if let Some(listed) = self.scopes {
            let count = listed.count.min(MAX_FIRST_SCOPES);
            sections.add(tag::SCOPES, |out| {
                out.extend([count as u8, listed.is_in_first.into()]);
                self.write_lists(out, listed.scopes, 0..count);
            });
        }
        if self.trace_depth > 0 {
            sections.add(tag::TRACE_DEPTH, |out| out.push(self.trace_depth));
        }
        if let Some(account) = &self.account {
            sections.add(tag::ACCOUNT, |out| {
                account.put(out, self.clock, self.event_at)
            });
        }
        if let Some(listed) = self.scopes.filter(|it| it.count > MAX_FIRST_SCOPES) {
            sections.add(tag::MORE_SCOPES, |out| {
                out.push((listed.count - MAX_FIRST_SCOPES) as u8);
                self.write_lists(out, listed.scopes, MAX_FIRST_SCOPES..listed.count);
            });
        }
    }

    fn write_lists(&self, out: &mut Vec<u8>, scopes: &Scopes, which: Range<usize>) {
        for (name, list) in scopes.latest_first().take(which.end).skip(which.start) {
            put_bytes(out, name);
            put_subclock(out, list, self.clock);
        }
    }
}

/// Appends sections, and keeps their count up to date.
struct Sections<'a> {
    out: &'a mut Vec<u8>,
    count_at: usize,
}

impl<'a> Sections<'a> {
    fn begin(out: &'a mut Vec<u8>) -> Self {
        let count_at = out.len();
        out.push(0);
        Self { out, count_at }
    }

    fn add(&mut self, tag: u8, fill: impl FnOnce(&mut Vec<u8>)) {
        self.out[self.count_at] += 1;
        self.out.push(tag);
        put_nested(self.out, fill);
    }
}

impl View<'_> {
    /// Appends the envelope of the same event with all that it knew of other nodes forgotten. That
    /// is small at any fleet size, and can only turn its answers to `Unknown`.
    pub(crate) fn write_shrunk(self, out: &mut Vec<u8>) {
        let collapsed = |packed| {
            let mut clock = Clock::from(packed);
            clock.collapse(self.event().node, self.date() + SKEW);
            clock
        };
        let basis = self.basis().map(collapsed);
        let account = self.account();
        let missed: Missed = account.iter().flat_map(|it| it.missed()).collect();
        let excuses: Vec<_> = account.iter().flat_map(|it| it.excuses()).collect();
        let clock = collapsed(self.clock());
        let draft = Draft {
            name: self.name(),
            clock: &clock,
            event_at: clock.position(self.event().node).unwrap_or_default(),
            key: self.key(),
            basis: basis.as_ref(),
            scopes: None,
            trace_depth: 0,
            account: account.map(|account| AccountDraft {
                summary: account.summary(),
                missed: missed.all(),
                excuses: &excuses,
                ..AccountDraft::default()
            }),
        };
        draft.write(out);
    }
}

//! Writing a stamp.

use super::account::AccountDraft;
use super::columns::{put_clock, put_subclock};
use super::error::StampError;
use super::layout::tag;
use super::missed::Missed;
use super::primitives::{put_bytes, put_len, put_nested};
use super::scopes::Scope;
use super::value::{Stamp, header_len};
use super::view::View;
use crate::clock::Clock;

/// The parts of a stamp, borrowed from wherever they are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draft<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) clock: &'a Clock,
    /// The position of the event in `clock`.
    pub(crate) event_at: usize,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) basis: Option<&'a Clock>,
    pub(crate) scopes: &'a [Scope],
    /// Which of `scopes` the message itself is in.
    pub(crate) scope: Option<usize>,
    pub(crate) trace_depth: u8,
    pub(crate) account: Option<AccountDraft<'a>>,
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
        if !self.scopes.is_empty() {
            sections.add(tag::SCOPES, |out| self.write_scopes(out));
        }
        if self.trace_depth > 0 {
            sections.add(tag::TRACE_DEPTH, |out| out.push(self.trace_depth));
        }
        if let Some(account) = &self.account {
            sections.add(tag::ACCOUNT, |out| {
                account.put(out, self.clock, self.event_at)
            });
        }
    }

    fn write_scopes(&self, out: &mut Vec<u8>) {
        out.push(self.scopes.len() as u8);
        out.push(self.scope.map_or(0, |at| at as u8 + 1));
        for scope in self.scopes {
            put_bytes(out, &scope.name);
            put_subclock(out, &scope.latest, self.clock);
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
            clock.collapse(Some(self.event().node));
            clock
        };
        let basis = self.basis().map(collapsed);
        let account = self.account();
        let missed: Missed = account.iter().flat_map(|it| it.missed()).collect();
        let excuses: Vec<_> = account.iter().flat_map(|it| it.excuses()).collect();
        let draft = Draft {
            name: self.name(),
            clock: &collapsed(self.clock()),
            event_at: 0,
            key: self.key(),
            basis: basis.as_ref(),
            scopes: &[],
            scope: None,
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

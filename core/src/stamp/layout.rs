//! Where each part of a stamp stands in its envelope, the bytes behind the header's text.

use super::columns::{take_clock, take_subclock};
use super::error::StampError;
use super::primitives::{take_byte, take_bytes, take_len};
use crate::clock::{Column, Entry, IdBytes, Ids, NodeId, Packed};

/// How many scopes a stamp lists in the section that every reader knows.
pub(crate) const MAX_FIRST_SCOPES: usize = 8;
/// How many it lists in all.
pub(crate) const MAX_LISTED_SCOPES: usize = 64;

/// The tags of the sections.
pub(super) mod tag {
    pub(in super::super) const KEY: u8 = 1;
    pub(in super::super) const BASIS: u8 = 2;
    pub(in super::super) const SCOPES: u8 = 3;
    pub(in super::super) const TRACE_DEPTH: u8 = 4;
    pub(in super::super) const ACCOUNT: u8 = 5;
    pub(in super::super) const MORE_SCOPES: u8 = 6;
    /// The last, so that it covers the sections of later releases too.
    pub(in super::super) const SIGNATURE: u8 = 255;
}

/// A stretch of an envelope. The longest header holds 48 KiB, so 16 bits reach all of it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    start: u16,
    len: u16,
}

impl Span {
    /// Where `part` stands in the envelope that it was cut from.
    fn locate(envelope: &[u8], part: &[u8]) -> Self {
        let start = part.as_ptr().addr() - envelope.as_ptr().addr();
        Self {
            start: start as u16,
            len: part.len() as u16,
        }
    }

    #[inline]
    pub(super) fn of(self, envelope: &[u8]) -> &[u8] {
        // It always lies within. With no panic to keep, the compiler drops the columns of a clock
        // that a caller does not read.
        let (start, len) = (usize::from(self.start), usize::from(self.len));
        envelope.get(start..start + len).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Layout {
    pub(super) event: Entry,
    /// The event's position in the clock.
    pub(super) event_at: u16,
    pub(super) name: Span,
    ids: Span,
    marks: Span,
    dates: Span,
    floor: Span,
    pub(super) mark_width: u8,
    date_width: u8,
    date_base: u64,
    pub(super) key: Option<Span>,
    pub(super) basis: Option<Span>,
    pub(super) scopes: Option<Span>,
    pub(super) more_scopes: Option<Span>,
    pub(super) trace_depth: u8,
    pub(super) account: Option<Span>,
    /// All that comes before the section, and its body.
    pub(super) signature: Option<(Span, Span)>,
}

impl Layout {
    /// Finds the parts, in a time that does not grow with the clock. It does not check what they
    /// hold. It fills `self` in place, because moving a layout costs as much as finding it.
    pub(super) fn locate(&mut self, envelope: &[u8]) -> Result<(), StampError> {
        let span = |part| Span::locate(envelope, part);
        let mut input = envelope;
        let name = take_bytes(&mut input)?;
        let sender = take_len(&mut input)?;
        let clock = take_clock(&mut input)?;
        let node = clock.ids.listed.get(sender).ok_or(StampError::NoSender)?;
        *self = Self {
            event: clock.entry(sender, NodeId::from_bytes(node)),
            event_at: sender as u16,
            name: span(name),
            ids: span(clock.ids.listed.as_flattened()),
            marks: span(clock.marks.bytes),
            dates: span(clock.dates.bytes),
            floor: span(clock.floor.as_flattened()),
            mark_width: clock.marks.width as u8,
            date_width: clock.dates.width as u8,
            date_base: clock.dates.base,
            ..Self::default()
        };

        let mut previous = None;
        for _ in 0..take_byte(&mut input)? {
            let start = envelope.len() - input.len();
            let (tag, mut body) = (take_byte(&mut input)?, take_bytes(&mut input)?);
            if previous.replace(tag) >= Some(tag) {
                return Err(StampError::BadLayout);
            }
            match tag {
                tag::KEY => self.key = Some(span(body)),
                tag::BASIS => self.basis = Some(span(body)),
                tag::SCOPES => self.scopes = Some(span(body)),
                tag::TRACE_DEPTH => self.trace_depth = take_byte(&mut body)?,
                tag::ACCOUNT => self.account = Some(span(body)),
                tag::MORE_SCOPES => self.more_scopes = Some(span(body)),
                tag::SIGNATURE => self.signature = Some((span(&envelope[..start]), span(body))),
                _ => {} // from a later release
            }
        }
        if input.is_empty() {
            Ok(())
        } else {
            Err(StampError::TrailingBytes)
        }
    }

    pub(super) fn section_count_at(&self) -> usize {
        usize::from(self.floor.start) + usize::from(self.floor.len)
    }

    #[inline]
    pub(super) fn ids<'a>(&self, envelope: &'a [u8]) -> &'a [IdBytes] {
        self.ids.of(envelope).as_chunks().0
    }

    #[inline(always)]
    pub(super) fn clock<'a>(&self, envelope: &'a [u8]) -> Packed<'a> {
        let column = |span: Span, width: u8, base| Column {
            bytes: span.of(envelope),
            width: width.into(),
            base,
        };
        Packed {
            ids: Ids {
                listed: self.ids(envelope),
                ..Ids::default()
            },
            marks: column(self.marks, self.mark_width, 0),
            dates: column(self.dates, self.date_width, self.date_base),
            floor: self.floor.of(envelope).as_chunks().0,
        }
    }
}

/// One scope of a stamp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listing<'a> {
    pub(crate) name: &'a [u8],
    /// Whether the message itself is in this scope.
    pub(crate) is_own: bool,
    /// Each sender's latest earlier message in the scope.
    pub(crate) latest: Packed<'a>,
}

/// Reads the two sections of scopes as one list. The second counts only beside the first.
pub(super) fn listings<'a>(
    mut body: &'a [u8],
    mut more: Option<&'a [u8]>,
    main: &'a [IdBytes],
) -> Result<impl Iterator<Item = Result<Listing<'a>, StampError>>, StampError> {
    let (first, own) = (take_byte(&mut body)?, take_byte(&mut body)?);
    let (first, own) = (usize::from(first), usize::from(own));
    let count = first + usize::from(more.as_mut().map_or(Ok(0), take_byte)?);
    if first > MAX_FIRST_SCOPES || count > MAX_LISTED_SCOPES || own > first {
        return Err(StampError::BadLayout);
    }
    Ok((0..count).map(move |at| {
        if at == first {
            body = more.unwrap_or_default();
        }
        Ok(Listing {
            name: take_bytes(&mut body)?,
            is_own: at + 1 == own,
            latest: take_subclock(&mut body, main)?,
        })
    }))
}

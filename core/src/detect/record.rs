//! What is kept of one message.

use super::message::{Message, Spot};
use super::sighting::Sighting;
use super::trace_parent::TraceIds;
use crate::clock::{Date, Entry};
use crate::stamp::Reopened;
use crate::stamp::text::{Destination, Key};

/// What an allocator adds to each block, about.
pub(super) const BLOCK_OVERHEAD: usize = 16;

/// A remembered message. Judging a healthy write reads only its event. The rest is in one buffer,
/// which the next record of the key takes over, and is opened only for a closer look.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub(super) event: Entry,
    pub(super) arrived: Date,
    /// `None` for a publish of this node that has not come back.
    pub(super) delivered: Option<Spot>,
    pub(super) has_basis: bool,
    /// The destination, the named key, the trace and the stamp's envelope, one after another.
    bytes: Vec<u8>,
    destination_len: u16,
    named_key_len: Option<u16>,
    has_trace: bool,
}

const TRACE_LEN: usize = 16 + 8 + 1;

impl Record {
    pub(super) fn new(message: &Message<'_>, delivered: Option<Spot>) -> Self {
        let mut record = Self::default();
        record.overwrite(message, delivered);
        record
    }

    /// Becomes the record of another message, in the same buffer.
    pub(super) fn overwrite(&mut self, message: &Message<'_>, delivered: Option<Spot>) {
        let (view, passage) = (message.stamp.view(), message.passage);
        let destination = passage.destination().as_bytes();
        let named_key = message.named_key.map(|key| key.as_bytes());
        let trace_len = if passage.trace.is_some() {
            TRACE_LEN
        } else {
            0
        };

        let bytes = &mut self.bytes;
        bytes.clear();
        let texts_len = destination.len() + named_key.map_or(0, <[u8]>::len);
        bytes.reserve_exact(texts_len + trace_len + view.envelope().len());
        bytes.extend_from_slice(destination);
        if let Some(key) = named_key {
            bytes.extend_from_slice(key);
        }
        if let Some(ids) = passage.trace.map(TraceIds::from) {
            bytes.extend_from_slice(&ids.trace);
            bytes.extend_from_slice(&ids.span);
            bytes.push(ids.flags);
        }
        bytes.extend_from_slice(view.envelope());
        self.event = view.event();
        self.arrived = message.arrived;
        self.delivered = delivered;
        self.has_basis = view.has_basis();
        self.destination_len = destination.len() as u16;
        self.named_key_len = named_key.map(|key| key.len() as u16);
        self.has_trace = passage.trace.is_some();
    }

    pub(super) fn stamp(&self) -> Reopened<'_> {
        Reopened::new(&self.bytes[self.envelope_at()..])
    }

    pub(super) fn sighting(&self) -> Sighting {
        let text = |bytes| str::from_utf8(bytes).expect("it was text when it was stored");
        let (destination, rest) = self.bytes.split_at(self.destination_len.into());
        let (named_key, rest) = rest.split_at(self.named_key_len.unwrap_or_default().into());
        let trace = || {
            let (&trace, rest) = rest.split_first_chunk()?;
            let (&span, rest) = rest.split_first_chunk()?;
            Some(
                TraceIds {
                    trace,
                    span,
                    flags: *rest.first()?,
                }
                .into(),
            )
        };
        Sighting {
            stamp: self.stamp().view().to_stamp(),
            destination: Destination::new(text(destination)),
            named_key: self.named_key_len.map(|_| Key::new(text(named_key))),
            trace: self.has_trace.then(trace).flatten(),
        }
    }

    /// Forgets what the message knew of other nodes.
    pub(super) fn shrink(&mut self) {
        let mut bytes = self.bytes[..self.envelope_at()].to_vec();
        self.stamp().view().write_shrunk(&mut bytes);
        // With one or two nodes, the floor takes more room than the entries did.
        if bytes.len() < self.bytes.len() {
            self.bytes = bytes.as_slice().into();
        } else {
            self.bytes.shrink_to_fit();
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + BLOCK_OVERHEAD
    }

    fn envelope_at(&self) -> usize {
        let texts = self.destination_len + self.named_key_len.unwrap_or_default();
        usize::from(texts) + if self.has_trace { TRACE_LEN } else { 0 }
    }
}

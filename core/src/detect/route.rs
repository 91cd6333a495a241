//! Where a message goes or came from.

use std::fmt;
use std::num::NonZeroU64;

use twox_hash::XxHash3_64;

use super::trace_parent::TraceParent;
use crate::stamp::text::Destination;

/// Where a message goes or came from.
#[derive(Clone, Copy)]
#[must_use]
pub struct Route<'a> {
    destination: &'a str,
    is_temporary: bool,
    record_key: Option<&'a [u8]>,
    position: Option<Position>,
    stored: Option<Stored>,
    is_scheduled: bool,
    body_size: usize,
    body: Option<&'a [u8]>,
}

/// A message's place in a broker's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The partition of the destination.
    pub partition: i32,
    /// The offset in that partition.
    pub offset: i64,
}

/// Where a message is stored, for whichever consumer reads it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    /// A digest of the log's name.
    pub(super) log: NonZeroU64,
    pub(super) offset: i64,
}

impl Stored {
    fn new(name: &str, partition: i32, offset: i64) -> Self {
        let seed = partition.cast_unsigned().into();
        Self {
            log: NonZeroU64::MIN | XxHash3_64::oneshot_with_seed(seed, name.as_bytes()),
            offset,
        }
    }
}

impl<'a> Route<'a> {
    /// A subject, topic or the like, as publisher and consumer both name it.
    pub fn new(destination: &'a str) -> Self {
        Self {
            destination,
            is_temporary: false,
            record_key: None,
            position: None,
            stored: None,
            is_scheduled: false,
            body_size: 0,
            body: None,
        }
    }

    /// Marks a reply address. It is left out of span names, and no order is expected on it.
    pub fn temporary(self, temporary: bool) -> Self {
        Self {
            is_temporary: temporary,
            ..self
        }
    }

    /// Narrows `concurrent` to the messages that share this record key. Only a digest is kept.
    pub fn record_key(self, record_key: Option<&'a [u8]>) -> Self {
        Self { record_key, ..self }
    }

    /// Narrows `late` to one partition. An offset that goes back is a replay, not a duplicate.
    pub fn position(self, partition: i32, offset: i64) -> Self {
        Self {
            position: Some(Position { partition, offset }),
            stored: Some(Stored::new(self.destination, partition, offset)),
            ..self
        }
    }

    /// A delivery's place in a stream that has no partitions, and can be read again. An offset
    /// that goes back is a replay, not a duplicate.
    pub fn stream_offset(self, stream: &str, offset: i64) -> Self {
        Self {
            stored: Some(Stored::new(stream, 0, offset)),
            ..self
        }
    }

    /// Marks a delivery that the broker made on a schedule. It is meant to come late, and again.
    pub fn scheduled(self, is_scheduled: bool) -> Self {
        Self {
            is_scheduled,
            ..self
        }
    }

    /// The payload's length, for a transport that does not have its bytes. It cannot sign or
    /// verify.
    pub fn body_size(self, body_size: usize) -> Self {
        Self { body_size, ..self }
    }

    /// The payload. A signature covers it, and a digest of it tells a redelivery from another
    /// message that carries a copy of the stamp. It goes nowhere else.
    pub fn body(self, body: &'a [u8]) -> Self {
        Self {
            body: Some(body),
            body_size: body.len(),
            ..self
        }
    }

    /// Takes the payload out, if it was given. A publish needs no digest of it.
    #[doc(hidden)]
    pub fn take_body(&mut self) -> Option<&'a [u8]> {
        self.body.take()
    }
}

/// How one message travelled: a [`Route`] that can outlive the client's message, and its trace.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    pub(crate) destination: Destination,
    pub(super) body: BodyDigest,
    record_key: Option<u64>,
    pub(super) stored: Option<Stored>,
    pub(super) is_scheduled: bool,
    /// Whether the destination is a reply address.
    pub is_temporary: bool,
    /// Where it stands in the broker's log, if the broker has one.
    pub position: Option<Position>,
    /// The payload's length.
    pub body_size: usize,
    /// The span that published it.
    pub trace: Option<TraceParent>,
}

/// Tells payloads apart. It is never printed, since a short payload could be guessed from it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct BodyDigest(u64);

impl fmt::Debug for BodyDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl fmt::Debug for Route<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route")
            .field("destination", &self.destination)
            .finish_non_exhaustive()
    }
}

/// The messages without a key that can be `concurrent` with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    destination: u64,
    record_key: Option<u64>,
}

impl Passage {
    /// Keeps what is needed of a route.
    #[inline]
    pub fn new(route: Route<'_>, trace: Option<TraceParent>) -> Self {
        Self {
            destination: Destination::new(route.destination),
            body: BodyDigest(
                route
                    .body
                    .map_or(route.body_size as u64, XxHash3_64::oneshot),
            ),
            record_key: route.record_key.map(XxHash3_64::oneshot),
            stored: route.stored,
            is_scheduled: route.is_scheduled,
            is_temporary: route.is_temporary,
            position: route.position,
            body_size: route.body_size,
            trace,
        }
    }

    /// The subject, topic or `exchange:routing key`.
    pub fn destination(&self) -> &str {
        &self.destination
    }

    pub(super) fn place(&self) -> Option<Place> {
        (!self.is_temporary).then(|| Place {
            destination: XxHash3_64::oneshot(self.destination.as_bytes()),
            record_key: self.record_key,
        })
    }
}

//! The stamp as applications hold it, and its text.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::time::SystemTime;

use base64_simd::URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};

use super::error::{MAX_HEADER, StampError};
use super::pool::{Pooled, Unpacked};
use super::view::{Relation, View};
use crate::clock::{Clock, EventId};

const VERSION: &str = "1.";

/// An event's identity and clock. Cheap to clone.
///
/// It prints, parses and serializes as the text of the `antecede` header, so it can also travel
/// in an HTTP header or a database column. Two stamps are equal when they are of the same event.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Stamp(Pooled);

impl Stamp {
    /// How this event stands to `other`.
    pub fn relation(&self, other: &Self) -> Relation {
        self.view().relation(other.view())
    }

    /// The event's node and counter.
    #[inline]
    pub fn id(&self) -> EventId {
        self.view().event().id()
    }

    /// The name of the node where the event happened.
    pub fn name(&self) -> &str {
        text(self.view().name())
    }

    /// That node's wall clock at the event, to 10 ms.
    pub fn time(&self) -> SystemTime {
        self.view().date().into()
    }

    /// The event's clock.
    pub fn clock(&self) -> &Clock {
        &self.unpacked().clock
    }

    /// What the message is about, if its publisher said.
    #[inline]
    pub fn key(&self) -> Option<&str> {
        self.view().key().map(text)
    }

    /// What the message was derived from, if its publisher said.
    pub fn basis(&self) -> Option<&Clock> {
        self.unpacked().basis.as_ref()
    }

    /// The scope in which the message asks for causal order.
    #[inline]
    pub fn scope(&self) -> Option<&str> {
        self.view().scope().map(text)
    }

    /// The header's text. The same as `to_string`, without the formatter's copy.
    pub fn to_header(&self) -> String {
        let envelope = self.view().envelope();
        let mut header = String::with_capacity(header_len(envelope));
        header.push_str(VERSION);
        BASE64.encode_append(envelope, &mut header);
        header
    }

    /// Reads a header's value.
    ///
    /// # Errors
    /// The cause, if it is malformed.
    pub fn from_header(value: &[u8]) -> Result<Self, StampError> {
        if value.len() > MAX_HEADER {
            return Err(StampError::Oversized(value.len()));
        }
        let base64 = value.strip_prefix(VERSION.as_bytes());
        let base64 = base64.ok_or_else(|| diagnose_version(value))?;
        let stamp = Self::write(|envelope| {
            BASE64
                .decode_append(base64, envelope)
                .map_err(|_| StampError::BadBase64)
        })?;
        stamp.view().check()?;
        Ok(stamp)
    }

    #[inline]
    pub(super) fn write(
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), StampError>,
    ) -> Result<Self, StampError> {
        Pooled::new(write).map(Self)
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View {
            envelope: &self.0.envelope,
            layout: &self.0.layout,
        }
    }

    pub(crate) fn header_len(&self) -> usize {
        header_len(&self.0.envelope)
    }

    /// Settles the order of events that causality leaves open, in the same way everywhere.
    pub(crate) fn tie_break(&self) -> impl Ord + use<> {
        (self.view().date(), self.id())
    }

    fn unpacked(&self) -> &Unpacked {
        self.0.unpacked.get_or_init(|| {
            let view = self.view();
            Box::new(Unpacked {
                clock: view.clock().into(),
                basis: view.basis().map(Clock::from),
            })
        })
    }
}

pub(super) fn header_len(envelope: &[u8]) -> usize {
    VERSION.len() + BASE64.encoded_length(envelope.len())
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("checked when the stamp was read")
}

#[cold]
fn diagnose_version(header: &[u8]) -> StampError {
    let version = || {
        let (digits, _) = str::from_utf8(header).ok()?.split_once('.')?;
        digits.parse().ok().filter(|&version| version > 1)
    };
    match version() {
        Some(version) => StampError::FutureVersion(version),
        None if header.is_empty() => StampError::Empty,
        None => StampError::NoVersion,
    }
}

impl<'a> From<&'a Stamp> for View<'a> {
    #[inline]
    fn from(stamp: &'a Stamp) -> Self {
        stamp.view()
    }
}

impl View<'_> {
    /// A copy that owns its bytes.
    pub(crate) fn to_stamp(self) -> Stamp {
        let copy = Stamp::write(|envelope| {
            envelope.extend_from_slice(self.envelope);
            Ok(())
        });
        copy.expect("the envelope was a stamp's")
    }
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Stamp {}

impl Hash for Stamp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl FromStr for Stamp {
    type Err = StampError;

    fn from_str(text: &str) -> Result<Self, StampError> {
        Self::from_header(text.as_bytes())
    }
}

impl TryFrom<String> for Stamp {
    type Error = StampError;

    fn try_from(text: String) -> Result<Self, StampError> {
        text.parse()
    }
}

impl From<Stamp> for String {
    fn from(stamp: Stamp) -> Self {
        stamp.to_header()
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_header())
    }
}

impl fmt::Debug for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stamp")
            .field("name", &self.name())
            .field("id", &format_args!("{}", self.id()))
            .field("clock", self.clock())
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}

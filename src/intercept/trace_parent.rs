use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A span's identity, as in the W3C `traceparent` header, which is how it prints and parses.
// Read and written here because the SDK's propagator allocates several times for each message.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TraceParent {
    pub(crate) trace: [u8; 16],
    pub(crate) span: [u8; 8],
    pub(crate) flags: u8,
}

impl TraceParent {
    /// The trace's id, in hex.
    pub fn trace_id(&self) -> String {
        const_hex::encode(self.trace)
    }

    /// The span's id, in hex.
    pub fn span_id(&self) -> String {
        const_hex::encode(self.span)
    }

    /// Whether the span was kept.
    #[inline]
    pub fn is_sampled(&self) -> bool {
        self.flags & 1 == 1
    }

    #[inline]
    pub(crate) fn from_header(value: &[u8]) -> Option<Self> {
        let (value, rest) = value.split_first_chunk::<55>()?;
        let [version] = const_hex::decode_to_array(&value[..2]).ok()?;
        let [flags] = const_hex::decode_to_array(&value[53..]).ok()?;
        let trace = const_hex::decode_to_array(&value[3..35]).ok()?;
        let span = const_hex::decode_to_array(&value[36..52]).ok()?;
        // Later versions may add fields, and 255 is reserved.
        let ends_well =
            version != 255 && rest.first().is_none_or(|&next| next == b'-' && version > 0);
        let is_valid = ends_well
            && [value[2], value[35], value[52]] == *b"---"
            && trace != [0; 16]
            && span != [0; 8];
        is_valid.then_some(Self { trace, span, flags })
    }

    #[inline]
    pub(crate) fn to_header(self) -> String {
        let mut text = String::with_capacity(55);
        text.push_str("00-");
        text.push_str(const_hex::Buffer::<16>::new().format(&self.trace));
        text.push('-');
        text.push_str(const_hex::Buffer::<8>::new().format(&self.span));
        text.push('-');
        text.push_str(const_hex::Buffer::<1>::new().format(&[self.flags]));
        text
    }
}

/// The text is not a [`TraceParent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a W3C traceparent")]
#[non_exhaustive]
pub struct ParseTraceParentError;

impl FromStr for TraceParent {
    type Err = ParseTraceParentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_header(text.as_bytes()).ok_or(ParseTraceParentError)
    }
}

impl TryFrom<String> for TraceParent {
    type Error = ParseTraceParentError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<TraceParent> for String {
    fn from(parent: TraceParent) -> Self {
        parent.to_header()
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_header())
    }
}

impl fmt::Debug for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

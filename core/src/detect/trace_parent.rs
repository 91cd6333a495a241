use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A span's identity, as in the W3C `traceparent` header, which is how it prints and parses.
// Read and written here because the SDK's propagator allocates several times for each message.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TraceParent(TraceIds);

/// The fields of a [`TraceParent`], for the layers that talk to a tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceIds {
    /// The trace's id.
    pub trace: [u8; 16],
    /// The span's id.
    pub span: [u8; 8],
    /// The trace flags.
    pub flags: u8,
}

impl TraceParent {
    /// The trace's id, in hex.
    pub fn trace_id(&self) -> String {
        const_hex::encode(self.0.trace)
    }

    /// The span's id, in hex.
    pub fn span_id(&self) -> String {
        const_hex::encode(self.0.span)
    }

    /// Whether the span was kept.
    pub fn is_sampled(&self) -> bool {
        self.0.flags & 1 == 1
    }
}

impl TraceIds {
    /// Reads the value of a `traceparent` header.
    pub fn from_header(value: &[u8]) -> Option<Self> {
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

    /// The value of a `traceparent` header.
    pub fn to_header(self) -> String {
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

impl From<TraceIds> for TraceParent {
    fn from(ids: TraceIds) -> Self {
        Self(ids)
    }
}

impl From<TraceParent> for TraceIds {
    fn from(parent: TraceParent) -> Self {
        parent.0
    }
}

impl FromStr for TraceParent {
    type Err = ParseTraceParentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        TraceIds::from_header(text.as_bytes())
            .map(Self)
            .ok_or(ParseTraceParentError)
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
        parent.0.to_header()
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_header())
    }
}

impl fmt::Debug for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

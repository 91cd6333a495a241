use std::collections::BTreeMap;

use antecede_core::detect::{TraceIds, TraceParent};
use antecede_core::stamp::{Stamp, StampError};

/// The name of the header that carries the stamp.
pub const HEADER: &str = "antecede";
pub(crate) const TRACEPARENT: &str = "traceparent";
pub(crate) const TRACESTATE: &str = "tracestate";

/// Read access to a message's headers. A name is given in lower case, and matches in any case.
pub trait Headers {
    /// The last value under a name. A null, or a value that is not text or bytes, reads as empty.
    fn get(&self, name: &'static str) -> Option<&[u8]>;
}

/// Write access to the headers of an outgoing message. Names and values are printable ASCII.
pub trait HeadersMut: Headers {
    /// Makes `value` the only one under a name. Other headers stay as they are.
    fn set(&mut self, name: &'static str, value: String);

    /// Removes every value under a name.
    fn remove(&mut self, name: &'static str);

    /// Whether the message, with its headers as they now are, is within the broker's limit.
    fn fits(&self) -> bool {
        true
    }
}

/// What a message's `antecede` header holds, if it has one.
#[inline]
pub(crate) fn read_stamp(headers: &impl Headers) -> Option<Result<Stamp, StampError>> {
    unquoted(headers, HEADER).map(Stamp::from_header)
}

/// The span that published a message, if its header says.
pub(crate) fn trace_parent(headers: &impl Headers) -> Option<TraceParent> {
    TraceIds::from_header(unquoted(headers, TRACEPARENT)?).map(TraceParent::from)
}

/// A header's value, without the quotes that a relay's JSON mapper may have put around it.
pub(crate) fn unquoted<'a>(headers: &'a impl Headers, name: &'static str) -> Option<&'a [u8]> {
    headers.get(name).map(|value| match value {
        [b'"', inner @ .., b'"'] => inner,
        value => value,
    })
}

impl Headers for BTreeMap<String, Vec<u8>> {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        let (_, value) = self
            .iter()
            .rfind(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }
}

impl HeadersMut for BTreeMap<String, Vec<u8>> {
    fn set(&mut self, name: &'static str, value: String) {
        HeadersMut::remove(self, name);
        self.insert(name.to_owned(), value.into_bytes());
    }

    fn remove(&mut self, name: &'static str) {
        self.retain(|key, _| !key.eq_ignore_ascii_case(name));
    }
}

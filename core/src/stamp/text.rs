//! Limits on the text that users put in a stamp.

use compact_str::{CompactString, format_compact};
use twox_hash::XxHash3_128;

pub(crate) const MAX_NAME: usize = 128;
pub(crate) const MAX_KEY: usize = 256;
pub(crate) const MAX_SCOPE: usize = 64;

/// The thing that a message is about.
pub type Key = Bounded<MAX_KEY>;
/// A subject, topic or the like. A longer one is shortened before it is remembered or reported.
pub type Destination = Bounded<512>;
/// The name of a scope.
pub type ScopeName = Bounded<MAX_SCOPE>;

/// Text of at most `LIMIT` bytes. Short text is held inline, with no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bounded<const LIMIT: usize>(CompactString);

impl<const LIMIT: usize> Bounded<LIMIT> {
    /// A digest replaces the tail of longer text, so different texts stay different.
    #[inline]
    pub fn new(text: &str) -> Self {
        Self(if text.len() <= LIMIT {
            text.into()
        } else {
            shorten(text, LIMIT)
        })
    }
}

impl<const LIMIT: usize> std::ops::Deref for Bounded<LIMIT> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

/// Wide enough that tables use it in place of the text, and the same in every process.
pub fn digest(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

#[cold]
fn shorten(text: &str, limit: usize) -> CompactString {
    let tail = format!("#{:032x}", digest(text.as_bytes()));
    let head = &text[..text.floor_char_boundary(limit - tail.len())];
    format_compact!("{head}{tail}")
}

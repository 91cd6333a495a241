//! Limits on the text that users put in a stamp.

use std::borrow::Cow;

use twox_hash::XxHash3_128;

pub(crate) const MAX_NAME: usize = 128;
pub(crate) const MAX_KEY: usize = 256;
pub(crate) const MAX_SCOPE: usize = 64;

/// Wide enough that tables use it in place of the text, and the same in every process.
#[inline]
pub(crate) fn digest(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// Shortens text to `limit` bytes. A digest replaces the tail, so different texts stay different.
#[inline]
pub(crate) fn bounded(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(shorten(text, limit))
    }
}

#[cold]
fn shorten(text: &str, limit: usize) -> String {
    let tail = format!("#{:032x}", digest(text.as_bytes()));
    let head = &text[..text.floor_char_boundary(limit - tail.len())];
    format!("{head}{tail}")
}

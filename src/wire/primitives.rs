//! The only module that names bincode. `docs/wire-format.md` fixes the bytes, so another crate
//! can take its place with no change on the wire.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::error::DecodeError;
use bincode::{BorrowDecode, Encode};

use super::MAX_HEADER;
use crate::StampError;

const CONFIG: Configuration<LittleEndian, Varint, Limit<MAX_HEADER>> =
    bincode::config::standard().with_limit();

#[inline]
pub(super) fn put(out: &mut Vec<u8>, value: impl Encode) {
    bincode::encode_into_std_write(value, out, CONFIG).expect("a Vec takes every write");
}

/// Starts a byte string of `len` bytes, for the caller to fill in place.
#[inline]
pub(super) fn put_blank(out: &mut Vec<u8>, len: usize) -> &mut [u8] {
    put(out, len);
    let start = out.len();
    out.resize(start + len, 0);
    &mut out[start..]
}

#[inline]
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Appends whatever `fill` writes as one byte string.
#[inline]
pub(super) fn put_nested(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    fill(out);
    let end = out.len();
    put(out, end - start);
    let prefix = out.len() - end;
    out[start..].rotate_right(prefix);
}

/// Reads one value, which borrows from the input and so allocates nothing.
#[inline]
pub(super) fn take<'a, T: BorrowDecode<'a, ()>>(input: &mut &'a [u8]) -> Result<T, StampError> {
    match bincode::borrow_decode_from_slice(input, CONFIG) {
        Ok((value, read)) => {
            *input = &input[read..];
            Ok(value)
        }
        Err(DecodeError::UnexpectedEnd { .. } | DecodeError::LimitExceeded) => Err(StampError::Truncated),
        Err(DecodeError::Utf8 { .. }) => Err(StampError::BadText),
        Err(_) => Err(StampError::BadLayout),
    }
}

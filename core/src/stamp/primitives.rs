//! The only module that names bincode. `docs/wire-format.md` fixes the bytes, so another crate
//! can take its place with no change on the wire.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::error::DecodeError;

use super::error::{MAX_HEADER, StampError};

const CONFIG: Configuration<LittleEndian, Varint, Limit<MAX_HEADER>> =
    bincode::config::standard().with_limit();
/// bincode writes an integer up to this as itself. Most of ours are, and skip the call.
const MAX_ONE_BYTE: u8 = 250;

#[inline]
pub(super) fn put_number(out: &mut Vec<u8>, number: u64) {
    if number <= MAX_ONE_BYTE.into() {
        out.push(number as u8);
    } else {
        bincode::encode_into_std_write(number, out, CONFIG).expect("a Vec takes every write");
    }
}

#[inline]
pub(super) fn put_len(out: &mut Vec<u8>, len: usize) {
    put_number(out, len as u64);
}

/// Starts a byte string of `len` bytes, for the caller to fill in place.
#[inline]
pub(super) fn put_blank(out: &mut Vec<u8>, len: usize) -> &mut [u8] {
    put_len(out, len);
    let start = out.len();
    out.resize(start + len, 0);
    &mut out[start..]
}

#[inline]
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_len(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Appends whatever `fill` writes as one byte string.
#[inline]
pub(super) fn put_nested(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.push(0);
    fill(out);
    let end = out.len();
    let len = end - at - 1;
    if len <= MAX_ONE_BYTE.into() {
        out[at] = len as u8;
        return;
    }
    // The length's first byte has its place already, and the others move the string along.
    put_len(out, len);
    out[at] = out.remove(end);
    let others = out.len() - end;
    out[at + 1..].rotate_right(others);
}

#[inline(always)]
pub(super) fn take_number(input: &mut &[u8]) -> Result<u64, StampError> {
    #[inline(never)]
    fn long(input: &[u8]) -> Result<(u64, usize), StampError> {
        bincode::decode_from_slice(input, CONFIG).map_err(|error| match error {
            DecodeError::UnexpectedEnd { .. } => StampError::Truncated,
            _ => StampError::BadLayout,
        })
    }
    let (number, read) = match input.first() {
        Some(&number @ ..=MAX_ONE_BYTE) => (number.into(), 1),
        _ => long(input)?,
    };
    *input = &input[read..];
    Ok(number)
}

#[inline(always)]
pub(super) fn take_len(input: &mut &[u8]) -> Result<usize, StampError> {
    take_number(input)?
        .try_into()
        .map_err(|_| StampError::BadLayout)
}

/// Borrows from the input, so no length can cause an allocation.
#[inline(always)]
pub(super) fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], StampError> {
    let len = take_len(input)?;
    input.split_off(..len).ok_or(StampError::Truncated)
}

#[inline]
pub(super) fn take_array<'a, const LEN: usize>(
    input: &mut &'a [u8],
) -> Result<&'a [u8; LEN], StampError> {
    input
        .split_off(..LEN)
        .and_then(<[u8]>::first_chunk)
        .ok_or(StampError::Truncated)
}

#[inline]
pub(super) fn take_byte(input: &mut &[u8]) -> Result<u8, StampError> {
    input
        .split_off_first()
        .copied()
        .ok_or(StampError::Truncated)
}

//! The header's format, as `docs/wire-format.md` specifies it.

mod columns;
mod primitives;

use base64_simd::URL_SAFE_NO_PAD as BASE64;

use self::columns::{put_clock, put_subclock, take_clock, take_subclock};
use self::primitives::{put_bytes, put_len, put_nested, take_byte, take_bytes, take_len};
use crate::StampError;
use crate::label::{MAX_KEY, MAX_NAME, MAX_SCOPE};
use crate::order::MAX_SCOPES;
use crate::stamp::Contents;

/// The longest header that is read, and so the largest budget.
pub(crate) const MAX_HEADER: usize = 64 * 1024;
const VERSION: &str = "1.";

const KEY: u8 = 1;
const BASIS: u8 = 2;
const SCOPES: u8 = 3;
const TRACE_DEPTH: u8 = 4;

/// Fills `stamp.envelope` from the other fields.
#[inline]
pub(crate) fn encode(stamp: &mut Contents) {
    let out = &mut stamp.envelope;
    out.clear();
    put_bytes(out, stamp.name.as_bytes());
    put_len(out, stamp.event_at);
    put_clock(out, &stamp.clock);

    let count_at = out.len();
    out.push(0);
    let mut section = |tag: u8, fill: &dyn Fn(&mut Vec<u8>)| {
        out[count_at] += 1;
        out.push(tag);
        put_nested(out, fill);
    };
    if let Some(key) = stamp.key.get() {
        section(KEY, &|out| out.extend_from_slice(key.as_bytes()));
    }
    if let Some(basis) = stamp.basis.get() {
        section(BASIS, &|out| put_subclock(out, basis, &stamp.clock));
    }
    if !stamp.scopes.is_empty() {
        section(SCOPES, &|out| {
            out.extend([stamp.scopes.len() as u8, stamp.scope.map_or(0, |at| at + 1)]);
            for scope in stamp.scopes.iter() {
                put_bytes(out, scope.name.as_bytes());
                put_subclock(out, &scope.latest, &stamp.clock);
            }
        });
    }
    if stamp.trace_depth > 0 {
        section(TRACE_DEPTH, &|out| out.push(stamp.trace_depth));
    }
}

#[inline]
pub(crate) fn header_len(envelope: &[u8]) -> usize {
    VERSION.len() + BASE64.encoded_length(envelope.len())
}

#[inline]
pub(crate) fn header(envelope: &[u8]) -> String {
    let mut text = String::with_capacity(header_len(envelope));
    text.push_str(VERSION);
    BASE64.encode_append(envelope, &mut text);
    text
}

/// Overwrites every field of `stamp` that the wire carries.
#[inline]
pub(crate) fn decode(header: &[u8], stamp: &mut Contents) -> Result<(), StampError> {
    if header.len() > MAX_HEADER {
        return Err(StampError::Oversized(header.len()));
    }
    let base64 = header
        .strip_prefix(VERSION.as_bytes())
        .ok_or_else(|| diagnose_version(header))?;
    let mut envelope = std::mem::take(&mut stamp.envelope);
    envelope.clear();
    let result = match BASE64.decode_append(base64, &mut envelope) {
        Ok(()) => decode_envelope(&envelope, stamp),
        Err(_) => Err(StampError::BadBase64),
    };
    stamp.envelope = envelope;
    result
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

#[inline]
fn decode_envelope(mut input: &[u8], stamp: &mut Contents) -> Result<(), StampError> {
    let (name, sender) = (take_bytes(&mut input)?, take_len(&mut input)?);
    // A pooled stamp mostly had this sender before, which saves the check of the text.
    if name != stamp.name.as_bytes() {
        text(name, MAX_NAME)?.clone_into(&mut stamp.name);
    }
    take_clock(&mut input, &mut stamp.clock)?;
    if sender >= stamp.clock.len() {
        return Err(StampError::NoSender);
    }
    (stamp.event, stamp.event_at) = (stamp.clock.entry(sender), sender);

    stamp.clear_sections();
    let mut previous = None;
    for _ in 0..take_byte(&mut input)? {
        let (tag, mut body) = (take_byte(&mut input)?, take_bytes(&mut input)?);
        if previous.replace(tag) >= Some(tag) {
            return Err(StampError::BadLayout);
        }
        match tag {
            KEY => text(body, MAX_KEY)?.clone_into(stamp.key.fill()),
            BASIS => take_subclock(&mut body, stamp.basis.fill(), &stamp.clock)?,
            SCOPES => decode_scopes(body, stamp)?,
            TRACE_DEPTH => stamp.trace_depth = take_byte(&mut body)?,
            _ => {} // from a later release
        }
    }
    if input.is_empty() {
        Ok(())
    } else {
        Err(StampError::TrailingBytes)
    }
}

fn decode_scopes(mut body: &[u8], stamp: &mut Contents) -> Result<(), StampError> {
    let (count, own) = (take_byte(&mut body)?, take_byte(&mut body)?);
    if usize::from(count) > MAX_SCOPES || own > count {
        return Err(StampError::BadLayout);
    }
    stamp.scope = own.checked_sub(1);
    for _ in 0..count {
        let scope = stamp.scopes.push(text(take_bytes(&mut body)?, MAX_SCOPE)?);
        take_subclock(&mut body, &mut scope.latest, &stamp.clock)?;
    }
    Ok(())
}

fn text(bytes: &[u8], limit: usize) -> Result<&str, StampError> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| text.len() <= limit)
        .ok_or(StampError::BadText)
}

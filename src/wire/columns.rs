//! A clock's columns on the wire.

use super::primitives::{put, put_blank, put_bytes, take};
use crate::clock::{Clock, MAX_AGE, MAX_MARK, MAX_RANGES, MIN_MARK, Range};
use crate::date::{self, Date};
use crate::id::IdBytes;
use crate::{NodeId, StampError};

type DateBytes = [u8; 5];
const RANGE_BYTES: usize = 2 * size_of::<DateBytes>() + 1;

#[inline]
pub(super) fn put_clock(out: &mut Vec<u8>, clock: &Clock) {
    put_bytes(out, clock.ids.as_flattened());
    put_values(out, clock);
}

#[inline]
pub(super) fn take_clock(input: &mut &[u8], clock: &mut Clock) -> Result<(), StampError> {
    clock.ids.clear();
    clock.ids.extend_from_slice(take_ids(input)?);
    take_values(input, clock)
}

/// Writes a clock whose ids mostly stand in `main` already, as a bit for each of those.
pub(super) fn put_subclock(out: &mut Vec<u8>, clock: &Clock, main: &Clock) {
    let bitmap = put_blank(out, main.len().div_ceil(8));
    let mut others = Vec::new();
    let mut at = 0;
    for &id in &clock.ids {
        let behind = |&other: &IdBytes| NodeId::from_bytes(other) < NodeId::from_bytes(id);
        while main.ids.get(at).is_some_and(behind) {
            at += 1;
        }
        if main.ids.get(at) == Some(&id) {
            bitmap[at / 8] |= 1 << (at % 8);
        } else {
            others.push(id);
        }
    }
    put_bytes(out, others.as_flattened());
    put_values(out, clock);
}

pub(super) fn take_subclock(input: &mut &[u8], clock: &mut Clock, main: &Clock) -> Result<(), StampError> {
    let bitmap: &[u8] = take(input)?;
    if bitmap.len() != main.len().div_ceil(8) {
        return Err(StampError::BadLayout);
    }
    let shared = main.ids.iter().enumerate().filter(|(at, _)| bitmap[at / 8] >> (at % 8) & 1 == 1);
    clock.ids.clear();
    clock.ids.extend(shared.map(|(_, id)| id));
    let others = take_ids(input)?;
    if !others.is_empty() {
        clock.ids.extend_from_slice(others);
        clock.ids.sort_unstable();
        check_sorted(&clock.ids)?;
    }
    take_values(input, clock)
}

#[inline]
fn take_ids<'a>(input: &mut &'a [u8]) -> Result<&'a [IdBytes], StampError> {
    let (ids, []) = take::<&[u8]>(input)?.as_chunks() else {
        return Err(StampError::BadLayout);
    };
    check_sorted(ids)?;
    Ok(ids)
}

#[inline]
fn check_sorted(ids: &[IdBytes]) -> Result<(), StampError> {
    let sorted = ids.iter().map(|&id| NodeId::from_bytes(id)).is_sorted_by(|a, b| a < b);
    if sorted { Ok(()) } else { Err(StampError::Unsorted) }
}

#[inline]
fn put_values(out: &mut Vec<u8>, clock: &Clock) {
    let base = clock.dates.iter().copied().min().unwrap_or_default();
    put_column(out, &clock.marks, 0);
    out.extend_from_slice(&date_bytes(base));
    put_column(out, &clock.dates, base);
    put(out, clock.floor.ranges().len() * RANGE_BYTES);
    for range in clock.floor.ranges() {
        out.extend_from_slice(&date_bytes(range.from));
        out.extend_from_slice(&date_bytes(range.to));
        out.push(range.age);
    }
}

#[inline]
fn take_values(input: &mut &[u8], clock: &mut Clock) -> Result<(), StampError> {
    let (marks, base, dates, floor): (&[u8], DateBytes, &[u8], &[u8]) = take(input)?;
    let len = clock.len();
    if marks.len() > len * size_of::<u64>() || dates.len() > len * size_of::<DateBytes>() {
        return Err(StampError::BadLayout);
    }
    read_column(marks, len, 0, &mut clock.marks)?;
    read_column(dates, len, read(&base), &mut clock.dates)?;
    // A mark below the least wraps around, so one bit shows a fault at either end.
    if clock.marks.iter().fold(0, |bits, mark| bits | mark | mark.wrapping_sub(MIN_MARK)) > MAX_MARK {
        return Err(StampError::CounterOutOfRange);
    }
    if clock.dates.iter().fold(0, |bits, date| bits | date) > date::MAX {
        return Err(StampError::DateOutOfRange);
    }

    clock.floor.clear();
    let (ranges, rest) = floor.as_chunks::<RANGE_BYTES>();
    if ranges.len() > MAX_RANGES || !rest.is_empty() {
        return Err(StampError::BadLayout);
    }
    for bytes in ranges {
        let range = Range { from: read(&bytes[..5]), to: read(&bytes[5..10]), age: bytes[10] };
        if range.from > range.to || range.age > MAX_AGE {
            return Err(StampError::DateOutOfRange);
        }
        clock.floor.add(range, 0);
    }
    Ok(())
}

/// Calls a function that is compiled once for each width, so that its loop has no inner one.
macro_rules! by_width {
    ($width:expr, $function:ident $arguments:tt) => {
        match $width {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            3 => $function::<3> $arguments,
            4 => $function::<4> $arguments,
            5 => $function::<5> $arguments,
            6 => $function::<6> $arguments,
            7 => $function::<7> $arguments,
            _ => $function::<8> $arguments,
        }
    };
}

/// Writes each value less `base`, all in the fewest bytes that the largest needs.
#[inline]
fn put_column(out: &mut Vec<u8>, values: &[u64], base: u64) {
    #[inline]
    fn pack<const WIDTH: usize>(out: &mut [u8], values: &[u64], base: u64) {
        for (bytes, value) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
            bytes.copy_from_slice(&(value - base).to_le_bytes()[..WIDTH]);
        }
    }
    let bits = values.iter().fold(1, |bits, value| bits | (value - base));
    let width = bits.ilog2() as usize / 8 + 1;
    by_width!(width, pack(put_blank(out, width * values.len()), values, base));
}

#[inline]
fn read_column(bytes: &[u8], len: usize, base: u64, values: &mut Vec<u64>) -> Result<(), StampError> {
    #[inline]
    fn unpack<const WIDTH: usize>(bytes: &[u8], base: u64, values: &mut Vec<u64>) {
        values.extend(bytes.as_chunks::<WIDTH>().0.iter().map(|bytes| base + read(bytes)));
    }
    let width = bytes.len().checked_div(len).unwrap_or(1);
    if width == 0 || width * len != bytes.len() {
        return Err(StampError::BadLayout);
    }
    values.clear();
    by_width!(width, unpack(bytes, base, values));
    Ok(())
}

#[inline]
fn read(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

#[inline]
fn date_bytes(date: Date) -> DateBytes {
    let [bytes @ .., _, _, _] = date.to_le_bytes();
    bytes
}

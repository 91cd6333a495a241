//! A clock's columns on the wire.

use super::primitives::{put_blank, put_bytes, put_len, take_array, take_bytes};
use crate::clock::{Clock, MAX_AGE, MAX_MARK, MAX_RANGES, MIN_MARK, Range};
use crate::date::{self, Date};
use crate::id::IdBytes;
use crate::{NodeId, StampError, vector};

type DateBytes = [u8; 5];
const RANGE_BYTES: usize = 2 * size_of::<DateBytes>() + 1;

#[inline]
pub(super) fn put_clock(out: &mut Vec<u8>, clock: &Clock) {
    put_bytes(out, clock.ids.as_flattened());
    put_values(out, clock);
}

#[inline]
pub(super) fn take_clock(input: &mut &[u8], clock: &mut Clock) -> Result<(), StampError> {
    let ids = take_ids(input)?;
    // A pooled clock mostly held these ids before, and they were checked then.
    if ids.as_flattened() != clock.ids.as_flattened() {
        check_sorted(ids)?;
        ids.clone_into(&mut clock.ids);
    }
    take_values(input, clock)
}

/// Writes a clock whose ids mostly stand in `main` already, as a bit for each of those.
pub(super) fn put_subclock(out: &mut Vec<u8>, clock: &Clock, main: &Clock) {
    let bitmap = put_blank(out, main.len().div_ceil(8));
    let (mut others, mut next) = (Vec::new(), 0);
    for id in &clock.ids {
        match main.position_near(NodeId::from_bytes(id), next) {
            Ok(at) => {
                bitmap[at / 8] |= 1 << (at % 8);
                next = at + 1;
            }
            Err(_) => others.push(*id),
        }
    }
    put_bytes(out, others.as_flattened());
    put_values(out, clock);
}

pub(super) fn take_subclock(
    input: &mut &[u8],
    clock: &mut Clock,
    main: &Clock,
) -> Result<(), StampError> {
    let bitmap = take_bytes(input)?;
    if bitmap.len() != main.len().div_ceil(8) {
        return Err(StampError::BadLayout);
    }
    clock.ids.clear();
    for (ids, mut bits) in main.ids.chunks(8).zip(bitmap.iter().copied()) {
        while bits != 0 {
            clock.ids.push(
                *ids.get(bits.trailing_zeros() as usize)
                    .ok_or(StampError::BadLayout)?,
            );
            bits &= bits - 1;
        }
    }
    let others = take_ids(input)?;
    if !others.is_empty() {
        check_sorted(others)?;
        clock.ids.extend_from_slice(others);
        clock.ids.sort_by_key(NodeId::from_bytes);
        check_sorted(&clock.ids)?;
    }
    take_values(input, clock)
}

#[inline]
fn take_ids<'a>(input: &mut &'a [u8]) -> Result<&'a [IdBytes], StampError> {
    match take_bytes(input)?.as_chunks() {
        (ids, []) => Ok(ids),
        _ => Err(StampError::BadLayout),
    }
}

fn check_sorted(ids: &[IdBytes]) -> Result<(), StampError> {
    let sorted = ids
        .iter()
        .map(NodeId::from_bytes)
        .is_sorted_by(|a, b| a < b);
    if sorted {
        Ok(())
    } else {
        Err(StampError::Unsorted)
    }
}

#[inline]
fn put_values(out: &mut Vec<u8>, clock: &Clock) {
    let base = if clock.is_empty() {
        0
    } else {
        vector::least(&clock.dates)
    };
    put_column(out, &clock.marks, 0);
    out.extend_from_slice(&date_bytes(base));
    put_column(out, &clock.dates, base);
    put_len(out, clock.floor.ranges().len() * RANGE_BYTES);
    for range in clock.floor.ranges() {
        out.extend_from_slice(&date_bytes(range.from));
        out.extend_from_slice(&date_bytes(range.to));
        out.push(range.age);
    }
}

#[inline]
fn take_values(input: &mut &[u8], clock: &mut Clock) -> Result<(), StampError> {
    let (marks, base) = (
        take_bytes(input)?,
        take_array::<{ size_of::<DateBytes>() }>(input)?,
    );
    let (dates, floor) = (take_bytes(input)?, take_bytes(input)?);
    read_column(marks, size_of::<u64>(), clock.len(), 0, &mut clock.marks)?;
    read_column(
        dates,
        size_of::<DateBytes>(),
        clock.len(),
        read(base),
        &mut clock.dates,
    )?;
    // A mark below the least wraps around, and one of seven bytes cannot be too great.
    let is_wide = marks.len() > 7 * clock.len();
    if vector::bits(&clock.marks, MIN_MARK) > MAX_MARK
        || is_wide && vector::bits(&clock.marks, 0) > MAX_MARK
    {
        return Err(StampError::CounterOutOfRange);
    }
    // Offsets of up to four bytes cannot take a date of this century out of range.
    let may_overflow =
        dates.len() > 4 * clock.len() || read(base) > date::MAX - u64::from(u32::MAX);
    if may_overflow && vector::bits(&clock.dates, 0) > date::MAX {
        return Err(StampError::DateOutOfRange);
    }

    clock.floor.clear();
    let (ranges, rest) = floor.as_chunks::<RANGE_BYTES>();
    if ranges.len() > MAX_RANGES || !rest.is_empty() {
        return Err(StampError::BadLayout);
    }
    for bytes in ranges {
        let range = Range {
            from: read(&bytes[..5]),
            to: read(&bytes[5..10]),
            age: bytes[10],
        };
        if range.from > range.to || range.age > MAX_AGE {
            return Err(StampError::DateOutOfRange);
        }
        clock.floor.add(range, 0);
    }
    Ok(())
}

/// Writes each value less `base`, all in the fewest bytes that the greatest needs.
#[inline(always)]
fn put_column(out: &mut Vec<u8>, values: &[u64], base: u64) {
    let width = (vector::bits(values, base) | 1).ilog2() as usize / 8 + 1;
    vector::pack(put_blank(out, width * values.len()), width, values, base);
}

#[inline(always)]
fn read_column(
    bytes: &[u8],
    max_width: usize,
    len: usize,
    base: u64,
    values: &mut Vec<u64>,
) -> Result<(), StampError> {
    let width = (1..=max_width)
        .find(|width| width * len == bytes.len())
        .ok_or(StampError::BadLayout)?;
    values.resize(len, 0);
    vector::unpack(bytes, width, values, base);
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

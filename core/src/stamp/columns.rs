//! A clock's columns on the wire.

use super::error::StampError;
use super::primitives::{put_blank, put_bytes, put_len, take_array, take_bytes};
use crate::clock::{
    Clock, Column, Date, DateBytes, IdBytes, Ids, MAX_AGE, MAX_MARK, MAX_RANGES, MIN_MARK, NodeId,
    Packed, RangeBytes, loops, range_to_bytes,
};

pub(super) fn put_clock(out: &mut Vec<u8>, clock: &Clock) {
    put_bytes(out, clock.ids.as_flattened());
    put_values(out, clock);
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

/// Finds a main clock's columns. It looks at no value, so [`check`] must follow for new input.
#[inline(always)]
pub(super) fn take_clock<'a>(input: &mut &'a [u8]) -> Result<Packed<'a>, StampError> {
    let ids = Ids {
        listed: take_ids(input)?,
        ..Ids::default()
    };
    take_values(input, ids)
}

/// As [`take_clock`], for what [`put_subclock`] wrote.
pub(super) fn take_subclock<'a>(
    input: &mut &'a [u8],
    main: &'a [IdBytes],
) -> Result<Packed<'a>, StampError> {
    let bitmap = take_bytes(input)?;
    let spare_bits = bitmap
        .get(main.len() / 8)
        .map_or(0, |last| last >> (main.len() % 8));
    if bitmap.len() != main.len().div_ceil(8) || spare_bits != 0 {
        return Err(StampError::BadLayout);
    }
    let listed = take_ids(input)?;
    take_values(
        input,
        Ids {
            listed,
            main,
            bitmap,
        },
    )
}

/// Checks that the ids ascend, and that every value is in range.
#[inline(always)]
pub(super) fn check(clock: &Packed<'_>) -> Result<(), StampError> {
    let Packed {
        ids, marks, dates, ..
    } = *clock;
    let is_sorted = ids
        .listed
        .iter()
        .map(NodeId::from_bytes)
        .is_sorted_by(|a, b| a < b);
    let mixes = !ids.main.is_empty() && !ids.listed.is_empty();
    if !is_sorted || mixes && !ids.iter().is_sorted_by(|a, b| a < b) {
        return Err(StampError::Unsorted);
    }

    let bits = |column: Column<'_>, offset| loops::packed_bits(column.bytes, column.width, offset);
    // A mark below the least wraps around to a huge one. Only one of eight bytes can be too great.
    let is_too_small = bits(marks, MIN_MARK.wrapping_neg()) > MAX_MARK;
    if is_too_small || marks.width == 8 && bits(marks, 0) > MAX_MARK {
        return Err(StampError::CounterOutOfRange);
    }

    // Offsets of up to four bytes cannot take a date of this century out of range.
    let may_overflow = dates.width > 4 || dates.base > Date::MAX.0 - u64::from(u32::MAX);
    let has_bad_range = clock
        .floor()
        .any(|range| range.from > range.to || range.age > MAX_AGE);
    if may_overflow && bits(dates, dates.base) > Date::MAX.0 || has_bad_range {
        return Err(StampError::DateOutOfRange);
    }
    Ok(())
}

#[inline(always)]
fn take_ids<'a>(input: &mut &'a [u8]) -> Result<&'a [IdBytes], StampError> {
    match take_bytes(input)?.as_chunks() {
        (ids, []) => Ok(ids),
        _ => Err(StampError::BadLayout),
    }
}

#[inline]
fn put_values(out: &mut Vec<u8>, clock: &Clock) {
    let base = if clock.is_empty() {
        0
    } else {
        loops::least(&clock.dates)
    };
    put_column(out, &clock.marks, 0);
    out.extend_from_slice(&Date(base).to_bytes());
    put_column(out, &clock.dates, base);
    put_len(out, clock.floor.ranges().len() * size_of::<RangeBytes>());
    for range in clock.floor.ranges() {
        out.extend_from_slice(&range_to_bytes(range));
    }
}

#[inline(always)]
fn take_values<'a>(input: &mut &'a [u8], ids: Ids<'a>) -> Result<Packed<'a>, StampError> {
    let marks = take_bytes(input)?;
    let base = Date::from_bytes(take_array(input)?);
    let dates = take_bytes(input)?;
    let (floor, rest) = take_bytes(input)?.as_chunks();
    if floor.len() > MAX_RANGES || !rest.is_empty() {
        return Err(StampError::BadLayout);
    }
    let len = ids.len();
    let column = |bytes: &'a [u8], max_width: usize, base| {
        let width = (1..max_width + 1).find(|width| width * len == bytes.len());
        width
            .map(|width| Column { bytes, width, base })
            .ok_or(StampError::BadLayout)
    };
    Ok(Packed {
        ids,
        marks: column(marks, size_of::<u64>(), 0)?,
        dates: column(dates, size_of::<DateBytes>(), base.0)?,
        floor,
    })
}

/// Writes each value less `base`, all in the fewest bytes that the greatest needs.
#[inline(always)]
fn put_column(out: &mut Vec<u8>, values: &[u64], base: u64) {
    let width = (loops::bits(values, base) | 1).ilog2() as usize / 8 + 1;
    loops::pack(put_blank(out, width * values.len()), width, values, base);
}

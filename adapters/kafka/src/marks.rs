//! The offsets that are finished beyond a committed position, kept in the commit's metadata.
//!
//! A transaction can take in a message that has passed a held one. The position stays at the held
//! one, so the next reader must be told what to skip. The text is the prefix, and then for each
//! stretch the distance from the last and its length: `antecede:1+2,4+1`.

use std::ops::Range;

use antecede::transport::{Commit, Position};

/// With this many stretches, the text stays within the broker's default limit of 4,096 bytes.
pub(crate) const MAX_STRETCHES: usize = 250;
const PREFIX: &str = "antecede:";

/// The application's part of some metadata. Ours holds for one position only.
pub(crate) fn own(metadata: &str) -> &str {
    let parts = metadata.rsplit_once(PREFIX);
    parts.map_or(metadata, |(own, _)| own.strip_suffix(' ').unwrap_or(own))
}

/// The metadata of a position that the application has asked for. It is never committed.
pub(crate) fn write_position(position: Position) -> String {
    let so_far = position.so_far.map(|it| format!("{PREFIX}@{it}"));
    so_far.unwrap_or_default()
}

pub(crate) fn read_position(metadata: &str, offset: u64) -> Position {
    let so_far = || {
        metadata
            .rsplit_once(PREFIX)?
            .1
            .strip_prefix('@')?
            .parse()
            .ok()
    };
    Position {
        offset,
        so_far: so_far(),
    }
}

/// The application's metadata, with the marks after it if there are any.
pub(crate) fn write(metadata: &str, commit: &Commit) -> String {
    let own = own(metadata);
    let mut end = commit.position;
    let relative = |stretch: &Range<u64>| {
        let distance = stretch.start - std::mem::replace(&mut end, stretch.end);
        format!("{distance}+{}", stretch.end - stretch.start)
    };
    let stretches: Vec<_> = commit.ahead.iter().map(relative).collect();
    match own {
        _ if stretches.is_empty() => own.to_owned(),
        "" => [PREFIX, &stretches.join(",")].concat(),
        _ => [own, " ", PREFIX, &stretches.join(",")].concat(),
    }
}

/// `None` if the metadata has no marks.
pub(crate) fn read(metadata: &str, position: u64) -> Option<Vec<Range<u64>>> {
    let mut end = position;
    let absolute = |stretch: &str| {
        let (distance, length) = stretch.split_once('+')?;
        let start = end.checked_add(distance.parse().ok()?)?;
        end = start.checked_add(length.parse().ok()?)?;
        Some(start..end)
    };
    let (_, stretches) = metadata.rsplit_once(PREFIX)?;
    stretches.split(',').map(absolute).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_keep_their_form() {
        let commit = Commit {
            position: 10,
            ahead: vec![11..13, 17..18],
        };
        assert_eq!(write("mine antecede:7+7", &commit), "mine antecede:1+2,4+1");
        assert_eq!(read("mine antecede:1+2,4+1", 10), Some(commit.ahead));
        assert_eq!(read("mine antecede:1+x", 10), None);
    }
}

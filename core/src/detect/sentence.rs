//! A finding in words.

use std::fmt;

use super::finding::{Finding, FindingKind};
use super::sighting::Sighting;
use super::standing::Evidence;
use crate::clock::EventId;
use crate::stamp::Relation;

/// A message as a sentence names it, such as `orders:3 on orders.paid`.
struct Named<'a> {
    seen: &'a Sighting,
    /// Whether another node in the sentence has the same name.
    has_namesake: bool,
}

impl fmt::Display for Named<'_> {
    // Names and destinations are others' text, so control characters are escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stamp, id) = (self.seen.stamp(), self.seen.stamp().id());
        write!(f, "{}", stamp.name().escape_debug())?;
        if self.has_namesake {
            write!(f, "#{}", id.node.short())?;
        }
        write!(
            f,
            ":{} on {}",
            id.counter,
            self.seen.destination().escape_debug()
        )
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, second) = (self.message(), self.other().unwrap_or(self.message()));
        let (ours, theirs) = (first.stamp(), second.stamp());
        let has_namesake = ours.name() == theirs.name() && ours.id().node != theirs.id().node;
        let [message, other] = [first, second].map(|seen| Named { seen, has_namesake });

        match self.echo_of() {
            Some(first) => write!(f, "echo of conflict {first}")?,
            None => write!(f, "{}", self.kind())?,
        }
        if let Some(key) = self.key() {
            write!(f, " on key {key:?}")?;
        }
        f.write_str(": ")?;
        match self.kind() {
            FindingKind::Conflict => conflict(f, self.evidence(), &message, &other),
            FindingKind::Concurrent => {
                write!(f, "{message} and {other} were sent unaware of each other")
            }
            FindingKind::Late => {
                write!(f, "{message} came after {other}, which it happened before")
            }
            FindingKind::Duplicate => write!(f, "{message} came again"),
            FindingKind::Gap => {
                let missing: Vec<_> = self.missing().iter().map(EventId::to_string).collect();
                write!(f, "{message} was released without {}", missing.join(", "))
            }
        }
    }
}

fn conflict(
    f: &mut fmt::Formatter<'_>,
    evidence: Option<Evidence>,
    message: &Named<'_>,
    other: &Named<'_>,
) -> fmt::Result {
    match evidence {
        Some(Evidence::Basis) => {
            f.write_str("a basis shows a stale read: ")?;
            let (later, earlier) = match message.seen.stamp().relation(other.seen.stamp()) {
                Relation::After => (message, other),
                Relation::Before => (other, message),
                _ => return write!(f, "neither of {message} and {other} was based on the other"),
            };
            write!(f, "{later} had heard of {earlier}, but was not based on it")
        }
        Some(Evidence::Overlapped) => {
            write!(
                f,
                "{message} and {other} overlapped, or came too close together to tell"
            )
        }
        _ => write!(
            f,
            "{message} and {other} were written unaware of each other"
        ),
    }
}

//! Finds conflicts, concurrent and late messages, and duplicates.

mod detector;
mod disputes;
mod finding;
mod lag;
mod lateness;
mod message;
mod races;
mod recent;
mod record;
mod route;
mod sentence;
mod sighting;
mod standing;
mod table;
#[cfg(test)]
mod tests;
mod trace_parent;
mod writes;

pub use self::detector::{Detector, Limits, Usage, are_rivals};
pub use self::finding::{Finding, FindingKind, Verdict};
pub use self::lag::{Lag, Offset, Offsets};
pub use self::message::{Message, SubscriptionId};
pub use self::route::{Passage, Position, Route};
pub use self::sighting::Sighting;
pub use self::standing::Evidence;
pub use self::trace_parent::{ParseTraceParentError, TraceIds, TraceParent};

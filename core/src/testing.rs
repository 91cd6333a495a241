//! Engines on a simulated clock, for the unit tests.

use crate::clock::{Date, Interval, NodeId};
use crate::engine::{Engine, Intent, Settings};
use crate::stamp::text::{Key, ScopeName, digest};
use crate::stamp::{Basis, Stamp};

/// A date this many seconds into a test.
pub(crate) fn at(seconds: u64) -> Date {
    Date::default() + Interval::from_secs(1_800_000_000 + seconds)
}

pub(crate) fn id(name: &str) -> NodeId {
    NodeId::from_random(digest(name.as_bytes()) as u64)
}

pub(crate) fn engine(name: &str) -> Engine {
    Engine::new(id(name), name, Settings::default()).unwrap()
}

/// A write on the key `k`.
pub(crate) fn write(engine: &mut Engine, basis: Option<&Basis>, now: Date) -> Stamp {
    engine
        .publish(
            Intent {
                key: Some(&Key::new("k")),
                basis,
                ..Intent::default()
            },
            now,
        )
        .value
}

/// A message in the scope `s`.
pub(crate) fn scoped(engine: &mut Engine, now: Date) -> Stamp {
    engine
        .publish(
            Intent {
                scope: Some(&ScopeName::new("s")),
                ..Intent::default()
            },
            now,
        )
        .value
}

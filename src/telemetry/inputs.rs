//! What telemetry is told of a node and its messages.
#![cfg_attr(
    not(feature = "telemetry"),
    allow(dead_code, reason = "only spans and metrics read it")
)]

use std::sync::Arc;

use antecede_core::clock::{Clock, Date};
use antecede_core::detect::Passage;
use antecede_core::engine::Stats;
use antecede_core::stamp::Stamp;

/// The message that a span is about.
pub(crate) struct Subject<'a> {
    /// The name of the node that sends or processes it.
    pub(crate) node: &'a Arc<str>,
    pub(crate) system: &'static str,
    pub(crate) passage: &'a Passage,
    pub(crate) stamp: Option<&'a Stamp>,
    /// Called only if the span is kept.
    pub(crate) key: &'a dyn Fn() -> Option<&'a str>,
}

/// The node that made a finding.
pub(crate) struct Finder<'a> {
    pub(crate) name: &'a str,
    pub(crate) now: Date,
    /// Prints a clock with the names that the node knows.
    pub(crate) describe: &'a dyn Fn(&Clock) -> String,
}

/// A node, as metrics see it.
pub(crate) trait Measured: Send + Sync {
    fn stats(&self) -> Stats;
}

//! Causal delivery: the core's sequencer, fed by consumers and woken by Tokio's timer.

mod feeds;
mod source;
mod stream;

pub use self::source::{Source, Taken};
pub use self::stream::Ordered;

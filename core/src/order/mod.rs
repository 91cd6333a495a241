//! Causal delivery: decides when each message of a scope may go.

mod progress;
mod sequencer;
#[cfg(test)]
mod tests;

pub use self::sequencer::{Limits, Moment, Parcel, Sequenced, Sequencer, Wait};

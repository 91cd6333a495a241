//! Causal delivery: decides when each message of a scope may go, and keeps account of it until
//! its broker knows that it is finished.

mod custody;
mod doubt;
mod parcel;
mod partition;
mod patience;
mod progress;
mod sequencer;
mod shelf;
#[cfg(test)]
mod tests;

pub use self::custody::{Claim, Custody};
pub use self::parcel::{Holding, Parcel, Sequenced, Wait};
pub use self::partition::{Commit, Partition, Position};
pub use self::patience::Moment;
pub use self::sequencer::{Limits, Sequencer};

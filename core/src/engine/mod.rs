//! One node's state, and the rules that move it.

mod alerts;
mod cause;
mod grounds;
mod healer;
mod journal;
mod knowledge;
mod lies;
mod machine;
mod notice;
mod own_writes;
mod peers;
mod poll;
mod settings;
mod stats;
mod status;
#[cfg(test)]
mod tests;

pub use self::cause::Cause;
pub use self::machine::{Delivered, Delivery, Engine, Intent, Outcome};
pub use self::notice::{Notice, Renewal, Sender};
pub use self::settings::{Settings, SettingsError};
pub use self::stats::{Count, Stats, SystemId, Traffic};
pub use self::status::Status;

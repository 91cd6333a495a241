//! The engine behind a lock, with the hooks and spans that hear what it did.

mod builder;
mod commons;
mod gates;
mod handle;
mod lock;
mod postpone;
mod reporter;
mod steps;

pub use self::builder::NodeBuilder;
pub use self::handle::Node;
pub(crate) use self::postpone::outside_locks;
pub(crate) use self::reporter::Report;
pub(crate) use self::steps::{Published, Sending};

//! Ways to act on a conflict.

mod register;
mod sort;

pub use self::register::{Register, Stale};
pub use self::sort::causal_sort;

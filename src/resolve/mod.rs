//! Ways to act on a conflict.

mod basis;
mod register;
mod sort;

pub use self::basis::Basis;
pub use self::register::{Register, Stale};
pub use self::sort::causal_sort;

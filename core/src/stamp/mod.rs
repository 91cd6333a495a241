//! The stamp as a value, its header, and the rule for "was this write read by that one?".
//!
//! `docs/wire-format.md` specifies the header.

mod basis;
mod columns;
mod draft;
mod error;
mod layout;
mod pool;
mod primitives;
mod reading;
mod scopes;
pub mod text;
mod value;
mod view;

pub use self::basis::Basis;
pub(crate) use self::draft::{Draft, Excess};
pub(crate) use self::error::MAX_HEADER;
pub use self::error::StampError;
pub(crate) use self::layout::MAX_SCOPES;
pub(crate) use self::scopes::Scopes;
pub use self::value::Stamp;
pub(crate) use self::view::Reopened;
pub use self::view::{Relation, View};

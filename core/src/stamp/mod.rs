//! The stamp as a value, its header, and the rule for "was this write read by that one?".
//!
//! `docs/wire-format.md` specifies the header.

mod account;
mod basis;
mod columns;
mod draft;
mod error;
mod excuse;
mod layout;
mod missed;
mod pool;
mod primitives;
mod read_set;
mod reading;
mod scopes;
mod signature;
pub mod text;
mod value;
mod view;

pub(crate) use self::account::{AccountDraft, MAX_MISSED, Rule, Summary};
pub use self::basis::Basis;
pub(crate) use self::basis::digest_of;
pub(crate) use self::draft::{Draft, Excess, Listed};
pub(crate) use self::error::MAX_HEADER;
pub use self::error::StampError;
pub(crate) use self::excuse::{Excuse, Excuses, Service, TOLERANCE};
pub(crate) use self::layout::{MAX_FIRST_SCOPES, MAX_LISTED_SCOPES};
pub(crate) use self::missed::{Missed, Stretch};
pub(crate) use self::read_set::ReadSet;
pub(crate) use self::scopes::Scopes;
pub(crate) use self::signature::SIGNATURE_CHARS;
pub use self::signature::{Code, KeyId, Signature};
pub use self::value::Stamp;
pub(crate) use self::view::Reopened;
pub use self::view::{Relation, View};

//! Reads spans from Jaeger's query API, and from its JSON download.

mod api;
mod download;
mod otlp;
mod search;
mod span;

pub(super) use self::api::fetch;
pub(crate) use self::api::root;
pub(super) use self::download::read;

//! The calls that rdkafka has no safe form of.

mod headers;
mod message;
mod settings;

pub(crate) use self::headers::{Incoming, Outgoing};
pub(crate) use self::settings::{TopicQuery, group, setting};

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::NodeId;
use crate::stamp::Stamp;

/// Something that limits what a node can tell. Prints as one sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// A stamp's date, or its floor, lies far ahead of the local clock. Once for each sender.
    ClockSkew {
        /// The sender's name.
        sender: String,
        /// The sender's id.
        id: NodeId,
        /// By how much.
        ahead: Duration,
    },
    /// Events within the conflict window have been forgotten, so some races will be `Unknown`.
    FloorInWindow {
        /// The time since the latest date forgotten.
        age: Duration,
    },
    /// An ordered consumer gets only part of its scope, and has stopped waiting for the rest.
    PartialScope {
        /// The scope's name.
        scope: String,
    },
    /// A stamp reached no consumer: the send failed or was rolled back, or the stamp did not fit.
    Unsent {
        /// The stamp of the publish.
        stamp: Stamp,
    },
    /// A write followed a message that had no stamp, so nobody can tell what it had read. Wrap the
    /// service that sends to this destination, or have it pass the `antecede` header on.
    BrokenPath {
        /// Where that message came from.
        destination: String,
    },
    /// A key was dropped while a race on it could still be found. Raise `max_keys`.
    KeyEvicted {
        /// The time since its latest write.
        age: Duration,
    },
    /// A stamp had no room for all the scopes in use. Order in the quietest of them is kept only
    /// along paths of their own messages.
    ScopesUnlisted {
        /// How many it listed.
        listed: usize,
        /// How many the node knows.
        known: usize,
    },
    /// A hook, such as the event log, has stopped working. Once for each hook.
    HookFailed {
        /// What the hook said.
        cause: String,
    },
}

impl Notice {
    /// Its kind in a few words, as its span is named.
    pub fn title(&self) -> &'static str {
        match self {
            Self::ClockSkew { .. } => "clock skew",
            Self::FloorInWindow { .. } => "floor in window",
            Self::PartialScope { .. } => "partial scope",
            Self::Unsent { .. } => "unsent",
            Self::BrokenPath { .. } => "broken path",
            Self::KeyEvicted { .. } => "key evicted",
            Self::ScopesUnlisted { .. } => "scopes unlisted",
            Self::HookFailed { .. } => "hook failed",
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClockSkew { sender, id, ahead } => {
                write!(
                    f,
                    "{sender:?} ({id}) sent a date {} s ahead of this host's clock",
                    ahead.as_secs()
                )
            }
            Self::FloorInWindow { age } => write!(
                f,
                "events from {} s ago are forgotten, so some races will be unknown; raise the \
                 header budget",
                age.as_secs()
            ),
            Self::PartialScope { scope } => {
                write!(
                    f,
                    "this consumer gets only part of scope {scope:?}, so it has stopped waiting \
                     for causes"
                )
            }
            Self::BrokenPath { destination } => write!(
                f,
                "messages on {destination:?} come without a stamp, so races with what came before \
                 them are unknown; wrap their sender"
            ),
            Self::KeyEvicted { age } => write!(
                f,
                "a key that was written {} s ago has been dropped, so a race on it would be \
                 missed; raise `max_keys`",
                age.as_secs()
            ),
            Self::ScopesUnlisted { listed, known } => write!(
                f,
                "a stamp had room for {listed} of the {known} scopes in use, so an effect in one \
                 of the others can pass its cause; use fewer scopes"
            ),
            Self::HookFailed { cause } => f.write_str(cause),
            Self::Unsent { stamp } => {
                write!(f, "the stamp of publish {} reached no consumer", stamp.id())
            }
        }
    }
}

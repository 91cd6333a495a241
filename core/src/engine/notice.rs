use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::{EventId, NodeId};
use crate::stamp::{Stamp, View};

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
    /// A clock had forgotten events that are dated far ahead, which would have hidden every race
    /// until then. The node has healed. Check the clock of the sender's host.
    FutureFloor {
        /// Who brought that clock here. It is this node if the clock was its own.
        sender: Sender,
        /// How far ahead.
        ahead: Duration,
    },
    /// A stamp claimed an event that later stamps contradict. The claim is ignored from now on.
    FalseCounter {
        /// Who brought it here, if that is known.
        sender: Option<Sender>,
        /// The event.
        claim: EventId,
    },
    /// The node has taken a new id, because events under its old one could be misjudged.
    NewId {
        /// The id that it had.
        former: NodeId,
        /// The id that it has now.
        id: NodeId,
        /// Why.
        cause: Renewal,
    },
}

/// The node that a stamp came from. Prints as its name and id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sender {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: NodeId,
}

/// Why a node took a new id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Renewal {
    /// It is in the child of a process that has forked. The parent's node keeps the old id.
    Fork,
    /// Its host's clock was set back by this much. The dates of one id never go back.
    ClockSetBack(Duration),
    /// A stamp from this sender claimed events that the node has not had.
    FalseClaim(Sender),
}

impl Sender {
    pub(super) fn of(stamp: View<'_>) -> Self {
        Self {
            name: String::from_utf8_lossy(stamp.name()).into_owned(),
            id: stamp.event().node,
        }
    }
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
            Self::FutureFloor { .. } => "future floor",
            Self::FalseCounter { .. } => "false counter",
            Self::NewId { .. } => "new id",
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
            Self::FutureFloor { sender, ahead } => write!(
                f,
                "{sender} had forgotten events dated up to {} s ahead, which hid every race; this \
                 node has healed; a host's clock ran ahead, or the stamp was forged",
                ahead.as_secs()
            ),
            Self::FalseCounter { sender, claim } => {
                f.write_str("a stamp ")?;
                if let Some(sender) = sender {
                    write!(f, "from {sender} ")?;
                }
                write!(
                    f,
                    "claimed the event {claim}, which later stamps contradict; it is now ignored"
                )
            }
            Self::NewId { former, id, cause } => {
                write!(f, "node {former} is now {id}, because {cause}")
            }
            Self::Unsent { stamp } => {
                write!(f, "the stamp of publish {} reached no consumer", stamp.id())
            }
        }
    }
}

impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({})", self.name, self.id)
    }
}

impl fmt::Display for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fork => f.write_str("its process has forked"),
            Self::ClockSetBack(by) => {
                write!(f, "its host's clock was set back by {} s", by.as_secs())
            }
            Self::FalseClaim(sender) => {
                write!(
                    f,
                    "a stamp from {sender} claimed events that it has not had"
                )
            }
        }
    }
}

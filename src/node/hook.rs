use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Finding, NodeId, Stamp, Status, TraceParent};

/// Watches a node. For one method, [`NodeBuilder`](crate::NodeBuilder) also takes a closure.
///
/// Hooks run on the thread that caused the call, so keep them short. They may use the node. A
/// panic is caught and counted, and costs no message.
pub trait Hook: Send + Sync + 'static {
    /// Called for each event, in the node's order.
    fn on_event(&self, event: &Event<'_>) {
        let _ = event;
    }

    /// Called for each finding, those raised by the node's own publishes included.
    fn on_finding(&self, finding: &Finding) {
        let _ = finding;
    }

    /// Called when something limits what the node can tell.
    fn on_notice(&self, notice: &Notice) {
        let _ = notice;
    }
}

/// The three things that advance a node's counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// A step that the application marked.
    Local,
    /// A message, or a stamp to be sent by other means.
    Publish,
    /// A message handed to the application, or a stamp merged by it.
    Deliver,
}

/// One event of a node, as hooks see it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// Which kind.
    pub kind: EventKind,
    /// The event's own stamp.
    pub stamp: &'a Stamp,
    /// For a delivery, the message's stamp, if it had a good one.
    pub from: Option<&'a Stamp>,
    /// For a delivery, whether it had.
    pub status: Option<Status>,
    /// For a local event, what the application called it.
    pub label: Option<&'a str>,
    /// Where the message went, if through a broker.
    pub destination: Option<&'a str>,
    /// The message's key.
    pub key: Option<&'a str>,
    /// The span that published the message.
    pub trace: Option<TraceParent>,
    /// What the delivery raised.
    pub findings: &'a [Finding],
}

impl<'a> Event<'a> {
    pub(crate) fn new(kind: EventKind, stamp: &'a Stamp) -> Self {
        Self {
            kind,
            stamp,
            from: None,
            status: None,
            label: None,
            destination: None,
            key: stamp.key(),
            trace: None,
            findings: &[],
        }
    }
}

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
                "events from {} s ago are forgotten, so some races will be unknown; raise the header budget",
                age.as_secs()
            ),
            Self::PartialScope { scope } => {
                write!(
                    f,
                    "this consumer gets only part of scope {scope:?}, so it has stopped waiting for causes"
                )
            }
            Self::Unsent { stamp } => {
                write!(f, "the stamp of publish {} reached no consumer", stamp.id())
            }
        }
    }
}

pub(super) type Callback<T> = Box<dyn Fn(&T) + Send + Sync>;
pub(super) type EventCallback = Box<dyn Fn(&Event<'_>) + Send + Sync>;

/// Kept by kind, because a delivery builds its own stamp only if someone watches events.
#[derive(Default)]
pub(super) struct Hooks {
    pub(super) events: Vec<EventCallback>,
    pub(super) findings: Vec<Callback<Finding>>,
    pub(super) notices: Vec<Callback<Notice>>,
}

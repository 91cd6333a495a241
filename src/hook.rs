use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use antecede_core::detect::{Finding, TraceParent};
use antecede_core::engine::{Notice, Status};
use antecede_core::stamp::Stamp;
use serde::{Deserialize, Serialize};

/// Watches a node. For one method, [`NodeBuilder`](crate::NodeBuilder) also takes a closure.
///
/// Hooks run on the thread that caused the call, so keep them short. They may use this node or any
/// other. A panic is caught and counted, and costs no message.
pub trait Hook: Send + Sync + 'static {
    /// Called for each event, one at a time and in the node's order. To keep that order, a thread
    /// that is calling it may also pass it the events of the node's other threads.
    fn on_event(&self, event: &Event<'_>) {
        let _ = event;
    }

    /// Called for each finding, including [echoes](Finding::echo_of) and those that the node's own
    /// publishes raise.
    fn on_finding(&self, finding: &Finding) {
        let _ = finding;
    }

    /// Called when the node sends a stamp that was made earlier, which is no event.
    fn on_relay(&self, relay: &Relay<'_>) {
        let _ = relay;
    }

    /// Called when something limits what the node can tell.
    fn on_notice(&self, notice: &Notice) {
        let _ = notice;
    }

    /// Why the hook has stopped working, if it has. It is asked after each event, and the first
    /// answer is raised as [`Notice::HookFailed`].
    fn failure(&self) -> Option<&str> {
        None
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

/// A stamp that a node sends with [`relaying`](crate::Stamping::relaying), as hooks see it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Relay<'a> {
    /// The stamp.
    pub stamp: &'a Stamp,
    /// Where the message goes.
    pub destination: &'a str,
    /// The span that sends it.
    pub trace: Option<TraceParent>,
}

type RelayCallback = Box<dyn Fn(&Relay<'_>) + Send + Sync>;
type Callback<T> = Box<dyn Fn(&T) + Send + Sync>;
type EventCallback = Box<dyn Fn(&Event<'_>) + Send + Sync>;

/// Kept by kind, because a delivery builds its own stamp only if someone watches events.
#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) events: Vec<EventCallback>,
    pub(crate) relays: Vec<RelayCallback>,
    pub(crate) findings: Vec<Callback<Finding>>,
    pub(crate) notices: Vec<Callback<Notice>>,
    /// The hooks that can fail, and whether each is known to have.
    pub(crate) fallible: Vec<(Arc<dyn Hook>, AtomicBool)>,
}

mod builder;
mod hook;
mod state;
mod stats;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard, ReentrantMutex, ReentrantMutexGuard};

pub(crate) use self::builder::Settings;
pub use self::builder::{ConfigError, NodeBuilder};
use self::hook::Hooks;
pub use self::hook::{Event, EventKind, Hook, Notice};
pub(crate) use self::state::State;
pub use self::stats::Stats;
use crate::date::{self, Date};
use crate::intercept::Gates;
use crate::stamp::Pooled;
use crate::telemetry::Tracing;
use crate::{Clock, Finding, NodeId, Publisher, Stamp, StampError, Status};

type TimeSource = Box<dyn Fn() -> SystemTime + Send + Sync>;

/// One sequential actor: a service instance or an agent.
///
/// It has a name for people and an id that is new each time it is built. Clones are the same
/// node. Nodes are cheap, so give each agent its own: tasks that share one cannot be seen to race.
///
/// ```
/// use antecede::{Node, Relation};
///
/// let (a, b) = (Node::builder("A").build()?, Node::builder("B").build()?);
/// let sent = a.stamp();
/// let received = b.merge(&sent.to_string().parse()?).map(|()| b.event("handled"))?;
///
/// assert_eq!(sent.relation(&received), Relation::Before);
/// assert_eq!(b.describe(&b.clock()), "{A:1, B:2}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Node(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    id: NodeId,
    pub(crate) name: Arc<str>,
    state: Mutex<State>,
    /// Taken before `state`, to keep event hooks and enqueueing in counter order. It is
    /// reentrant, and `state` is not held meanwhile, so hooks may use the node.
    turn: ReentrantMutex<()>,
    hooks: Hooks,
    time: Option<TimeSource>,
    pub(crate) gates: Gates,
    pub(crate) tracing: Tracing,
}

impl Node {
    /// Starts a node's set-up. Replicas may share a name.
    pub fn builder(name: impl Into<String>) -> NodeBuilder {
        NodeBuilder::new(name.into())
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node's id.
    pub fn id(&self) -> NodeId {
        self.0.id
    }

    /// Marks a local step. The label goes to hooks and event logs only.
    pub fn event(&self, label: &str) -> Stamp {
        self.record(EventKind::Local, Some(label))
    }

    /// Stamps something that leaves by other means than a wrapped client, such as an HTTP call.
    ///
    /// For a stamp with a key, a basis or a scope, see [`Stamping::stamp`](crate::Stamping::stamp).
    #[inline]
    pub fn stamp(&self) -> Stamp {
        self.record(EventKind::Publish, None)
    }

    /// Merges a stamp that came by other means, as a delivery. It raises no findings.
    ///
    /// # Errors
    /// If it claims events that this node has not had. Nothing is merged then.
    #[inline]
    pub fn merge(&self, stamp: &Stamp) -> Result<(), StampError> {
        let _turn = self.turn_if_watched();
        let now = self.now();
        let mut state = self.lock();
        state.admit(stamp)?;
        state.step(Some(stamp), now);
        let own = self.stamp_if_watched(&mut state, now);
        self.unlock(state);
        if let Some(own) = &own {
            let (from, status) = (Some(stamp), Some(Status::Stamped));
            self.report_event(&Event {
                from,
                status,
                key: stamp.key(),
                ..Event::new(EventKind::Deliver, own)
            });
        }
        Ok(())
    }

    /// A publisher with no broker, which makes stamps with a key, a basis or a scope.
    pub fn publisher(&self) -> Publisher {
        Publisher::new(self, "none")
    }

    /// A copy of the node's clock.
    pub fn clock(&self) -> Clock {
        self.lock().clock.clone()
    }

    /// Prints a clock as `{A:2, B:1}`, by name for the nodes that this one has heard from.
    pub fn describe(&self, clock: &Clock) -> String {
        let state = self.lock();
        clock.describe(|node| {
            if node == self.id() {
                Some(self.name())
            } else {
                state.name_of(node)
            }
        })
    }

    /// The node's counters and sizes.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    fn new(id: NodeId, builder: NodeBuilder) -> Self {
        let NodeBuilder {
            name,
            settings,
            hooks,
            tracing,
            time,
        } = builder;
        let state = Mutex::new(State::new(id, settings));
        let (turn, gates) = Default::default();
        let node = Self(Arc::new(Shared {
            id,
            name: name.into(),
            state,
            turn,
            hooks,
            time,
            gates,
            tracing,
        }));
        node.0.tracing.register(&node);
        node
    }

    #[inline]
    fn record(&self, kind: EventKind, label: Option<&str>) -> Stamp {
        let _turn = self.turn_if_watched();
        let (now, mut contents) = (self.now(), self.blank_stamp());
        let mut state = self.lock();
        state.step(None, now);
        state.issue(&mut contents, None, now);
        self.unlock(state);
        let stamp = Stamp(contents);
        if self.is_watched() {
            self.report_event(&Event {
                label,
                ..Event::new(kind, &stamp)
            });
        }
        stamp
    }

    #[inline]
    pub(crate) fn now(&self) -> Date {
        self.0.now()
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Releases the state, then reports the notices that were raised under it.
    #[inline]
    pub(crate) fn unlock(&self, mut state: MutexGuard<'_, State>) {
        if !state.notices.is_empty() {
            let notices = std::mem::take(&mut state.notices);
            drop(state);
            notices.iter().for_each(|notice| self.report_notice(notice));
        }
    }

    #[inline]
    pub(crate) fn turn(&self) -> ReentrantMutexGuard<'_, ()> {
        self.0.turn.lock()
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        !self.0.hooks.events.is_empty()
    }

    #[inline]
    pub(crate) fn hears_notices(&self) -> bool {
        !self.0.hooks.notices.is_empty()
    }

    #[inline]
    pub(crate) fn turn_if_watched(&self) -> Option<ReentrantMutexGuard<'_, ()>> {
        self.is_watched().then(|| self.turn())
    }

    /// Contents with this node's name and no sections, for [`State::issue`] to complete.
    #[inline]
    pub(crate) fn blank_stamp(&self) -> Pooled {
        let mut contents = Pooled::take();
        let blank = &mut *contents;
        self.name().clone_into(&mut blank.name);
        blank.clear_sections();
        contents
    }

    /// The stamp of a delivery, which only event hooks need.
    #[inline]
    pub(crate) fn stamp_if_watched(&self, state: &mut State, now: Date) -> Option<Stamp> {
        self.is_watched().then(|| {
            let mut contents = self.blank_stamp();
            state.issue(&mut contents, None, now);
            Stamp(contents)
        })
    }

    pub(crate) fn report_event(&self, event: &Event<'_>) {
        for hook in &self.0.hooks.events {
            self.shielded(|| hook(event));
        }
    }

    pub(crate) fn report_finding(&self, finding: &Finding, within: Option<crate::TraceParent>) {
        self.0.tracing.finding(self, finding, within);
        for hook in &self.0.hooks.findings {
            self.shielded(|| hook(finding));
        }
    }

    pub(crate) fn report_notice(&self, notice: &Notice) {
        self.0.tracing.notice(self, notice);
        for hook in &self.0.hooks.notices {
            self.shielded(|| hook(notice));
        }
    }

    /// Runs the application's code so that a panic in it costs no message.
    #[inline]
    pub(crate) fn shielded<T>(&self, code: impl FnOnce() -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(code)).ok();
        if result.is_none() {
            self.lock().stats.hook_panics += 1;
        }
        result
    }
}

impl Shared {
    #[inline]
    fn now(&self) -> Date {
        self.time
            .as_ref()
            .map_or_else(date::now, |now| date::of(now()))
    }

    pub(crate) fn stats(&self) -> Stats {
        let now = self.now();
        self.state.lock().measure(now)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.tracing.retire(self.id, || self.stats());
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("name", &self.name())
            .field("id", &self.id())
            .finish()
    }
}

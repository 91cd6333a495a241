use std::fmt;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use antecede_core::clock::{Clock, Date, NodeId};
use antecede_core::detect::{Finding, FindingKind};
use antecede_core::engine::{Engine, Intent, Notice, Outcome, Stats, Status};
use antecede_core::stamp::{Stamp, StampError};
use parking_lot::ReentrantMutex;

use super::commons::{self, Member, Share};
use super::gates::Gates;
use super::lock::{EngineLock, Locked};
use super::postpone::{Postponing, outside_locks};
use super::reporter::{Queued, Report, Reporter};
use crate::hook::{EventKind, Hooks};
use crate::signing::Signing;
use crate::telemetry::{Finder, Measured, Tracing};
use crate::wall_clock;

pub(super) type TimeSource = Box<dyn Fn() -> SystemTime + Send + Sync>;

/// One service instance or agent.
///
/// It has a name for people and an id that is new each time it is built, and after a fork. Clones
/// are the same node. Nodes are cheap, so give each agent its own. Tasks that share one are told
/// apart by their [`Handler`](crate::Handler).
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
pub struct Node(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// Its first id, by which its metrics go.
    first_id: NodeId,
    name: Arc<str>,
    /// No code but the engine's runs under this lock.
    pub(super) engine: EngineLock,
    /// Held from making a stamp until the client has the message, which keeps the node's messages
    /// in counter order. It is reentrant, for a transport that answers within its own send.
    turn: ReentrantMutex<()>,
    gates: Gates,
    pub(super) reporter: Reporter,
    tracing: Tracing,
    time: Option<TimeSource>,
    signing: Option<Signing>,
    /// `None` if the node has a bound on memory of its own.
    share: Option<Share>,
}

impl Node {
    /// The node's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The node's id. It can change; see [`Notice::NewId`].
    pub fn id(&self) -> NodeId {
        self.0.engine.lock().id()
    }

    /// Marks a local step. The label goes to hooks and event logs only.
    pub fn event(&self, label: &str) -> Stamp {
        let now = self.now();
        let mut engine = self.0.engine.lock();
        let Outcome {
            value: stamp,
            notices,
        } = engine.tick(now);
        if self.0.reporter.hears_events() {
            let event = Queued::new(EventKind::Local, stamp.clone());
            self.0.reporter.queue(Queued {
                label: Some(label.to_owned()),
                ..event
            });
        }
        drop(engine);
        self.report_notices(notices);
        stamp
    }

    /// Stamps something that leaves by other means than a wrapped client, such as an HTTP call.
    ///
    /// For a stamp with a key, a basis or a scope, see [`Stamping::stamp`](crate::Stamping::stamp).
    pub fn stamp(&self) -> Stamp {
        self.stamp_with(Intent::default())
    }

    /// Merges a stamp that came by other means, as a delivery. It raises no findings.
    ///
    /// # Errors
    /// If it claims to be of an event of this node that has not happened. Nothing is merged then.
    pub fn merge(&self, stamp: &Stamp) -> Result<(), StampError> {
        let now = self.now();
        let mut engine = self.0.engine.lock();
        let mut notices = engine.merge(stamp, now)?.notices;
        self.queue_delivery(&mut engine, &mut notices, |event| Queued {
            from: Some(stamp.clone()),
            status: Some(Status::Stamped),
            ..event
        });
        drop(engine);
        self.report_notices(notices);
        Ok(())
    }

    /// Takes back a stamp of this node whose transaction did not commit, so that it is no write.
    ///
    /// A service that sends its stamps with [`relaying`](crate::Stamping::relaying) needs this only
    /// for a stamp in a scope, which ordered consumers would wait for. A service that only stores
    /// its stamps needs it for `antecede analyze`, which could not tell otherwise.
    pub fn withdraw(&self, stamp: &Stamp) {
        let is_own = self.0.engine.lock().is_own(stamp.id().node);
        if is_own {
            self.report_notices(vec![self.unsent(stamp.clone())]);
        }
    }

    /// A copy of the node's clock.
    pub fn clock(&self) -> Clock {
        self.0.engine.lock().clock().clone()
    }

    /// Prints a clock as `{A:2, B:1}`, by name for the nodes that this one has heard from.
    pub fn describe(&self, clock: &Clock) -> String {
        self.0.engine.lock().describe(clock)
    }

    /// The node's counters and sizes.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

impl Node {
    pub(super) fn new(
        engine: Engine,
        hooks: Hooks,
        tracing: Tracing,
        time: Option<TimeSource>,
        signing: Option<Signing>,
        shares_memory: bool,
    ) -> Self {
        let shared = Arc::new_cyclic(|this: &Weak<Shared>| Shared {
            share: shares_memory.then(|| Share::new(this.clone())),
            first_id: engine.id(),
            name: engine.name().into(),
            engine: EngineLock::new(engine),
            turn: ReentrantMutex::default(),
            gates: Gates::default(),
            reporter: Reporter::new(hooks),
            tracing,
            time,
            signing,
        });
        shared
            .tracing
            .register(shared.first_id, Arc::downgrade(&shared) as _);
        Self(shared)
    }

    /// Makes a publish's stamp that no client is about to send.
    pub(crate) fn stamp_with(&self, intent: Intent<'_>) -> Stamp {
        let published = self.publish(intent, None, self.now());
        self.report_notices(published.notices);
        published.stamp
    }

    /// Tells hooks and telemetry of the queued events and of all in `report`.
    #[inline]
    pub(crate) fn report(&self, report: Report) {
        let is_empty =
            report.notices.is_empty() && report.findings.is_empty() && report.relayed.is_none();
        if !is_empty || self.0.reporter.hears_events() {
            let node = self.clone();
            outside_locks(move || node.0.tell(&report));
        }
    }

    /// As [`report`](Self::report), for a step that judged nothing.
    #[inline]
    pub(crate) fn report_notices(&self, notices: Vec<Notice>) {
        self.report(Report {
            notices,
            ..Report::default()
        });
    }

    /// Those of the findings that are worth a [`Report`].
    pub(crate) fn worth_reporting(&self, findings: &[Finding]) -> Vec<Finding> {
        let is_heard = self.0.reporter.hears_findings() || self.0.tracing.is_on();
        let is_wanted = |finding: &&Finding| is_heard || finding.kind() == FindingKind::Conflict;
        findings.iter().filter(is_wanted).cloned().collect()
    }

    /// Runs `send` in the node's turn. What it reports is told after the turn.
    pub(crate) fn in_turn<T>(&self, send: impl FnOnce() -> T) -> T {
        let _postponing = Postponing::begin();
        let _turn = self.0.turn.lock();
        send()
    }

    pub(crate) fn gate(&self, queue: usize) -> Arc<tokio::sync::Mutex<()>> {
        self.0.gates.get(queue)
    }

    /// Runs the application's code so that a panic in it costs no message.
    pub(crate) fn shielded<T>(&self, code: impl FnOnce() -> T) -> Option<T> {
        self.0.reporter.shielded(self.name(), code)
    }

    pub(crate) fn hears_notices(&self) -> bool {
        self.0.reporter.hears_notices()
    }

    pub(crate) fn tracing(&self) -> &Tracing {
        &self.0.tracing
    }

    pub(crate) fn signing(&self) -> Option<&Signing> {
        self.0.signing.as_ref()
    }

    pub(crate) fn shared_name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub(crate) fn now(&self) -> Date {
        self.0.now()
    }

    /// Unlocks the engine after a step that may have made it remember more.
    #[inline]
    pub(super) fn unlock(&self, engine: Locked<'_>) {
        let is_over = self.0.count_memory(&engine);
        drop(engine);
        if is_over {
            outside_locks(commons::trim);
        }
    }
}

impl Shared {
    /// Returns whether the process is now past its bound.
    #[inline]
    fn count_memory(&self, engine: &Engine) -> bool {
        let share = self.share.as_ref();
        share.is_some_and(|share| share.count(engine.remembered_bytes()))
    }

    fn tell(&self, report: &Report) {
        let Shared {
            name,
            reporter,
            tracing,
            ..
        } = self;
        if reporter.hears_events() {
            reporter.events(name);
        }
        if let Some(relayed) = &report.relayed {
            reporter.relay(name, relayed);
        }
        let failures: Vec<_> = reporter.failures(name).collect();
        for notice in report.notices.iter().chain(&failures) {
            tracing.notice(name, notice);
            reporter.notice(name, notice);
        }
        for finding in &report.findings {
            let finder = Finder {
                name,
                now: self.now(),
                describe: &|clock| self.engine.lock().describe(clock),
            };
            tracing.finding(&finder, finding, report.within);
            reporter.finding(name, finding);
        }
    }

    fn now(&self) -> Date {
        self.time
            .as_ref()
            .map_or_else(wall_clock::now, |now| now().into())
    }
}

impl Member for Shared {
    fn remembered_bytes(&self) -> usize {
        self.engine.lock().remembered_bytes()
    }

    fn trim(&self, bytes: usize) {
        let now = self.now();
        let mut engine = self.engine.lock();
        let notices = engine.trim(bytes, now).notices;
        self.count_memory(&engine);
        drop(engine);
        if !notices.is_empty() {
            self.tell(&Report {
                notices,
                ..Report::default()
            });
        }
    }
}

impl Measured for Shared {
    fn stats(&self) -> Stats {
        let now = self.now();
        let mut stats = self.engine.lock().stats(now);
        stats.hook_panics = self.reporter.panics();
        stats
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.tracing.retire(self.first_id, self);
    }
}

/// A node equals its clones, and no other.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Node {}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("name", &self.name())
            .field("id", &self.id())
            .finish()
    }
}

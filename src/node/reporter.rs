//! Calls a node's hooks, and writes its diagnostics.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use antecede_core::detect::{Finding, FindingKind, Passage, TraceParent};
use antecede_core::engine::{Notice, Status};
use antecede_core::stamp::Stamp;
use antecede_core::stamp::text::Key;
use parking_lot::Mutex;

use crate::hook::{Event, EventKind, Hooks, Relay};

thread_local! {
    static IS_IN_EVENT_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// What one call has to tell, besides its event.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) notices: Vec<Notice>,
    pub(crate) findings: Vec<Finding>,
    /// The span in which the findings were made.
    pub(crate) within: Option<TraceParent>,
    pub(crate) relayed: Option<Box<Relayed>>,
}

/// A stamp that has been sent again.
#[derive(Debug)]
pub(crate) struct Relayed {
    pub(super) stamp: Stamp,
    pub(super) passage: Passage,
}

/// An event that the hooks have yet to see.
pub(super) struct Queued {
    pub(super) kind: EventKind,
    pub(super) stamp: Stamp,
    pub(super) from: Option<Stamp>,
    pub(super) status: Option<Status>,
    pub(super) label: Option<String>,
    pub(super) passage: Option<Passage>,
    pub(super) named_key: Option<Key>,
    pub(super) findings: Vec<Finding>,
}

impl Queued {
    pub(super) fn new(kind: EventKind, stamp: Stamp) -> Self {
        Self {
            kind,
            stamp,
            from: None,
            status: None,
            label: None,
            passage: None,
            named_key: None,
            findings: Vec::new(),
        }
    }

    fn as_event(&self) -> Event<'_> {
        let message = self.from.as_ref().unwrap_or(&self.stamp);
        Event {
            kind: self.kind,
            stamp: &self.stamp,
            from: self.from.as_ref(),
            status: self.status,
            label: self.label.as_deref(),
            destination: self.passage.as_ref().map(Passage::destination),
            key: message.key().or(self.named_key.as_deref()),
            trace: self.passage.as_ref().and_then(|passage| passage.trace),
            findings: &self.findings,
        }
    }
}

pub(super) struct Reporter {
    hooks: Hooks,
    /// In counter order, because events are queued under the engine's lock.
    events: Mutex<VecDeque<Queued>>,
    /// Held by the thread that is calling the event hooks. No hook ever waits for it.
    calling: Mutex<()>,
    panics: AtomicU64,
}

impl Reporter {
    pub(super) fn new(hooks: Hooks) -> Self {
        Self {
            hooks,
            events: Mutex::default(),
            calling: Mutex::default(),
            panics: AtomicU64::new(0),
        }
    }

    pub(super) fn hears_events(&self) -> bool {
        !self.hooks.events.is_empty()
    }

    pub(super) fn hears_findings(&self) -> bool {
        !self.hooks.findings.is_empty()
    }

    pub(super) fn hears_notices(&self) -> bool {
        !self.hooks.notices.is_empty()
    }

    pub(super) fn hears_relays(&self) -> bool {
        !self.hooks.relays.is_empty()
    }

    pub(super) fn panics(&self) -> u64 {
        self.panics.load(Ordering::Relaxed)
    }

    pub(super) fn queue(&self, event: Queued) {
        self.events.lock().push_back(event);
    }

    /// Gives the queued events to the hooks, one at a time.
    ///
    /// If another thread is doing so, this one waits, so that its event is seen before its call
    /// returns. Within an event hook it must not wait, and leaves its event to that other thread.
    pub(super) fn events(&self, node: &str) {
        let was_in_hook = IS_IN_EVENT_HOOK.replace(true);
        let mut calling = if was_in_hook {
            self.calling.try_lock()
        } else {
            Some(self.calling.lock())
        };
        let next = || self.events.lock().pop_front();
        while calling.is_some() {
            while let Some(queued) = next() {
                let event = queued.as_event();
                self.hooks
                    .events
                    .iter()
                    .for_each(|hook| _ = self.shielded(node, || hook(&event)));
            }
            drop(calling);
            // A hook on another thread may have left an event since the queue was seen empty.
            calling = if self.events.lock().is_empty() {
                None
            } else {
                self.calling.try_lock()
            };
        }
        IS_IN_EVENT_HOOK.set(was_in_hook);
    }

    /// The hooks that have stopped working since the last call.
    pub(super) fn failures(&self, node: &str) -> impl Iterator<Item = Notice> {
        self.hooks.fallible.iter().filter_map(|(hook, is_known)| {
            let cause = self.shielded(node, || hook.failure())??;
            (!is_known.swap(true, Ordering::Relaxed)).then(|| Notice::HookFailed {
                cause: cause.to_owned(),
            })
        })
    }

    pub(super) fn relay(&self, node: &str, Relayed { stamp, passage }: &Relayed) {
        let relay = Relay {
            stamp,
            destination: passage.destination(),
            trace: passage.trace,
        };
        self.hooks
            .relays
            .iter()
            .for_each(|hook| _ = self.shielded(node, || hook(&relay)));
    }

    pub(super) fn finding(&self, node: &str, finding: &Finding) {
        if finding.kind() == FindingKind::Conflict && !finding.is_echo() {
            // By id alone: a key may be something that the application keeps out of its logs.
            tracing::debug!(target: "antecede", node, id = finding.id(), "found a conflict");
        }
        self.hooks
            .findings
            .iter()
            .for_each(|hook| _ = self.shielded(node, || hook(finding)));
    }

    pub(super) fn notice(&self, node: &str, notice: &Notice) {
        match notice {
            // The caller has had the client's own error.
            Notice::Unsent { .. } => tracing::debug!(target: "antecede", node, "{notice}"),
            Notice::HookFailed { .. } => tracing::error!(target: "antecede", node, "{notice}"),
            _ => tracing::warn!(target: "antecede", node, "{notice}"),
        }
        self.hooks
            .notices
            .iter()
            .for_each(|hook| _ = self.shielded(node, || hook(notice)));
    }

    /// Runs the application's code so that a panic in it costs no message.
    pub(super) fn shielded<T>(&self, node: &str, code: impl FnOnce() -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(code)).ok();
        if result.is_none() {
            self.panics.fetch_add(1, Ordering::Relaxed);
            tracing::error!(target: "antecede", node, "a hook or a key function panicked");
        }
        result
    }
}

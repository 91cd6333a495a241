//! Counters that are known to be false, so that no stamp brings them back.

use super::journal::{Journal, Throttle};
use super::notice::{Notice, Sender};
use super::settings::Settings;
use crate::clock::{Activity, Clock, Date, Entry, Interval, Map, NodeId};
use crate::stamp::View;

/// More than the largest header has entries.
const MAX_LIES: usize = 8192;
/// Marks of this many bytes are no sign of a lie: every node soon has a thousand events.
const USUAL_WIDTH: usize = 2;

#[derive(Debug)]
pub(super) struct Lies {
    window: Interval,
    horizon: Interval,
    /// When each node and mark was last met.
    met: Map<(NodeId, u64), Date>,
    /// The bytes that the highest mark so far takes.
    width: usize,
    /// Who first brought marks that wide, and which. It is all that is known of where a lie came
    /// from.
    widest: Option<(Sender, Vec<(NodeId, u64)>)>,
    notice: Throttle,
}

impl Lies {
    pub(super) fn new(own: NodeId, settings: &Settings) -> Self {
        let (window, horizon) = settings.leeway();
        Self {
            window,
            horizon,
            met: Map::with_hasher(own.seed()),
            width: USUAL_WIDTH,
            widest: None,
            notice: Throttle::default(),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.met.is_empty()
    }

    /// Whether an entry is a known lie. One that is still going round is remembered for longer.
    pub(super) fn holds(&mut self, entry: Entry, now: Date) -> bool {
        let met = self.met.get_mut(&(entry.node, entry.mark));
        met.map(|met| *met = now).is_some()
    }

    /// Call it with each stamp that is merged.
    #[inline]
    pub(super) fn watch(&mut self, stamp: View<'_>) {
        if stamp.mark_width() > self.width {
            self.note_widest(stamp);
        }
    }

    /// The clock's entry for a node, if `witness`, another entry for it, shows it to be false.
    pub(super) fn refuted_by(
        &self,
        witness: Entry,
        clock: &Clock,
        activity: &Activity,
        now: Date,
    ) -> Option<Entry> {
        let ours = clock.get(witness.node)?;
        // A node's dates never go back, so its later event cannot have the earlier date.
        let is_later = witness.date > ours.date;
        // Nor can we have known of an event for long before the one that came before it.
        let is_foreknown = ours.date > now + self.horizon
            && witness.date.distance(now) <= self.window
            && !activity.is_live(ours.node, now - self.window);
        (ours.mark > witness.mark && (is_later || is_foreknown)).then_some(ours)
    }

    /// `sender` is who brought it, if the caller knows.
    #[cold]
    pub(super) fn add(
        &mut self,
        lie: Entry,
        sender: Option<Sender>,
        now: Date,
        journal: &mut Journal,
    ) {
        let claim = (lie.node, lie.mark);
        if self.met.len() >= MAX_LIES {
            self.met.clear();
        }
        self.met.insert(claim, now);
        journal.stats.false_counters += 1;
        let widest = self.widest.as_ref().filter(|it| it.1.contains(&claim));
        let first = widest.map(|(sender, _)| sender.clone());
        if first.is_some() {
            self.width = USUAL_WIDTH;
        }
        if self.notice.is_due(now, self.window) {
            journal.notices.push(Notice::FalseCounter {
                sender: sender.or(first),
                claim: lie.id(),
            });
        }
    }

    pub(super) fn expire(&mut self, now: Date) {
        self.met.retain(|_, met| met.distance(now) <= self.horizon);
    }

    #[cold]
    fn note_widest(&mut self, stamp: View<'_>) {
        let is_wider = |entry: &Entry| entry.mark >> (8 * self.width) > 0;
        let claims = stamp.clock().entries().filter(is_wider);
        let claims = claims.map(|entry| (entry.node, entry.mark)).collect();
        self.widest = Some((Sender::of(stamp), claims));
        self.width = stamp.mark_width();
    }
}

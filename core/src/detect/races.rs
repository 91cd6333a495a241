//! Judges a message against the others on its key or destination.

use super::finding::{Finding, FindingKind, Verdict};
use super::message::Message;
use super::record::Record;
use super::writes::Writes;
use crate::clock::{Answer, Date, Interval};

/// One message's turn before the judge.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hearing<'a> {
    pub(super) new: &'a Message<'a>,
    /// Whether the node's clock certainly did not cover the message. Then no clock that the node
    /// has merged covers it either, and those need not be opened.
    pub(super) is_news: bool,
    /// Whether this node sent it.
    pub(super) is_own: bool,
    pub(super) window: Interval,
}

impl Hearing<'_> {
    /// Reports the heads that the message raced, and retires those that it read. Returns whether it
    /// is a head itself.
    #[inline]
    pub(super) fn judge(&self, writes: &mut Writes, verdict: &mut Verdict) -> bool {
        let stamp = self.new.stamp.view();
        let mut has_read_all = true;
        for head in writes.heads_mut() {
            head.is_head = stamp.has_read(head.record.event) != Answer::Yes;
            has_read_all &= !head.is_head;
        }
        has_read_all || self.judge_closely(writes, verdict)
    }

    fn judge_closely(&self, writes: &Writes, verdict: &mut Verdict) -> bool {
        if writes
            .iter()
            .any(|write| self.was_read_by(&write.record) == Answer::Yes)
        {
            self.judge_superseded(writes, verdict);
            return false;
        }

        let heads = writes
            .iter()
            .filter(|write| write.is_head)
            .map(|write| &write.record);
        let mut latest_rival = None;
        for head in heads.filter(|head| self.is_worth_reporting(head)) {
            match self.races(head) {
                Answer::Yes if self.new.key().is_some() => {
                    verdict
                        .findings
                        .push(self.finding(FindingKind::Conflict, head));
                }
                // On a busy destination nearly all heads are rivals, so one stands for them all.
                Answer::Yes => latest_rival = Some(head),
                Answer::Unknown => verdict.unknown += 1,
                Answer::No => {}
            }
        }
        let concurrent = latest_rival.map(|head| self.finding(FindingKind::Concurrent, head));
        verdict.findings.extend(concurrent);
        true
    }

    /// A write can arrive after the one that settled its race. The race was real all the same.
    #[cold]
    fn judge_superseded(&self, writes: &Writes, verdict: &mut Verdict) {
        let (id, records) = (
            self.new.stamp.id(),
            writes.iter().map(|write| &write.record),
        );
        // After a later write of its sender, this may be a copy of one that was judged before.
        let is_senders_later =
            |it: &Record| it.event.node == id.node && it.event.counter() > id.counter;
        if self.new.key().is_none() || self.is_own || records.clone().any(is_senders_later) {
            return;
        }
        let rivals =
            records.filter(|it| self.is_worth_reporting(it) && self.races(it) == Answer::Yes);
        verdict
            .findings
            .extend(rivals.map(|rival| self.finding(FindingKind::Conflict, rival)));
    }

    /// Whether neither of the two has read the other.
    fn races(&self, other: &Record) -> Answer {
        match (
            self.new.stamp.view().has_read(other.event),
            self.was_read_by(other),
        ) {
            (Answer::Yes, _) | (_, Answer::Yes) => Answer::No,
            (Answer::No, Answer::No) => Answer::Yes,
            _ => Answer::Unknown,
        }
    }

    fn was_read_by(&self, other: &Record) -> Answer {
        // A basis can name a write that its node never merged, such as one read from a row.
        if self.is_news && !other.has_basis {
            return Answer::No;
        }
        other.stamp().view().has_read(self.new.stamp.view().event())
    }

    /// Without a basis, only messages that are close in time count. Otherwise one restart of a
    /// service that only publishes would make a race of each of its later messages.
    fn is_worth_reporting(&self, other: &Record) -> bool {
        let new = self.new.stamp.view();
        let near = |a: Date, b: Date| a.distance(b) <= self.window;
        // Arrivals stand in for dates where one host's clock is wrong, but not in a replay, where
        // both messages are old.
        let is_one_fresh =
            near(new.date(), self.new.arrived) || near(other.event.date, other.arrived);
        new.has_basis()
            || other.has_basis
            || near(new.date(), other.event.date)
            || near(self.new.arrived, other.arrived) && is_one_fresh
    }

    fn finding(&self, kind: FindingKind, other: &Record) -> Finding {
        Finding::new(kind, self.new.sighting(), Some(other.sighting()))
    }
}

//! Judges a message against the others on its key or destination.

use super::disputes::{Dispute, Disputes};
use super::finding::{Finding, FindingKind, Verdict};
use super::message::{Message, Spot};
use super::record::Record;
use super::standing::{Ground, Party, Standing, Viewpoint, evidence};
use super::writes::{Write, Writes};
use crate::clock::{Answer, Date, EventId, Interval, SKEW};
use crate::stamp::{Rule, TOLERANCE, View};

/// One message's turn before the judge.
#[derive(Clone, Copy)]
pub(super) struct Hearing<'a> {
    pub(super) new: &'a Message<'a>,
    /// Whether the node's clock certainly did not cover the message. Then no clock that the node
    /// has merged covers it either.
    pub(super) is_news: bool,
    /// Where it came, if it is a delivery.
    pub(super) delivered: Option<Spot>,
    pub(super) window: Interval,
    pub(super) viewpoint: Viewpoint<'a>,
}

/// A reported conflict, and which of its branches the new write is on.
struct Fork {
    dispute: Dispute,
    branches: [bool; 2],
}

impl Hearing<'_> {
    /// Judges a message without a key, by its clock alone. Returns whether it is a head.
    pub(super) fn judge_unkeyed(&self, writes: &mut Writes, verdict: &mut Verdict) -> bool {
        let new = self.new.stamp.view();
        writes.retire(|head| new.follows(head.event) == Answer::Yes);
        let mut latest_rival = None;
        let mut unknown = 0;
        for head in writes.heads() {
            let reverse = if self.is_news {
                Answer::No
            } else {
                head.stamp().view().follows(new.event())
            };
            match (new.follows(head.event), reverse) {
                (_, Answer::Yes) => return false,
                _ if !self.is_close(head) => {}
                // On a busy destination nearly all heads are rivals, so one stands for them all.
                (Answer::No, Answer::No) => latest_rival = Some(head),
                _ => unknown += 1,
            }
        }
        let is_dropped = latest_rival
            .take_if(|it| self.may_be_dropped(it.stamp().view(), it.arrived))
            .is_some();
        verdict.unknown += unknown + u32::from(is_dropped);
        verdict.findings.extend(latest_rival.map(|head| {
            Finding::new(
                FindingKind::Concurrent,
                self.new.sighting(),
                Some(head.sighting()),
            )
        }));
        true
    }

    /// Reports the heads that a write raced, and retires those that it read. Returns whether it is
    /// a head itself.
    pub(super) fn judge_write(&self, writes: &mut Writes, verdict: &mut Verdict) -> bool {
        let new = self.new.stamp.view();
        let has_read_all = writes.retire(|head| new.has_read(head.event) == Answer::Yes);
        has_read_all || self.judge_closely(writes, verdict)
    }

    fn judge_closely(&self, writes: &mut Writes, verdict: &mut Verdict) -> bool {
        let new = self.new.stamp.view();
        let (writes, disputes) = writes.parts();
        let (mut rivals, mut readers) = (Vec::new(), Vec::new());
        for (at, write) in writes.iter_mut().enumerate() {
            let record = &write.record;
            if !write.is_head && new.has_read(record.event) == Answer::Yes {
                continue;
            }
            let stamp = record.stamp();
            let other = stamp.view();
            let standing = match self.viewpoint.standing(self.party(), party(record, other)) {
                Standing::Races if self.may_be_dropped(other, record.arrived) => Standing::Unknown,
                standing => standing,
            };
            let counts = new.has_basis() || record.has_basis || self.is_close(record);
            let is_open = matches!(
                standing,
                Standing::Unknown
                    | Standing::Follows(Ground::BrokenPath)
                    | Standing::Precedes(Ground::BrokenPath)
            );
            verdict.unknown += u32::from(is_open && counts && write.is_head);
            match standing {
                Standing::Follows(_) => write.is_head = false,
                Standing::Precedes(_) => readers.push(at),
                Standing::Races if counts => rivals.push(at),
                Standing::Races | Standing::Unknown => {}
            }
        }

        let mut inherited = None;
        if readers.is_empty() {
            rivals.retain(|&at| writes[at].is_head);
        } else if rivals.is_empty() || self.may_be_judged_already(writes) {
            rivals.clear();
        } else {
            // It has arrived after a write that read it. Its races were real all the same.
            let readers: Vec<_> = readers.iter().map(|&at| &writes[at].record).collect();
            rivals.retain(|&at| {
                !readers
                    .iter()
                    .any(|it| self.follows(&writes[at].record, it))
            });
            inherited = self.dispute_of_its_readers(&readers, disputes);
        }
        let mut forks = if rivals.is_empty() {
            Vec::new()
        } else {
            self.forks(disputes)
        };
        for at in rivals {
            let Write { record, is_head } = &mut writes[at];
            let stamp = record.stamp();
            let other = stamp.view();
            let first = || {
                self.first_finding(other, &forks)
                    .filter(|_| !self.overlaps(record))
            };
            let echo_of = inherited.or_else(first);
            if echo_of.is_none() {
                let dispute = Dispute::new(self.party(), party(record, other));
                forks.push(Fork {
                    dispute,
                    branches: [true, false],
                });
                disputes.push(dispute);
            }
            // Nothing will read a lost write, so it would echo for as long as its key lives.
            *is_head &= echo_of.is_none() || self.is_close(record);
            let (message, rival) = (self.new.sighting(), record.sighting());
            verdict.findings.push(Finding::conflict(
                message,
                rival,
                evidence(new, other),
                echo_of,
            ));
        }
        readers.is_empty()
    }

    /// Whether the fleet may have dropped its record of one of the two messages as it healed. That
    /// befalls only those that seemed to be dated in the future. Any other message of an earlier
    /// generation is judged as usual, since a node that only publishes never hears of a later one.
    fn may_be_dropped(&self, other: View<'_>, other_arrived: Date) -> bool {
        let is_dropped = |it: View<'_>, arrived: Date, by: View<'_>| {
            let later = by.generation();
            let was_future = |then: Date, margin| {
                it.date() > then + margin && (then <= later.date || later.is_spreading(then))
            };
            it.generation().number < later.number
                && (was_future(arrived, TOLERANCE) || was_future(by.date(), SKEW))
        };
        let new = self.new.stamp.view();
        is_dropped(new, self.new.arrived, other) || is_dropped(other, other_arrived, new)
    }

    /// The node's own writes are judged when they are sent. And one that comes after a later write
    /// of its sender may be a second copy.
    fn may_be_judged_already(&self, writes: &[Write]) -> bool {
        let id = self.new.stamp.id();
        let is_later = |it: EventId| it.node == id.node && it.counter > id.counter;
        id.node == self.viewpoint.own || writes.iter().any(|it| is_later(it.record.event.id()))
    }

    /// A conflict that was reported of a later write on the new one's branch, which came first.
    fn dispute_of_its_readers(
        &self,
        readers: &[&Record],
        disputes: &Disputes,
    ) -> Option<[EventId; 2]> {
        let readers: Vec<_> = readers.iter().map(|reader| reader.stamp()).collect();
        let has_it_on_one_branch = |dispute: &&Dispute| {
            let branches = readers
                .iter()
                .map(|it| dispute.branches(it.view(), self.viewpoint, self.window));
            let [first, second] = branches.fold([false; 2], |[a, b], [c, d]| [a || c, b || d]);
            first != second
        };
        disputes
            .all()
            .iter()
            .find(has_it_on_one_branch)
            .map(Dispute::ids)
    }

    fn follows(&self, later: &Record, earlier: &Record) -> bool {
        let stamps = [later.stamp(), earlier.stamp()];
        let (later, earlier) = (
            party(later, stamps[0].view()),
            party(earlier, stamps[1].view()),
        );
        matches!(
            self.viewpoint.standing(later, earlier),
            Standing::Follows(_)
        )
    }

    fn forks(&self, disputes: &Disputes) -> Vec<Fork> {
        let new = self.new.stamp.view();
        let fork = |&dispute: &Dispute| Fork {
            dispute,
            branches: dispute.branches(new, self.viewpoint, self.window),
        };
        disputes
            .all()
            .iter()
            .map(fork)
            .filter(|fork| fork.branches.contains(&true))
            .collect()
    }

    /// The reported conflict that has the new write on one branch, and `other` on the other.
    fn first_finding(&self, other: View<'_>, forks: &[Fork]) -> Option<[EventId; 2]> {
        let parts_them = |Fork {
                              dispute,
                              branches: ours,
                          }: &&Fork| {
            let theirs = dispute.branches(other, self.viewpoint, self.window);
            // A branch that has gone on for a window since has new updates to lose.
            let is_of_that_time = other.date() <= dispute.date() + self.window;
            is_of_that_time && (ours[0] && theirs[1] || ours[1] && theirs[0])
        };
        forks.iter().find(parts_them).map(|fork| fork.dispute.ids())
    }

    /// Whether the new write read its store before `rival` was made, and so has overwritten that
    /// unread. This is a lost update of its own, whatever came before.
    fn overlaps(&self, rival: &Record) -> bool {
        let new = self.new.stamp.view();
        let lasted = new.date().since(new.began());
        let has_handler = new.account().is_some_and(|it| it.rule() != Rule::Node);
        let read_by = new.path_excuse().map_or(new.began(), |excuse| excuse.until);
        // The arrivals must agree, or a write dated in the future would overlap all that follows
        // it.
        has_handler
            && lasted > Interval::default()
            && read_by < rival.event.date
            && self.new.arrived - lasted <= rival.arrived + TOLERANCE
    }

    fn party(&self) -> Party<'_> {
        Party {
            write: self.new.stamp.view(),
            is_delivered: self.delivered.is_some(),
        }
    }

    /// Without a basis, only messages that are close in time count. Otherwise one restart of a
    /// service that only publishes would make a race of each of its later messages.
    fn is_close(&self, other: &Record) -> bool {
        let date = self.new.stamp.view().date();
        let near = |a: Date, b: Date| a.distance(b) <= self.window;
        // Arrivals stand in for dates where one host's clock is wrong, but not in a replay, where
        // both messages are old.
        let is_one_fresh = near(date, self.new.arrived) || near(other.event.date, other.arrived);
        near(date, other.event.date) || near(self.new.arrived, other.arrived) && is_one_fresh
    }
}

fn party<'a>(record: &Record, write: View<'a>) -> Party<'a> {
    Party {
        write,
        is_delivered: record.delivered.is_some(),
    }
}

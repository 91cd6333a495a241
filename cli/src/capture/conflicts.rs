//! Finds the conflicts among all captured messages, those that no one node could see included.

use antecede::{Evidence, FindingKind, NodeId, Stamp};
use antecede_core::clock::{Date, Interval};
use antecede_core::detect::{Detector, Limits, Message, Passage};
use antecede_core::stamp::View;
use antecede_core::stamp::text::Key;
use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::skew::{Proof, Skews};
use super::{Capture, Conflict, Dot, Found, Text};

/// How many of a key's conflicts, nearest in time, a recorded one may turn out to repeat.
const NEARBY: usize = 64;

struct Write {
    dot: Dot,
    stamp: Stamp,
    /// Its date, with its host's clock put right.
    date: Date,
}

/// The writes on one key, in the order in which they were made, and the conflicts among them.
#[derive(Default)]
struct History {
    writes: Vec<Write>,
    places: HashMap<Dot, usize>,
    /// Each by the places of its two writes, the later one first.
    conflicts: Vec<([usize; 2], Option<Evidence>)>,
}

impl Capture {
    /// Replays the writes to a detector, key by key and each at its own date.
    pub(super) fn find_conflicts(&mut self, window: Interval) -> Result<()> {
        let writes = std::mem::take(&mut self.writes);
        let key_of = |dot: Dot| self.find(dot).map_or(0, |at| self.events[at].key);
        let mut dots: Vec<_> = writes
            .headers
            .keys()
            .copied()
            .filter(|&it| !writes.has_failed(it))
            .collect();
        dots.sort_by_cached_key(|&dot| key_of(dot));
        let keys: Vec<_> = dots
            .chunk_by(|&a, &b| key_of(a) == key_of(b))
            .map(|it| (key_of(it[0]), it))
            .collect();
        let mut recorded = HashMap::<Text, Vec<_>>::default();
        for (&pair, &evidence) in &writes.recorded {
            recorded
                .entry(key_of(pair[0]))
                .or_default()
                .push((pair, evidence));
        }

        let writers = dots
            .iter()
            .filter_map(|dot| self.lanes[dot.lane()].id)
            .collect();
        let [firm, likely] =
            [Proof::Firm, Proof::Likely].map(|it| self.links.skews(&writers, window, it));
        let mut unconfirmed = self.unconfirmed(&writes);
        for (key, dots) in keys {
            let mut history = self.history(dots, &writes.headers, &likely, &mut unconfirmed)?;
            self.judge(key, &mut history, &firm, window)?;
            let mut recorded = recorded.remove(&key).unwrap_or_default();
            recorded.sort_unstable();
            history.add_recorded(&mut recorded);
            self.report_history(&history);
            recorded
                .into_iter()
                .for_each(|(pair, evidence)| self.report_conflict(pair, evidence, false));
        }
        self.never_sent = unconfirmed.len();
        // With keys hidden, Jaeger has the conflicts but not the stamps.
        for (pair, evidence) in recorded.into_values().flatten() {
            self.report_conflict(pair, evidence, false);
        }
        Ok(())
    }

    fn history(
        &mut self,
        dots: &[Dot],
        headers: &HashMap<Dot, Box<str>>,
        skews: &Skews,
        unconfirmed: &mut HashSet<Dot>,
    ) -> Result<History> {
        let mut writes = Vec::with_capacity(dots.len());
        let (none_is_sent, doubted) = (
            dots.iter().all(|dot| unconfirmed.contains(dot)),
            unconfirmed.len(),
        );
        for &dot in dots {
            let stamp: Stamp = headers[&dot].parse()?;
            self.confirm_basis(&stamp, unconfirmed)?;
            let date = skews.correct(stamp.id().node, View::from(&stamp).date());
            writes.push(Write { dot, stamp, date });
        }
        // Such a key's stamps are read from its row and never sent, so not being sent says nothing.
        if none_is_sent && unconfirmed.len() < doubted {
            dots.iter().for_each(|dot| _ = unconfirmed.remove(dot));
        }
        writes.retain(|write| !unconfirmed.contains(&write.dot));
        // An effect knows of more events than its cause. Ids settle the remaining ties, so that the
        // order of the sources does not matter.
        let known = |write: &Write| {
            View::from(&write.stamp)
                .known()
                .fold(0_u64, |sum, it| sum.saturating_add(it.counter))
        };
        writes.sort_by_cached_key(|write| (write.date, known(write), write.stamp.id()));
        let places = writes
            .iter()
            .enumerate()
            .map(|(at, write)| (write.dot, at))
            .collect();
        Ok(History {
            writes,
            places,
            conflicts: Vec::new(),
        })
    }

    fn judge(
        &mut self,
        key: Text,
        history: &mut History,
        skews: &Skews,
        window: Interval,
    ) -> Result<()> {
        // With one key to judge, it can keep far more of that than a live node does.
        let limits = Limits {
            window,
            max_key_bytes: usize::MAX,
            max_heads: 256,
            ..Limits::default()
        };
        let mut detector = Detector::new(NodeId::default(), limits);
        let (named_key, passage) = (self.text(key).map(Key::new), Passage::default());
        for (at, Write { stamp, date, .. }) in history.writes.iter().enumerate() {
            let message = Message {
                stamp,
                named_key: named_key.as_ref(),
                passage: &passage,
                arrived: *date,
            };
            let verdict = detector.written(&message, skews);
            self.unknown += u64::from(verdict.unknown);
            for finding in verdict.findings.iter().filter(|finding| !finding.is_echo()) {
                if let Some(other) = finding.other() {
                    let other = history.places[&self.dot(other.stamp().id())?];
                    history.conflicts.push(([at, other], finding.evidence()));
                }
            }
        }
        Ok(())
    }

    fn report_history(&mut self, history: &History) {
        // A node's later merge stands for its earlier ones.
        let merges = history
            .writes
            .iter()
            .filter(|write| View::from(&write.stamp).can_settle());
        let merges: HashMap<_, _> = merges
            .map(|write| (write.dot.lane(), View::from(&write.stamp)))
            .collect();
        for &(places, evidence) in &history.conflicts {
            let sides = places.map(|at| &history.writes[at]);
            let settles = |merge: &View<'_>| {
                sides
                    .iter()
                    .all(|side| merge.supersedes((&side.stamp).into()))
            };
            self.report_conflict(
                sides.map(|side| side.dot),
                evidence,
                merges.values().any(settles),
            );
        }
    }

    fn report_conflict(&mut self, [a, b]: [Dot; 2], evidence: Option<Evidence>, is_settled: bool) {
        let found = Found::race(FindingKind::Conflict, a, b);
        self.findings.insert(found);
        self.conflicts.entry(found).or_insert(Conflict {
            evidence,
            is_settled,
        });
    }
}

impl History {
    /// Adds the conflicts that nodes recorded, where they tell something new. A node can know more
    /// than the stamps do, such as that it got a replica's write too late. Those whose writes are
    /// not both at hand stay in `recorded`.
    fn add_recorded(&mut self, recorded: &mut Vec<([Dot; 2], Option<Evidence>)>) {
        let mut by_member = HashMap::<usize, Vec<[usize; 2]>>::default();
        for &(sides, _) in &self.conflicts {
            sides
                .iter()
                .for_each(|&at| by_member.entry(at).or_default().push(sides));
        }
        let fresh = self.conflicts.len();
        recorded.retain(|&(pair, evidence)| {
            let [Some(a), Some(b)] = pair.map(|dot| self.places.get(&dot).copied()) else {
                return true;
            };
            // A node of version 0.1 names no evidence, and has not read the stamps' accounts.
            let is_outdated =
                evidence.is_none() && [a, b].iter().any(|&at| self.view(at).has_account());
            let middle =
                self.conflicts[..fresh].partition_point(|([later, _], _)| *later < a.max(b));
            let nearby = self.conflicts[middle.saturating_sub(NEARBY / 2)..fresh]
                .iter()
                .take(NEARBY);
            let shared = [a, b]
                .into_iter()
                .filter_map(|at| by_member.get(&at))
                .flatten();
            let mut known = shared.chain(nearby.map(|(sides, _)| sides));
            if !is_outdated && !known.any(|&sides| self.is_same_fork([a, b], sides)) {
                self.conflicts.push(([a, b], evidence));
            }
            false
        });
    }

    /// Whether two pairs of writes lie on the same two branches. A node that gets only some of a
    /// key's writes reports the first pair that it sees.
    fn is_same_fork(&self, [a, b]: [usize; 2], [p, q]: [usize; 2]) -> bool {
        let in_line = |x: usize, y: usize| {
            x == y || self.view(x).supersedes(self.view(y)) || self.view(y).supersedes(self.view(x))
        };
        let lie_on = |p, q| in_line(a, p) && in_line(b, q) && !(in_line(a, q) && in_line(b, p));
        lie_on(p, q) || lie_on(q, p)
    }

    fn view(&self, at: usize) -> View<'_> {
        (&self.writes[at].stamp).into()
    }
}

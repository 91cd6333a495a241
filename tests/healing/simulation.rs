//! Random runs with clock steps, forks and wrong stamps, judged by reachability.
//!
//! They drive engines rather than nodes, because a fork is an engine's steps taken a second time.

use std::time::Duration;

use antecede::{NodeId, Relation, Stamp};
use antecede_core::clock::Date;
use antecede_core::engine::{Engine, Intent, Settings};
use fastrand::Rng;

use crate::forge::{DAY, Forgery, LAST_DATE};
use crate::support::*;

const HOSTS: usize = 7;
/// Faults happen between these times. All clocks are right again at the second.
const TROUBLE: [i64; 2] = [2 * MINUTE, 30 * MINUTE];
/// One horizon later.
const HEALED: i64 = TROUBLE[1] + 10 * MINUTE;
const END: i64 = HEALED + 5 * MINUTE;

#[derive(Clone)]
enum Step {
    Publish(Date),
    Merge(Stamp, Date),
    Fork(NodeId),
}

struct Process {
    engine: Engine,
    first_id: NodeId,
    steps: Vec<Step>,
    host: usize,
    /// Its latest event in the graph.
    last: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct Host {
    skew: i64,
    /// Its processes hear only each other.
    is_cut_off: bool,
}

struct Event {
    stamp: Stamp,
    time: i64,
    host: usize,
}

#[derive(Debug, Default)]
struct Tally {
    pairs: u64,
    unknown: u64,
    /// Pairs within a minute of each other, once a horizon has passed since the last fault.
    close_after: u64,
    generations: u64,
    new_ids: u64,
    false_counters: u64,
}

impl Process {
    fn start(first_id: NodeId, host: usize) -> Self {
        Self {
            engine: Engine::new(first_id, "service", Settings::default()).unwrap(),
            first_id,
            steps: Vec::new(),
            host,
            last: None,
        }
    }

    fn take(&mut self, step: Step) -> Option<Stamp> {
        self.steps.push(step.clone());
        match step {
            Step::Publish(now) => Some(self.engine.publish(Intent::default(), now).value),
            Step::Merge(stamp, now) => {
                self.engine.merge(&stamp, now).ok()?;
                Some(self.engine.stamp_latest().value)
            }
            Step::Fork(id) => {
                self.engine.forked(id);
                None
            }
        }
    }

    fn fork(&self, id: NodeId) -> Self {
        let mut child = Self::start(self.first_id, self.host);
        for step in self.steps.iter().cloned().chain([Step::Fork(id)]) {
            child.take(step);
        }
        child.last = self.last;
        child
    }
}

struct World {
    random: Rng,
    time: i64,
    hosts: [Host; HOSTS],
    processes: Vec<Process>,
    graph: Graph,
    events: Vec<Event>,
    messages: Vec<usize>,
    forged: Vec<Stamp>,
}

impl World {
    fn run(seed: u64, has_liars: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let start = |at| Process::start(NodeId::from_random(random.u64(..)), at % HOSTS);
        let mut world = Self {
            processes: (0..3 * HOSTS).map(start).collect(),
            random,
            time: 0,
            hosts: Default::default(),
            graph: Graph::default(),
            events: Vec::new(),
            messages: Vec::new(),
            forged: Vec::new(),
        };
        while world.time < END {
            world.time += world.random.i64(0..SECOND);
            if world.time >= TROUBLE[1] {
                world.hosts = Default::default();
            } else if world.time >= TROUBLE[0] {
                world.make_trouble(has_liars);
            }
            world.work();
        }
        world
    }

    fn make_trouble(&mut self, has_liars: bool) {
        let at = self.random.usize(..self.processes.len());
        let id = NodeId::from_random(self.random.u64(..));
        match self.random.u32(..1500) {
            // Two hosts have bad clocks.
            0..3 => {
                let skews = [0, 3 * MINUTE, HOUR, 720 * HOUR, 720 * HOUR, YEAR];
                let sign = if self.random.u8(..3) == 0 { -1 } else { 1 };
                self.hosts[at % 2] = Host {
                    skew: sign * skews[self.random.usize(..skews.len())],
                    is_cut_off: self.random.u8(..4) > 0,
                };
            }
            3..20 => self.processes[at] = Process::start(id, self.processes[at].host),
            // The child takes the place of a process that exits.
            20..30 => {
                let other = (at + HOSTS) % self.processes.len();
                self.processes[other] = self.processes[at].fork(id);
            }
            30..33 if has_liars => {
                let stamp = self.forge(id);
                self.forged.push(stamp.clone());
                self.step(at, Some((stamp, None)));
            }
            33..36 if !self.forged.is_empty() => {
                let stamp = self.forged[self.random.usize(..self.forged.len())].clone();
                self.step(at, Some((stamp, None)));
            }
            _ => {}
        }
    }

    fn forge(&mut self, id: NodeId) -> Stamp {
        let mut forger = Process::start(id, 0);
        let stamp = forger.take(Step::Publish(self.date(0))).unwrap();
        let forgery = Forgery::of(&stamp);
        let victim = self.random.usize(..self.processes.len());
        let (victim, now) = (self.processes[victim].engine.id(), forgery.now);
        let age = self.random.u64(..16);
        match self.random.u8(..5) {
            0 => forgery.forgetting(0, LAST_DATE),
            1 => forgery.forgetting(now + DAY / 1440, now + 30 * DAY),
            2 => forgery.claiming(victim, 1 << 40, age, now),
            3 => forgery.claiming(victim, 1 << 40, age, now + 30 * DAY),
            _ => forgery.claiming(victim, 1, age, LAST_DATE),
        }
        .stamp()
    }

    /// A publish, or a delivery with loss, duplication and reordering.
    fn work(&mut self) {
        let at = self.random.usize(..self.processes.len());
        let host = self.processes[at].host;
        let is_heard = |it: &&usize| !self.hosts[host].is_cut_off || self.events[**it].host == host;
        // An old message can carry a lie, so to replay it is a fault too.
        let may_replay = self.forged.is_empty() || self.time < TROUBLE[1];
        let reach = match self.random.u8(..20) {
            0 if may_replay => self.messages.len(),
            _ => 8,
        };
        let heard = self.messages.iter().rev().filter(is_heard).take(reach);
        let heard: Vec<_> = heard.copied().collect();
        match self
            .random
            .choice(heard)
            .filter(|_| self.random.u8(..5) > 1)
        {
            Some(from) => self.step(at, Some((self.events[from].stamp.clone(), Some(from)))),
            None => {
                self.messages.push(self.events.len());
                self.step(at, None);
            }
        }
    }

    fn step(&mut self, at: usize, delivery: Option<(Stamp, Option<usize>)>) {
        let host = self.processes[at].host;
        let now = self.date(self.hosts[host].skew);
        let (step, from) = match delivery {
            Some((stamp, from)) => (Step::Merge(stamp, now), from),
            None => (Step::Publish(now), None),
        };
        let process = &mut self.processes[at];
        let stamp = process.take(step).expect("no peer is refused");
        process.last = Some(self.graph.add(process.last.into_iter().chain(from)));
        let time = self.time;
        self.events.push(Event { stamp, time, host });
    }

    fn date(&self, skew: i64) -> Date {
        Date::after_epoch(Duration::from_millis((57 * YEAR + self.time + skew) as u64))
    }

    /// Checks every pair of the events from `since` on.
    fn judge(&self, seed: u64, since: i64, tally: &mut Tally) {
        let first = self.events.partition_point(|it| it.time < since);
        for (b, later) in self.events.iter().enumerate().skip(first) {
            for (a, earlier) in self.events[..b].iter().enumerate().skip(first) {
                let relation = earlier.stamp.relation(&later.stamp);
                let is_close = earlier.time >= HEALED && later.time - earlier.time < MINUTE;
                let may_be_unknown = relation == Relation::Unknown && !is_close;
                assert!(
                    may_be_unknown || relation == self.graph.relation(a, b),
                    "seed {seed}: {a} at {} ms is not {relation} {b} at {} ms",
                    earlier.time,
                    later.time,
                );
                tally.pairs += 1;
                tally.unknown += u64::from(may_be_unknown);
                tally.close_after += u64::from(is_close);
            }
        }
        for stats in self
            .processes
            .iter()
            .map(|it| it.engine.stats(self.date(0)))
        {
            tally.generations += stats.generations;
            tally.new_ids += stats.new_ids;
            tally.false_counters += stats.false_counters;
        }
    }
}

#[test]
fn honest_faults_give_no_wrong_relation_and_heal() {
    let mut tally = Tally::default();
    for seed in 0..scale(3, 150) as u64 {
        World::run(seed, false).judge(seed, 0, &mut tally);
    }
    println!("with clock steps and forks: {tally:?}");
    assert!(tally.generations > 0 && tally.new_ids > 0 && tally.close_after > 0);
}

#[test]
fn after_wrong_stamps_relations_are_right_again() {
    let mut tally = Tally::default();
    for seed in 0..scale(20, 500) as u64 {
        World::run(seed, true).judge(seed, HEALED, &mut tally);
    }
    println!("with wrong stamps too: {tally:?}");
    assert!(tally.false_counters > 0 && tally.close_after > 0);
}

//! Simulated hosts and time, an observer that gets every write, and the truth to judge it by.
//!
//! The truth is which version each write really read. It knows nothing of clocks or handlers.

use std::collections::{BTreeMap, HashMap, HashSet};

use antecede::memory::HeaderMap;
use antecede::transport::{Route, Subscription};
use antecede::{
    Causality, EventId, Finding, FindingKind, NodeBuilder, Notice, Publisher, Stamp, Stamping,
};
use fastrand::Rng;

use crate::support::{Graph, Tape, Time, send_to, stamp_of, subscribe};

/// How a service writes its publishes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    /// `key` alone.
    Key,
    /// Also in the handler of its message.
    Reply,
    /// Also `based_on` the stamp that is stored with the state.
    Row,
}

/// One version of a key's state.
#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) key: usize,
    /// Its place among the key's writes.
    pub(crate) number: usize,
    pub(crate) stamp: Stamp,
    pub(crate) headers: HeaderMap,
}

/// A node with its way in and out.
#[derive(Clone)]
pub(crate) struct Instance {
    pub(crate) out: Publisher,
    inbox: Subscription,
}

impl Instance {
    pub(crate) fn receive(&self, headers: &HeaderMap, destination: &str) -> Causality {
        self.inbox.deliver(headers, Route::new(destination))
    }
}

type Action<S> = Box<dyn FnOnce(&mut World<S>)>;

pub(crate) struct World<S> {
    pub(crate) system: S,
    pub(crate) random: Rng,
    pub(crate) notices: Tape<Notice>,
    time: Time,
    agenda: BTreeMap<(i64, usize), Action<S>>,
    planned: usize,
    observer: Option<Instance>,
    /// What the nodes have found, each with whether the observer did.
    findings: Tape<(Finding, bool)>,
    histories: HashMap<usize, Graph>,
    versions: HashMap<EventId, (usize, usize)>,
    /// For each lost update, its key and the writes of which an alarm must name one.
    lost: Vec<(usize, Option<usize>)>,
}

/// How the alarms compare with the truth.
#[derive(Debug, Default)]
pub(crate) struct Score {
    pub(crate) writes: usize,
    pub(crate) lost: usize,
    pub(crate) found: usize,
    /// The observer's alarms about two writes of which neither had read the other.
    pub(crate) true_alarms: usize,
    /// Alarms of any node about two writes of which one had read the other.
    pub(crate) false_alarms: usize,
    pub(crate) echoes: usize,
}

impl<S: 'static> World<S> {
    pub(crate) fn new(seed: u64, system: S) -> Self {
        let mut world = Self {
            system,
            random: Rng::with_seed(seed),
            notices: Tape::new(),
            time: Time::default(),
            agenda: BTreeMap::new(),
            planned: 0,
            observer: None,
            findings: Tape::new(),
            histories: HashMap::new(),
            versions: HashMap::new(),
            lost: Vec::new(),
        };
        world.observer = Some(world.start("observer"));
        world
    }

    /// A node with default settings. The hosts' clocks lie within 20 ms of each other.
    pub(crate) fn start(&mut self, name: &str) -> Instance {
        self.start_with(name, 0, |builder| builder)
    }

    pub(crate) fn start_with(
        &mut self,
        name: &str,
        skew: i64,
        set_up: impl FnOnce(NodeBuilder) -> NodeBuilder,
    ) -> Instance {
        let (record, is_observer) = (self.findings.recorder(), self.observer.is_none());
        let builder = self
            .time
            .builder(name, skew + self.random.i64(-10..=10))
            .on_finding(move |it| {
                if it.kind() == FindingKind::Conflict {
                    record(&(it.clone(), is_observer));
                }
            });
        // Each node stands for a process, so it shares no memory with the others.
        let builder = builder.max_keys(100_000, 48 << 20);
        let node = set_up(builder.on_notice(self.notices.recorder()))
            .build()
            .unwrap();
        Instance {
            out: node.publisher(),
            inbox: subscribe(&node),
        }
    }

    pub(crate) fn after(&mut self, millis: i64, action: impl FnOnce(&mut Self) + 'static) {
        self.planned += 1;
        self.agenda
            .insert((self.time.now() + millis, self.planned), Box::new(action));
    }

    /// Does something after the time that a message takes. Messages can overtake each other.
    pub(crate) fn in_transit(&mut self, action: impl FnOnce(&mut Self) + 'static) {
        let millis = self.random.i64(1..=8);
        self.after(millis, action);
    }

    /// The time that a handler takes.
    pub(crate) fn work(&mut self) -> i64 {
        self.random.i64(10..=40)
    }

    /// Publishes a new version, which was really derived from `read`.
    pub(crate) fn write(
        &mut self,
        style: Style,
        writer: &Instance,
        message: &Causality,
        key: usize,
        read: Option<&Version>,
    ) -> Version {
        let keyed = writer.out.key(format!("order-{key}"));
        let publish = |publisher: &Publisher| send_to(publisher, "writes");
        let headers = match style {
            Style::Key => publish(&keyed),
            // The two ways to name a handler must give the same.
            Style::Reply if self.random.bool() => publish(&keyed.replying_to(message)),
            Style::Reply => message.handler().call(|| publish(&keyed)),
            Style::Row => {
                let row = read.map(|version| &version.stamp);
                message.handler().call(|| publish(&keyed.based_on(row)))
            }
        };
        let number = self
            .histories
            .entry(key)
            .or_default()
            .add(read.map(|it| it.number));
        let version = Version {
            key,
            number,
            stamp: stamp_of(&headers),
            headers: headers.clone(),
        };
        self.versions.insert(version.stamp.id(), (key, number));
        self.in_transit(move |world| {
            _ = world.observer.as_ref().unwrap().receive(&headers, "writes")
        });
        version
    }

    /// Notes a lost update if `new` replaces a version that it was not derived from.
    pub(crate) fn overwrite(&mut self, old: Option<&Version>, new: &Version) {
        if old.is_some_and(|old| !self.histories[&new.key].reaches(old.number, new.number)) {
            self.lost.push((new.key, Some(new.number)));
        }
    }

    /// Notes that a key's history forks, which it does once at most.
    pub(crate) fn fork(&mut self, key: usize) {
        self.lost.push((key, None));
    }

    pub(crate) fn run(&mut self) -> Score {
        while let Some(((at, _), action)) = self.agenda.pop_first() {
            self.time.pass(at - self.time.now());
            action(self);
        }

        let mut score = Score {
            writes: self.versions.len(),
            lost: self.lost.len(),
            ..Score::default()
        };
        let (mut wrong, mut named) = (HashSet::new(), HashSet::new());
        for (finding, is_observers) in self.findings.take() {
            let [(key, a), (_, b)] = [finding.message(), finding.other().unwrap()]
                .map(|seen| self.versions[&seen.stamp().id()]);
            let history = &self.histories[&key];
            if finding.is_echo() {
                score.echoes += usize::from(is_observers);
            } else if history.reaches(a, b) || history.reaches(b, a) {
                wrong.insert(finding.id());
            } else {
                score.true_alarms += usize::from(is_observers);
                named.extend([(key, Some(a)), (key, Some(b)), (key, None)]);
            }
        }
        score.false_alarms = wrong.len();
        score.found = self.lost.iter().filter(|lost| named.contains(lost)).count();
        score
    }
}

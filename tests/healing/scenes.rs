//! One fault at a time, in a fleet of five that an observer watches.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use antecede::memory::{Broker, HeaderMap};
use antecede::transport::Subscription;
use antecede::{Node, NodeId, Notice, Ordered, Relation, Renewal, Stamp, Stamping, Status};
use base64_simd::URL_SAFE_NO_PAD as BASE64;
use futures_util::StreamExt;

use crate::forge::{DAY, Forgery, LAST_DATE};
use crate::support::*;

const HORIZON: i64 = 10 * MINUTE;
const MONTH: i64 = 720 * HOUR;

struct Fleet {
    time: Time,
    members: Vec<Subscription>,
    observer: Subscription,
    notices: Tape<Notice>,
    keys: usize,
}

impl Fleet {
    fn new() -> Self {
        let (time, notices) = (Time::default(), Tape::new());
        let start = |name: &str| {
            let builder = time.builder(name, 0).on_notice(notices.recorder());
            subscribe(&builder.build().unwrap())
        };
        let mut fleet = Self {
            members: ["a", "b", "c", "d", "e"].map(start).into(),
            observer: start("observer"),
            time,
            notices,
            keys: 0,
        };
        fleet.work(MINUTE);
        assert_eq!(fleet.races_found(), 10);
        fleet
    }

    fn node(&self, at: usize) -> &Node {
        self.members[at].node()
    }

    /// Each member tells the next, every two seconds.
    fn work(&self, millis: i64) {
        self.work_and(millis, || ());
    }

    fn work_and(&self, millis: i64, mut also: impl FnMut()) {
        for _ in 0..millis / (2 * SECOND) {
            for at in 0..self.members.len() {
                self.time.pass(2 * SECOND / self.members.len() as i64);
                let next = &self.members[(at + 1) % self.members.len()];
                let delivered = deliver(next, &send(&self.node(at).publisher()));
                assert_eq!(delivered.status(), Status::Stamped);
            }
            also();
        }
    }

    fn hear(&self, at: usize, stamp: &Stamp) {
        let delivered = deliver(&self.members[at], &carrying(stamp.to_string()));
        assert_eq!(delivered.status(), Status::Stamped);
    }

    /// Whether the observer finds a race between two nodes. It also checks that it finds none when
    /// one has heard the other.
    fn finds_race(&mut self, first: &Node, second: &Subscription) -> bool {
        let mut is_conflict = |is_heard| {
            self.keys += 1;
            self.time.pass(300);
            let write = |node: &Node| send(&node.publisher().key(self.keys.to_string()));
            let earlier = write(first);
            if is_heard {
                deliver(second, &earlier);
            }
            deliver(&self.observer, &earlier);
            let later = deliver(&self.observer, &write(second.node()));
            later.conflict().is_some()
        };
        let is_found = is_conflict(false);
        assert!(!is_conflict(true), "a false alarm");
        is_found
    }

    /// Of one race between each two members.
    fn races_found(&mut self) -> usize {
        let members = self.members.clone();
        let pairs = (0..5).flat_map(|first| (0..first).map(move |second| (first, second)));
        pairs
            .filter(|&(a, b)| self.finds_race(members[a].node(), &members[b]))
            .count()
    }

    fn assert_healed(&mut self) {
        assert_eq!(self.races_found(), 10);
        let [a, b] = [0, 3].map(|at| self.node(at).stamp());
        assert_eq!(a.relation(&b), Relation::Concurrent);
    }

    /// Who was named for a floor in the future.
    fn blamed(&self) -> Vec<String> {
        let name = |notice| match notice {
            Notice::FutureFloor { sender, .. } => Some(sender.name),
            Notice::FloorInWindow { .. } => panic!("the budget is not to blame"),
            _ => None,
        };
        self.notices.take().into_iter().filter_map(name).collect()
    }

    fn forgery(&self) -> Forgery {
        Forgery::of(&self.time.node("forger").stamp())
    }
}

/// A host whose clock can be set.
struct Host(Time, Arc<AtomicI64>);

impl Host {
    fn of(fleet: &Fleet) -> Self {
        Self(fleet.time.clone(), Arc::default())
    }

    fn set(&self, skew: i64) {
        self.1.store(skew, Ordering::Relaxed);
    }

    fn start(&self, name: &str, notices: &Tape<Notice>) -> Subscription {
        let (time, skew) = (self.0.clone(), self.1.clone());
        let millis = move || 57 * YEAR + time.now() + skew.load(Ordering::Relaxed);
        let now = move || SystemTime::UNIX_EPOCH + Duration::from_millis(millis() as u64);
        let builder = Node::builder(name).time(now).on_notice(notices.recorder());
        subscribe(&builder.build().unwrap())
    }

    /// Runs a month ahead for 15 minutes, in which one of three agents exits. Returns the others.
    fn run_ahead(&self, fleet: &Fleet, notices: &Tape<Notice>) -> [Subscription; 2] {
        let [leaver, first, second] = ["leaver", "fast", "other"].map(|it| self.start(it, notices));
        let tell = |from: &Subscription, to| drop(deliver(to, &send(&from.node().publisher())));
        tell(&leaver, &first);
        self.set(MONTH);
        tell(&leaver, &first);
        // Their own later dates keep the two out of the leaver's range.
        fleet.work_and(15 * MINUTE, || {
            tell(&first, &second);
            tell(&second, &first);
        });
        assert!(first.node().clock().has_forgotten());
        [first, second]
    }
}

fn stamp(member: &Subscription) -> Stamp {
    member.node().stamp()
}

#[test]
fn a_host_that_ran_a_month_ahead() {
    let (mut fleet, at_host) = (Fleet::new(), Tape::new());
    let host = Host::of(&fleet);
    let [fast, _] = host.run_ahead(&fleet, &at_host);
    let bad = stamp(&fast);
    fleet.hear(0, &bad);
    fleet.work(4 * SECOND);
    fleet.assert_healed();
    assert_eq!(fleet.blamed(), ["fast"]);

    // A replay, here and at a node that has just started.
    fleet.members[2] = subscribe(&fleet.time.node("c"));
    (0..5).for_each(|at| fleet.hear(at, &bad));
    fleet.work(4 * SECOND);
    fleet.assert_healed();

    // The host's own nodes take part again once its clock is right.
    host.set(0);
    deliver(&fast, &send(&fleet.node(0).publisher()));
    fleet.members[4] = fast;
    fleet.work(HORIZON);
    fleet.assert_healed();
    let is_set_back = |it: &Notice| {
        matches!(
            it,
            Notice::NewId {
                cause: Renewal::ClockSetBack(_),
                ..
            }
        )
    };
    assert!(at_host.take().iter().any(is_set_back));
}

#[test]
fn a_host_that_stays_ahead_and_goes_on_sending() {
    for is_listening in [false, true] {
        let mut fleet = Fleet::new();
        let host = Host::of(&fleet);
        let [fast, _] = host.run_ahead(&fleet, &Tape::new());
        fleet.work_and(HORIZON, || {
            fleet.hear(0, &stamp(&fast));
            if is_listening {
                deliver(&fast, &send(&fleet.node(2).publisher()));
            }
        });
        assert!(fleet.node(0).stats().generations <= 2);
        fleet.hear(0, &stamp(&fast));
        fleet.assert_healed();
        let second = fleet.members[1].clone();
        // Until it hears of the healing, its own stamps say that it may have forgotten the other.
        assert_eq!(fleet.finds_race(fast.node(), &second), is_listening);
    }
}

#[test]
fn a_host_that_is_behind_heals_nothing() {
    let mut fleet = Fleet::new();
    fleet.work(HOUR);
    fleet.members[1] = subscribe(&fleet.time.node("b"));
    fleet.work(2 * HORIZON);
    let slow = subscribe(&fleet.time.builder("slow", -HOUR).build().unwrap());
    fleet.work_and(HORIZON, || {
        deliver(&slow, &send(&fleet.node(0).publisher()));
        fleet.hear(1, &stamp(&slow));
    });
    // Nor does it after a silence, in which it has had no peer to go by.
    fleet.work_and(HORIZON, || drop(stamp(&slow)));
    fleet.members[2] = subscribe(&fleet.time.node("c"));
    fleet.work(2 * HORIZON);
    deliver(&slow, &send(&fleet.node(0).publisher()));
    assert!(slow.node().clock().has_forgotten());
    assert_eq!(slow.node().stats().generations, 0);
    fleet.assert_healed();
}

#[test]
fn a_floor_that_covers_all_dates() {
    let mut fleet = Fleet::new();
    let bad = fleet.forgery().forgetting(0, LAST_DATE).stamp();
    for _ in 0..2 {
        fleet.hear(0, &bad);
        fleet.work(4 * SECOND);
        fleet.assert_healed();
        fleet.work(HOUR);
    }
    assert_eq!(fleet.blamed(), ["forger"]);
}

#[test]
fn a_floor_that_begins_in_an_hour() {
    let mut fleet = Fleet::new();
    let forgery = fleet.forgery();
    let from = forgery.now + DAY / 24;
    fleet.hear(0, &forgery.forgetting(from, LAST_DATE).stamp());
    fleet.work(HOUR + MINUTE);
    fleet.assert_healed();
    assert!(!fleet.blamed().is_empty());
}

#[test]
fn a_header_full_of_nodes_that_are_never_due() {
    let mut fleet = Fleet::new();
    let forgery = fleet.forgery();
    let date = forgery.now + 30 * DAY;
    let add = |it: Forgery, id| it.claiming(NodeId::from_random(id), 1, 12, date);
    let bad = (1..240).fold(forgery, add).stamp();
    fleet.hear(0, &bad);
    fleet.work(HORIZON);
    fleet.assert_healed();
    fleet.hear(0, &bad);
    assert!(fleet.node(0).clock().len() < 10);
}

#[test]
fn a_row_whose_stamp_is_blind() {
    let mut fleet = Fleet::new();
    let row = fleet.forgery().forgetting(0, LAST_DATE).stamp();
    fleet.work(4 * SECOND);
    let write = |at| send(&fleet.node(at).publisher().key("row").based_on(&row));
    deliver(&fleet.observer, &write(0));
    assert!(deliver(&fleet.observer, &write(1)).conflict().is_some());
    fleet.assert_healed();
}

#[test]
fn a_node_that_only_publishes_has_its_races_found_after_a_healing() {
    let mut fleet = Fleet::new();
    let sensor = fleet.time.node("sensor");
    fleet.hear(0, &fleet.forgery().forgetting(0, LAST_DATE).stamp());
    fleet.work(4 * SECOND);
    let member = fleet.members[0].clone();
    assert!(fleet.finds_race(&sensor, &member));
}

#[test]
fn a_write_that_a_healing_dropped_raises_no_alarm() {
    let fleet = Fleet::new();
    let host = Host::of(&fleet);
    let fast = host.start("fast", &Tape::new());
    stamp(&fast);
    host.set(MONTH);
    let write = |node: &Node| -> HeaderMap { send(&node.publisher().key("k")) };
    let first = write(fast.node());
    deliver(&fleet.members[0], &first);
    fleet.hear(0, &fleet.forgery().forgetting(0, LAST_DATE).stamp());
    fleet.work(4 * SECOND);
    let second = write(fleet.node(1));

    assert_eq!(
        stamp_of(&first).relation(&stamp_of(&second)),
        Relation::Unknown
    );
    deliver(&fleet.observer, &first);
    assert!(deliver(&fleet.observer, &second).conflict().is_none());
}

#[test]
fn a_counter_that_a_third_node_has_not_reached() {
    for ahead in [0, 30 * DAY] {
        let mut fleet = Fleet::new();
        let (victim, forgery) = (fleet.node(2).id(), fleet.forgery());
        let date = forgery.now + ahead;
        let bad = forgery.claiming(victim, 1 << 40, 5, date).stamp();
        for _ in 0..2 {
            fleet.hear(0, &bad);
            fleet.work(4 * SECOND);
            fleet.assert_healed();
        }
        assert_ne!(fleet.node(2).id(), victim);
        assert_eq!(fleet.node(2).stats().new_ids, 1);
        let names_it =
            |it: &Notice| matches!(it, Notice::FalseCounter { claim, .. } if claim.node == victim);
        assert!(fleet.notices.take().iter().any(names_it));
    }
}

#[test]
fn a_false_counter_for_a_node_that_only_publishes() {
    for ahead in [0, 30 * DAY] {
        let mut fleet = Fleet::new();
        let sensor = fleet.time.node("sensor");
        let forgery = fleet.forgery();
        let date = forgery.now + ahead;
        let bad = forgery.claiming(sensor.id(), 1 << 40, 5, date).stamp();
        for _ in 0..2 {
            fleet.hear(0, &bad);
            fleet.work_and(HORIZON, || {
                fleet.hear(0, &sensor.stamp());
                deliver(&fleet.observer, &send(&fleet.node(3).publisher()));
            });
            for member in fleet.members.clone() {
                assert!(fleet.finds_race(&sensor, &member));
            }
        }
        let sender = |notice| match notice {
            Notice::FalseCounter { sender, .. } => sender,
            _ => None,
        };
        let first = fleet.notices.take().into_iter().find_map(sender);
        assert_eq!(first.unwrap().name, "forger");
    }
}

#[tokio::test(start_paused = true)]
async fn a_false_counter_does_not_end_the_ordering_of_its_node() {
    let (time, broker) = (Time::default(), Broker::new());
    let (victim, consumer) = (time.node("victim").publisher().scope("s"), time.node("c"));
    let source = broker.client(&consumer).subscribe("orders");
    let mut inbox = Ordered::new(&consumer, "s").source(source).unwrap();
    let post = |stamp: Stamp, text: &str| {
        broker.publish_raw("orders", carrying(stamp.to_string()), text);
    };
    let mut next = async || String::from_utf8(inbox.next().await.unwrap().payload).unwrap();

    // The only mark of a node's first stamp follows its name, the sender, the ids and a length.
    let mut envelope = BASE64
        .decode_to_vec(&victim.stamp().to_string()[2..])
        .unwrap();
    envelope[17] = 15 * 16;
    post(
        format!("1.{}", BASE64.encode_to_string(envelope))
            .parse()
            .unwrap(),
        "forged",
    );
    assert_eq!(next().await, "forged");

    time.pass(SECOND);
    let [first, cause, effect] = [(); 3].map(|()| victim.stamp());
    post(first, "first");
    post(effect, "effect");
    post(cause, "cause");
    assert_eq!(
        [next().await, next().await, next().await],
        ["first", "cause", "effect"]
    );
}

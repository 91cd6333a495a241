//! The alarm on production systems, judged by which version each write really read.
//!
//! With `--nocapture`, it prints the rows of the table in docs/testing.md. `ANTECEDE_SEED` chooses
//! the first seed.

mod agents;
mod saga;
mod store;
#[path = "../support/mod.rs"]
mod support;
mod world;

use self::agents::Agents;
use self::saga::Saga;
use self::store::{Guard, Store};
use self::support::{HOUR, SECOND, scale};
use self::world::Style::{Key, Reply, Row};
use self::world::{Score, Style};

/// The least share of lost updates to be found, and the most false alarms for each write, in
/// percent.
#[derive(Clone, Copy)]
struct Target {
    found: f64,
    false_alarms: f64,
}

const fn target(found: f64, false_alarms: f64) -> Target {
    Target {
        found,
        false_alarms,
    }
}

/// For a healthy system.
const fn quiet(false_alarms: f64) -> Target {
    target(0.0, false_alarms)
}

/// Runs a system on some seeds, and holds the sum of its scores to the target.
fn check(system: &str, style: Style, target: Target, run: impl Fn(Style, u64) -> Score) -> Score {
    let first: u64 = std::env::var("ANTECEDE_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut sum = Score::default();
    for score in (0..scale(1, 5) as u64).map(|seed| run(style, first + seed)) {
        sum.writes += score.writes;
        sum.lost += score.lost;
        sum.found += score.found;
        sum.true_alarms += score.true_alarms;
        sum.false_alarms += score.false_alarms;
        sum.echoes += score.echoes;
    }
    let Score {
        writes,
        lost,
        found,
        true_alarms,
        false_alarms,
        echoes,
    } = sum;
    let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
    let (found, noise) = (percent(found, lost), percent(false_alarms, writes));
    println!(
        "| {system} | {style:?} | {writes} | {lost} | {found:.1}% | {true_alarms} | {echoes} | \
         {false_alarms} ({noise:.3}%) |"
    );
    assert_eq!(lost > 0, target.found > 0.0, "{system}, {style:?}: {sum:?}");
    assert!(
        found >= target.found && noise <= target.false_alarms,
        "{system}, {style:?}: {sum:?}"
    );
    sum
}

fn check_store(system: &str, store: Store, targets: &[(Style, Target)]) {
    for &(style, target) in targets {
        check(system, style, target, |style, seed| store.run(style, seed));
    }
}

#[test]
fn a_group_through_a_rolling_restart() {
    let targets = [(Key, quiet(0.02)), (Reply, quiet(0.02)), (Row, quiet(0.0))];
    check_store("group", Store::new(Guard::Owner), &targets);
}

#[test]
fn a_pool_that_locks_its_rows() {
    let pool = Store::new(Guard::Lock);
    check_store(
        "pool",
        pool,
        &[(Key, quiet(1.0)), (Reply, quiet(1.0)), (Row, quiet(0.0))],
    );
    let declared = Store::new(Guard::DeclaredLock);
    check_store(
        "pool, declared",
        declared,
        &[(Key, quiet(0.0)), (Reply, quiet(0.0))],
    );
    let slow = Store {
        commands: 4320,
        keys: 200,
        seconds: 24 * HOUR / SECOND,
        ..pool
    };
    check_store(
        "slow pool",
        slow,
        &[(Key, quiet(0.1)), (Reply, quiet(0.1)), (Row, quiet(0.0))],
    );
}

#[test]
fn a_pool_with_no_lock() {
    let racy = Store::new(Guard::Nothing);
    let exact = [(Reply, target(97.0, 1.0)), (Row, target(99.0, 0.0))];
    check_store("racy pool", racy, &[(Key, target(55.0, 1.0))]);
    check_store("racy pool", racy, &exact);
    check_store(
        "racy pool, with feedback",
        Store {
            has_feedback: true,
            ..racy
        },
        &exact,
    );
    check_store(
        "one process",
        Store {
            replicas: 1,
            ..racy
        },
        &exact,
    );
}

#[test]
fn a_replica_with_a_wrong_clock_hides_nothing() {
    for (system, skew) in [
        ("racy pool, 3 s behind", -3 * SECOND),
        ("racy pool, 5 h ahead", 5 * HOUR),
    ] {
        // Its writes are judged by their dates and by their arrivals, and either can be near.
        let store = Store {
            skew,
            ..Store::new(Guard::Nothing)
        };
        check_store(
            system,
            store,
            &[(Reply, target(97.0, 1.5)), (Row, target(99.0, 0.0))],
        );
    }
}

#[test]
fn agents_with_copies_of_their_own() {
    for (system, are_replicas) in [("agents", false), ("agents of one name", true)] {
        let agents = Agents {
            count: 8,
            keys: 20,
            tasks: 5000,
            seconds: 8000,
            are_replicas,
        };
        for (style, target) in [(Reply, target(99.0, 1.0)), (Row, target(99.0, 0.0))] {
            check(system, style, target, |style, seed| agents.run(style, seed));
        }
    }
}

const SAGA: Saga = Saga {
    nodes: 18,
    orders_a_second: 100,
    seconds: 30,
    fork_delay: 0,
    unwrapped: None,
};

/// Also holds each fork to one alarm.
fn check_saga(system: &str, saga: Saga, false_alarms: f64) {
    let score = check(system, Reply, target(99.0, false_alarms), |style, seed| {
        saga.run(style, seed)
    });
    assert!(
        score.true_alarms * 100 <= score.lost * 102,
        "{system}: {score:?}"
    );
}

#[test]
fn sagas_that_fork() {
    for (system, nodes) in [("saga, 18 nodes", 18), ("saga, 1,200 nodes", 1200)] {
        let saga = Saga { nodes, ..SAGA };
        check_saga(system, saga, 0.0);
        check(system, Key, target(90.0, 0.0), |style, seed| {
            saga.run(style, seed)
        });
    }
}

#[test]
fn sagas_that_fork_late() {
    let busy = Saga {
        orders_a_second: 1000,
        seconds: 45,
        fork_delay: 30 * SECOND,
        ..SAGA
    };
    check_saga("saga, 30 s late, 1,000 orders a second", busy, 0.0);
    let wide = Saga {
        nodes: 1200,
        fork_delay: 10 * SECOND,
        ..SAGA
    };
    check_saga("saga, 10 s late, 1,200 nodes", wide, 0.0);
}

#[test]
fn a_saga_through_a_service_that_is_not_wrapped() {
    check_saga(
        "saga, one service not wrapped",
        Saga {
            unwrapped: Some(2),
            ..SAGA
        },
        0.1,
    );
}

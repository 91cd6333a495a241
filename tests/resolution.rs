//! The register, validation and the causal sort.

mod support;

use antecede::{Basis, Register, Stamp, Stamping, causal_sort};
use fastrand::Rng;
use support::*;

fn values(register: &Register<usize>) -> Vec<usize> {
    register.siblings().map(|(_, &value)| value).collect()
}

#[test]
fn replicas_converge_under_any_order_of_delivery() {
    let mut with_siblings = 0;
    for seed in 0..scale(200, 5000) as u64 {
        let (mut random, time) = (Rng::with_seed(seed), Time::default());
        let mut replicas = [0, HOUR, -HOUR, 0].map(|skew| {
            (
                time.builder("replica", skew).build().unwrap(),
                Register::new(),
            )
        });
        let mut writes: Vec<(Stamp, usize)> = Vec::new();
        for value in 0..40 {
            time.pass(random.i64(0..50));
            let (node, register) = &mut replicas[random.usize(..4)];
            if random.bool()
                && let Some((stamp, value)) = random.choice(&writes)
            {
                node.merge(stamp).unwrap();
                register.apply(stamp, *value);
                continue;
            }
            let publisher = node.publisher().key("k");
            let stamp = match random.u8(..4) {
                0 => publisher.stamp(),
                1 => publisher.based_on(Basis::default()).stamp(),
                _ => publisher.based_on(&*register).stamp(),
            };
            assert!(register.apply(&stamp, value));
            writes.push((stamp, value));
        }

        for (_, register) in &mut replicas {
            random.shuffle(&mut writes);
            writes
                .iter()
                .for_each(|(stamp, value)| _ = register.apply(stamp, *value));
        }
        let (node, first) = &replicas[0];
        assert!(first.siblings().len() > 0);
        assert!(
            replicas.iter().all(|(_, it)| values(it) == values(first)
                && it.last_writer_wins() == first.last_writer_wins()),
            "seed {seed}"
        );
        with_siblings += usize::from(first.siblings().len() > 1);

        let settled = node.publisher().key("k").based_on(first).stamp();
        for (_, register) in &mut replicas {
            register.apply(&settled, 99);
            assert_eq!(values(register), [99]);
        }
    }
    assert!(with_siblings > 50);
}

#[test]
fn a_write_derived_from_a_lost_update_does_not_bury_what_was_lost() {
    let [a, b, c] = ["A", "B", "C"].map(|name| node(name).publisher().key("k"));
    let lost = a.based_on(Basis::default()).stamp();
    b.node().merge(&lost).unwrap();
    let careless = b.based_on(Basis::default()).stamp();
    let derived = c.based_on(&careless).stamp();

    let mut register = Register::new();
    [lost, careless, derived]
        .iter()
        .enumerate()
        .for_each(|(value, stamp)| _ = register.apply(stamp, value));
    assert_eq!(register.merge(|sum, value| sum + value), Some(2));
    assert_eq!(register.siblings().len(), 2);
}

#[test]
fn validation_names_what_a_write_missed() {
    let [a, b] = ["A", "B"].map(|name| node(name).publisher().key("k"));
    let mut owned = Register::new();
    let [first, second] = [&a, &b].map(|writer| writer.based_on(&owned).stamp());
    assert_eq!(owned.validate(&first), Ok(()));
    owned.apply(&first, 1);

    let stale = owned.validate(&second).unwrap_err();
    assert_eq!(
        (stale.to_string(), &stale.missed),
        ("the write missed A:1".to_owned(), &vec![first])
    );
    assert_eq!(
        owned.validate(&b.based_on(stale.missed.iter().collect::<Basis>()).stamp()),
        Ok(())
    );

    let stored: Register<usize> =
        serde_json::from_str(&serde_json::to_string(&owned).unwrap()).unwrap();
    assert!(stored.validate(&second).is_err());
}

#[test]
fn the_causal_sort_follows_the_graph_and_not_the_wall_clock() {
    for seed in 0..100 {
        let (mut random, time, mut graph) =
            (Rng::with_seed(seed), Time::default(), Graph::default());
        let nodes =
            [0, HOUR, -HOUR, -YEAR, 0].map(|skew| time.builder("node", skew).build().unwrap());
        let (mut last, mut items) = ([None; 5], Vec::<(Stamp, usize)>::new());
        for _ in 0..150 {
            time.pass(random.i64(0..20));
            let at = random.usize(..5);
            let cause = random
                .choice(&items)
                .filter(|_| random.bool())
                .map(|(stamp, event)| (nodes[at].merge(stamp), *event).1);
            let event = graph.add(last[at].into_iter().chain(cause));
            last[at] = Some(event);
            items.push((nodes[at].stamp(), event));
        }
        items.retain(|_| random.u8(..4) > 0);
        items.push(items[0].clone());

        let [sorted, again] = [(); 2].map(|()| {
            random.shuffle(&mut items);
            causal_sort(&mut items, |(stamp, _)| stamp);
            items.iter().map(|&(_, event)| event).collect::<Vec<_>>()
        });
        assert_eq!(sorted, again);
        assert!(
            (0..sorted.len()).all(|at| sorted[..at]
                .iter()
                .all(|&earlier| !graph.reaches(sorted[at], earlier))),
            "seed {seed}"
        );
    }
}

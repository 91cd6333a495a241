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

#[test]
fn two_tasks_of_one_node_are_siblings_until_a_write_has_read_both() {
    let [a, b, c] = ["A", "B", "C"].map(|name| node(name).publisher().key("k"));
    let [lost, theirs] = [&a, &b].map(|writer| writer.based_on(None).stamp());
    let again = a.based_on(&theirs).stamp();
    // Its basis holds a later counter of A than the lost write's.
    let derived = c.based_on(&again).stamp();

    let mut writes = [(lost, 0), (theirs, 1), (again, 2), (derived, 3)];
    for seed in 0..20 {
        Rng::with_seed(seed).shuffle(&mut writes);
        let mut register = Register::new();
        for (stamp, value) in &writes {
            register.apply(stamp, *value);
            register = serde_json::from_value(serde_json::json!(register)).unwrap();
        }
        assert_eq!(
            (register.siblings().len(), register.merge(|a, b| a + b)),
            (2, Some(3))
        );
        register.apply(&c.based_on(&register).stamp(), 4);
        assert_eq!(values(&register), [4]);
    }
}

/// The rounds of merging that it takes for an owner and a replica to hold one value.
fn rounds_to_converge(writers: usize, bystanders: usize) -> usize {
    let time = Time::default();
    let (owner, mut registers) = (time.node("owner"), [Register::new(), Register::new()]);
    for value in 0..writers {
        time.pass(10);
        let write = time
            .node("writer")
            .publisher()
            .key("k")
            .based_on(None)
            .stamp();
        owner.merge(&write).unwrap();
        registers
            .iter_mut()
            .for_each(|register| _ = register.apply(&write, value));
    }
    (1..20)
        .find(|_| {
            for _ in 0..bystanders {
                time.pass(10);
                owner.merge(&time.node("bystander").stamp()).unwrap();
            }
            // A basis that has been stored still knows which writes matter most.
            let basis: Basis =
                serde_json::from_value(serde_json::json!(registers[0].basis())).unwrap();
            let header = owner
                .publisher()
                .key("k")
                .based_on(basis)
                .stamp()
                .to_string();
            assert!(header.len() <= 3072);
            let merged = header.parse().unwrap();
            assert_eq!(registers[0].validate(&merged), Ok(()));
            registers
                .iter_mut()
                .for_each(|register| _ = register.apply(&merged, writers));
            registers
                .iter()
                .all(|register| values(register) == [writers])
        })
        .expect("siblings are left for ever")
}

#[test]
fn a_register_converges_with_any_number_of_writers() {
    assert_eq!(
        [rounds_to_converge(160, 0), rounds_to_converge(100, 300)],
        [1, 1]
    );
    // One header cannot name them all.
    assert!((2..=7).contains(&rounds_to_converge(1000, 300)));
}

#[test]
fn a_write_with_more_siblings_than_it_can_name_is_still_stale_after_another() {
    let write = |name: &str| node(name).publisher().key("k");
    let mut register = Register::new();
    (0..500).for_each(|value| _ = register.apply(&write("writer").stamp(), value));
    let merged = write("owner").based_on(&register).stamp();
    register.apply(&write("latecomer").stamp(), 500);
    assert!(register.validate(&merged).is_err());
}

#[test]
fn no_write_that_was_passed_over_is_lost_however_many_there_are() {
    let (writer, mut register) = (node("A").publisher().key("k"), Register::new());
    let first = writer.based_on(None).stamp();
    register.apply(&first, 0);
    let _rolled_back = writer.based_on(&first).stamp();
    let mut last = first;
    for value in 1..200 {
        last = writer.based_on(None).stamp();
        last = writer.based_on(&last).stamp();
        register.apply(&last, value);
    }
    let derived = node("B").publisher().key("k").based_on(&last).stamp();
    assert_eq!(register.validate(&derived).unwrap_err().missed.len(), 199);
    register.apply(&derived, 200);
    assert_eq!(register.siblings().len(), 200);
}

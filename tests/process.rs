//! The bound that the nodes of one process share. It is alone here, so that it has the process.

mod support;

use allocation_counter::measure;
use antecede::Stamping;
use support::*;

#[test]
fn ten_thousand_nodes_keep_to_one_bound_and_still_find_races() {
    let messages = scale(600_000, 3_000_000);
    let mut random = fastrand::Rng::with_seed(1);
    let nodes: Vec<_> = (0..10_000).map(|_| subscribe(&node("agent"))).collect();
    let memory = measure(|| {
        for at in 0..messages {
            // Each talks to its neighbours, so that clocks are of a middling size.
            let from = random.usize(..nodes.len());
            let to = from / 50 * 50 + random.usize(..50);
            let writer = nodes[from].node().publisher().key(format!("order-{at}"));
            deliver(&nodes[to], &send(&writer));
        }
    });
    println!("{messages} messages: {} MB at most", memory.bytes_max >> 20);
    assert!(memory.bytes_max < 650 << 20, "{memory:?}");

    let [_, second] =
        ["A", "B"].map(|it| deliver(&nodes[0], &send(&node(it).publisher().key("k"))));
    assert!(second.conflict().is_some());
}

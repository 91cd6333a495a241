use foldhash::HashMap;

use crate::{NodeId, Stamp};

/// Sorts items so that causes come before their effects.
///
/// Where causality leaves the order open, earlier dates go first and then lower ids, so the same
/// items sort alike everywhere. The time taken grows as the items times their clocks' entries.
///
/// ```
/// # use antecede::{Node, causal_sort};
/// # let [a, b] = ["A", "B"].map(|name| Node::builder(name).build().unwrap());
/// let question = a.stamp();
/// b.merge(&question)?;
/// let mut chat = vec![(b.stamp(), "answer"), (question, "question")];
///
/// causal_sort(&mut chat, |(stamp, _)| stamp);
/// assert_eq!(chat[0].1, "question");
/// # Ok::<(), antecede::StampError>(())
/// ```
pub fn causal_sort<T>(items: &mut [T], stamp_of: impl Fn(&T) -> &Stamp) {
    items.sort_by_cached_key(|item| stamp_of(item).tie_break());
    let stamps: Vec<_> = items.iter().map(stamp_of).collect();

    // Each node's items that are not yet under way, the earliest last.
    let mut waiting: HashMap<NodeId, Vec<usize>> = HashMap::default();
    for (at, stamp) in stamps.iter().enumerate().rev() {
        waiting.entry(stamp.id().node).or_default().push(at);
    }
    let mut next_up_to = |node, counter| {
        waiting
            .get_mut(&node)?
            .pop_if(|at| stamps[*at].id().counter <= counter)
    };

    // Depth first, on a stack of items with the clock entry that each has got to.
    let mut order = Vec::with_capacity(stamps.len());
    let mut stack = Vec::new();
    for stamp in &stamps {
        while let Some(root) = next_up_to(stamp.id().node, stamp.id().counter) {
            stack.push((root, 0));
            while let Some((item, entry)) = stack.pop() {
                let (id, clock) = (stamps[item].id(), stamps[item].clock());
                let cause = (entry..clock.len()).find_map(|entry| {
                    let known = clock.entry(entry);
                    Some((
                        entry,
                        next_up_to(
                            known.node,
                            known.counter() - u64::from(known.node == id.node),
                        )?,
                    ))
                });
                match cause {
                    Some((entry, cause)) => stack.extend([(item, entry), (cause, 0)]),
                    None => order.push(item),
                }
            }
        }
    }

    // `order[at]` belongs at `at`; follow each cycle of that permutation.
    for start in 0..order.len() {
        let mut at = start;
        while order[at] != start {
            let from = std::mem::replace(&mut order[at], at);
            items.swap(at, from);
            at = from;
        }
        order[at] = at;
    }
}

use crate::clock::{Map, NodeId};
use crate::stamp::Stamp;

/// Sorts items so that causes come before their effects.
///
/// Where causality leaves the order open, earlier dates go first and then lower ids, so the same
/// items sort alike everywhere. The time taken grows as the items times their clocks' entries.
pub fn causal_sort<T>(items: &mut [T], stamp_of: impl Fn(&T) -> &Stamp) {
    items.sort_by_cached_key(|item| stamp_of(item).tie_break());
    let order = causes_first(&items.iter().map(stamp_of).collect::<Vec<_>>());
    permute(items, order);
}

/// The positions of the stamps, each after those of its causes and otherwise as they stand.
fn causes_first(stamps: &[&Stamp]) -> Vec<usize> {
    // Each node's items that are not yet under way, the earliest last.
    let mut waiting: Map<NodeId, Vec<usize>> = Map::default();
    for (at, stamp) in stamps.iter().enumerate().rev() {
        waiting.entry(stamp.id().node).or_default().push(at);
    }
    let mut next_up_to = |node, counter| {
        waiting
            .get_mut(&node)?
            .pop_if(|at| stamps[*at].id().counter <= counter)
    };

    // Depth first. Each item on the stack keeps its place in its own clock.
    let visit = |item: usize| (item, stamps[item].view().known().peekable());
    let mut order = Vec::with_capacity(stamps.len());
    let mut stack = Vec::new();
    for stamp in stamps {
        while let Some(root) = next_up_to(stamp.id().node, stamp.id().counter) {
            stack.push(visit(root));
            while let Some((item, entries)) = stack.last_mut() {
                let Some(&known) = entries.peek() else {
                    order.push(*item);
                    stack.pop();
                    continue;
                };
                // An item is not its own cause.
                let is_own = known.node == stamps[*item].id().node;
                match next_up_to(known.node, known.counter - u64::from(is_own)) {
                    Some(cause) => stack.push(visit(cause)),
                    None => _ = entries.next(),
                }
            }
        }
    }
    order
}

/// Moves the item at `order[at]` to `at`, by following each cycle of the permutation.
fn permute<T>(items: &mut [T], mut order: Vec<usize>) {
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

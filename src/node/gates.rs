use std::sync::{Arc, Weak};

use parking_lot::Mutex;

type Gate = tokio::sync::Mutex<()>;

/// One node's gates that are in use, by the id of their queue.
#[derive(Default)]
pub(super) struct Gates(Mutex<foldhash::HashMap<usize, Weak<Gate>>>);

impl Gates {
    pub(super) fn get(&self, queue: usize) -> Arc<Gate> {
        let mut gates = self.0.lock();
        gates.retain(|_, gate| gate.strong_count() > 0);
        let gate = gates
            .get(&queue)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        gates.insert(queue, Arc::downgrade(&gate));
        gate
    }
}

//! The lock around a node's engine. Whoever takes it first in a forked process renews the node's
//! id.

use antecede_core::clock::NodeId;
use antecede_core::engine::Engine;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

pub(super) type Locked<'a> = MappedMutexGuard<'a, Engine>;

pub(super) struct EngineLock(Mutex<(forkguard::Guard, Engine)>);

impl EngineLock {
    pub(super) fn new(engine: Engine) -> Self {
        Self(Mutex::new((forkguard::new(), engine)))
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        MutexGuard::map(self.0.lock(), |(forks, engine)| {
            if forks.detected_fork() {
                renew(engine);
            }
            engine
        })
    }
}

#[cold]
fn renew(engine: &mut Engine) {
    let bits = getrandom::u64().expect("the system had randomness when the node was built");
    engine.forked(NodeId::from_random(bits));
}

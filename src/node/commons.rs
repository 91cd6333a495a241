//! One bound on what all the nodes of a process remember.
//!
//! Each node has bounds of its own, but a process can have any number of nodes. When the total
//! passes the bound, each forgets the same share of its oldest messages, and the smallest are
//! spared.

use std::sync::Weak;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use slab::Slab;

const MAX_BYTES: usize = 512 << 20;
/// What a trim leaves, so that the next is some time off.
const TRIMMED_BYTES: usize = MAX_BYTES / 4 * 3;
/// A smaller change is not worth touching the total, which all threads share.
const LEAST_CHANGE: usize = 2048;

static MEMBERS: Mutex<Slab<Weak<dyn Member>>> = Mutex::new(Slab::new());
static TOTAL: AtomicUsize = AtomicUsize::new(0);
static TRIMMING: Mutex<()> = Mutex::new(());

/// A node that shares the bound.
pub(super) trait Member: Send + Sync {
    fn remembered_bytes(&self) -> usize;
    fn trim(&self, bytes: usize);
}

/// One node's part of the total.
pub(super) struct Share {
    slot: usize,
    counted: AtomicUsize,
}

impl Share {
    pub(super) fn new(member: Weak<dyn Member>) -> Self {
        Self {
            slot: MEMBERS.lock().insert(member),
            counted: AtomicUsize::new(0),
        }
    }

    /// Call it under the node's lock. If it returns true, call [`trim`] once that is released.
    #[inline]
    pub(super) fn count(&self, bytes: usize) -> bool {
        let counted = self.counted.load(Ordering::Relaxed);
        if bytes.abs_diff(counted) < LEAST_CHANGE {
            return false;
        }
        self.counted.store(bytes, Ordering::Relaxed);
        let change = bytes.wrapping_sub(counted);
        let total = TOTAL.fetch_add(change, Ordering::Relaxed);
        total.wrapping_add(change) > MAX_BYTES
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        MEMBERS.lock().remove(self.slot);
        TOTAL.fetch_sub(*self.counted.get_mut(), Ordering::Relaxed);
    }
}

/// Brings the total below the bound, unless another thread is doing so.
#[cold]
pub(super) fn trim() {
    let Some(_trimming) = TRIMMING.try_lock() else {
        return;
    };
    // Not used under the lock: a node whose last handle is dropped here leaves through it.
    let members: Vec<_> = MEMBERS.lock().iter().map(|(_, it)| it.clone()).collect();
    let members: Vec<_> = members.iter().filter_map(Weak::upgrade).collect();
    let sizes: Vec<_> = members.iter().map(|it| it.remembered_bytes()).collect();
    let spared = TRIMMED_BYTES / 2 / members.len().max(1);
    let kept: usize = sizes.iter().map(|&size| size.min(spared)).sum();
    let excess: usize = sizes.iter().map(|&size| size.saturating_sub(spared)).sum();
    let share = (TRIMMED_BYTES - kept) as f64 / excess as f64;
    for (member, size) in members.iter().zip(sizes).filter(|(_, size)| *size > spared) {
        member.trim(spared + ((size - spared) as f64 * share) as usize);
    }
}

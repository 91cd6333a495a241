//! What a stamp holds, in buffers that are reused from one message to the next.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use triomphe::Arc;

use crate::clock::{Clock, Entry};
use crate::detect::Receipt;
use crate::order::Scopes;

#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    /// The bytes behind the header text, so that a relay keeps sections that it doesn't know.
    pub(crate) envelope: Vec<u8>,
    pub(crate) event: Entry,
    /// Where the event stands in the clock.
    pub(crate) event_at: usize,
    pub(crate) name: String,
    pub(crate) clock: Clock,
    pub(crate) key: Optional<String>,
    pub(crate) basis: Optional<Clock>,
    pub(crate) scopes: Scopes,
    /// Which of `scopes` the message itself is in.
    pub(crate) scope: Option<u8>,
    /// How many messages of its trace led to this one.
    pub(crate) trace_depth: u8,
    /// Not on the wire. It lives here so that remembering a message allocates nothing.
    pub(crate) receipt: Receipt,
}

impl Contents {
    #[inline]
    pub(crate) fn clear_sections(&mut self) {
        self.key.clear();
        self.basis.clear();
        self.scopes.clear();
        self.scope = None;
        self.trace_depth = 0;
    }

    /// The memory that keeping this costs.
    #[inline]
    pub(crate) fn weight(&self) -> usize {
        const ALLOCATOR_OVERHEAD: usize = 192;
        let texts = [
            &self.name,
            &self.key.value,
            &self.receipt.destination,
            &self.receipt.key.value,
        ];
        size_of::<Self>()
            + ALLOCATOR_OVERHEAD
            + self.envelope.capacity()
            + texts.iter().map(|text| text.capacity()).sum::<usize>()
            + self.clock.heap_bytes()
            + self.basis.value.heap_bytes()
            + self.scopes.heap_bytes()
    }
}

/// An `Option` that keeps its value's allocations while it is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Optional<T> {
    value: T,
    present: bool,
}

impl<T> Optional<T> {
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        self.present.then_some(&self.value)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        self.present.then_some(&mut self.value)
    }

    /// Makes it present, for the caller to overwrite.
    #[inline]
    pub(crate) fn fill(&mut self) -> &mut T {
        self.present = true;
        &mut self.value
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.present = false;
    }
}

const POOL_SIZE: usize = 32;
/// Larger contents are freed, so that one huge stamp is not paid for by small ones ever after.
const MAX_POOLED_ENVELOPE: usize = 8 * 1024;

thread_local! {
    static POOL: RefCell<Vec<Arc<Contents>>> = const { RefCell::new(Vec::new()) };
}

/// Shared contents that return to the thread's pool when the last handle goes.
#[derive(Clone, Debug)]
pub(crate) struct Pooled(Option<Arc<Contents>>);

impl Pooled {
    /// Contents left over from another stamp, for the caller to overwrite.
    #[inline]
    pub(crate) fn take() -> Self {
        let reused = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
        Self(Some(reused.unwrap_or_default()))
    }
}

impl Deref for Pooled {
    type Target = Contents;

    #[inline]
    fn deref(&self) -> &Contents {
        self.0.as_ref().expect("present until dropped")
    }
}

impl DerefMut for Pooled {
    /// Copies the contents first if they are shared.
    #[inline]
    fn deref_mut(&mut self) -> &mut Contents {
        Arc::make_mut(self.0.as_mut().expect("present until dropped"))
    }
}

impl Drop for Pooled {
    #[inline]
    fn drop(&mut self) {
        let Some(contents) = self
            .0
            .take()
            .filter(|it| it.is_unique() && it.envelope.capacity() <= MAX_POOLED_ENVELOPE)
        else {
            return;
        };
        // While the thread exits there is no pool, and the contents are simply freed.
        let _ = POOL.try_with(|pool| {
            let mut pool = pool.borrow_mut();
            if pool.len() < POOL_SIZE {
                pool.push(contents);
            }
        });
    }
}

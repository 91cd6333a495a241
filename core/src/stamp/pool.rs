//! What a stamp holds, in a buffer that is reused from one message to the next.

use std::cell::RefCell;

use once_cell::race::OnceBox;
use triomphe::Arc;

use super::error::StampError;
use super::layout::Layout;
use crate::clock::Clock;

const POOL_SIZE: usize = 32;
/// Larger buffers are freed, so that one huge stamp is not paid for by small ones ever after.
const MAX_POOLED_BYTES: usize = 8 * 1024;

thread_local! {
    static POOL: RefCell<Vec<Arc<Contents>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    /// Kept as it came, so that a relay passes on the sections that it doesn't know.
    pub(super) envelope: Vec<u8>,
    pub(super) layout: Layout,
    /// Filled only if the application asks for a clock.
    pub(super) unpacked: OnceBox<Unpacked>,
}

#[derive(Debug)]
pub(super) struct Unpacked {
    pub(super) clock: Clock,
    pub(super) basis: Option<Clock>,
}

/// Shared contents that return to the thread's pool when the last handle goes.
#[derive(Clone, Debug)]
pub(super) struct Pooled(Option<Arc<Contents>>);

impl Pooled {
    /// The contents of the envelope that `write` puts in an empty buffer.
    #[inline]
    pub(super) fn new(
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), StampError>,
    ) -> Result<Self, StampError> {
        let reused = POOL.try_with(|pool| pool.borrow_mut().pop());
        let mut pooled = Self(Some(reused.ok().flatten().unwrap_or_default()));
        let contents = pooled
            .0
            .as_mut()
            .and_then(Arc::get_mut)
            .expect("nobody else has it yet");
        contents.envelope.clear();
        if contents.unpacked.get().is_some() {
            contents.unpacked = OnceBox::new();
        }
        write(&mut contents.envelope)?;
        contents.layout.locate(&contents.envelope)?;
        Ok(pooled)
    }
}

impl std::ops::Deref for Pooled {
    type Target = Contents;

    #[inline]
    fn deref(&self) -> &Contents {
        self.0.as_ref().expect("present until dropped")
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let is_reusable =
            |it: &Arc<Contents>| it.is_unique() && it.envelope.capacity() <= MAX_POOLED_BYTES;
        let Some(contents) = self.0.take().filter(is_reusable) else {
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

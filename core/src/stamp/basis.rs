use serde::{Deserialize, Serialize};

use super::value::Stamp;
use crate::clock::Clock;

/// The messages that a write was derived from, with all that those were derived from.
///
/// The empty basis says that the write creates its key. See `Stamping::based_on`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Basis(pub(crate) Clock);

impl Basis {
    /// Adds a message.
    pub fn add(&mut self, stamp: &Stamp) {
        // A message passes on what it read rather than its whole clock. Otherwise an update that
        // it had lost would count as known to everything derived from it.
        self.0.join(&stamp.view().all_read());
        self.0.raise(stamp.view().event());
    }

    /// Adds all of another basis.
    pub fn join(&mut self, other: &Self) {
        self.0.join(&other.0);
    }
}

impl From<&Stamp> for Basis {
    fn from(stamp: &Stamp) -> Self {
        Self::from_iter([stamp])
    }
}

impl From<&Self> for Basis {
    fn from(basis: &Self) -> Self {
        basis.clone()
    }
}

impl<'a> FromIterator<&'a Stamp> for Basis {
    fn from_iter<I: IntoIterator<Item = &'a Stamp>>(stamps: I) -> Self {
        let mut basis = Self::default();
        stamps.into_iter().for_each(|stamp| basis.add(stamp));
        basis
    }
}

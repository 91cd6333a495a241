use serde::{Deserialize, Serialize};

use crate::{Causality, Clock, Stamp};

/// The messages that a write was derived from, with all that those were derived from.
///
/// The empty basis says that the write creates its key. See
/// [`Stamping::based_on`](crate::Stamping::based_on).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Basis(pub(crate) Clock);

impl Basis {
    /// Adds a message.
    pub fn add(&mut self, stamp: &Stamp) {
        Self::extend_clock(&mut self.0, stamp);
    }

    /// Adds all of another basis.
    pub fn join(&mut self, other: &Self) {
        self.0.join_if(&other.0, |_| true);
    }

    /// A message passes on its own basis rather than its clock. Otherwise an update that it had
    /// lost would count as known to everything derived from it.
    pub(crate) fn extend_clock(basis: &mut Clock, stamp: &Stamp) {
        basis.join_if(stamp.grounds(), |_| true);
        basis.raise(stamp.event());
    }
}

impl From<&Stamp> for Basis {
    fn from(stamp: &Stamp) -> Self {
        Self::from_iter([stamp])
    }
}

impl From<&Causality> for Basis {
    fn from(causality: &Causality) -> Self {
        causality.stamp().into_iter().collect()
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

use std::fmt;
use std::sync::Arc;

use antecede_core::detect::Route;

use super::causality::Causality;
use super::subscription::{Arrival, Subscription};
use crate::headers::Headers;

/// A [`Subscription`] with the function that the application gave to `key_by`, if it gave one.
///
/// `F` is `dyn Fn(&M) -> Option<String> + Send + Sync`, where `M` is the client's message.
pub struct KeyedSubscription<F: ?Sized> {
    subscription: Subscription,
    key_of: Option<Arc<F>>,
}

impl<F: ?Sized> KeyedSubscription<F> {
    /// Sets the function.
    pub fn key_by(&mut self, key_of: Arc<F>) {
        self.key_of = Some(key_of);
    }

    /// As [`Subscription::read`], with the key that the function names for `message`.
    pub fn read<M>(&self, message: &M, headers: &impl Headers, route: Route<'_>) -> Arrival
    where
        F: Fn(&M) -> Option<String>,
    {
        self.subscription
            .read(headers, route, || self.key_of.as_ref()?(message))
    }

    /// As [`Subscription::hand_over`].
    pub fn hand_over(&self, arrival: Arrival) -> Causality {
        self.subscription.hand_over(arrival)
    }
}

impl<F: ?Sized> From<Subscription> for KeyedSubscription<F> {
    fn from(subscription: Subscription) -> Self {
        Self {
            subscription,
            key_of: None,
        }
    }
}

impl<F: ?Sized> Clone for KeyedSubscription<F> {
    fn clone(&self) -> Self {
        Self {
            subscription: self.subscription.clone(),
            key_of: self.key_of.clone(),
        }
    }
}

impl<F: ?Sized> fmt::Debug for KeyedSubscription<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.subscription.fmt(f)
    }
}

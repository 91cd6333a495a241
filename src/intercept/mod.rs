//! The two interceptors, and what a transport gives them. See `docs/new-transport.md`.

mod causality;
mod gate;
mod handler;
mod keyed;
mod publication;
mod publisher;
mod stamping;
mod subscription;
mod transaction;

pub use self::causality::Causality;
pub use self::gate::Gate;
pub use self::handler::{Handler, Handling};
pub use self::keyed::KeyedSubscription;
pub use self::publication::{Attempt, Publication};
pub use self::publisher::Publisher;
pub use self::stamping::Stamping;
pub use self::subscription::{Arrival, Subscription};
pub use self::transaction::Transaction;

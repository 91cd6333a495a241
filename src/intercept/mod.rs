//! The two interceptors, and what a transport gives them. See `docs/new-transport.md`.

mod causality;
mod gate;
mod headers;
mod publication;
mod publisher;
mod route;
mod stamping;
mod subscription;
mod trace_parent;
mod transaction;

pub use self::causality::{Causality, Status};
pub use self::gate::Gate;
pub(crate) use self::gate::Gates;
pub use self::headers::{HEADER, Headers, HeadersMut};
pub(crate) use self::headers::{TRACEPARENT, TRACESTATE};
pub use self::publication::Publication;
pub use self::publisher::Publisher;
pub use self::route::Route;
pub use self::stamping::Stamping;
pub use self::subscription::{Arrival, Subscription};
pub use self::trace_parent::{ParseTraceParentError, TraceParent};
pub use self::transaction::Transaction;

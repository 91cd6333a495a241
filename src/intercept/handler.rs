//! Lets a publish find the delivery that it is made for, with no argument passed down.

use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use antecede_core::engine::Cause;

use crate::telemetry::{Carrier, ProcessSpan};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Begun>>> = const { RefCell::new(None) };
}

/// The work that is done for one delivery.
///
/// Every publish made inside it acts as if it were [`replying_to`](crate::Stamping::replying_to)
/// that delivery, on any client. That tells the node when the work began, so two handlers that
/// overlap on one key are found, even in one process.
///
/// ```
/// use antecede::{Handler, Node, Stamping, memory::Broker};
/// use futures_util::StreamExt;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let client = Broker::new().client(&Node::builder("orders").build()?);
/// let mut commands = client.subscribe("commands");
/// # client.publish("commands", "pay");
///
/// let command = commands.next().await.unwrap();
/// let handling = command.causality().handler().run(async move {
///     client.key("order-7").publish("orders", "paid");
///     // A new task inherits nothing, so it is given the handler.
///     tokio::spawn(Handler::current().run(async move {
///         client.key("invoice-7").publish("invoices", "issued");
///     }));
/// });
/// tokio::spawn(handling).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a handler does nothing until work is run in it"]
pub struct Handler(Option<Arc<Begun>>);

pub(super) struct Begun {
    pub(super) cause: Cause,
    span: ProcessSpan,
}

impl Handler {
    pub(super) fn new(cause: Cause, span: ProcessSpan) -> Self {
        Self(Some(Arc::new(Begun { cause, span })))
    }

    /// The handler that the caller is running in. Outside any, it is one that changes nothing.
    pub fn current() -> Self {
        // OpenTelemetry's context comes first: `run` sets both, so it is never the outer of the
        // two.
        let in_context = Carrier::current_value::<Self>();
        in_context
            .unwrap_or_else(|| Self(CURRENT.try_with(|it| it.borrow().clone()).ok().flatten()))
    }

    /// Runs a future in this handler. With telemetry, its spans also nest in the process span.
    pub fn run<F: IntoFuture>(self, work: F) -> Handling<F::IntoFuture> {
        Handling {
            carrier: self.carrier(),
            handler: self,
            work: work.into_future(),
        }
    }

    /// Runs a closure in this handler, for code that is not async.
    pub fn call<T>(&self, work: impl FnOnce() -> T) -> T {
        self.within(&self.carrier(), work)
    }

    /// Lets another task go on with work in the caller's handler and span.
    pub(super) fn carry_over<F>(work: F) -> Handling<F> {
        Handling {
            work,
            handler: Self::current(),
            carrier: Some(Carrier::current()),
        }
    }

    pub(super) fn into_begun(self) -> Option<Arc<Begun>> {
        self.0
    }

    fn carrier(&self) -> Option<Carrier> {
        self.0
            .as_ref()
            .map(|begun| Carrier::new(&begun.span, self.clone()))
    }

    fn within<T>(&self, carrier: &Option<Carrier>, work: impl FnOnce() -> T) -> T {
        let Some(carrier) = carrier else {
            return work();
        };
        let _outer = Restore(CURRENT.replace(self.0.clone()));
        carrier.within(work)
    }
}

/// Puts the outer handler back, after a panic too.
struct Restore(Option<Arc<Begun>>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

pin_project_lite::pin_project! {
    /// A future that runs in a [`Handler`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Handling<F> {
        #[pin]
        work: F,
        handler: Handler,
        carrier: Option<Carrier>,
    }
}

impl<F: Future> Future for Handling<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.handler.within(this.carrier, || this.work.poll(cx))
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handler")
            .field(&self.0.as_ref().map(|it| it.cause.event()))
            .finish()
    }
}

impl<F> fmt::Debug for Handling<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handling")
            .field("handler", &self.handler)
            .finish_non_exhaustive()
    }
}

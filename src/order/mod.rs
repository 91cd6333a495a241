//! Causal delivery.

mod scopes;
mod sequencer;
mod source;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;
use tokio::time::{Instant, Sleep};

pub(crate) use self::scopes::{MAX_SCOPES, Scopes};
use self::sequencer::{Parcel, Sequencer};
use self::source::{Input, Mapped};
pub use self::source::{Source, Taken};
use crate::label::{self, MAX_SCOPE};
use crate::{ConfigError, Node, Notice};

/// Messages taken in one poll before timers and other tasks get their turn.
const BATCH: usize = 1024;
/// Far above any useful hold, and low enough that adding it to an instant cannot overflow.
const MAX_HOLD: Duration = Duration::from_secs(365 * 86_400);

#[derive(Clone, Copy, Debug)]
struct Limits {
    time: Duration,
    count: usize,
    bytes: usize,
}

/// Which source has a message, and in which slot.
type Ticket = (usize, usize);

/// One stream over several consumers, in which no message of a scope comes before its causes.
///
/// Publishers join with [`Stamping::scope`](crate::Stamping::scope), and the sources must
/// together get all of the scope. A message whose causes are delivered waits for nothing. At a
/// bound, a held message is released with a `gap` finding; none is dropped. It is cancel safe, and
/// needs Tokio's timer.
///
/// ```
/// # use antecede::{Node, Ordered, Stamping, memory::Broker};
/// # use futures_util::StreamExt;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (broker, node) = (Broker::new(), Node::builder("audit").build()?);
/// # let (client, shop) = (broker.client(&node), broker.client(&Node::builder("shop").build()?));
/// let mut events = Ordered::new(&node, "checkout")
///     .source(client.subscribe("payments"))?
///     .source(client.subscribe("orders"))?;
///
/// shop.scope("checkout").publish("orders", "placed");
/// shop.scope("checkout").publish("payments", "paid");
/// assert_eq!(events.next().await.unwrap().payload, b"placed");
/// # Ok(()) }
/// ```
#[must_use = "streams do nothing unless polled"]
pub struct Ordered<'a, T> {
    node: Node,
    inputs: Vec<(Box<dyn Input<T> + 'a>, bool)>,
    next_input: usize,
    sequencer: Sequencer<Ticket>,
    timer: Option<Pin<Box<Sleep>>>,
    keep_alive_interval: Option<Duration>,
    keep_alive_due: Option<Instant>,
    /// What the node was last told: messages held, and whether the scope is partial.
    reported: (usize, bool),
}

impl<'a, T> Ordered<'a, T> {
    /// A stream of one scope, with no sources yet. They must all belong to `node`.
    pub fn new(node: &Node, scope: impl AsRef<str>) -> Self {
        let scope = label::bounded(scope.as_ref(), MAX_SCOPE).into_owned();
        Self {
            node: node.clone(),
            inputs: Vec::new(),
            next_input: 0,
            sequencer: Sequencer::new(scope, node.id(), node.now()),
            timer: None,
            keep_alive_interval: None,
            keep_alive_due: None,
            reported: (0, false),
        }
    }

    /// Adds a wrapped consumer.
    ///
    /// # Errors
    /// If holding its messages could lose them; the error names the setting to change.
    pub fn source(self, source: impl Source<Item = T> + 'a) -> Result<Self, ConfigError>
    where
        T: 'a,
    {
        self.source_with(source, std::convert::identity)
    }

    /// Adds a wrapped consumer whose items `map` turns into this stream's, to mix brokers.
    ///
    /// # Errors
    /// As for [`source`](Self::source).
    pub fn source_with<S: Source + 'a>(
        mut self,
        mut source: S,
        map: impl FnMut(S::Item) -> T + Send + 'a,
    ) -> Result<Self, ConfigError> {
        source.prepare_to_hold()?;
        self.keep_alive_interval = self
            .keep_alive_interval
            .into_iter()
            .chain(source.keep_alive_interval())
            .min();
        self.inputs.push((Box::new(Mapped::new(source, map)), true));
        Ok(self)
    }

    /// How long a message waits for its causes. The default is 5 seconds.
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.sequencer.limits.time = time.min(MAX_HOLD);
        self
    }

    /// How many messages may wait, and in how much memory. The defaults are 100,000 and 256 MiB.
    pub fn max_held(mut self, count: usize, bytes: usize) -> Self {
        (self.sequencer.limits.count, self.sequencer.limits.bytes) = (count, bytes);
        self
    }

    /// Whether the sources seem to get only part of the scope, so that nothing is waited for.
    /// [`Notice::PartialScope`] reports it too.
    pub fn is_partial(&self) -> bool {
        self.sequencer.is_partial
    }

    /// Takes from the next source that has something, in rotation.
    #[inline]
    fn poll_inputs(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<Ticket, T>>> {
        for _ in 0..self.inputs.len() {
            let at = self.next_input;
            self.next_input = if at + 1 < self.inputs.len() {
                at + 1
            } else {
                0
            };
            let (input, is_open @ true) = &mut self.inputs[at] else {
                continue;
            };
            match input.poll_take(cx) {
                Poll::Ready(Some(Taken::Message(slot, arrival))) => {
                    return Poll::Ready(Some(Taken::Message((at, slot), arrival)));
                }
                Poll::Ready(Some(Taken::Other(item))) => {
                    return Poll::Ready(Some(Taken::Other(item)));
                }
                Poll::Ready(None) => *is_open = false,
                Poll::Pending => {}
            }
        }
        if self.inputs.iter().any(|(_, is_open)| *is_open) {
            Poll::Pending
        } else {
            Poll::Ready(None)
        }
    }

    /// Feeds the sequencer until something is ready. Breaks with an item that needs no ordering.
    ///
    /// An overdue message first gets a look at what has already arrived: its cause may only have
    /// been waiting for a slow application.
    #[inline]
    fn fill(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let is_overdue = self
            .sequencer
            .deadline()
            .is_some_and(|due| due <= Instant::now());
        for _ in 0..BATCH {
            match std::task::ready!(self.poll_inputs(cx)) {
                Some(Taken::Message(ticket, arrival)) => self
                    .sequencer
                    .push(Parcel::new(arrival, ticket), Instant::now),
                Some(Taken::Other(item)) => return Poll::Ready(Some(item)),
                None => {
                    while self.sequencer.force_oldest(Instant::now()) {}
                    return Poll::Ready(None);
                }
            }
            if !is_overdue && !self.sequencer.ready.is_empty() {
                return Poll::Pending;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Releases what is due, and keeps the rest alive at its broker.
    fn tend(&mut self) {
        let now = Instant::now();
        self.sequencer.expire(now);
        let Some(interval) = self.keep_alive_interval else {
            return;
        };
        if *self.keep_alive_due.get_or_insert(now + interval) <= now {
            let ready = self.sequencer.ready.iter().map(|parcel| &parcel.ticket);
            for &(input, slot) in self.sequencer.held().chain(ready) {
                self.inputs[input].0.keep_alive(slot);
            }
            self.keep_alive_due = Some(now + interval);
        }
    }

    fn wake_when_due(&mut self, cx: &mut Context<'_>) {
        let Some(due) = self.sequencer.deadline() else {
            return;
        };
        let due = self
            .keep_alive_due
            .map_or(due, |keep_alive| keep_alive.min(due));
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
        if timer.deadline() != due {
            timer.as_mut().reset(due);
        }
        if timer.as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    #[inline]
    fn report(&mut self) {
        let (held, is_partial) = (self.sequencer.held().len(), self.sequencer.is_partial);
        if (held, is_partial) == self.reported && self.sequencer.released_when_full == 0 {
            return;
        }
        let (held_before, was_partial) = std::mem::replace(&mut self.reported, (held, is_partial));
        let mut state = self.node.lock();
        state.stats.held = state.stats.held + held as u64 - held_before as u64;
        state.stats.released_when_full += std::mem::take(&mut self.sequencer.released_when_full);
        if is_partial && !was_partial {
            state.notices.push(Notice::PartialScope {
                scope: self.sequencer.scope.clone(),
            });
        }
        self.node.unlock(state);
    }
}

impl<T> Stream for Ordered<'_, T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let this = self.get_mut();
        loop {
            if this.sequencer.ready.is_empty() {
                let filled = this.fill(cx);
                if this.sequencer.held().len() > 0 {
                    this.tend();
                }
                this.report();
                match filled {
                    Poll::Ready(Some(_)) => return filled,
                    _ if this.sequencer.ready.is_empty() => {
                        this.wake_when_due(cx);
                        return filled;
                    }
                    _ => {}
                }
            }
            let Some(parcel) = this.sequencer.ready.pop_front() else {
                continue;
            };
            let mut is_held = |it: &Parcel<Ticket>| {
                this.inputs[it.ticket.0]
                    .0
                    .still_holds(it.ticket.1, &it.arrival)
            };
            if is_held(&parcel) {
                let (input, slot) = parcel.ticket;
                return Poll::Ready(Some(this.inputs[input].0.hand_over(slot, parcel.arrival)));
            }
            this.sequencer.purge(&parcel, is_held, Instant::now());
        }
    }
}

impl<T> Drop for Ordered<'_, T> {
    fn drop(&mut self) {
        self.node.lock().stats.held -= self.reported.0 as u64;
    }
}

impl<T> fmt::Debug for Ordered<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ordered")
            .field("scope", &self.sequencer.scope)
            .field("held", &self.sequencer.held().len())
            .finish_non_exhaustive()
    }
}

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use antecede_core::engine::{Count, Notice};
use antecede_core::order::{Sequenced, Sequencer, Wait};
use antecede_core::stamp::Stamp;
use antecede_core::stamp::text::ScopeName;
use futures_core::Stream;
use tokio::time::{Instant, Sleep};

use super::source::{Input, Mapped, Source, Taken};
use crate::error::ConfigError;
use crate::intercept::Arrival;
use crate::node::Node;

/// Messages taken in one poll before timers and other tasks get their turn.
const BATCH: usize = 1024;
/// Far above any useful hold, and low enough that adding it to an instant cannot overflow.
const MAX_HOLD: Duration = Duration::from_secs(365 * 86_400);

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
    feeds: Vec<Feed<'a, T>>,
    next_feed: usize,
    sequencer: Sequencer<Ticket>,
    /// The sequencer's moments count from here.
    origin: Instant,
    timer: Option<Pin<Box<Sleep>>>,
    keep_alive_interval: Option<Duration>,
    keep_alive_due: Option<Instant>,
    reported: Figures,
}

struct Feed<'a, T> {
    input: Box<dyn Input<T> + 'a>,
    has_ended: bool,
}

/// A message in the sequencer. The client's own form of it stays with its source.
struct Ticket {
    feed: usize,
    slot: usize,
    arrival: Arrival,
}

impl Sequenced for Ticket {
    fn stamp(&self) -> Option<&Stamp> {
        self.arrival.stamp()
    }

    fn body_size(&self) -> usize {
        self.arrival.passage.body_size
    }

    fn wait(&mut self) -> &mut Wait {
        &mut self.arrival.wait
    }
}

/// What the node is told of the sequencer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Figures {
    held: i64,
    released_when_full: u64,
    is_partial: bool,
}

/// Why the sources are no longer being read.
enum Filled<T> {
    /// One gave an item that needs no ordering.
    Unordered(T),
    /// A message is ready, or none of them has anything now.
    Paused,
    /// All of them have ended.
    Ended,
}

impl<'a, T> Ordered<'a, T> {
    /// A stream of one scope, with no sources yet. They must all belong to `node`.
    pub fn new(node: &Node, scope: impl AsRef<str>) -> Self {
        Self {
            node: node.clone(),
            feeds: Vec::new(),
            next_feed: 0,
            sequencer: Sequencer::new(ScopeName::new(scope.as_ref()), node.id(), node.now()),
            origin: Instant::now(),
            timer: None,
            keep_alive_interval: None,
            keep_alive_due: None,
            reported: Figures::default(),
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
        self.feeds.push(Feed {
            input: Box::new(Mapped::new(source, map)),
            has_ended: false,
        });
        Ok(self)
    }

    /// How long a message waits for its causes. The default is 5 seconds.
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.sequencer.limits().wait = time.min(MAX_HOLD);
        self
    }

    /// How many messages may wait, and in how much memory. The defaults are 100,000 and 256 MiB.
    pub fn max_held(mut self, count: usize, bytes: usize) -> Self {
        self.sequencer.limits().count = count;
        self.sequencer.limits().bytes = bytes;
        self
    }

    /// Whether the sources seem to get only part of the scope, so that nothing is waited for.
    /// [`Notice::PartialScope`] reports it too.
    pub fn is_partial(&self) -> bool {
        self.sequencer.is_partial()
    }

    /// Gives the sequencer one message from the next source that has any, in rotation. If it
    /// cannot, it says why.
    fn take_one(&mut self, cx: &mut Context<'_>) -> Result<(), Filled<T>> {
        for _ in 0..self.feeds.len() {
            let feed = self.next_feed;
            self.next_feed = if feed + 1 < self.feeds.len() {
                feed + 1
            } else {
                0
            };
            if self.feeds[feed].has_ended {
                continue;
            }
            match self.feeds[feed].input.poll_take(cx) {
                Poll::Ready(Some(Taken::Message(slot, arrival))) => {
                    self.sequencer.push(
                        Ticket {
                            feed,
                            slot,
                            arrival,
                        },
                        || self.origin.elapsed(),
                    );
                    return Ok(());
                }
                Poll::Ready(Some(Taken::Other(item))) => return Err(Filled::Unordered(item)),
                Poll::Ready(None) => self.feeds[feed].has_ended = true,
                Poll::Pending => {}
            }
        }
        if !self.feeds.iter().all(|feed| feed.has_ended) {
            return Err(Filled::Paused);
        }
        self.sequencer.flush(self.origin.elapsed());
        Err(Filled::Ended)
    }

    /// Feeds the sequencer until something is ready.
    ///
    /// An overdue message first gets a look at all that has already arrived: its cause may only
    /// have been waiting for a slow application.
    fn fill(&mut self, cx: &mut Context<'_>) -> Filled<T> {
        let is_overdue = self
            .sequencer
            .deadline()
            .is_some_and(|due| due <= self.origin.elapsed());
        for _ in 0..BATCH {
            if let Err(filled) = self.take_one(cx) {
                return filled;
            }
            if !is_overdue && self.has_ready() {
                return Filled::Paused;
            }
        }
        cx.waker().wake_by_ref();
        Filled::Paused
    }

    fn has_ready(&self) -> bool {
        self.sequencer.ready().len() > 0
    }

    /// Releases what is due, and keeps the rest alive at its broker.
    fn tend(&mut self) {
        let now = Instant::now();
        self.sequencer.expire(now - self.origin);
        let Some(interval) = self.keep_alive_interval else {
            return;
        };
        if *self.keep_alive_due.get_or_insert(now + interval) <= now {
            for ticket in self.sequencer.held().chain(self.sequencer.ready()) {
                self.feeds[ticket.feed].input.keep_alive(ticket.slot);
            }
            self.keep_alive_due = Some(now + interval);
        }
    }

    fn wake_when_due(&mut self, cx: &mut Context<'_>) {
        let Some(due) = self.sequencer.deadline().map(|due| self.origin + due) else {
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

    fn report(&mut self) {
        let now = Figures {
            held: self.sequencer.held().len() as i64,
            released_when_full: self.sequencer.released_when_full(),
            is_partial: self.sequencer.is_partial(),
        };
        let before = std::mem::replace(&mut self.reported, now);
        if now.held != before.held {
            self.node.count(Count::Held(now.held - before.held));
        }
        if now.released_when_full > before.released_when_full {
            let released = now.released_when_full - before.released_when_full;
            self.node.count(Count::ReleasedWhenFull(released));
        }
        if now.is_partial && !before.is_partial {
            let notice = Notice::PartialScope {
                scope: self.sequencer.scope().to_owned(),
            };
            self.node.report_notices(vec![notice]);
        }
    }
}

impl<T> Stream for Ordered<'_, T> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let this = self.get_mut();
        loop {
            if let Some(parcel) = this.sequencer.pop() {
                let mut is_kept =
                    |it: &Ticket| this.feeds[it.feed].input.still_holds(it.slot, &it.arrival);
                if is_kept(&parcel.item) {
                    let Ticket {
                        feed,
                        slot,
                        arrival,
                    } = parcel.item;
                    return Poll::Ready(Some(this.feeds[feed].input.hand_over(slot, arrival)));
                }
                this.sequencer
                    .purge(&parcel, is_kept, this.origin.elapsed());
                continue;
            }

            let filled = this.fill(cx);
            if this.sequencer.held().len() > 0 {
                this.tend();
            }
            this.report();
            match filled {
                Filled::Unordered(item) => return Poll::Ready(Some(item)),
                _ if this.has_ready() => {}
                Filled::Ended => return Poll::Ready(None),
                Filled::Paused => {
                    this.wake_when_due(cx);
                    return Poll::Pending;
                }
            }
        }
    }
}

impl<T> Drop for Ordered<'_, T> {
    fn drop(&mut self) {
        self.node.count(Count::Held(-self.reported.held));
    }
}

impl<T> fmt::Debug for Ordered<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ordered")
            .field("scope", &self.sequencer.scope())
            .field("held", &self.sequencer.held().len())
            .finish_non_exhaustive()
    }
}

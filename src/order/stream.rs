use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use antecede_core::engine::{Count, Notice};
use antecede_core::order::Sequencer;
use antecede_core::stamp::text::ScopeName;
use futures_core::Stream;
use tokio::time::{Instant, Sleep};

use super::feeds::{Feeds, Stop, Ticket};
use super::source::{Mapped, Source};
use crate::error::ConfigError;
use crate::node::Node;

/// Messages taken in one poll before timers and other tasks get their turn.
const BATCH: usize = 1024;
/// A consumer is polled this often even while others are ready, or it could lose its place in a
/// group.
const POLL_INTERVAL: Duration = Duration::from_secs(10);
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
    feeds: Feeds<'a, T>,
    sequencer: Sequencer<Ticket>,
    /// The sequencer's moments count from here.
    origin: Instant,
    /// When the sources were last polled for no other reason than that.
    polled: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    keep_alive_interval: Option<Duration>,
    keep_alive_due: Option<Instant>,
    reported: Figures,
}

/// What the node is told of the sequencer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Figures {
    held: i64,
    released_when_full: u64,
    is_partial: bool,
}

impl<'a, T> Ordered<'a, T> {
    /// A stream of one scope, with no sources yet. They must all belong to `node`.
    pub fn new(node: &Node, scope: impl AsRef<str>) -> Self {
        Self {
            node: node.clone(),
            feeds: Feeds::new(),
            sequencer: Sequencer::new(ScopeName::new(scope.as_ref()), node.id(), node.now()),
            origin: Instant::now(),
            polled: Duration::ZERO,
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
        self.feeds.add(Mapped::new(source, map));
        Ok(self)
    }

    /// How long a message waits for its causes. The default is 5 seconds. Time that the consumer
    /// spends on a backlog does not count.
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

    /// Feeds the sequencer until a message is ready, and releases what is due. `None` if the
    /// sources may have more.
    fn fill(&mut self, cx: &mut Context<'_>) -> Option<Stop<T>> {
        let origin = self.origin;
        let now = move || origin.elapsed();
        // An overdue message first gets a look at all that has arrived, which may hold its cause.
        let is_overdue = self.sequencer.deadline().is_some_and(|due| due <= now());
        if is_overdue {
            self.feeds.resume();
        }
        let mut must_poll = self.has_ready() && self.polled + POLL_INTERVAL <= now();
        if must_poll {
            self.polled = now();
        }
        self.sequencer.set_own(self.node.id());
        let mut stop = None;
        for _ in 0..BATCH {
            let reads_ahead = is_overdue && self.sequencer.can_read_ahead();
            if self.has_ready() && !reads_ahead && !std::mem::take(&mut must_poll) {
                break;
            }
            match self.feeds.take(cx) {
                Ok(ticket) => {
                    if let Some(ahead) = self.sequencer.push(ticket, now) {
                        self.feeds.pause_behind(ahead);
                    }
                }
                Err(reason) => {
                    stop = Some(reason);
                    break;
                }
            }
        }
        if matches!(stop, Some(Stop::Ended)) {
            self.sequencer.flush(now());
        } else if is_overdue && (stop.is_some() || !self.sequencer.can_read_ahead()) {
            self.sequencer.expire(now());
        }
        stop
    }

    /// The next ready message that its broker has not taken back.
    fn hand_over(&mut self) -> Option<T> {
        let now = || self.origin.elapsed();
        while let Some(mut parcel) = self.sequencer.pop(now) {
            self.feeds.note_if_passed(&mut parcel.item);
            if !self.feeds.keeps(&parcel.item) {
                self.sequencer
                    .purge(parcel, |it| self.feeds.keeps(it), now());
            } else if let Some(item) = self.feeds.hand_over(parcel.item) {
                return Some(item);
            }
        }
        None
    }

    fn has_ready(&self) -> bool {
        self.sequencer.ready().len() > 0
    }

    /// Tells the brokers that the messages here are still wanted.
    fn keep_alive(&mut self) {
        let is_keeping = self.has_ready() || self.sequencer.held().len() > 0;
        let Some(interval) = self.keep_alive_interval.filter(|_| is_keeping) else {
            self.keep_alive_due = None;
            return;
        };
        let now = Instant::now();
        if *self.keep_alive_due.get_or_insert(now + interval) <= now {
            for ticket in self.sequencer.held().chain(self.sequencer.ready()) {
                self.feeds.keep_alive(ticket);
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
            this.sequencer.resume(|| this.origin.elapsed());
            let stop = match this.fill(cx) {
                Some(Stop::Unordered(item)) => return Poll::Ready(Some(item)),
                stop => stop,
            };
            let had_ready = this.has_ready();
            let item = this.hand_over();
            this.keep_alive();
            this.report();
            match stop {
                _ if item.is_some() => return Poll::Ready(item),
                // All that was ready was dropped, which may have let a paused source go on.
                _ if had_ready => continue,
                Some(Stop::Ended) => return Poll::Ready(None),
                Some(_) => this.wake_when_due(cx),
                None => cx.waker().wake_by_ref(),
            }
            return Poll::Pending;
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

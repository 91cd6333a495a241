//! A log like Kafka's and a queue like RabbitMQ's, with the least that an adapter adds.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Duration;

use antecede::memory::HeaderMap;
use antecede::transport::{
    Arrival, Claim, Commit, Custody, HEADER, Partition, Route, Source, Subscription, Taken,
};
use antecede::{ConfigError, Node, Ordered, Stamp};

use crate::story::{self, Broker, Client, Finish, Finished, Got, LANES, Messages};

pub(crate) type Logs = Simulated<Log>;
pub(crate) type Queues = Simulated<Queue>;

/// One lane: the broker's side of it, and the client's.
pub(crate) trait Lane: Default + Send + 'static {
    const IS_EXACT_IN_TRANSACTIONS: bool;

    fn push(&mut self, number: usize);
    /// A message's number and place, and its claim unless the application has had it.
    fn take(&mut self) -> Option<(usize, u64, Option<Claim>)>;
    fn holds(&self, claim: Claim) -> bool;
    fn hand_over(&mut self, claim: Claim, place: u64);
    fn give_back(&mut self, claim: Claim, place: u64);
    fn finish(&mut self, place: u64, how: Finish, is_transactional: bool);
    fn abort(&mut self) -> Finished;
    fn start_over(&mut self);
    /// Returns whether the application is told.
    fn rebalance(&mut self) -> bool;
    fn crash(&mut self);
    fn is_settled(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct Log {
    /// Each record is followed by a transaction marker, so offsets are even.
    records: Vec<usize>,
    committed: Commit,
    cursor: u64,
    partition: Partition,
}

impl Lane for Log {
    const IS_EXACT_IN_TRANSACTIONS: bool = true;

    fn push(&mut self, number: usize) {
        self.records.push(number);
    }

    fn take(&mut self) -> Option<(usize, u64, Option<Claim>)> {
        let offset = self.cursor.next_multiple_of(2);
        let number = *self.records.get(offset as usize / 2)?;
        self.cursor = offset + 2;
        if self.partition.starts_at(offset) {
            self.partition.start(offset, &self.committed.ahead);
        }
        Some((number, offset, self.partition.take(offset)))
    }

    fn holds(&self, claim: Claim) -> bool {
        self.partition.holds(claim)
    }

    fn hand_over(&mut self, claim: Claim, _: u64) {
        self.partition.hand_over(claim);
    }

    fn give_back(&mut self, claim: Claim, offset: u64) {
        if self.partition.give_back(claim) {
            self.cursor = offset;
        }
    }

    fn finish(&mut self, offset: u64, how: Finish, is_transactional: bool) {
        self.committed = match how.way % 3 {
            0 if how.is_all => {
                let position = self.partition.position(Some(self.cursor));
                self.partition.commit(position.unwrap())
            }
            1 => self.partition.commit((offset + 1).into()),
            _ => self.partition.commit_message(offset),
        };
        self.committed.ahead.retain(|_| is_transactional);
    }

    fn abort(&mut self) -> Finished {
        self.start_over();
        Finished::Aborted
    }

    fn start_over(&mut self) {
        let position = self.committed.position;
        self.cursor = self.partition.rewind(position).unwrap_or(position);
    }

    fn rebalance(&mut self) -> bool {
        self.cursor = self.committed.position;
        false
    }

    fn crash(&mut self) {
        (self.cursor, self.partition) = (self.committed.position, Partition::default());
    }

    fn is_settled(&self) -> bool {
        self.committed.position + 1 >= 2 * self.records.len() as u64
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    ready: Vec<usize>,
    unacked: BTreeMap<u64, usize>,
    last_tag: u64,
    returned: BTreeSet<u64>,
    custody: Custody,
}

impl Lane for Queue {
    const IS_EXACT_IN_TRANSACTIONS: bool = false;

    fn push(&mut self, number: usize) {
        self.ready.push(number);
    }

    fn take(&mut self) -> Option<(usize, u64, Option<Claim>)> {
        self.returned.retain(|&tag| self.custody.is_returned(tag));
        let tag = self.returned.pop_first().or_else(|| {
            let number = (!self.ready.is_empty()).then(|| self.ready.remove(0))?;
            self.last_tag += 1;
            self.unacked.insert(self.last_tag, number);
            Some(self.last_tag)
        })?;
        Some((self.unacked[&tag], tag, Some(self.custody.take(tag))))
    }

    fn holds(&self, claim: Claim) -> bool {
        self.custody.holds(claim)
    }

    fn hand_over(&mut self, _: Claim, tag: u64) {
        self.custody.hand_over(tag, ());
    }

    fn give_back(&mut self, claim: Claim, tag: u64) {
        if self.custody.give_back(claim) {
            self.returned.insert(tag);
        }
    }

    fn finish(&mut self, tag: u64, how: Finish, _: bool) {
        self.custody.begin();
        let finished = self.custody.finish_through(tag);
        if how.aborts {
            return self.custody.roll_back();
        }
        for (tag, ()) in finished {
            self.unacked.remove(&tag).expect("an unknown tag");
        }
    }

    fn abort(&mut self) -> Finished {
        Finished::RolledBack
    }

    fn start_over(&mut self) {
        self.custody.void();
        let unacked = std::mem::take(&mut self.unacked);
        self.ready.splice(..0, unacked.into_values());
    }

    fn rebalance(&mut self) -> bool {
        self.start_over();
        true
    }

    fn crash(&mut self) {
        self.start_over();
    }

    fn is_settled(&self) -> bool {
        self.ready.is_empty() && self.unacked.is_empty()
    }
}

#[derive(Default)]
struct State<L> {
    lanes: [L; LANES],
    stamps: BTreeMap<usize, String>,
    /// How often the application has been told to forget what it has.
    epoch: usize,
}

pub(crate) struct Simulated<L> {
    state: Arc<Mutex<State<L>>>,
    is_transactional: bool,
}

impl<L> Simulated<L> {
    fn state(&self) -> MutexGuard<'_, State<L>> {
        self.state.lock().unwrap()
    }
}

impl<L: Lane> Broker for Simulated<L> {
    type Client<'a> = (&'a Self, Node);

    async fn create(is_transactional: bool) -> Self {
        Self {
            state: Arc::default(),
            is_transactional,
        }
    }

    async fn publish(&self, lane: usize, stamp: &Stamp, number: usize) {
        let mut state = self.state();
        state.stamps.insert(number, stamp.to_string());
        state.lanes[lane].push(number);
    }

    async fn connect(&self, node: &Node) -> Self::Client<'_> {
        (self, node.clone())
    }

    async fn is_settled(&self) -> bool {
        self.state().lanes.iter().all(L::is_settled)
    }

    fn is_exactly_once(&self) -> bool {
        self.is_transactional && L::IS_EXACT_IN_TRANSACTIONS
    }
}

impl<L: Lane> Client for (&Simulated<L>, Node) {
    async fn stream(&self, order: Option<Ordered<'static, Option<Got>>>) -> Messages<'_> {
        let reader = |lane| Reader {
            state: self.0.state.clone(),
            lane,
            subscription: Subscription::new(&self.1, "simulated"),
        };
        story::read(order, (0..LANES).map(reader), Some)
    }

    async fn finish(&self, done: &[Got], how: Finish) -> Finished {
        let (is_transactional, aborts) = (self.0.is_transactional, how.aborts);
        let how = Finish {
            aborts: aborts && is_transactional,
            ..how
        };
        let mut finished = Finished::Yes;
        for (at, lane) in self.0.state().lanes.iter_mut().enumerate() {
            let last = done.iter().rfind(|got| got.lane == at);
            if let Some(last) = last.filter(|_| !(how.aborts && L::IS_EXACT_IN_TRANSACTIONS)) {
                lane.finish(last.place, how, is_transactional);
            }
            if how.aborts {
                finished = lane.abort();
            }
        }
        finished
    }

    async fn start_over(&self) {
        self.0.state().lanes.iter_mut().for_each(L::start_over);
    }

    async fn set_rival(&self, _: bool) {
        let mut state = self.0.state();
        // An application with transactions starts over when it loses its partitions.
        let rebalance = |lane: &mut L| match self.0.is_transactional {
            true => (lane.start_over(), true).1,
            false => lane.rebalance(),
        };
        let is_told = state.lanes.each_mut().map(rebalance).contains(&true);
        state.epoch += usize::from(is_told);
    }

    fn is_void(&self, got: &Got) -> bool {
        got.receipt != self.0.state().epoch.to_string()
    }

    async fn crash(self) {
        self.0.state().lanes.iter_mut().for_each(L::crash);
    }
}

struct Reader<L> {
    state: Arc<Mutex<State<L>>>,
    lane: usize,
    subscription: Subscription,
}

impl<L> Reader<L> {
    fn with<T>(&self, work: impl FnOnce(&mut L) -> T) -> T {
        work(&mut self.state.lock().unwrap().lanes[self.lane])
    }
}

/// The story polls again after each of its steps, so nothing needs waking.
impl<L: Lane> Source for Reader<L> {
    type Raw = (usize, u64, Option<Claim>);
    type Item = Got;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        Ok(())
    }

    fn poll_take(&mut self, _: &mut Context<'_>) -> Poll<Option<Taken<Self::Raw, Got>>> {
        let Some(raw @ (number, _, claim)) = self.with(L::take) else {
            return Poll::Pending;
        };
        let stamp = self.state.lock().unwrap().stamps[&number].clone();
        let headers = HeaderMap::from([(HEADER.to_owned(), stamp.into())]);
        let mut arrival = self.subscription.read(&headers, Route::new("t"), || None);
        if claim.is_none() {
            arrival.mark_finished();
        }
        Poll::Ready(Some(Taken::Message(raw, arrival)))
    }

    fn still_holds(&mut self, (.., claim): &Self::Raw, _: &Arrival) -> bool {
        claim.is_none_or(|claim| self.with(|lane| lane.holds(claim)))
    }

    fn hand_over(&mut self, (number, place, claim): Self::Raw, arrival: Arrival) -> Got {
        self.with(|lane| lane.hand_over(claim.unwrap(), place));
        let causality = self.subscription.hand_over(arrival);
        let mut got = Got::new(number.to_string().as_bytes(), &causality, self.lane, place);
        got.receipt = self.state.lock().unwrap().epoch.to_string();
        got
    }

    fn give_back(&mut self, (_, place, claim): Self::Raw) {
        claim.inspect(|&claim| self.with(|lane| lane.give_back(claim, place)));
    }

    fn pause_behind(&mut self, _: &Self::Raw) -> bool {
        true
    }

    fn keep_alive_interval(&self) -> Option<Duration> {
        None
    }

    fn keep_alive(&self, _: &Self::Raw) {}
}

impl<L: Lane> futures_util::Stream for Reader<L> {
    type Item = Got;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Got>> {
        while let Poll::Ready(Some(Taken::Message(raw, arrival))) = self.poll_take(cx) {
            if raw.2.is_some() {
                return Poll::Ready(Some(self.hand_over(raw, arrival)));
            }
        }
        Poll::Pending
    }
}

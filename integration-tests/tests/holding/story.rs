//! An application that reads two lanes in order, the steps that befall it, and what must hold.
//!
//! It is judged by plain sets of what each message follows, and of what it has finished.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, SystemTime};

use antecede::transport::Source;
use antecede::{Causality, EventId, FindingKind, Node, Ordered, Stamp, Stamping};
use antecede_integration_tests::node;
use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::stream::{LocalBoxStream, select};
use tokio::time::{Instant, timeout};

pub(crate) const LANES: usize = 2;
const BODY: usize = 40;
/// The body, and a last message for each lane.
const MESSAGES: usize = BODY + LANES;
const STEPS: usize = 70;
const MAX_WAIT: Duration = Duration::from_millis(250);
const GLANCE: Duration = Duration::from_millis(30);

pub(crate) trait Broker: Sized {
    type Client<'a>: Client
    where
        Self: 'a;

    async fn create(is_transactional: bool) -> Self;
    async fn publish(&self, lane: usize, stamp: &Stamp, number: usize);
    async fn connect(&self, node: &Node) -> Self::Client<'_>;
    /// Whether it knows every message to be finished.
    async fn is_settled(&self) -> bool;
    /// Whether no message may be finished twice.
    fn is_exactly_once(&self) -> bool {
        false
    }
}

/// One life of the consumer.
pub(crate) trait Client {
    async fn stream(&self, order: Option<Ordered<'static, Option<Got>>>) -> Messages<'_>;
    /// Settles these, which are the oldest that the application has, as sweepingly as it can.
    async fn finish(&self, done: &[Got], how: Finish) -> Finished;
    /// A seek, or a recover. The application forgets what it has.
    async fn start_over(&self);
    /// Another member of the group comes, or goes.
    async fn set_rival(&self, _: bool) {}
    /// Whether the application has been told to forget this message.
    fn is_void(&self, _: &Got) -> bool {
        false
    }
    /// Ends with no word about any message.
    async fn crash(self);
}

pub(crate) type Messages<'a> = LocalBoxStream<'a, Option<Got>>;

/// Adds sources to an ordered stream, or else reads them plainly.
pub(crate) fn read<'a, S, T>(
    order: Option<Ordered<'static, Option<Got>>>,
    sources: impl IntoIterator<Item = S>,
    convert: impl Fn(T) -> Option<Got> + Clone + Send + 'a,
) -> Messages<'a>
where
    S: Source<Item = T> + futures_util::Stream<Item = T> + Unpin + 'a,
{
    if order.is_none() {
        let plain = sources
            .into_iter()
            .map(|it| it.map(convert.clone()).boxed_local());
        return plain.reduce(|a, b| select(a, b).boxed_local()).unwrap();
    }
    let add = |all: Ordered<'a, _>, one| all.source_with(one, convert.clone()).unwrap();
    sources.into_iter().fold(order.unwrap(), add).boxed_local()
}

#[derive(Clone, Debug)]
pub(crate) struct Got {
    pub(crate) number: usize,
    pub(crate) lane: usize,
    /// Its offset, or its delivery tag.
    pub(crate) place: u64,
    /// Whatever else the broker needs.
    pub(crate) receipt: String,
    missing: Vec<EventId>,
}

impl Got {
    pub(crate) fn new(payload: &[u8], causality: &Causality, lane: usize, place: u64) -> Self {
        let gap = causality.finding(FindingKind::Gap);
        Self {
            number: str::from_utf8(payload).unwrap().parse().unwrap(),
            lane,
            place,
            receipt: String::new(),
            missing: gap.map_or(Vec::new(), |gap| gap.missing().to_vec()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Finish {
    /// Whether they are all that the application has.
    pub(crate) is_all: bool,
    /// Picks among the broker's ways to settle.
    pub(crate) way: u8,
    pub(crate) aborts: bool,
}

pub(crate) enum Finished {
    Yes,
    /// The application still has them.
    RolledBack,
    /// It has started over.
    Aborted,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Publish(usize),
    Read(usize, Duration),
    Finish(usize, Finish),
    StartOver,
    Rival(bool),
    /// The next stream is ordered, or not.
    DropStream(bool),
    Crash,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) deliveries: usize,
    /// First deliveries that came after a cause which was published later.
    pub(crate) reordered: usize,
    pub(crate) gaps: usize,
    pub(crate) repeats: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.deliveries += other.deliveries;
        self.reordered += other.reordered;
        self.gaps += other.gaps;
        self.repeats += other.repeats;
    }
}

struct Message {
    stamp: Stamp,
    lane: usize,
    past: BTreeSet<usize>,
}

pub(crate) struct Plot {
    seed: u64,
    messages: Vec<Message>,
    /// In the order of publishing.
    outbox: Vec<usize>,
    published: usize,
    steps: VecDeque<Step>,
    /// What the application has and has not finished, in the order in which it came.
    in_hand: Vec<Got>,
    seen: BTreeSet<usize>,
    finished: BTreeSet<usize>,
    /// What a gap has named, to the present stream.
    excused: Vec<EventId>,
    tally: Tally,
    journal: Vec<String>,
}

impl Plot {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let agents = [(); 3].map(|()| node("agent").publisher().scope("s"));
        let (mut known, mut messages) = (vec![BTreeSet::new(); 3], Vec::new());
        for number in 0..MESSAGES {
            let (sender, hearer) = (random.usize(..3), random.usize(..3));
            let (stamp, past) = (agents[sender].stamp(), known[sender].clone());
            known[sender].insert(number);
            if random.u8(..4) == 0 {
                agents[hearer].node().merge(&stamp).unwrap();
                known[hearer] = &known[hearer] | &known[sender];
            }
            let lane = number.checked_sub(BODY).unwrap_or(random.usize(..LANES));
            messages.push(Message { stamp, lane, past });
        }
        let mut outbox: Vec<_> = (0..MESSAGES).collect();
        outbox[..BODY]
            .chunks_mut(8)
            .for_each(|it| random.shuffle(it));
        let step = |_| match random.u8(..100) {
            0..25 => Step::Publish(random.usize(1..5)),
            25..55 => Step::Read(random.usize(1..6), GLANCE),
            55..59 => Step::Read(1, 2 * MAX_WAIT),
            59..82 => {
                let (way, aborts) = (random.u8(..), random.u8(..4) == 0);
                let is_all = false;
                Step::Finish(
                    random.usize(1..6),
                    Finish {
                        is_all,
                        way,
                        aborts,
                    },
                )
            }
            82..87 => Step::StartOver,
            87..92 => Step::Rival(random.bool()),
            92..97 => Step::DropStream(random.u8(..4) > 0),
            _ => Step::Crash,
        };
        Self {
            seed,
            messages,
            outbox,
            published: 0,
            steps: (0..STEPS).map(step).collect(),
            in_hand: Vec::new(),
            seen: BTreeSet::new(),
            finished: BTreeSet::new(),
            excused: Vec::new(),
            tally: Tally::default(),
            journal: Vec::new(),
        }
    }

    pub(crate) async fn run(mut self, broker: &impl Broker) -> Tally {
        // Its clock stands before every message, so none counts as older than a stream.
        let began = SystemTime::now() - Duration::from_secs(30);
        loop {
            let consumer = Node::builder("app").time(move || began).build().unwrap();
            let client = broker.connect(&consumer).await;
            let has_ended = self.live(broker, &client, &consumer).await;
            client.crash().await;
            self.in_hand.clear();
            if has_ended {
                return self.tally;
            }
        }
    }

    /// False on a crash.
    async fn live(&mut self, broker: &impl Broker, client: &impl Client, node: &Node) -> bool {
        let open = |is_ordered: bool| {
            client.stream(is_ordered.then(|| Ordered::new(node, "s").max_wait(MAX_WAIT)))
        };
        let (mut stream, mut is_ordered) = (open(true).await, true);
        self.excused.clear();
        while let Some(step) = self.steps.pop_front() {
            self.journal.push(format!("{step:?}"));
            match step {
                Step::Publish(count) => {
                    self.publish(broker, count.min(BODY - self.published)).await
                }
                Step::Read(count, patience) => {
                    for _ in 0..count {
                        if !self.read(&mut stream, is_ordered, patience).await {
                            break;
                        }
                    }
                }
                Step::Finish(count, how) => self.finish(broker, client, count, how).await,
                Step::StartOver => {
                    client.start_over().await;
                    self.in_hand.clear();
                }
                Step::Rival(is_there) => client.set_rival(is_there).await,
                Step::DropStream(is_next_ordered) => {
                    drop(stream);
                    (stream, is_ordered) = (open(is_next_ordered).await, is_next_ordered);
                    self.excused.clear();
                }
                Step::Crash => {
                    return false;
                }
            }
        }

        client.set_rival(false).await;
        self.publish(broker, BODY - self.published).await;
        let deadline = Instant::now() + Duration::from_secs(40);
        while self.finished.len() < MESSAGES || !broker.is_settled().await {
            let is_lost = |number: &usize| !self.finished.contains(number);
            let lost: Vec<_> = (0..MESSAGES).filter(is_lost).collect();
            let problem = format!("{lost:?} are lost; if none is, commits have stalled");
            self.check(Instant::now() < deadline, &problem);
            while self.in_hand.len() < MESSAGES
                && self.read(&mut stream, is_ordered, MAX_WAIT + GLANCE).await
            {}
            // After a rebalance, a commit may be taken to mean an earlier copy. The next one heals.
            if self.in_hand.is_empty() && self.finished.len() == BODY {
                self.publish(broker, LANES).await;
            }
            let how = Finish {
                is_all: true,
                way: self.seed as u8 / 2,
                aborts: false,
            };
            self.finish(broker, client, usize::MAX, how).await;
        }
        true
    }

    async fn publish(&mut self, broker: &impl Broker, count: usize) {
        for &number in self.outbox.iter().skip(self.published).take(count) {
            let Message { stamp, lane, .. } = &self.messages[number];
            broker.publish(*lane, stamp, number).await;
            self.published += 1;
        }
    }

    async fn read(&mut self, stream: &mut Messages<'_>, is_ordered: bool, wait: Duration) -> bool {
        let Ok(next) = timeout(wait, stream.next()).await else {
            return false;
        };
        let Some(got) = next.expect("no stream ends") else {
            return true;
        };
        self.journal
            .push(format!("got {} at {}/{}", got.number, got.lane, got.place));
        self.excused.extend(&got.missing);
        self.tally.deliveries += 1;
        self.tally.gaps += usize::from(!got.missing.is_empty());
        if !self.seen.insert(got.number) {
            self.tally.repeats += 1;
        } else if is_ordered {
            let past = &self.messages[got.number].past;
            for &cause in past.difference(&self.seen) {
                let id = self.messages[cause].stamp.id();
                let covers = |gap: &EventId| gap.node == id.node && gap.counter >= id.counter;
                let problem = format!("{} came before {cause}, with no gap", got.number);
                self.check(self.excused.iter().any(covers), &problem);
            }
            let mut later = self.outbox.iter().skip_while(|&&it| it != got.number);
            let was_overtaken = later.any(|it| past.contains(it) && self.seen.contains(it));
            self.tally.reordered += usize::from(was_overtaken);
        }
        self.in_hand.push(got);
        true
    }

    async fn finish(
        &mut self,
        broker: &impl Broker,
        client: &impl Client,
        count: usize,
        how: Finish,
    ) {
        self.in_hand.retain(|got| !client.is_void(got));
        let count = count.min(self.in_hand.len());
        let is_all = count == self.in_hand.len();
        if count == 0 {
            return;
        }
        match client
            .finish(&self.in_hand[..count], Finish { is_all, ..how })
            .await
        {
            Finished::RolledBack => {}
            Finished::Aborted => self.in_hand.clear(),
            Finished::Yes => {
                for got in self.in_hand.drain(..count).collect::<Vec<_>>() {
                    self.journal.push(format!("finished {}", got.number));
                    let is_first = self.finished.insert(got.number);
                    let problem = format!("{} was finished twice", got.number);
                    self.check(is_first || !broker.is_exactly_once(), &problem);
                }
            }
        }
    }

    fn check(&self, holds: bool, problem: &str) {
        assert!(
            holds,
            "seed {}: {problem}\n{}",
            self.seed,
            self.journal.join("\n")
        );
    }
}

//! Causal delivery, on Tokio's paused clock.

mod support;

use std::time::Duration;

use antecede::memory::{Broker, Faults, Message};
use antecede::{FindingKind, Node, Notice, Ordered, Stamping};
use futures_util::{FutureExt, Stream, StreamExt};
use support::*;
use tokio::time::{Instant, sleep};

const WAIT: Duration = Duration::from_secs(5);

fn number(message: &Message) -> usize {
    str::from_utf8(&message.payload).unwrap().parse().unwrap()
}

fn gaps(messages: &[Message]) -> usize {
    messages
        .iter()
        .filter(|message| message.causality().finding(FindingKind::Gap).is_some())
        .count()
}

/// Five agents publish on three destinations, and also tell each other things outside the scope.
/// Returns how many deliveries an observer had, and how many came after one of their effects.
async fn inversions(seed: u64, messages: usize, ordered: bool) -> (usize, usize) {
    let faults = Faults::seeded(seed)
        .delay(Duration::ZERO..Duration::from_millis(80))
        .reordering(true)
        .duplication(0.05);
    let (broker, mut random, mut graph) = (
        Broker::with_faults(faults),
        fastrand::Rng::with_seed(seed),
        Graph::default(),
    );
    let observer = node("observer");
    let sources =
        ["a", "b", "c"].map(|destination| broker.client(&observer).subscribe(destination));
    let mut stream: std::pin::Pin<Box<dyn Stream<Item = Message>>> = match ordered {
        true => Box::pin(
            sources
                .into_iter()
                .fold(Ordered::new(&observer, "all"), |all, one| {
                    all.source(one).unwrap()
                }),
        ),
        false => Box::pin(futures_util::stream::select_all(sources)),
    };

    let agents = [(); 5].map(|()| node("agent"));
    let (mut last, mut got) = ([None; 5], Vec::new());
    for _ in 0..messages {
        let (sender, hearer) = (random.usize(..5), random.usize(..5));
        let event = graph.add(last[sender]);
        last[sender] = Some(event);
        broker
            .client(&agents[sender])
            .scope("all")
            .publish(["a", "b", "c"][random.usize(..3)], event.to_string());
        if random.bool() {
            agents[hearer].merge(&agents[sender].stamp()).unwrap();
            last[hearer] = Some(graph.add(last[hearer].into_iter().chain([event])));
        }
        sleep(Duration::from_millis(random.u64(..3))).await;
        got.extend(std::iter::from_fn(|| {
            stream.next().now_or_never().flatten()
        }));
    }
    while let Ok(Some(message)) = tokio::time::timeout(2 * WAIT, stream.next()).await {
        got.push(message);
    }

    assert_eq!(gaps(&got), 0);
    let mut seen = std::collections::HashSet::new();
    let firsts: Vec<_> = got
        .iter()
        .map(number)
        .filter(|&event| seen.insert(event))
        .collect();
    assert_eq!(firsts.len(), messages);
    let is_inverted = |&(at, &event): &(usize, &usize)| {
        firsts[..at]
            .iter()
            .any(|&earlier| graph.reaches(event, earlier))
    };
    (
        got.len(),
        firsts.iter().enumerate().filter(is_inverted).count(),
    )
}

#[tokio::test(start_paused = true)]
async fn no_effect_comes_before_its_cause() {
    let mut deliveries = 0;
    for seed in 0..scale(20, 1000) as u64 {
        let (count, inverted) = inversions(seed, 1000, true).await;
        assert_eq!(inverted, 0, "seed {seed}");
        deliveries += count;
    }
    let (count, inverted) = inversions(0, 1000, false).await;
    println!("no inversion in {deliveries} ordered deliveries; {inverted} in {count} unordered");
    assert!(inverted > 100);
}

struct Stage {
    broker: Broker,
    consumer: Node,
    notices: Tape<Notice>,
}

impl Stage {
    fn new() -> Self {
        let notices = Tape::new();
        Self {
            broker: Broker::new(),
            consumer: Node::builder("consumer")
                .on_notice(notices.recorder())
                .build()
                .unwrap(),
            notices,
        }
    }

    fn ordered(&self) -> Ordered<'static, Message> {
        Ordered::new(&self.consumer, "s")
            .source(self.broker.client(&self.consumer).subscribe("heard"))
            .unwrap()
    }

    fn producer(&self) -> antecede::memory::Client {
        self.broker.client(&node("producer")).scope("s")
    }
}

/// The next messages, and how long they took.
async fn take(stream: &mut Ordered<'_, Message>, count: usize) -> (Vec<Message>, Duration) {
    let start = Instant::now();
    (stream.take(count).collect().await, start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn one_lost_message_is_one_gap_and_holds_up_no_concurrent_branch() {
    let stage = Stage::new();
    let (mut stream, producer) = (stage.ordered(), stage.producer());
    producer.publish("heard", "1");
    let lost = producer.stamp();
    ["3", "4", "5"]
        .into_iter()
        .for_each(|payload| producer.publish("heard", payload));
    stage.producer().publish("heard", "9");

    let (first, waited) = take(&mut stream, 2).await;
    assert_eq!(
        (first.iter().map(number).collect::<Vec<_>>(), waited),
        (vec![1, 9], Duration::ZERO)
    );
    assert_eq!(
        stage.consumer.clock().counter(lost.id().node),
        1,
        "what is held is not merged"
    );
    assert_eq!(stage.consumer.stats().held, 3);

    let (rest, waited) = take(&mut stream, 3).await;
    assert_eq!(
        (
            rest.iter().map(number).collect::<Vec<_>>(),
            waited,
            gaps(&rest)
        ),
        (vec![3, 4, 5], WAIT, 1)
    );
    assert_eq!(
        rest[0]
            .causality()
            .finding(FindingKind::Gap)
            .unwrap()
            .missing(),
        [lost.id()]
    );
    assert_eq!(stage.consumer.stats().held, 0);
}

#[tokio::test(start_paused = true)]
async fn a_send_that_fails_at_once_leaves_no_gap() {
    let stage = Stage::new();
    let (mut stream, producer) = (stage.ordered(), stage.producer());
    producer.publish("heard", "1");
    producer
        .publisher()
        .prepare(
            &mut antecede::memory::HeaderMap::new(),
            antecede::transport::Route::new("heard"),
        )
        .failed();
    producer.publish("heard", "2");
    assert_eq!(take(&mut stream, 2).await.1, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn the_bounds_on_count_and_bytes_release_and_never_drop() {
    for (count, bytes) in [(10, usize::MAX), (usize::MAX, 20_000)] {
        let stage = Stage::new();
        let (mut stream, producer) = (stage.ordered().max_held(count, bytes), stage.producer());
        producer.publish("heard", "0");
        producer.publish("elsewhere", "lost");
        (1..100).for_each(|at| producer.publish("heard", format!("{at:01000}")));
        let (got, waited) = take(&mut stream, 100).await;
        assert!(got.iter().map(number).eq(0..100));
        assert_eq!(
            (
                waited,
                gaps(&got),
                stage.consumer.stats().released_when_full
            ),
            (Duration::ZERO, 1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_joiner_waits_once() {
    let (stage, time) = (Stage::new(), Time::default());
    let producers = [(); 21].map(|()| stage.broker.client(&time.node("producer")).scope("s"));
    producers
        .iter()
        .for_each(|producer| producer.publish("heard", "0"));
    time.pass(MINUTE);
    let consumer = time.node("consumer");
    let mut stream = Ordered::new(&consumer, "s")
        .source(stage.broker.client(&consumer).subscribe("heard"))
        .unwrap();

    (0..3).for_each(|_| {
        producers[1..]
            .iter()
            .for_each(|producer| producer.publish("heard", "1"))
    });
    let (got, waited) = take(&mut stream, 60).await;
    assert_eq!((waited, gaps(&got), stream.is_partial()), (WAIT, 0, false));

    sleep(Duration::from_secs(1)).await;
    producers[0].publish("heard", "2");
    assert_eq!(take(&mut stream, 1).await.1, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_of_part_of_its_scope_is_told_and_does_not_crawl() {
    let stage = Stage::new();
    let (mut stream, producer, start) = (stage.ordered(), stage.producer(), Instant::now());
    for at in 0..200 {
        producer.publish("heard", at.to_string());
        producer.publish("elsewhere", "");
        assert_eq!(number(&stream.next().await.unwrap()), at);
    }
    assert!(stream.is_partial() && start.elapsed() <= 4 * WAIT);
    assert_eq!(
        stage.notices.take(),
        [Notice::PartialScope { scope: "s".into() }]
    );

    (0..100).for_each(|_| producer.publish("heard", "0"));
    take(&mut stream, 100).await;
    assert!(
        !stream.is_partial(),
        "it orders again once it gets everything"
    );
}

#[tokio::test(start_paused = true)]
async fn own_unscoped_and_unstamped_messages_wait_for_nothing() {
    let stage = Stage::new();
    let (mut stream, own, peer) = (
        stage.ordered(),
        stage.broker.client(&stage.consumer).scope("s"),
        node("peer"),
    );
    peer.merge(&own.stamp()).unwrap();
    stage.broker.client(&peer).scope("s").publish("heard", "1");
    stage.broker.client(&peer).publish("heard", "2");
    stage.broker.publish_raw("heard", Default::default(), "3");
    let (got, waited) = take(&mut stream, 3).await;
    assert!(
        got.iter()
            .all(|message| message.causality().findings().is_empty())
            && waited.is_zero()
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_chain_that_comes_in_reverse_is_put_right() {
    let stage = Stage::new();
    let (mut stream, producer) = (stage.ordered(), stage.producer());
    let stamps: Vec<_> = (0..20_000).map(|_| producer.stamp()).collect();
    stamps
        .iter()
        .enumerate()
        .rev()
        .for_each(|(at, stamp)| producer.relaying(stamp).publish("heard", at.to_string()));
    assert!(
        take(&mut stream, 20_000)
            .await
            .0
            .iter()
            .map(number)
            .eq(0..20_000)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_relay_leaves_its_message_in_the_scope() {
    let stage = Stage::new();
    let (mut stream, producer) = (stage.ordered(), stage.producer());
    let outbox = producer.relaying(&producer.stamp());
    outbox
        .publisher()
        .prepare(
            &mut antecede::memory::HeaderMap::new(),
            antecede::transport::Route::new("heard"),
        )
        .failed();
    producer.publish("heard", "2");
    outbox.publish("heard", "1");
    assert!(take(&mut stream, 2).await.0.iter().map(number).eq([1, 2]));
}

/// Far more of the quiet destination than fits waits for the busy one.
#[tokio::test(start_paused = true)]
async fn a_backlog_of_any_size_is_read_in_order() {
    let stage = Stage::new();
    let quiet = stage.broker.client(&stage.consumer).subscribe("quiet");
    let mut stream = stage
        .ordered()
        .source(quiet)
        .unwrap()
        .max_held(200, usize::MAX);
    let producer = stage.producer();
    for at in 0..22_000 {
        producer.publish(if at % 11 == 0 { "quiet" } else { "heard" }, at.to_string());
    }
    for expected in 0..22_000 {
        let message = stream.next().await.unwrap();
        assert_eq!((number(&message), gaps(&[message])), (expected, 0));
        sleep(Duration::from_millis(100)).await;
    }
}

/// The source seems to run ahead of a backlog, but the causes come later on that same source.
#[tokio::test(start_paused = true)]
async fn a_pause_makes_no_gap() {
    for has_other_source in [false, true] {
        let (stage, time) = (Stage::new(), Time::default());
        let mut stream = stage.ordered().max_held(200, usize::MAX);
        if has_other_source {
            let quiet = stage.broker.client(&stage.consumer).subscribe("quiet");
            stream = stream.source(quiet).unwrap();
        }
        let (producer, start) = (
            stage.broker.client(&time.node("A")).scope("s"),
            Instant::now(),
        );
        for _ in 0..2 {
            time.pass(SECOND);
            let stamps: Vec<_> = (0..150).map(|_| producer.stamp()).collect();
            for (at, stamp) in stamps.iter().enumerate().rev() {
                producer.relaying(stamp).publish("heard", at.to_string());
            }
            let got: Vec<_> = stream.by_ref().take(150).collect().await;
            assert!(got.iter().map(number).eq(0..150) && gaps(&got) == 0);
        }
        assert_eq!(start.elapsed() < WAIT, !has_other_source);
    }
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_is_never_idle_still_gives_up() {
    assert!((5..20).contains(&seconds_until_it_gives_up(true).await));
    assert!((55..70).contains(&seconds_until_it_gives_up(false).await));
}

async fn seconds_until_it_gives_up(is_work_stamped: bool) -> u32 {
    let (stage, time) = (Stage::new(), Time::default());
    let [lossy, busy] = ["A", "B"].map(|it| stage.broker.client(&time.node(it)).scope("s"));
    let mut stream = stage.ordered();
    lossy.publish("heard", "0");
    lossy.stamp();
    lossy.publish("heard", "1");
    let mut seconds = 0;
    loop {
        match is_work_stamped {
            true => busy.publish("heard", "2"),
            false => stage.broker.publish_raw("heard", Default::default(), "2"),
        }
        if number(&stream.next().await.unwrap()) == 1 {
            return seconds;
        }
        sleep(Duration::from_secs(1)).await;
        time.pass(SECOND);
        seconds += 1;
        assert!(seconds < 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_whose_clock_is_behind_prolongs_a_wait_only_so_far() {
    let (stage, time) = (Stage::new(), Time::default());
    let behind = stage
        .broker
        .client(&time.builder("B", -10 * YEAR).build().unwrap());
    let (mut stream, lossy, start) = (stage.ordered(), stage.producer(), Instant::now());
    lossy.stamp();
    lossy.publish("heard", "1");
    tokio::spawn(async move {
        loop {
            behind.publish("heard", "2");
            sleep(Duration::from_secs(1)).await;
        }
    });
    while number(&stream.next().await.unwrap()) != 1 {
        assert!(start.elapsed() <= 12 * WAIT);
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_scopes_that_a_stamp_lists_its_own_is_ordered_and_the_rest_get_a_notice() {
    let (stage, notices) = (Stage::new(), Tape::new());
    let sender = Node::builder("A")
        .on_notice(notices.recorder())
        .build()
        .unwrap();
    let (mut stream, sender) = (stage.ordered(), stage.broker.client(&sender));
    let cause = sender.scope("s").stamp();
    for at in 0..500 {
        assert!(
            sender
                .scope(format!("other-{at}"))
                .stamp()
                .to_string()
                .len()
                <= 3072
        );
    }
    sender.scope("s").publish("heard", "2");
    sender.relaying(&cause).publish("heard", "1");
    assert!(take(&mut stream, 2).await.0.iter().map(number).eq([1, 2]));
    let (listed, known) = (64, 65);
    assert_eq!(notices.take(), [Notice::ScopesUnlisted { listed, known }]);
}

#[tokio::test(start_paused = true)]
async fn an_event_log_does_not_turn_a_failed_send_into_a_gap() {
    let stage = Stage::new();
    let log = antecede::EventLog::new(std::io::sink());
    let sender = Node::builder("A").hook(log).build().unwrap();
    let (mut stream, producer) = (stage.ordered(), stage.broker.client(&sender).scope("s"));
    let route = antecede::transport::Route::new("heard");
    let in_flight = producer
        .publisher()
        .prepare(&mut antecede::memory::HeaderMap::new(), route);
    sender.merge(&node("peer").stamp()).unwrap();
    in_flight.failed();
    producer.publish("heard", "2");
    assert_eq!(take(&mut stream, 1).await.1, Duration::ZERO);
}

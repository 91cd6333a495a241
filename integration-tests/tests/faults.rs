//! Kills the broker, a producer, a consumer and Jaeger under load. One test, as it owns the stack.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use antecede::{Relation, Stamp};
use antecede_integration_tests::*;

const MESSAGES: usize = 100_000;

fn stack(arguments: &[&str]) {
    let status = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/stack"))
        .args(arguments)
        .stdout(Stdio::null())
        .status();
    assert!(status.unwrap().success());
}

enum Report {
    Confirmed(usize),
    Delivered { consumer: usize, line: String },
}

/// A process that is started again whenever it has ended.
#[derive(Default)]
struct Supervised {
    child: Option<Child>,
    runs: usize,
}

impl Supervised {
    fn keep_running(
        &mut self,
        arguments: impl FnOnce(usize) -> String,
        reports: &Sender<Report>,
        parse: fn(usize, String) -> Report,
    ) {
        if self
            .child
            .as_mut()
            .is_some_and(|child| child.try_wait().unwrap().is_none())
        {
            return;
        }
        self.runs += 1;
        let mut command = Command::new(env!("CARGO_BIN_EXE_actor"));
        command
            .args(arguments(self.runs).split(' '))
            .env("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
            .env("OTEL_TRACES_SAMPLER_ARG", "0.01");
        let child = self
            .child
            .insert(command.stdout(Stdio::piped()).spawn().unwrap());
        let (lines, reports, run) = (
            BufReader::new(child.stdout.take().unwrap()).lines(),
            reports.clone(),
            self.runs,
        );
        std::thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| reports.send(parse(run, line)))
        });
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.kill();
    }
}

struct Delivery {
    consumer: usize,
    producer: usize,
    number: usize,
    sent: Stamp,
    received: Stamp,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_confirmed_message_is_lost_and_no_relation_is_wrong() {
    for (kind, broker) in Kind::DURABLE.into_iter().zip(["rabbitmq", "nats", "kafka"]) {
        let link = Link::connect(kind).await;
        let topic = link.topic().await;
        link.reserve(&topic, "actors").await;
        drop(link);
        let started = Instant::now();
        let deliveries = run(&format!("{kind:?}/{topic}"), broker);
        let pairs = judge(&deliveries);
        println!(
            "{broker}: {} deliveries of {MESSAGES} messages in {:.0?}; {pairs} relations right",
            deliveries.len(),
            started.elapsed()
        );
    }
}

fn run(place: &str, broker: &str) -> Vec<Delivery> {
    let (reports, inbox) = mpsc::channel();
    let (mut producer, mut consumer) = (Supervised::default(), Supervised::default());
    let (mut confirmed, mut missing, mut is_delivered, mut deliveries) =
        (0, MESSAGES, vec![false; MESSAGES], Vec::new());
    let mut faults = [
        (15_000, "jaeger"),
        (30_000, "producer"),
        (45_000, "consumer"),
        (60_000, broker),
    ]
    .into_iter()
    .peekable();
    let mut progress = Instant::now();
    while confirmed < MESSAGES || missing > 0 {
        assert!(
            progress.elapsed() < Duration::from_secs(120),
            "{broker}: {confirmed} confirmed, and {missing} never delivered"
        );
        if confirmed < MESSAGES {
            let arguments = |run| format!("producer produce {place} {run} {confirmed} {MESSAGES}");
            producer.keep_running(arguments, &reports, |_, line| {
                Report::Confirmed(line.parse().unwrap())
            });
        }
        consumer.keep_running(
            |_| format!("consumer consume {place}"),
            &reports,
            |consumer, line| Report::Delivered { consumer, line },
        );
        std::thread::sleep(Duration::from_millis(10));
        for report in inbox.try_iter() {
            progress = Instant::now();
            match report {
                Report::Confirmed(count) => confirmed = count.max(confirmed),
                Report::Delivered { consumer, line } => {
                    let [producer, number, sent, received] =
                        line.split(' ').collect::<Vec<_>>()[..]
                    else {
                        panic!("altered: {line}")
                    };
                    let (producer, number): (_, usize) =
                        (producer.parse().unwrap(), number.parse().unwrap());
                    missing -= usize::from(!std::mem::replace(&mut is_delivered[number], true));
                    deliveries.push(Delivery {
                        consumer,
                        producer,
                        number,
                        sent: sent.parse().unwrap(),
                        received: received.parse().unwrap(),
                    });
                }
            }
        }
        match faults.next_if(|&(at, victim)| {
            confirmed >= at && (victim != "consumer" || missing < MESSAGES)
        }) {
            Some((_, "producer")) => producer.kill(),
            Some((_, "consumer")) => consumer.kill(),
            Some((_, "jaeger")) => stack(&["kill", "jaeger"]),
            Some((_, broker)) => {
                stack(&["kill", broker]);
                stack(&["up"]);
            }
            None => {}
        }
    }
    assert!(faults.next().is_none() && producer.runs > 1 && consumer.runs > 1);
    deliveries
}

/// A publish precedes a delivery exactly if that consumer had by then had it, or a later one from
/// the same run of the producer. The payloads say which that is.
fn judge(deliveries: &[Delivery]) -> usize {
    let (mut random, mut latest, mut pairs) = (fastrand::Rng::with_seed(1), HashMap::new(), 0);
    for (at, delivery) in deliveries.iter().enumerate() {
        let had = latest
            .entry((delivery.consumer, delivery.producer))
            .or_insert(0);
        *had = delivery.number.max(*had);
        for other in [
            random.usize(..deliveries.len()),
            (at + 1) % deliveries.len(),
            at,
        ]
        .map(|at| &deliveries[at])
        {
            let is_cause = latest.get(&(delivery.consumer, other.producer)) >= Some(&other.number);
            assert_eq!(
                other.sent.relation(&delivery.received),
                if is_cause {
                    Relation::Before
                } else {
                    Relation::Concurrent
                }
            );
            pairs += 1;
        }
    }
    pairs
}

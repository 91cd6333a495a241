use std::time::Duration;

use super::{Holding, Sequenced, Sequencer, Wait};
use crate::stamp::Stamp;
use crate::stamp::text::ScopeName;
use crate::testing::{at, engine, id, scoped};

const SECOND: Duration = Duration::from_secs(1);

struct Numbered {
    number: usize,
    stamp: Stamp,
    wait: Wait,
}

impl Sequenced for Numbered {
    fn stamp(&self) -> Option<&Stamp> {
        Some(&self.stamp)
    }

    fn body_size(&self) -> usize {
        0
    }

    fn holding(&self) -> Holding {
        Holding::Freely
    }

    fn wait(&mut self) -> &mut Wait {
        &mut self.wait
    }
}

/// A consumer of a chain in which two senders answer each other.
struct Consumer {
    chain: Vec<Stamp>,
    sequencer: Sequencer<Numbered>,
}

impl Consumer {
    fn new() -> Self {
        let mut senders = ["A", "B"].map(engine);
        let chain = (0..5).map(|number| {
            let stamp = scoped(&mut senders[number % 2], at(1));
            senders[1 - number % 2].merge(&stamp, at(1)).unwrap();
            stamp
        });
        let sequencer = Sequencer::new(ScopeName::new("s"), id("consumer"), at(0));
        Self {
            chain: chain.collect(),
            sequencer,
        }
    }

    fn push(&mut self, numbers: &[usize], now: Duration) {
        for &number in numbers {
            let stamp = self.chain[number].clone();
            self.sequencer.push(
                Numbered {
                    number,
                    stamp,
                    wait: Wait::default(),
                },
                || now,
            );
        }
    }

    fn ready(&self) -> Vec<usize> {
        self.sequencer.ready().map(|it| it.number).collect()
    }
}

#[test]
fn an_effect_waits_for_its_causes_and_no_longer() {
    let mut consumer = Consumer::new();
    consumer.push(&[2, 1, 4], SECOND);
    assert_eq!(consumer.ready(), [0; 0]);
    assert_eq!(consumer.sequencer.deadline(), Some(6 * SECOND));

    consumer.push(&[0], 3 * SECOND);
    assert_eq!(consumer.ready(), [0, 1, 2]);
    let waits: Vec<_> = consumer.sequencer.ready().map(|it| it.wait.time).collect();
    assert_eq!(waits, [None, Some(2 * SECOND), Some(2 * SECOND)]);
}

#[test]
fn one_lost_message_is_one_gap_at_the_deadline() {
    let mut consumer = Consumer::new();
    consumer.push(&[0, 3, 2], SECOND);
    consumer.sequencer.expire(5 * SECOND);
    assert_eq!(consumer.ready(), [0]);

    consumer.sequencer.expire(6 * SECOND);
    assert_eq!(consumer.ready(), [0, 2, 3]);
    let missing: Vec<_> = consumer
        .sequencer
        .ready()
        .map(|it| it.wait.missing.clone())
        .collect();
    assert_eq!(missing, [vec![], vec![consumer.chain[1].id()], vec![]]);
}

#[test]
fn at_the_limit_the_oldest_goes_and_is_counted() {
    let mut consumer = Consumer::new();
    consumer.sequencer.limits().count = 1;
    consumer.push(&[1, 3], SECOND);
    assert_eq!(
        (consumer.ready(), consumer.sequencer.released_when_full()),
        (vec![1], 1)
    );
}

#[test]
fn the_effects_of_a_message_that_the_broker_took_back_wait_again() {
    let mut consumer = Consumer::new();
    consumer.push(&[1, 0], SECOND);
    let lost = consumer.sequencer.pop(|| SECOND).unwrap();
    consumer.sequencer.purge(lost, |_| true, SECOND);
    assert_eq!(consumer.ready(), [0; 0]);

    consumer.push(&[0], 2 * SECOND);
    assert_eq!(consumer.ready(), [0, 1]);
}

#[test]
fn a_gap_on_a_copy_that_the_broker_took_back_is_not_spent() {
    let mut consumer = Consumer::new();
    consumer.push(&[1], SECOND);
    consumer.push(&[1], 4 * SECOND);
    consumer.sequencer.expire(6 * SECOND);
    let first_copy = consumer.sequencer.pop(|| 6 * SECOND).unwrap();
    consumer.sequencer.purge(first_copy, |_| true, 6 * SECOND);
    assert_eq!(consumer.ready(), [0; 0]);
    assert_eq!(consumer.sequencer.deadline(), Some(9 * SECOND));
}

#[test]
fn the_application_s_time_is_not_waiting() {
    let mut consumer = Consumer::new();
    consumer.push(&[0, 2], SECOND);
    consumer.sequencer.pop(|| 2 * SECOND).unwrap();
    consumer.sequencer.resume(|| 62 * SECOND);
    assert_eq!(consumer.sequencer.deadline(), Some(66 * SECOND));
}

#[test]
fn a_wait_starts_again_while_earlier_causes_come() {
    let mut consumer = Consumer::new();
    consumer.push(&[4], SECOND);
    consumer.push(&[0], 5 * SECOND);
    consumer.sequencer.expire(6 * SECOND);
    assert_eq!(consumer.ready(), [0]);
    consumer.sequencer.expire(10 * SECOND);
    assert_eq!(consumer.ready(), [0, 4]);
}

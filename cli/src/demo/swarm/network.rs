use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use antecede::transport::{Arrival, Source, Taken};
use antecede::{ConfigError, NodeId};
use fastrand::Rng;
use tokio::time::{Instant, Sleep, sleep};

const MAX_DELAY_MICROS: u64 = 40_000;

/// The last mile to an agent, on any broker: it delays each message before the agent's node sees
/// it, and leaves out the agent's own.
pub(super) struct Network<S: Source> {
    source: S,
    own: NodeId,
    random: Rng,
    in_flight: BTreeMap<(Instant, u64), (S::Raw, Arrival)>,
    taken: u64,
    timer: Pin<Box<Sleep>>,
}

impl<S: Source> Network<S> {
    pub(super) fn new(source: S, own: NodeId, random: Rng) -> Self {
        Self {
            source,
            own,
            random,
            in_flight: BTreeMap::new(),
            taken: 0,
            timer: Box::pin(sleep(Duration::ZERO)),
        }
    }
}

impl<S: Source> Source for Network<S> {
    type Raw = S::Raw;
    type Item = S::Item;

    fn prepare_to_hold(&mut self) -> Result<(), ConfigError> {
        self.source.prepare_to_hold()
    }

    fn poll_take(&mut self, cx: &mut Context<'_>) -> Poll<Option<Taken<S::Raw, S::Item>>> {
        while let Poll::Ready(taken) = self.source.poll_take(cx) {
            let Some(Taken::Message(raw, arrival)) = taken else {
                return Poll::Ready(taken);
            };
            if arrival
                .stamp()
                .is_none_or(|stamp| stamp.id().node != self.own)
            {
                self.taken += 1;
                let due =
                    Instant::now() + Duration::from_micros(self.random.u64(..MAX_DELAY_MICROS));
                self.in_flight.insert((due, self.taken), (raw, arrival));
            }
        }
        let Some(first) = self.in_flight.first_entry() else {
            return Poll::Pending;
        };
        if first.key().0 > Instant::now() {
            self.timer.as_mut().reset(first.key().0);
            std::task::ready!(self.timer.as_mut().poll(cx));
        }
        let (raw, arrival) = first.remove();
        Poll::Ready(Some(Taken::Message(raw, arrival)))
    }

    fn hand_over(&mut self, raw: S::Raw, arrival: Arrival) -> S::Item {
        self.source.hand_over(raw, arrival)
    }

    fn still_holds(&mut self, raw: &S::Raw, arrival: &Arrival) -> bool {
        self.source.still_holds(raw, arrival)
    }

    fn give_back(&mut self, raw: S::Raw) {
        self.source.give_back(raw);
    }

    fn pause_behind(&mut self, raw: &S::Raw) -> bool {
        self.source.pause_behind(raw)
    }

    fn keep_alive_interval(&self) -> Option<Duration> {
        self.source.keep_alive_interval()
    }

    fn keep_alive(&self, raw: &S::Raw) {
        self.source.keep_alive(raw);
    }
}

impl<S: Source> Drop for Network<S> {
    fn drop(&mut self) {
        for (raw, _) in std::mem::take(&mut self.in_flight).into_values() {
            self.source.give_back(raw);
        }
    }
}

//! Any messages in any order, with copies, losses, time, limits and a broker that takes them back.
//!
//! Nothing that the broker leaves with the sequencer is lost or comes twice, and no effect precedes
//! its cause unless a gap has named that cause. It is judged by plain sets, with no clock.
#![no_main]

use std::collections::BTreeSet;
use std::time::Duration;

use antecede_core::clock::{Date, EventId, NodeId};
use antecede_core::engine::{Engine, Intent, Settings};
use antecede_core::order::{Holding, Sequenced, Sequencer, Wait};
use antecede_core::stamp::Stamp;
use antecede_core::stamp::text::ScopeName;

const SENDERS: usize = 4;

struct Copy {
    serial: usize,
    message: usize,
    stamp: Stamp,
    holding: Holding,
    wait: Wait,
}

impl Sequenced for Copy {
    fn stamp(&self) -> Option<&Stamp> {
        Some(&self.stamp)
    }

    fn body_size(&self) -> usize {
        0
    }

    fn holding(&self) -> Holding {
        self.holding
    }

    fn wait(&mut self) -> &mut Wait {
        &mut self.wait
    }
}

struct World {
    sequencer: Sequencer<Copy>,
    now: Duration,
    /// Each message's stamp, and the messages before it.
    messages: Vec<(Stamp, BTreeSet<usize>)>,
    /// The copies that the sequencer has, and that the broker has not taken back.
    kept: BTreeSet<usize>,
    delivered: BTreeSet<usize>,
    gaps: Vec<EventId>,
}

impl World {
    fn pop(&mut self) -> bool {
        let Some(parcel) = self.sequencer.pop(|| self.now) else {
            return false;
        };
        if !self.kept.remove(&parcel.item.serial) {
            let is_kept = |copy: &Copy| self.kept.contains(&copy.serial);
            self.sequencer.purge(parcel, is_kept, self.now);
            return true;
        }
        self.gaps.extend(&parcel.item.wait.missing);
        let (_, past) = &self.messages[parcel.item.message];
        for &cause in past.difference(&self.delivered) {
            let id = self.messages[cause].0.id();
            let names = |gap: &EventId| gap.node == id.node && gap.counter >= id.counter;
            assert!(self.gaps.iter().any(names), "an effect came first");
        }
        self.delivered.insert(parcel.item.message);
        true
    }
}

fn id(number: usize) -> NodeId {
    NodeId::from_random((number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

libfuzzer_sys::fuzz_target!(|steps: &[u8]| {
    let scope = ScopeName::new("s");
    let date = |time| Date::after_epoch(Duration::from_secs(1_800_000_000) + time);
    let mut senders: [_; SENDERS] =
        std::array::from_fn(|at| Engine::new(id(at), "sender", Settings::default()).unwrap());
    let mut known: [BTreeSet<usize>; SENDERS] = Default::default();
    let mut world = World {
        sequencer: Sequencer::new(scope.clone(), id(SENDERS), date(Duration::ZERO)),
        now: Duration::from_secs(1),
        messages: Vec::new(),
        kept: BTreeSet::new(),
        delivered: BTreeSet::new(),
        gaps: Vec::new(),
    };
    // So few that the time stays within the horizon.
    for (serial, &[step, which]) in steps.as_chunks().0.iter().take(200).enumerate() {
        let (now, which) = (world.now, usize::from(which));
        let (sender, other) = (which % SENDERS, which / SENDERS % SENDERS);
        match step % 12 {
            0..3 => {
                let intent = Intent {
                    scope: Some(&scope),
                    ..Intent::default()
                };
                let stamp = senders[sender].publish(intent, date(now)).value;
                world.messages.push((stamp, known[sender].clone()));
                known[sender].insert(world.messages.len() - 1);
            }
            3 => {
                let word = senders[sender].tick(date(now)).value;
                senders[other].merge(&word, date(now)).unwrap();
                known[other] = &known[other] | &known[sender];
            }
            4..7 if !world.messages.is_empty() => {
                let message = which % world.messages.len();
                let holding = match step / 12 {
                    0 => Holding::Never,
                    _ => Holding::Freely,
                };
                let copy = Copy {
                    serial,
                    message,
                    stamp: world.messages[message].0.clone(),
                    holding,
                    wait: Wait::default(),
                };
                world.kept.insert(serial);
                world.sequencer.resume(|| now);
                world.sequencer.push(copy, || now);
            }
            7 => _ = world.pop(),
            8 => world.now += Duration::from_millis(10 * which as u64),
            9 => {
                world.sequencer.resume(|| now);
                world.sequencer.expire(now);
                assert!(world.sequencer.deadline().is_none_or(|due| due > now));
            }
            10 => _ = world.kept.remove(&which),
            _ => world.sequencer.limits().count = which,
        }
    }
    loop {
        world.sequencer.flush(world.now);
        if !world.pop() {
            break;
        }
    }
    assert!(world.kept.is_empty(), "a message was lost");
});

//! What a user would write instead, with the same base64 as ours.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hint::black_box;

use base64_simd::URL_SAFE_NO_PAD as BASE64;
use bincode::config::{self, Config};
use crdts::{CmRDT, CvRDT, Dot};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fleet::{counter, name};

pub(crate) trait Peer: Clone {
    /// The node `own`, having heard of the other members.
    fn knowing(own: usize, members: impl Iterator<Item = usize>) -> Self;
    /// Ticks and encodes.
    fn send(&mut self) -> String;
    /// Decodes, compares, merges and ticks.
    fn receive(&mut self, header: &str);
}

pub(crate) trait Actor: Ord + Clone + Debug + Serialize + DeserializeOwned {
    fn of(member: usize) -> Self;
}

impl Actor for u64 {
    fn of(member: usize) -> Self {
        fastrand::Rng::with_seed(member as u64).u64(..)
    }
}

impl Actor for String {
    fn of(member: usize) -> Self {
        name(member)
    }
}

/// `crdts::VClock` with bincode, whose integers are of fixed or of varying width.
#[derive(Clone)]
pub(crate) struct Crdts<A: Actor, const FIXED: bool = false> {
    own: A,
    clock: crdts::VClock<A>,
    buffer: Vec<u8>,
}

impl<A: Actor, const FIXED: bool> Crdts<A, FIXED> {
    fn tick(&mut self) {
        self.clock.apply(self.clock.inc(self.own.clone()));
    }

    fn encode(&mut self, config: impl Config) {
        self.buffer.clear();
        bincode::serde::encode_into_std_write(&self.clock, &mut self.buffer, config)
            .expect("a Vec takes every write");
    }

    fn decode(&self, config: impl Config) -> crdts::VClock<A> {
        bincode::serde::decode_from_slice(&self.buffer, config)
            .expect("our own encoding")
            .0
    }
}

impl<A: Actor, const FIXED: bool> Peer for Crdts<A, FIXED> {
    fn knowing(own: usize, members: impl Iterator<Item = usize>) -> Self {
        let clock = members
            .chain([own])
            .map(|member| Dot::new(A::of(member), counter(member)))
            .collect();
        Self {
            own: A::of(own),
            clock,
            buffer: Vec::with_capacity(8192),
        }
    }

    fn send(&mut self) -> String {
        self.tick();
        if FIXED {
            self.encode(config::legacy())
        } else {
            self.encode(config::standard())
        }
        BASE64.encode_to_string(&self.buffer)
    }

    fn receive(&mut self, header: &str) {
        self.buffer.clear();
        BASE64
            .decode_append(header, &mut self.buffer)
            .expect("our own encoding");
        let theirs = if FIXED {
            self.decode(config::legacy())
        } else {
            self.decode(config::standard())
        };
        black_box(theirs.partial_cmp(&self.clock));
        self.clock.merge(theirs);
        self.tick();
    }
}

/// `vclock` with JSON.
#[derive(Clone)]
pub(crate) struct Vclock {
    own: String,
    clock: vclock::VClock64<String>,
}

impl Peer for Vclock {
    fn knowing(own: usize, members: impl Iterator<Item = usize>) -> Self {
        let counters: HashMap<_, _> = members
            .chain([own])
            .map(|member| (name(member), counter(member)))
            .collect();
        Self {
            own: name(own),
            clock: counters.into(),
        }
    }

    fn send(&mut self) -> String {
        self.clock.incr(&self.own);
        serde_json::to_string(&self.clock).expect("a map of strings")
    }

    fn receive(&mut self, header: &str) {
        let theirs: vclock::VClock64<String> =
            serde_json::from_str(header).expect("our own encoding");
        black_box(theirs.partial_cmp(&self.clock));
        self.clock.merge(&theirs);
        self.clock.incr(&self.own);
    }
}

/// The whole job by hand: [`Crdts`] with fixed-width ids, the key in the header, and each key's
/// heads, which sender and receiver both check.
pub(crate) struct Judge {
    node: Crdts<u64, true>,
    heads: foldhash::HashMap<String, Vec<Head>>,
    pub(crate) conflicts: u64,
}

struct Head {
    event: Dot<u64>,
    clock: crdts::VClock<u64>,
}

impl Judge {
    pub(crate) fn new(own: usize) -> Self {
        Self {
            node: Crdts::knowing(own, 0..0),
            heads: Default::default(),
            conflicts: 0,
        }
    }

    pub(crate) fn send(&mut self, key: &str) -> String {
        let node = &mut self.node;
        node.tick();
        node.buffer.clear();
        let fields = (node.own, key, &node.clock);
        bincode::serde::encode_into_std_write(fields, &mut node.buffer, config::legacy())
            .expect("a Vec takes every write");
        let head = Head {
            event: node.clock.dot(node.own),
            clock: node.clock.clone(),
        };
        self.conflicts += judge(&mut self.heads, key, head);
        BASE64.encode_to_string(&node.buffer)
    }

    pub(crate) fn receive(&mut self, header: &str) {
        let node = &mut self.node;
        node.buffer.clear();
        BASE64
            .decode_append(header, &mut node.buffer)
            .expect("our own encoding");
        let ((sender, key, clock), _): ((u64, &str, crdts::VClock<u64>), _) =
            bincode::serde::borrow_decode_from_slice(&node.buffer, config::legacy())
                .expect("our own encoding");
        clock
            .iter()
            .for_each(|dot| node.clock.apply(Dot::new(*dot.actor, dot.counter)));
        let head = Head {
            event: clock.dot(sender),
            clock,
        };
        self.conflicts += judge(&mut self.heads, key, head);
        node.tick();
    }
}

/// Makes `new` a head of its key, and returns how many it raced. Each check is one lookup.
fn judge(all: &mut foldhash::HashMap<String, Vec<Head>>, key: &str, new: Head) -> u64 {
    let Some(heads) = all.get_mut(key) else {
        all.insert(key.to_owned(), vec![new]);
        return 0;
    };
    let knows = |a: &Head, b: &Head| a.clock.get(&b.event.actor) >= b.event.counter;
    heads.retain(|head| !knows(&new, head));
    if heads.iter().any(|head| knows(head, &new)) {
        return 0;
    }
    heads.push(new);
    heads.len() as u64 - 1
}

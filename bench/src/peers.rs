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

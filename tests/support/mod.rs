//! Simulated time and hosts, and an oracle that knows nothing of clocks.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use antecede::memory::HeaderMap;
use antecede::transport::{HEADER, Route, Subscription};
use antecede::{Causality, FindingKind, Node, NodeBuilder, Publisher, Relation, Stamp};

pub(crate) const SECOND: i64 = 1000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const YEAR: i64 = 8760 * HOUR;

/// `quick`, or `long` when `ANTECEDE_LONG` is set.
pub(crate) fn scale(quick: usize, long: usize) -> usize {
    if std::env::var_os("ANTECEDE_LONG").is_some() {
        long
    } else {
        quick
    }
}

/// True time in milliseconds, which the test advances.
#[derive(Clone, Default)]
pub(crate) struct Time(Arc<AtomicI64>);

impl Time {
    pub(crate) fn now(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn pass(&self, millis: i64) {
        self.0.fetch_add(millis, Ordering::Relaxed);
    }

    /// A node on a host whose clock is off by `skew`.
    pub(crate) fn builder(&self, name: &str, skew: i64) -> NodeBuilder {
        let time = self.clone();
        let now = move || {
            SystemTime::UNIX_EPOCH + Duration::from_millis((57 * YEAR + time.now() + skew) as u64)
        };
        Node::builder(name).time(now)
    }

    pub(crate) fn node(&self, name: &str) -> Node {
        self.builder(name, 0).build().unwrap()
    }
}

pub(crate) fn node(name: &str) -> Node {
    Node::builder(name).build().unwrap()
}

/// Collects what a hook is given.
#[derive(Clone)]
pub(crate) struct Tape<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Tape<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn recorder(&self) -> impl Fn(&T) + Send + Sync + use<T> {
        let tape = self.0.clone();
        move |item| tape.lock().unwrap().push(item.clone())
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Publishes to `destination`, and returns the headers that went out.
pub(crate) fn send_to(publisher: &Publisher, destination: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    publisher
        .prepare(&mut headers, Route::new(destination))
        .sent();
    headers
}

pub(crate) fn send(publisher: &Publisher) -> HeaderMap {
    send_to(publisher, "topic")
}

pub(crate) fn subscribe(node: &Node) -> Subscription {
    Subscription::new(node, "test")
}

pub(crate) fn deliver(subscription: &Subscription, headers: &HeaderMap) -> Causality {
    subscription.deliver(headers, Route::new("topic"))
}

pub(crate) fn stamp_of(headers: &HeaderMap) -> Stamp {
    Stamp::from_header(&headers[HEADER]).unwrap()
}

pub(crate) fn carrying(header: impl Into<Vec<u8>>) -> HeaderMap {
    HeaderMap::from([(HEADER.to_owned(), header.into())])
}

pub(crate) fn kinds(causality: &Causality) -> Vec<FindingKind> {
    causality
        .findings()
        .iter()
        .map(|finding| finding.kind())
        .collect()
}

/// Events and the edges between them. Each event's past is a bit set.
#[derive(Default)]
pub(crate) struct Graph(Vec<Vec<u64>>);

impl Graph {
    /// Adds an event that directly follows `causes`, and returns its number.
    pub(crate) fn add(&mut self, causes: impl IntoIterator<Item = usize>) -> usize {
        let mut past = vec![0; self.0.len().div_ceil(64)];
        for cause in causes {
            past[cause / 64] |= 1 << (cause % 64);
            past.iter_mut()
                .zip(&self.0[cause])
                .for_each(|(word, inherited)| *word |= inherited);
        }
        self.0.push(past);
        self.0.len() - 1
    }

    pub(crate) fn reaches(&self, from: usize, to: usize) -> bool {
        from < to && self.0[to][from / 64] >> (from % 64) & 1 == 1
    }

    pub(crate) fn relation(&self, a: usize, b: usize) -> Relation {
        match () {
            () if a == b => Relation::Equal,
            () if self.reaches(a, b) => Relation::Before,
            () if self.reaches(b, a) => Relation::After,
            () => Relation::Concurrent,
        }
    }
}

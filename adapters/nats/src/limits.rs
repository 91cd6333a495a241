//! How large a message each stream takes.
//!
//! A stream refuses a message only after later ones may have been stored. So the limit is asked
//! for first, and a stamp that would not fit is left off.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_nats::jetstream::Context;
use serde::{Deserialize, Serialize};

/// How long a publish waits for the answer. A request that is not permitted never gets one.
const TIMEOUT: Duration = Duration::from_secs(1);
/// After this long, all is asked anew.
const RENEWAL: Duration = Duration::from_secs(300);
/// After this many subjects with no stream, nothing more is asked until then. The streams may be
/// in another account or domain.
const MAX_MISSES: u32 = 16;

#[derive(Debug)]
pub(crate) struct Limits {
    context: Context,
    known: Mutex<Known>,
}

#[derive(Debug)]
struct Known {
    /// By the streams' subjects that have no wildcard.
    literal: HashMap<String, usize>,
    patterns: Vec<(String, usize)>,
    misses: u32,
    expires: Instant,
}

#[derive(Serialize)]
struct Query<'a> {
    subject: &'a str,
}

#[derive(Deserialize)]
struct Answer {
    streams: Option<Vec<Stream>>,
}

#[derive(Deserialize)]
struct Stream {
    config: Config,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    subjects: Vec<String>,
    /// Negative if there is none.
    max_msg_size: Option<i64>,
}

impl Limits {
    pub(crate) fn new(context: Context) -> Self {
        Self {
            context,
            known: Mutex::new(Known::new()),
        }
    }

    /// `None` if it must be [learned](Self::learn).
    pub(crate) fn known(&self, subject: &str) -> Option<usize> {
        let mut known = self.lock();
        if known.expires <= Instant::now() {
            *known = Known::new();
        }
        let has_given_up = known.misses >= MAX_MISSES;
        known.find(subject).or(has_given_up.then_some(usize::MAX))
    }

    pub(crate) async fn learn(&self, subject: &str) -> usize {
        if let Some(limit) = self.known(subject) {
            return limit;
        }
        let query = Query { subject };
        let request = self.context.request::<_, _, Answer>("STREAM.LIST", &query);
        let answer = tokio::time::timeout(TIMEOUT, request).await;
        let mut known = self.lock();
        match answer {
            Ok(Ok(Answer { streams })) => streams
                .into_iter()
                .flatten()
                .for_each(|stream| known.add(stream.config)),
            _ => known.misses = MAX_MISSES,
        }
        let limit = known.find(subject);
        known.misses += u32::from(limit.is_none());
        limit.unwrap_or(usize::MAX)
    }

    /// A stream has refused a message for its size, so its limit may have changed.
    pub(crate) fn forget(&self) {
        let mut known = self.lock();
        known.literal.clear();
        known.patterns.clear();
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn new() -> Self {
        Self {
            literal: HashMap::new(),
            patterns: Vec::new(),
            misses: 0,
            expires: Instant::now() + RENEWAL,
        }
    }

    fn add(&mut self, config: Config) {
        let limit = config.max_msg_size.filter(|&limit| limit > 0);
        let limit = limit
            .and_then(|it| it.try_into().ok())
            .unwrap_or(usize::MAX);
        for subject in config.subjects {
            if !subject.contains(['*', '>']) {
                self.literal.insert(subject, limit);
            } else if self.patterns.iter().all(|(known, _)| *known != subject) {
                self.patterns.push((subject, limit));
            }
        }
    }

    fn find(&self, subject: &str) -> Option<usize> {
        let by_pattern = self.patterns.iter().find(|(it, _)| matches(it, subject));
        let limit = by_pattern.map(|(_, limit)| limit);
        limit.or_else(|| self.literal.get(subject)).copied()
    }
}

fn matches(pattern: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in pattern.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

#[cfg(test)]
mod tests {
    #[test]
    fn wildcards_match_whole_tokens() {
        let patterns = ["a.*", "a.>", "*.b.c", "a.b.c.>", "a.b*.c", "a"];
        let found = patterns.map(|pattern| super::matches(pattern, "a.b.c"));
        assert_eq!(found, [false, true, true, false, false, false]);
    }
}

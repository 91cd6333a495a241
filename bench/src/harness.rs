//! Times the sides of a case in turn, round after round, so that noise falls on all alike.

use std::time::{Duration, Instant};

use anyhow::Result;

pub(crate) struct Bench {
    pub(crate) json: bool,
    pub(crate) quick: bool,
    pub(crate) prefix: String,
    pub(crate) runtime: tokio::runtime::Runtime,
}

/// One way of doing a case's work. A call is one round, and returns the time for each operation.
pub(crate) struct Side<'a>(&'static str, Box<dyn FnMut() -> Result<f64> + 'a>);

impl<'a> Side<'a> {
    /// For rounds that have a set-up of their own, and so time themselves.
    pub(crate) fn timed(
        name: &'static str,
        operations: usize,
        mut round: impl FnMut() -> Result<Duration> + 'a,
    ) -> Self {
        Self(
            name,
            Box::new(move || Ok(round()?.as_secs_f64() * 1e9 / operations as f64)),
        )
    }

    pub(crate) fn new(
        name: &'static str,
        operations: usize,
        mut round: impl FnMut() -> Result<()> + 'a,
    ) -> Self {
        Self::timed(name, operations, move || time(&mut round))
    }
}

pub(crate) fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

/// Nanoseconds for each operation, by side and round.
pub(crate) struct Timings(Vec<(&'static str, Vec<f64>)>);

impl Bench {
    pub(crate) fn wants(&self, cases: &[&str]) -> bool {
        cases.iter().any(|case| case.starts_with(&self.prefix))
    }

    /// `rounds` is for a full run. A round that is thrown away comes first.
    pub(crate) fn race(&self, rounds: usize, mut sides: Vec<Side<'_>>) -> Result<Timings> {
        let mut timings: Vec<_> = sides.iter().map(|side| (side.0, Vec::new())).collect();
        for round in 0..=if self.quick {
            rounds.div_ceil(5)
        } else {
            rounds
        } {
            for turn in 0..sides.len() {
                let at = (round + turn) % sides.len();
                let nanos = sides[at].1()?;
                timings[at].1.extend((round > 0).then_some(nanos));
            }
        }
        Ok(Timings(timings))
    }

    /// Prints the median, over the rounds, of the fastest rival's time divided by ours.
    pub(crate) fn report(&self, case: &str, timings: &Timings, ours: &str, rivals: &[&str]) {
        let of = |name: &str| {
            &timings
                .0
                .iter()
                .find(|(side, _)| *side == name)
                .expect("a side of this race")
                .1
        };
        let rival = rivals
            .iter()
            .min_by(|a, b| median(of(a)).total_cmp(&median(of(b))))
            .expect("a rival");
        let mut ratios: Vec<_> = of(rival)
            .iter()
            .zip(of(ours))
            .map(|(theirs, ours)| theirs / ours)
            .collect();
        ratios.sort_by(f64::total_cmp);
        let [low, ratio, high] =
            [1, 2, 3].map(|quarter| (ratios[ratios.len() * quarter / 4] * 100.0).round() / 100.0);
        let (ours, theirs) = (median(of(ours)).round(), median(of(rival)).round());
        if !self.wants(&[case]) {
        } else if self.json {
            let line = serde_json::json!({
                "case": case, "ratio": ratio, "quartiles": [low, high],
                "against": rival, "ours_ns": ours, "theirs_ns": theirs,
            });
            println!("{line}");
        } else {
            println!(
                "{case:22} {ratio:6.2}x  ({low:.2} to {high:.2})  {ours:7} ns against \
                 {theirs:7} ns for {rival}"
            );
        }
    }

    /// A race of the first side against the fastest of the others.
    pub(crate) fn case<'a>(
        &self,
        case: &str,
        rounds: usize,
        sides: impl FnOnce() -> Result<Vec<Side<'a>>>,
    ) -> Result<()> {
        if self.wants(&[case]) {
            let sides = sides()?;
            let names: Vec<_> = sides.iter().map(|side| side.0).collect();
            self.report(case, &self.race(rounds, sides)?, names[0], &names[1..]);
        }
        Ok(())
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

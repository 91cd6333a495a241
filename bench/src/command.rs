//! The `antecede` command, against the least that any tool must do with the same input.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use antecede::memory::HeaderMap;
use antecede::transport::{Route, Subscription};
use antecede::{EventLog, Node, Stamping};
use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;

use crate::fleet::{ENTRIES, PAYLOAD, name, pair, unique};
use crate::harness::{Bench, Side, time};
use crate::nats;

const CASES: [(&str, usize); 6] = [
    ("analyze/100k", 100_000),
    ("analyze/1m", 1_000_000),
    ("view/10k", 10_000),
    ("view/100k", 100_000),
    ("watch/5k", 5000),
    ("watch/50k", 50_000),
];

pub(crate) fn run(bench: &Bench) -> Result<()> {
    if !bench.wants(&CASES.map(|(case, _)| case)) {
        return Ok(());
    }
    let (program, dir) = (build()?, tempfile::tempdir()?);
    for (case, size) in CASES {
        bench.case(case, 5, || match case.split_once('/') {
            Some(("watch", _)) => Ok(vec![
                watch(bench, "ours", Some(&program), size)?,
                watch(bench, "a wrapped subscriber", None, size)?,
            ]),
            Some((verb, _)) => read(
                &program,
                verb,
                &dir.path().join(format!("{verb}-{size}.jsonl")),
                size,
            ),
            None => unreachable!("each case has a size"),
        })?;
    }
    Ok(())
}

fn build() -> Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--release", "--package", "antecede-cli"])
        .status()?;
    ensure!(built.success(), "the command did not build");
    Ok(std::env::current_exe()?.with_file_name("antecede"))
}

fn read(program: &Path, verb: &str, log: &Path, events: usize) -> Result<Vec<Side<'static>>> {
    write_log(log, events)?;
    let (mut command, log) = (Command::new(program), log.to_owned());
    command
        .arg(verb)
        .arg(&log)
        .current_dir(log.parent().context("a file in a folder")?)
        .stdout(Stdio::null());
    let parse = move || {
        for line in BufReader::new(File::open(&log)?).lines() {
            black_box(serde_json::from_str::<serde_json::Value>(&line?)?);
        }
        Ok(())
    };
    let run = move || {
        command
            .status()?
            .success()
            .then_some(())
            .context("the command failed")
    };
    Ok(vec![
        Side::new("ours", events, run),
        Side::new("only parsing the JSON", events, parse),
    ])
}

/// Sixteen nodes that talk at random, with a key on every fifth message.
fn write_log(path: &Path, events: usize) -> Result<()> {
    let (log, mut random) = (EventLog::open(path)?, fastrand::Rng::with_seed(1));
    let node = |member| {
        Node::builder(name(member))
            .hook(log.clone())
            .build()
            .map(|it| (it.publisher(), Subscription::new(&it, "bench")))
    };
    let nodes = (0..ENTRIES).map(node).collect::<Result<Vec<_>, _>>()?;
    for number in 0..events / 2 {
        let (publisher, mut headers) = (&nodes[random.usize(..ENTRIES)].0, HeaderMap::new());
        let publisher = if number % 5 == 0 {
            publisher.key(format!("order-{}", random.u32(..1000)))
        } else {
            publisher.clone()
        };
        publisher.prepare(&mut headers, Route::new("orders")).sent();
        nodes[random.usize(..ENTRIES)]
            .1
            .deliver(&headers, Route::new("orders"));
    }
    Ok(log.flush()?)
}

/// From the first publish until the watcher, or a subscriber in this process, has had them all.
fn watch<'a>(
    bench: &'a Bench,
    name: &'static str,
    program: Option<&'a Path>,
    count: usize,
) -> Result<Side<'a>> {
    let [from, to] = pair(None)?;
    let connect = |node| {
        bench
            .runtime
            .block_on(nats::connect())
            .map(|client| antecede_nats::wrap(client, node))
    };
    let (writer, reader) = (connect(&from)?, connect(&to)?);
    Ok(Side::timed(name, count, move || {
        let subject = unique();
        let finish: Box<dyn FnOnce() -> Result<()>> = match program {
            Some(program) => {
                let mut command = Command::new(program);
                command.args([
                    "watch",
                    &format!("{}/{subject}", nats::url()),
                    "--json",
                    &format!("--count={count}"),
                ]);
                let mut watcher = command
                    .stdout(Stdio::null())
                    .stderr(Stdio::piped())
                    .spawn()?;
                let mut notes =
                    BufReader::new(watcher.stderr.take().context("piped above")?).lines();
                notes.next().context("the watcher ended")??;
                Box::new(move || {
                    (notes.count() == 1 && watcher.wait()?.success())
                        .then_some(())
                        .context("the watcher failed")
                })
            }
            None => {
                let reading = bench.runtime.spawn(
                    bench
                        .runtime
                        .block_on(reader.subscribe(subject.clone()))?
                        .take(count)
                        .count(),
                );
                Box::new(move || {
                    (bench.runtime.block_on(reading)? == count)
                        .then_some(())
                        .context("the subscriber ended")
                })
            }
        };
        std::thread::sleep(std::time::Duration::from_millis(50));
        time(|| {
            bench.runtime.block_on(async {
                for _ in 0..count {
                    writer
                        .publish(subject.clone(), bytes::Bytes::from_static(&PAYLOAD))
                        .await?;
                }
                anyhow::Ok(())
            })?;
            finish()
        })
    }))
}

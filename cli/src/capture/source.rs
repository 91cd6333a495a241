//! Opens each source, and tells its format.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use antecede_core::clock::Interval;
use antecede_core::detect::Limits;
use anyhow::{Context, Result, ensure};
use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Capture, event_log, jaeger, shiviz};
use crate::outputs::plain;

/// Enough to hold the first record of any format.
const PEEK: u64 = 256 * 1024;

#[derive(Args)]
pub(crate) struct Sources {
    /// Event logs or their folder, a Jaeger download, GoVector or ShiViz logs, `-` for standard
    /// input, or a Jaeger URL: its root for all services, a search, or one trace
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// Read files as ShiViz logs, by a regular expression with the groups host, clock and event
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// How close in time two writes without a basis must be to race [default: 60]
    #[arg(long, value_name = "SECONDS")]
    window: Option<u32>,
}

impl Sources {
    pub(crate) fn one(path: &Path) -> Self {
        Self {
            sources: vec![path.to_string_lossy().into_owned()],
            pattern: None,
            window: None,
        }
    }

    /// The Jaeger that a source names, if one does.
    pub(crate) fn jaeger(&self) -> Option<String> {
        self.sources
            .iter()
            .find(|source| is_url(source))
            .and_then(|url| jaeger::root(url).ok())
    }

    pub(crate) fn read(&self) -> Result<Capture> {
        let mut capture = Capture::new();
        for source in &self.sources {
            match source.as_str() {
                url if is_url(url) => jaeger::fetch(url, &mut capture)?,
                "-" => self.read_text("standard input", io::stdin().lock(), &mut capture)?,
                path => files(Path::new(path))?
                    .iter()
                    .try_for_each(|file| self.read_file(file, &mut capture))?,
            }
        }
        for omission in &capture.omissions {
            eprintln!("warning: {}", plain(omission));
        }
        ensure!(!capture.events.is_empty(), "the sources hold no events");
        let window = self
            .window
            .map(|seconds| Interval::from_secs(seconds.into()));
        capture.finish(window.unwrap_or(Limits::default().window))?;
        Ok(capture)
    }

    fn read_file(&self, path: &Path, capture: &mut Capture) -> Result<()> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let style = ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}")?;
        let progress = ProgressBar::new(file.metadata()?.len())
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        self.read_text(&path.to_string_lossy(), progress.wrap_read(file), capture)
    }

    fn read_text(&self, name: &str, bytes: impl Read, capture: &mut Capture) -> Result<()> {
        let mut text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        let mut start = Vec::new();
        text.by_ref()
            .take(PEEK)
            .read_to_end(&mut start)
            .with_context(|| format!("cannot read {name}"))?;
        let peeked = String::from_utf8_lossy(&start);
        let first_record = peeked
            .lines()
            .map(str::trim_start)
            .find(|line| line.contains('{'))
            .unwrap_or_default();
        let reader = BufReader::with_capacity(1 << 20, start.as_slice().chain(text));
        let is_json = first_record.starts_with(['{', '[']) && !first_record.contains("(?<");
        match &self.pattern {
            _ if peeked.trim().is_empty() => Ok(()),
            None if is_json && peeked.contains("\"stamp\"") => {
                event_log::read(name, reader, capture)
            }
            None if is_json && peeked.contains("\"data\"") => {
                jaeger::read(name, &whole(name, reader)?, capture)
            }
            None if first_record.starts_with('{') => event_log::read(name, reader, capture),
            pattern => shiviz::read(name, whole(name, reader)?, pattern.as_deref(), capture),
        }
    }
}

/// A folder stands for the event logs in it.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()
    });
    let mut logs = entries.with_context(|| format!("cannot list {}", path.display()))?;
    logs.retain(|file| {
        file.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("jsonl"))
    });
    logs.sort();
    ensure!(!logs.is_empty(), "{} holds no .jsonl file", path.display());
    Ok(logs)
}

fn whole(name: &str, mut reader: impl BufRead) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    Ok(bytes)
}

fn is_url(source: &str) -> bool {
    source.starts_with("http://") || source.starts_with("https://")
}

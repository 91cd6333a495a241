//! Writes the timeline: one page that holds its style, its script and its data.

mod data;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::capture::{Capture, Sources};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// In the order in which they depend on each other.
const SCRIPTS: [&str; 4] = [
    include_str!("model.js"),
    include_str!("chart.js"),
    include_str!("panel.js"),
    include_str!("main.js"),
];
const DEFAULT_JAEGER: &str = "http://localhost:16686";
/// About 140 MB of page.
const MAX_EVENTS: usize = 2_000_000;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    sources: Sources,
    /// The page to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE", default_value = "timeline.html")]
    out: PathBuf,
    /// Where events open in Jaeger [default: the Jaeger that was read, or http://localhost:16686]
    #[arg(long, value_name = "URL")]
    jaeger: Option<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let jaeger = match &options.jaeger {
        Some(url) => crate::capture::jaeger_root(url)?,
        None => options
            .sources
            .jaeger()
            .unwrap_or(DEFAULT_JAEGER.to_owned()),
    };
    let page = page(&options.sources.read()?, &jaeger)?;
    if options.out == Path::new("-") {
        return Ok(out.write_all(page.as_bytes())?);
    }
    save(&page, &options.out)?;
    Ok(writeln!(out, "{}", options.out.display())?)
}

/// False if the log is too long to draw.
pub(crate) fn draw_log(log: &Path, to: &Path) -> Result<bool> {
    let capture = Sources::one(log).read()?;
    let fits = capture.events.len() <= MAX_EVENTS;
    if fits {
        save(&page(&capture, DEFAULT_JAEGER)?, to)?;
    }
    Ok(fits)
}

fn page(capture: &Capture, jaeger: &str) -> Result<String> {
    ensure!(
        capture.events.len() <= MAX_EVENTS,
        "a timeline holds at most {MAX_EVENTS} events, and the sources have {}",
        capture.events.len()
    );
    // With no `<` in it, no name can end the element that holds the data.
    let data = serde_json::to_string(&data::Data::of(capture, jaeger)?)?.replace('<', "\\u003c");
    let page = PAGE
        .replace("/* style */", STYLE)
        .replace("/* script */", &SCRIPTS.concat());
    let (head, tail) = page
        .split_once("/* data */")
        .expect("the template has a place for it");
    Ok([head, &data, tail].concat())
}

fn save(page: &str, path: &Path) -> Result<()> {
    std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
}

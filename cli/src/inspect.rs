use std::collections::BTreeMap;
use std::io::Write;

use antecede::{Clock, Relation, Stamp};
use antecede_core::detect::are_rivals;
use antecede_core::stamp::View;
use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use crate::outputs::{json_line, plain};

#[derive(Args)]
pub(crate) struct Options {
    /// The value of an `antecede` header, or a `stamp` from an event log
    stamp: String,
    /// A second stamp: the answer is how the first stands to it
    other: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    // As pasted: perhaps with the quotes of a log line.
    let parse = |text: &str| text.trim().trim_matches(['"', '\'']).parse::<Stamp>();
    let first = parse(&options.stamp).context("cannot read the first stamp")?;
    let second = options
        .other
        .as_deref()
        .map(parse)
        .transpose()
        .context("cannot read the second stamp")?;
    match (&second, options.json) {
        (None, true) => json_line(out, &to_json(&first))?,
        (Some(second), true) => {
            let evidence = are_rivals(&first, second);
            let comparison = json!({
                "relation": first.relation(second),
                "rivals": evidence.is_some(),
                "evidence": evidence,
                "first": to_json(&first),
                "second": to_json(second),
            });
            json_line(out, &comparison)?;
        }
        (None, false) => print(&first, &[&first], out)?,
        (Some(second), false) => {
            let relation = first.relation(second);
            writeln!(out, "{relation}: {}", explain(relation))?;
            if let Some(evidence) = are_rivals(&first, second) {
                let evidence = evidence.as_str();
                writeln!(
                    out,
                    "They are on one key, and neither has read the other ({evidence})."
                )?;
            }
            for (later, earlier, text) in [
                (&first, second, "The first write has read the second."),
                (second, &first, "The second write has read the first."),
            ] {
                if later.key().is_some()
                    && later.key() == earlier.key()
                    && View::from(later).supersedes(earlier.into())
                {
                    writeln!(out, "{text}")?;
                }
            }
            for stamp in [&first, second] {
                writeln!(out)?;
                print(stamp, &[&first, second], out)?;
            }
        }
    }
    Ok(())
}

fn explain(relation: Relation) -> &'static str {
    match relation {
        Relation::Before => "the first event happened before the second",
        Relation::After => "the first event happened after the second",
        Relation::Equal => "they are the same event",
        Relation::Concurrent => "no message leads from either event to the other",
        Relation::Unknown => "what would settle it has been forgotten",
    }
}

fn time(stamp: &Stamp) -> String {
    jiff::Timestamp::try_from(stamp.time())
        .unwrap_or_default()
        .to_string()
}

fn is_signed(stamp: &Stamp) -> bool {
    View::from(stamp).signature().is_ok()
}

fn to_json(stamp: &Stamp) -> Value {
    let counters = |clock: &Clock| {
        clock
            .iter()
            .map(|event| (event.node, event.counter))
            .collect::<BTreeMap<_, _>>()
    };
    json!({
        "node": stamp.name(),
        "id": stamp.id().node,
        "counter": stamp.id().counter,
        "time": time(stamp),
        "clock": counters(stamp.clock()),
        "forgotten": stamp.clock().has_forgotten(),
        "key": stamp.key(),
        "basis": stamp.basis().map(counters),
        "scope": stamp.scope(),
        "signed": is_signed(stamp),
    })
}

fn print(stamp: &Stamp, known: &[&Stamp], out: &mut impl Write) -> Result<()> {
    let describe = |clock: &Clock| {
        let entries = clock.describe(|node| {
            known
                .iter()
                .find(|it| it.id().node == node)
                .map(|it| it.name())
        });
        if clock.has_forgotten() {
            format!("{entries}, and entries that are forgotten")
        } else {
            entries
        }
    };
    let fields = [
        (
            "node",
            Some(format!("{} ({})", stamp.name(), stamp.id().node)),
        ),
        ("counter", Some(stamp.id().counter.to_string())),
        ("time", Some(time(stamp))),
        ("clock", Some(describe(stamp.clock()))),
        ("key", stamp.key().map(str::to_owned)),
        ("basis", stamp.basis().map(describe)),
        ("scope", stamp.scope().map(str::to_owned)),
        (
            "signed",
            is_signed(stamp).then(|| "yes, not checked".into()),
        ),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            writeln!(out, "{name:8} {}", plain(&value))?;
        }
    }
    Ok(())
}

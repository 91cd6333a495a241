//! The example with each guard, on the stack's NATS and PostgreSQL.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

struct Trial {
    wrong: BTreeSet<String>,
    /// The keys that the live observer reported.
    reported: BTreeSet<String>,
    passes_the_gate: bool,
    report: Value,
}

fn trial(guard: &str) -> Trial {
    let (example, logs) = (
        Path::new(env!("CARGO_BIN_EXE_replicas")),
        tempfile::tempdir().unwrap(),
    );
    let output = Command::new(example)
        .args([guard, "--logs"])
        .arg(logs.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8(output.stdout).unwrap();
    let keys = |title| {
        let line = text.lines().find(|line| line.starts_with(title)).unwrap();
        line.split_once(':')
            .unwrap()
            .1
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    };

    let mut analyze = Command::new(example.with_file_name("antecede"));
    let gate = analyze
        .args(["analyze", "--json", "--fail-on=conflict"])
        .arg(logs.path())
        .output();
    let gate = gate.expect("the command is not built: run `integration-tests/run`");
    let report: Value = serde_json::from_slice(&gate.stdout).unwrap();
    assert_eq!(report["nodes"], 6, "each replica has had two lives");
    Trial {
        wrong: keys("rows that are wrong"),
        reported: keys("keys reported"),
        passes_the_gate: gate.status.success(),
        report,
    }
}

fn healthy(guard: &str) -> Trial {
    let trial = trial(guard);
    assert_eq!([&trial.wrong, &trial.reported], [&BTreeSet::new(); 2]);
    assert!(
        trial.passes_the_gate && trial.report["unknown"] == 0,
        "{}",
        trial.report
    );
    trial
}

#[test]
fn with_a_lock_it_is_quiet_through_a_rolling_restart() {
    healthy("lock");
    healthy("declared-lock");
}

#[test]
fn with_no_lock_the_rows_that_are_wrong_are_the_keys_reported() {
    let Trial {
        wrong,
        reported,
        passes_the_gate,
        report,
    } = trial("no-lock");
    let findings = report["findings"].as_array().unwrap().iter();
    let conflicts = findings.filter(|finding| finding["kind"] == "conflict");
    let analyzed = conflicts
        .map(|finding| finding["key"].as_str().unwrap().to_owned())
        .collect();
    println!(
        "{} rows are wrong, with {} conflicts",
        wrong.len(),
        report["finding_counts"]["conflict"]
    );
    assert!(wrong.len() > 5 && !passes_the_gate);
    assert_eq!([&reported, &analyzed], [&wrong; 2]);
}

#[test]
fn with_compare_and_swap_the_gate_passes() {
    let rolled_back = healthy("compare-and-swap").report["never_sent"]
        .as_u64()
        .unwrap();
    println!("{rolled_back} stamps were rolled back");
    assert!(rolled_back > 5);
}

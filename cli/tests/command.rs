//! The command, where it needs no server.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// The exit code, and standard output followed by standard error.
fn run(dir: &Path, arguments: &[&str]) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_antecede"))
        .current_dir(dir)
        .args(arguments)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn json_of(dir: &Path, arguments: &[&str]) -> Value {
    let (code, text) = run(dir, &[arguments, &["--json"]].concat());
    assert_eq!(code, 0, "{text}");
    serde_json::from_str(text.lines().next().unwrap()).unwrap()
}

fn counts(dir: &Path, sources: &[&str]) -> Value {
    let report = json_of(dir, &[&["analyze"], sources].concat());
    json!([
        report["events"],
        report["nodes"],
        report["concurrent_pairs"],
        report["finding_counts"]["conflict"]
    ])
}

fn demo(arguments: &[&str]) -> (TempDir, Vec<String>) {
    let dir = TempDir::new().unwrap();
    let (code, text) = run(
        dir.path(),
        &[&["demo"], arguments, &["--out", "."]].concat(),
    );
    assert_eq!(code, 0, "{text}");
    let lines = fs::read_to_string(dir.path().join("events.jsonl"))
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect();
    (dir, lines)
}

/// Each event's past, from the order of the lines and their `from` fields alone.
fn pasts(lines: &[String]) -> Vec<Vec<bool>> {
    let (mut last, mut by_stamp, mut pasts) =
        (HashMap::new(), HashMap::new(), Vec::<Vec<bool>>::new());
    for (at, line) in lines.iter().enumerate() {
        let event: Value = serde_json::from_str(line).unwrap();
        by_stamp.insert(event["stamp"].to_string(), at);
        let parents = last
            .insert(event["id"].to_string(), at)
            .into_iter()
            .chain(by_stamp.get(&event["from"].to_string()).copied());
        let mut past = vec![false; at];
        for parent in parents {
            past.iter_mut()
                .zip(&pasts[parent])
                .for_each(|(own, theirs)| *own |= theirs);
            past[parent] = true;
        }
        pasts.push(past);
    }
    pasts
}

fn concurrent(pasts: &[Vec<bool>], events: &[usize]) -> usize {
    events
        .iter()
        .map(|&later| {
            events
                .iter()
                .filter(|&&earlier| earlier < later && !pasts[later][earlier])
                .count()
        })
        .sum()
}

#[test]
fn the_demo_explains_its_race_and_inspect_agrees_with_the_graph() {
    let (dir, lines) = demo(&[]);
    assert!(
        run(dir.path(), &["demo"])
            .1
            .contains("the researcher and the writer raced")
    );
    assert!(
        fs::read_to_string(dir.path().join("timeline.html"))
            .unwrap()
            .contains("report-42")
    );

    let pasts = pasts(&lines);
    let stamp = |at: usize| {
        serde_json::from_str::<Value>(&lines[at]).unwrap()["stamp"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    for (other, its_past) in pasts.iter().enumerate() {
        let expected = match () {
            () if other == 6 => "equal",
            () if other > 6 && its_past[6] => "before",
            () if other < 6 && pasts[6][other] => "after",
            () => "concurrent",
        };
        assert_eq!(
            json_of(dir.path(), &["inspect", &stamp(6), &stamp(other)])["relation"],
            expected
        );
    }
    assert_eq!(
        [7, 11].map(
            |other| json_of(dir.path(), &["inspect", &stamp(6), &stamp(other)])["rivals"].take()
        ),
        [true, false]
    );
    let decoded = json_of(dir.path(), &["inspect", &stamp(6)]);
    assert_eq!(
        json!([decoded["node"], decoded["counter"], decoded["key"]]),
        json!(["researcher", 3, "report-42"])
    );
    assert_eq!(
        run(dir.path(), &["inspect", "2.AAAA"]),
        (
            2,
            "error: cannot read the first stamp: the stamp is of format 2, and this release reads format 1\n"
                .into()
        )
    );
}

#[test]
fn a_bad_or_unreachable_broker_is_a_clear_error() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let unreachable = ["amqp", "nats", "kafka"]
        .map(|scheme| (format!("{scheme}://me:hunter2@{closed}"), "cannot connect"));
    for (url, cause) in unreachable.into_iter().chain([
        ("ntas://me:hunter2@x".into(), "unknown scheme"),
        ("x:4222".into(), "scheme is missing"),
    ]) {
        let (code, text) = run(Path::new("."), &["demo", "--broker", &url]);
        assert!(
            code == 2 && text.contains(cause) && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[test]
fn a_swarm_is_repeatable_and_ordered_on_request() {
    let swarm = |extra: &[&str]| {
        json_of(
            Path::new("."),
            &[
                &["demo", "swarm", "--agents=6", "--messages=400", "--seed=3"],
                extra,
            ]
            .concat(),
        )
    };
    let (plain, ordered, restarted) = (
        swarm(&[]),
        swarm(&["--ordered"]),
        swarm(&["--ordered", "--restarts=10"]),
    );
    assert_eq!(plain, swarm(&[]));
    assert!(plain["effects_before_causes"].as_u64().unwrap() > 100);
    assert_eq!(
        json!([
            plain["deliveries"],
            ordered["deliveries"],
            restarted["nodes"]
        ]),
        json!([2000, 2000, 16])
    );
    assert_eq!(
        json!([
            ordered["effects_before_causes"],
            restarted["effects_before_causes"],
            ordered["findings"]["gap"]
        ]),
        json!([0, 0, 0])
    );
}

#[test]
fn analyze_counts_whole_split_shuffled_and_sampled_logs() {
    let (dir, lines) = demo(&["swarm", "--agents=5", "--messages=100", "--restarts=3"]);
    let (dir, pasts, mut random) = (dir.path(), pasts(&lines), fastrand::Rng::with_seed(1));
    let write = |name: &str, events: &[usize]| {
        fs::write(
            dir.join(name),
            events
                .iter()
                .map(|&at| lines[at].clone() + "\n")
                .collect::<String>(),
        )
        .unwrap()
    };
    let mut events: Vec<_> = (0..lines.len()).collect();
    let whole = counts(dir, &["events.jsonl"]);
    assert_eq!(
        json!([whole[0], whole[2]]),
        json!([lines.len(), concurrent(&pasts, &events)])
    );

    random.shuffle(&mut events);
    write("a", &events[..300]);
    write("b", &events[200..]);
    assert_eq!(counts(dir, &["b", "a"]), whole);
    assert_eq!(counts(dir, &["a"])[2], concurrent(&pasts, &events[..300]));

    run(dir, &["analyze", ".", "--shiviz", "export.log"]);
    assert_eq!(
        counts(dir, &["export.log"]),
        json!([whole[0], whole[1], whole[2], 0])
    );
}

#[test]
fn analyze_is_exact_where_clocks_have_forgotten() {
    let (dir, lines) = demo(&["swarm", "--agents=6", "--messages=1300", "--restarts=300"]);
    assert!(
        lines.iter().rev().take(20).any(|line| line.len() > 3000),
        "the budget must be reached"
    );
    let report = json_of(dir.path(), &["analyze", "."]);
    let expected = concurrent(&pasts(&lines), &(0..lines.len()).collect::<Vec<_>>());
    assert_eq!(
        json!([report["concurrent_pairs"], report["exact"]]),
        json!([expected, true])
    );
}

/// The rules of ShiViz's parser: each host counts from 1 with no gap, and no entry passes a host's
/// last event.
#[test]
fn an_export_of_a_sampled_log_keeps_shivizs_rules() {
    let (dir, lines) = demo(&["swarm", "--messages=60", "--restarts=4"]);
    fs::write(
        dir.path().join("some"),
        lines
            .iter()
            .step_by(3)
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    )
    .unwrap();
    run(dir.path(), &["analyze", "some", "--shiviz", "export.log"]);
    let export = fs::read_to_string(dir.path().join("export.log")).unwrap();
    let (mut last, mut clocks) = (HashMap::new(), Vec::new());
    for line in export.lines().skip(2).step_by(2) {
        let (host, clock) = line.split_once(' ').unwrap();
        let clock: HashMap<String, u64> = serde_json::from_str(clock).unwrap();
        assert_eq!(clock[host], last.insert(host, clock[host]).unwrap_or(0) + 1);
        clocks.push(clock);
    }
    assert!(
        clocks.len() > 100
            && clocks
                .iter()
                .flatten()
                .all(|(host, counter)| *counter <= last[host.as_str()])
    );
}

#[test]
fn a_conflict_that_no_node_saw_fails_the_gate_unless_it_was_never_sent() {
    let (dir, lines) = demo(&[]);
    let publishes: String = lines
        .iter()
        .filter(|line| line.contains(r#""kind":"publish""#))
        .map(|line| format!("{line}\n"))
        .collect();
    fs::write(dir.path().join("sent"), &publishes).unwrap();
    fs::write(
        dir.path().join("unsent"),
        lines[6].replace(r#""publish""#, r#""unsent""#),
    )
    .unwrap();
    assert_eq!(
        run(dir.path(), &["analyze", "sent", "--fail-on", "conflict"]).0,
        1
    );
    assert_eq!(
        run(dir.path(), &["analyze", "sent", "--fail-on", "late,gap"]).0,
        0
    );
    assert_eq!(
        run(
            dir.path(),
            &[
                "analyze",
                "sent",
                "--fail-on",
                "conflict",
                "--key",
                "another"
            ]
        )
        .0,
        0
    );
    fs::write(dir.path().join("open"), lines[..10].join("\n")).unwrap();
    let gate = |log| {
        run(
            dir.path(),
            &["analyze", log, "--fail-on", "conflict", "--unsettled"],
        )
        .0
    };
    assert_eq!(
        [gate("open"), gate("sent")],
        [1, 0],
        "the reviewer's report settles it"
    );
    assert_eq!(
        run(
            dir.path(),
            &["analyze", "sent", "unsent", "--fail-on", "conflict"]
        )
        .0,
        0
    );
}

const GOVECTOR: &str =
    "a {\"a\":1}\nstart\nb {\"b\":1}\ngot {\"json\":\"text\"}\nb {\"a\":1, \"b\":2}\nreceive\n";

#[test]
fn files_as_people_save_them_read_alike() {
    let (dir, lines) = demo(&[]);
    for (clean, expected) in [
        (lines.join("\n"), json!([13, 4, 12, 1])),
        (GOVECTOR.to_owned(), json!([3, 2, 1, 0])),
    ] {
        let utf16 = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let texts = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \n\n"),
            format!("\u{feff}{clean}"),
            format!("Run of Monday\n\n{clean}"),
            clean,
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            fs::write(dir.path().join("saved"), bytes).unwrap();
            assert_eq!(counts(dir.path(), &["saved"]), expected);
        }
    }
}

#[test]
fn a_pattern_is_taken_as_shivizs_users_write_it() {
    let dir = TempDir::new().unwrap();
    fs::write(
        dir.path().join("log"),
        "noise\n[10:01] start\na {\"a\":1}\n[10:02] idle\nb {\"b\":1,\"a\":0}\n",
    )
    .unwrap();
    let pattern = r"\[(?<date>(\d{2}:?){2})\] (?<event>.*)\n(?<host>\S*) (?<clock>{.*})";
    assert_eq!(
        counts(dir.path(), &["log", "--pattern", pattern]),
        json!([2, 2, 1, 0])
    );
    assert!(
        run(dir.path(), &["analyze", "log", "--pattern", "(?<host>.*)"])
            .1
            .contains("no group (?<clock>")
    );
}

#[test]
fn a_broken_line_gets_its_file_line_and_cause() {
    let (dir, lines) = demo(&[]);
    for (text, cause) in [
        (
            format!("{}\n\n{}", lines[0], lines[1].replace("\":", "\";")),
            "bad:3: not an event: expected `:`",
        ),
        (
            format!("{}\n{}", lines[0], lines[1].replace("\"1.", "\"7.")),
            "bad:2: bad `stamp`: the stamp is of format 7",
        ),
        (lines[0].replace("local", "other"), "bad:1: unknown `kind`"),
        (
            GOVECTOR.replace("\"b\":2}", "\"b\":2"),
            "bad:5: the clock is not a JSON object",
        ),
        (
            format!("{GOVECTOR}a {{\"a\":1,\"b\":1}}\nagain\n"),
            "bad:7: \"a\" has two different events numbered 1",
        ),
        (
            "{\"data\": [\n{\"spans\": 7}]}".to_owned(),
            "bad:2: not Jaeger's JSON",
        ),
        ("just words".to_owned(), "bad: no events"),
    ] {
        fs::write(dir.path().join("bad"), text).unwrap();
        let (code, error) = run(dir.path(), &["analyze", "bad"]);
        assert!(code == 2 && error.contains(cause), "{error}");
    }
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let stamp = antecede::Node::builder("\u{1b}[2Jname")
        .build()
        .unwrap()
        .stamp()
        .to_string();
    let (_, text) = run(Path::new("."), &["inspect", &stamp]);
    assert!(text.contains(r"\u{1b}[2Jname") && !text.contains('\u{1b}'));
}

#[test]
fn a_failed_tls_handshake_is_an_error_like_any_other() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        server
            .incoming()
            .flatten()
            .for_each(|mut peer| _ = std::io::Write::write_all(&mut peer, b"INFO {}\r\n"))
    });
    for (command, scheme) in [("watch", "amqps"), ("watch", "tls"), ("analyze", "https")] {
        let (code, text) = run(
            Path::new("."),
            &[command, &format!("{scheme}://{address}/x")],
        );
        assert!(code == 2 && text.starts_with("error: cannot"), "{text}");
    }
}

//! The `antecede` command on the real brokers.

use std::process::Stdio;

use antecede::Stamping;
use antecede_integration_tests::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

on_each!([amqp = Amqp, nats = Nats, kafka = Kafka]: the_demo_finds_its_race, watch_sees_a_race_that_consumers_split);

fn broker(kind: Kind) -> String {
    url(&format!("{kind:?}_URL").to_uppercase())
}

async fn succeed(command: &mut Command) -> String {
    let output = soon(command.output()).await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

async fn the_demo_finds_its_race(kind: Kind) {
    let told = succeed(antecede().args([
        "demo",
        "--broker",
        &broker(kind),
        "--otlp",
        &url("OTLP_URL"),
    ]))
    .await;
    assert!(told.contains("A conflict on report-42") && !told.contains("guest"));
    let found = jaeger::spans(
        "reviewer",
        &json!({ "antecede.finding": "conflict", "antecede.key": "report-42" }),
        1,
    );
    assert!(
        found
            .iter()
            .any(|span| span.name() == "conflict: researcher vs writer")
    );
}

#[tokio::test]
async fn a_swarm_across_three_brokers_is_ordered_on_request() {
    let brokers =
        [Kind::Amqp, Kind::Nats, Kind::Kafka].map(|kind| format!("--broker={}", broker(kind)));
    for ordered in [None, Some("--ordered")] {
        let told = succeed(
            antecede()
                .args(["demo", "swarm", "--agents=4", "--messages=300", "--json"])
                .args(&brokers)
                .args(ordered),
        )
        .await;
        let tally: Value = serde_json::from_str(&told).unwrap();
        assert_eq!(
            (&tally["deliveries"], tally["effects_before_causes"] == 0),
            (&json!(900), ordered.is_some())
        );
    }
}

async fn watch_sees_a_race_that_consumers_split(kind: Kind) {
    let (link, out) = (Link::connect(kind).await, tempfile::tempdir().unwrap());
    let topic = link.topic().await;
    link.reserve(&topic, "workers").await;
    let mut real = link
        .reader(&node("worker"), &topic, "workers", 10)
        .await
        .stream();
    let target = if kind == Kind::Amqp {
        format!("{}?exchange={topic}", broker(kind))
    } else {
        format!("{}/{topic}", broker(kind))
    };
    let mut command = antecede();
    command
        .args(["watch", &target, "--json", "--count=4", "--out"])
        .arg(out.path());
    let mut watcher = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut lines, mut notes) = (
        BufReader::new(watcher.stdout.take().unwrap()).lines(),
        BufReader::new(watcher.stderr.take().unwrap()).lines(),
    );
    assert!(
        soon(notes.next_line())
            .await
            .unwrap()
            .unwrap()
            .starts_with("watching")
    );
    // The server has the subscription a moment after the client has written it.
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;

    let sender = link.sender(&node("A")).await;
    let mut seen = async || {
        let line = soon(lines.next_line()).await.unwrap().unwrap();
        assert!(!line.contains("secret"));
        let line: Value = serde_json::from_str(&line).unwrap();
        json!([
            line["status"],
            line["findings"][0]["kind"],
            line["findings"][0]["other"]["sender"]
        ])
    };
    sender.key("k").send(&topic, "secret").await;
    assert_eq!(seen().await, json!(["stamped", null, null]));
    sender
        .for_node(&node("B"))
        .key("k")
        .send(&topic, "secret")
        .await;
    assert_eq!(seen().await, json!(["stamped", "conflict", "A"]));
    sender
        .send_raw(&topic, vec![("antecede".into(), b"junk".into())], b"secret")
        .await;
    assert_eq!(seen().await, json!(["malformed", null, null]));
    sender.send_raw(&topic, Vec::new(), b"secret").await;
    assert_eq!(seen().await, json!(["unstamped", null, null]));
    assert!(soon(watcher.wait()).await.unwrap().success());

    for _ in 0..4 {
        assert_eq!(
            next(&mut real).await.text(),
            "secret",
            "the real consumer gets everything"
        );
    }
    let report: Value = serde_json::from_str(
        &succeed(antecede().args(["analyze", "--json"]).arg(out.path())).await,
    )
    .unwrap();
    assert_eq!(report["finding_counts"]["conflict"], 1);
    if kind == Kind::Kafka {
        let client: BaseConsumer = kafka_config(&[]).create().unwrap();
        let groups = client
            .fetch_group_list(None, std::time::Duration::from_secs(30))
            .unwrap();
        assert!(
            groups
                .groups()
                .iter()
                .all(|group| !group.name().starts_with("antecede-"))
        );
    }
}

#[tokio::test]
async fn what_cannot_be_watched_is_named_and_passwords_are_not() {
    let (amqp, kafka) = (url("AMQP_URL"), url("KAFKA_URL"));
    for (target, cause) in [
        (format!("{amqp}?exchange=absent"), "absent"),
        (amqp.clone(), "name an exchange"),
        (
            amqp.replace(":guest@", ":hunter2@") + "?exchange=x",
            "ACCESS_REFUSED",
        ),
        (format!("{kafka}/absent"), "absent"),
        (format!("{kafka}/x?sasl.pasword=hunter2"), "sasl.pasword"),
        (url("NATS_URL"), "name a subject"),
    ] {
        let output = soon(antecede().args(["watch", &target]).output())
            .await
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn watch_takes_keys_from_a_file_or_the_environment() {
    let (link, folder) = (
        Link::connect(Kind::Kafka).await,
        tempfile::tempdir().unwrap(),
    );
    let (topic, file) = (link.topic().await, folder.path().join("keys"));
    for writer in [member("A"), node("outsider")] {
        link.sender(&writer)
            .await
            .key("k")
            .send(&topic, "paid")
            .await;
    }
    std::fs::write(&file, format!("# Fleet\r\n{SIGNING_KEY}\r\n")).unwrap();
    let watch = || {
        let mut command = antecede();
        let target = format!("{}/{topic}?from=beginning", broker(Kind::Kafka));
        command.args(["watch", &target, "--count=2"]);
        command
    };

    let refusal = format!("malformed on {topic}: the stamp is not signed\n");
    assert_eq!(
        succeed(watch().arg("--keys-file").arg(&file)).await,
        refusal
    );
    assert_eq!(
        succeed(watch().env("ANTECEDE_KEYS", SIGNING_KEY)).await,
        refusal
    );
    let lenient = succeed(
        watch()
            .env("ANTECEDE_KEYS", SIGNING_KEY)
            .arg("--accept-unsigned"),
    )
    .await;
    assert!(lenient.contains("conflict"), "{lenient}");

    for mistake in [
        watch().args(["--keys-file", SIGNING_KEY]),
        watch().env("ANTECEDE_KEYS", format!("{SIGNING_KEY}0")),
    ] {
        let output = soon(mistake.output()).await.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            said.contains("cannot use") && !said.contains(SIGNING_KEY),
            "{said}"
        );
    }
}

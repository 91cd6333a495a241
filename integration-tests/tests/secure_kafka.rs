//! The wrappers and `watch` on a Kafka that asks for TLS and SASL.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use antecede::{Ordered, Stamping};
use antecede_integration_tests::*;
use antecede_kafka::{FutureProducer, StreamConsumer, wrap};
use rdkafka::admin::{AdminClient, NewTopic, TopicReplication};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::FutureRecord;
use rdkafka::{ClientConfig, Message};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const PASSWORD: &str = "p@ss/word";
const WAIT: Duration = Duration::from_secs(30);

struct Broker {
    _process: Child,
    _folder: tempfile::TempDir,
    address: String,
    authority: String,
}

fn java(arguments: &[&str]) -> Command {
    let mut java = Command::new("java");
    java.args([
        "-Xmx512m",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &url("INTEROP_CLASSPATH"),
    ]);
    java.args(arguments).kill_on_drop(true);
    java.stdout(Stdio::null()).stderr(Stdio::null());
    java
}

impl Broker {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (path, certificate) = (folder.path(), Certificate::make(folder.path()));
        let both = [&certificate.key, &certificate.chain].map(|it| fs::read(it).unwrap());
        fs::write(path.join("server.pem"), both.concat()).unwrap();
        let free = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let [clients, controller] = free.map(|it| it.local_addr().unwrap().port().to_string());
        let properties = include_str!("../config/kafka-secure.properties")
            .replace("CLIENT_PORT", &clients)
            .replace("CONTROLLER_PORT", &controller)
            .replace("FOLDER", path.to_str().unwrap());
        let file = path.join("kafka.properties");
        fs::write(&file, properties).unwrap();

        let (file, scram) = (
            file.to_str().unwrap(),
            format!("SCRAM-SHA-512=[name=scram,password={PASSWORD}]"),
        );
        let cluster = "YW50ZWNlZGUtc3RhY2stMg";
        let format = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            cluster,
            "-c",
            file,
            "-S",
            &scram,
        ];
        assert!(java(&format).status().await.unwrap().success());
        let process = java(&["kafka.Kafka", file]).spawn().unwrap();
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/interop/AllowWrites.java");
        let allow = java(&[program, &format!("127.0.0.1:{controller}"), "writer"]).status();
        assert!(allow.await.unwrap().success());
        Self {
            _process: process,
            _folder: folder,
            address: format!("127.0.0.1:{clients}"),
            authority: certificate.authority.to_str().unwrap().to_owned(),
        }
    }

    fn config(&self, user: &str) -> ClientConfig {
        kafka_config(&[
            ("bootstrap.servers", &self.address),
            ("security.protocol", "SASL_SSL"),
            ("ssl.ca.location", &self.authority),
            (
                "sasl.mechanism",
                if user == "scram" {
                    "SCRAM-SHA-512"
                } else {
                    "PLAIN"
                },
            ),
            ("sasl.username", user),
            ("sasl.password", PASSWORD),
            ("batch.num.messages", "1"),
        ])
    }

    fn producer(&self, user: &str) -> FutureProducer {
        wrap(self.config(user).create().unwrap(), &node(user))
    }

    async fn topic(&self) -> String {
        let (name, admin): (_, AdminClient<_>) =
            (unique("topic"), self.config("admin").create().unwrap());
        let topic = NewTopic::new(&name, 1, TopicReplication::Fixed(1));
        let topics = [topic.set("max.message.bytes", "2000")];
        let created = soon(admin.create_topics(&topics, &Default::default())).await;
        created.unwrap().remove(0).unwrap();
        // It has a leader once it has taken a record.
        let first = FutureRecord::<(), _>::to(&name).payload("first");
        self.producer("admin").send(first, WAIT).await.unwrap();
        name
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_wrappers_and_watch_work_over_tls_and_sasl() {
    let broker = Broker::start().await;
    the_wrappers_stamp_and_order(&broker).await;
    a_limit_that_may_not_be_read_gives_the_broker_s_error(&broker).await;
    watch_finds_a_race_and_keeps_the_password(&broker).await;
}

async fn the_wrappers_stamp_and_order(broker: &Broker) {
    let (topic, reader) = (broker.topic().await, node("reader"));
    let producer = broker.producer("scram").scope("s");
    let cause = producer.relaying(&producer.stamp());
    for (producer, payload) in [(&producer, "effect"), (&cause, "cause")] {
        let record = FutureRecord::<(), _>::to(&topic).payload(payload);
        producer.send(record, WAIT).await.unwrap();
    }
    let mut config = broker.config("scram");
    config
        .set("group.id", "g")
        .set("auto.offset.reset", "earliest");
    let consumer = config.set("enable.auto.offset.store", "false").create();
    let consumer: StreamConsumer = wrap(consumer.unwrap(), &reader);
    consumer.subscribe(&[&topic]).unwrap();
    let mut ordered = Ordered::new(&reader, "s")
        .source(consumer.stream())
        .unwrap();
    for expected in ["first", "cause", "effect"] {
        let message = next(&mut ordered).await.unwrap();
        assert_eq!(message.payload(), Some(expected.as_bytes()));
        consumer.commit_message(&message, CommitMode::Sync).unwrap();
    }
}

async fn a_limit_that_may_not_be_read_gives_the_broker_s_error(broker: &Broker) {
    let (topic, payload) = (broker.topic().await, vec![0_u8; 1900]);
    for (user, expected) in [
        ("admin", None),
        ("writer", Some(RDKafkaErrorCode::MessageSizeTooLarge)),
    ] {
        let record = FutureRecord::<(), _>::to(&topic).payload(&payload);
        let result = broker.producer(user).send(record, WAIT).await;
        assert_eq!(
            result.err().and_then(|(it, _)| it.rdkafka_error_code()),
            expected
        );
    }
}

async fn watch_finds_a_race_and_keeps_the_password(broker: &Broker) {
    let (
        topic,
        Broker {
            address, authority, ..
        },
    ) = (broker.topic().await, broker);
    let watch = |credentials: &str, options: &str| {
        let target = format!("kafka://{credentials}@{address}/{topic}?{options}");
        let mut command = antecede();
        command.args(["watch", &target, "--count=2"]);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let trusting = format!("ssl.ca.location={authority}");
    for (user, mechanism) in [("admin", ""), ("scram", "&sasl.mechanism=SCRAM-SHA-512")] {
        let mut watcher = watch(
            &format!("{user}:p%40ss%2Fword"),
            &format!("{trusting}{mechanism}"),
        );
        let mut notes = BufReader::new(watcher.stderr.take().unwrap()).lines();
        let note = soon(notes.next_line()).await.unwrap().unwrap();
        assert!(
            note.starts_with("watching") && !note.contains("word"),
            "{note}"
        );
        for writer in ["admin", "writer"] {
            let record = FutureRecord::<(), ()>::to(&topic);
            broker
                .producer(writer)
                .key("k")
                .send(record, WAIT)
                .await
                .unwrap();
        }
        let output = soon(watcher.wait_with_output()).await.unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("conflict"),
            "{output:?}"
        );
    }
    for (options, cause) in [
        (&*trusting, "Invalid username or password"),
        ("", "certificate"),
    ] {
        let output = soon(watch("admin:hunter2", options).wait_with_output())
            .await
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && error.contains(cause),
            "{error}"
        );
        assert!(!error.contains("hunter2"));
    }
}

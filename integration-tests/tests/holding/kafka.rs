use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use antecede::{Node, Ordered, Stamp, Stamping};
use antecede_integration_tests::*;
use antecede_kafka::{BorrowedMessage, FutureProducer, StreamConsumer, wrap};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{FutureRecord, Producer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::story::{self, Broker, Client, Finish, Finished, Got, LANES, Messages};

const WAIT: Duration = Duration::from_secs(30);

pub(crate) struct Kafka {
    topic: String,
    config: ClientConfig,
    sender: FutureProducer,
    /// The application's, if it uses transactions.
    producer: Option<FutureProducer>,
}

pub(crate) struct Life<'a> {
    broker: &'a Kafka,
    consumer: StreamConsumer<Revocations>,
    rival: RefCell<Option<Rival>>,
}

#[derive(Default)]
struct Revocations(AtomicUsize);

impl ClientContext for Revocations {}

impl ConsumerContext for Revocations {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let is_revoked = matches!(rebalance, Rebalance::Revoke(_));
        self.0.fetch_add(is_revoked.into(), Relaxed);
    }
}

/// A member that reads until this is dropped, and commits nothing.
struct Rival {
    _stop: std::sync::mpsc::Sender<()>,
}

impl Broker for Kafka {
    type Client<'a> = Life<'a>;

    async fn create(is_transactional: bool) -> Self {
        let (topic, relay) = (create_kafka_topic(LANES as i32, &[]).await, node("relay"));
        let producer = |settings: &[(&str, &str)]| -> FutureProducer {
            let mut config = kafka_config(settings);
            wrap(config.set("linger.ms", "0").create().unwrap(), &relay)
        };
        let in_transactions = || producer(&[("transactional.id", &topic)]);
        let app = is_transactional.then(in_transactions);
        app.iter()
            .for_each(|it| it.init_transactions(WAIT).unwrap());
        Self {
            config: kafka_config(&[
                ("group.id", &topic),
                ("auto.offset.reset", "earliest"),
                ("enable.auto.offset.store", "false"),
                ("enable.auto.commit", "false"),
                ("heartbeat.interval.ms", "50"),
                ("max.poll.interval.ms", "10000"),
                ("session.timeout.ms", "6000"),
                ("fetch.wait.max.ms", "10"),
            ]),
            sender: producer(&[]),
            producer: app,
            topic,
        }
    }

    async fn publish(&self, lane: usize, stamp: &Stamp, number: usize) {
        let payload = number.to_string();
        let record = FutureRecord::<(), _>::to(&self.topic).partition(lane as i32);
        let sender = self.sender.relaying(stamp);
        sender.send(record.payload(&payload), WAIT).await.unwrap();
    }

    async fn connect(&self, node: &Node) -> Life<'_> {
        let consumer = self.config.create_with_context(Revocations::default());
        let consumer: StreamConsumer<_> = wrap(consumer.unwrap(), node);
        consumer.subscribe(&[&self.topic]).unwrap();
        Life {
            broker: self,
            consumer,
            rival: None.into(),
        }
    }

    async fn is_settled(&self) -> bool {
        let client: BaseConsumer = self.config.create().unwrap();
        let committed = self.committed(&client);
        committed.elements().iter().all(|it| {
            let (_, end) = client
                .fetch_watermarks(&self.topic, it.partition(), WAIT)
                .unwrap();
            it.offset() == Offset::Offset(end)
        })
    }

    fn is_exactly_once(&self) -> bool {
        self.producer.is_some()
    }
}

impl Kafka {
    fn committed<C: ConsumerContext>(&self, client: &impl Consumer<C>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.topic, 0, LANES as i32 - 1);
        client.committed_offsets(list, WAIT).unwrap()
    }
}

impl Life<'_> {
    fn epoch(&self) -> String {
        self.consumer.context().0.load(Relaxed).to_string()
    }

    /// Either form that applications commit.
    fn offsets(&self, done: &[Got], how: Finish) -> TopicPartitionList {
        if how.is_all && how.way.is_multiple_of(2) {
            return self.consumer.position().unwrap();
        }
        let mut list = TopicPartitionList::new();
        for last in (0..LANES).filter_map(|lane| done.iter().rfind(|got| got.lane == lane)) {
            let (partition, next) = (last.lane as i32, Offset::Offset(last.place as i64 + 1));
            list.add_partition_offset(&self.broker.topic, partition, next)
                .unwrap();
        }
        list
    }
}

impl Client for Life<'_> {
    async fn stream(&self, order: Option<Ordered<'static, Option<Got>>>) -> Messages<'_> {
        let revocations = self.consumer.context();
        let convert = |message: KafkaResult<BorrowedMessage<'_>>| {
            let it = message.unwrap();
            let (lane, place) = (it.partition() as usize, it.offset() as u64);
            let mut got = Got::new(it.payload()?, it.causality(), lane, place);
            got.receipt = revocations.0.load(Relaxed).to_string();
            Some(got)
        };
        story::read(order, [self.consumer.stream()], convert)
    }

    async fn finish(&self, done: &[Got], how: Finish) -> Finished {
        let offsets = self.offsets(done, how);
        let Some(producer) = &self.broker.producer else {
            // It fails in a rebalance, after which they come again.
            let _ = self.consumer.commit(&offsets, CommitMode::Sync);
            return Finished::Yes;
        };
        producer.begin_transaction().unwrap();
        let group = self.consumer.group_metadata().unwrap();
        if producer
            .send_offsets_to_transaction(&offsets, &group, WAIT)
            .is_ok()
            && !how.aborts
        {
            producer.commit_transaction(WAIT).unwrap();
            return Finished::Yes;
        }
        producer.abort_transaction(WAIT).unwrap();
        self.start_over().await;
        Finished::Aborted
    }

    async fn start_over(&self) {
        for it in self.broker.committed(&self.consumer).elements() {
            let offset = Some(it.offset()).filter(|&it| it != Offset::Invalid);
            let offset = offset.unwrap_or(Offset::Beginning);
            // It fails for a partition that the rival has.
            let _ = self.consumer.seek(it.topic(), it.partition(), offset, WAIT);
        }
    }

    async fn set_rival(&self, is_there: bool) {
        self.rival.replace(is_there.then(|| {
            let (_stop, stopped) = std::sync::mpsc::channel();
            let rival: BaseConsumer = self.broker.config.create().unwrap();
            rival.subscribe(&[&self.broker.topic]).unwrap();
            std::thread::spawn(move || {
                while stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                    rival.poll(Duration::from_millis(20));
                }
            });
            Rival { _stop }
        }));
    }

    /// Only an application with transactions heeds a rebalance.
    fn is_void(&self, got: &Got) -> bool {
        self.broker.producer.is_some() && got.receipt != self.epoch()
    }

    async fn crash(self) {}
}

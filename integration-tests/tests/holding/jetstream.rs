use std::time::Duration;

use antecede::{Node, Ordered, Stamp, Stamping};
use antecede_integration_tests::*;
use antecede_nats::jetstream::consumer::{PullConsumer, pull};
use antecede_nats::jetstream::{self, Message};

use crate::story::{self, Broker, Client, Finish, Finished, Got, LANES, Messages};

pub(crate) struct JetStream {
    client: async_nats::Client,
    sender: Sender,
    topics: Vec<String>,
}

pub(crate) struct Life<'a> {
    broker: &'a JetStream,
    consumers: Vec<PullConsumer>,
}

impl Broker for JetStream {
    type Client<'a> = Life<'a>;

    async fn create(_: bool) -> Self {
        let (link, mut topics) = (Link::connect(Kind::JetStream).await, Vec::new());
        for _ in 0..LANES {
            topics.push(link.topic().await);
        }
        Self {
            client: async_nats::connect(url("NATS_URL")).await.unwrap(),
            sender: link.sender(&node("relay")).await,
            topics,
        }
    }

    async fn publish(&self, lane: usize, stamp: &Stamp, number: usize) {
        let sender = self.sender.relaying(stamp);
        sender.send(&self.topics[lane], &number.to_string()).await;
    }

    async fn connect(&self, node: &Node) -> Life<'_> {
        let client = async_nats::connect(url("NATS_URL")).await.unwrap();
        let (context, mut consumers) = (jetstream::new(antecede_nats::wrap(client, node)), vec![]);
        for topic in &self.topics {
            let config = pull::Config {
                durable_name: Some("app".into()),
                ack_wait: Duration::from_millis(600),
                ..Default::default()
            };
            consumers.push(
                context
                    .create_consumer_on_stream(config, topic)
                    .await
                    .unwrap(),
            );
        }
        Life {
            broker: self,
            consumers,
        }
    }

    async fn is_settled(&self) -> bool {
        let (context, mut open) = (async_nats::jetstream::new(self.client.clone()), 0);
        for topic in &self.topics {
            let stream = context.get_stream(topic).await.unwrap();
            let info = stream.consumer_info("app").await.unwrap();
            open += info.num_pending + info.num_ack_pending as u64;
        }
        open == 0
    }
}

impl Client for Life<'_> {
    async fn stream(&self, order: Option<Ordered<'static, Option<Got>>>) -> Messages<'_> {
        let (topics, mut sources) = (self.broker.topics.clone(), Vec::new());
        for consumer in &self.consumers {
            sources.push(consumer.messages().await.unwrap());
        }
        let convert = move |message: Result<Message, pull::MessagesError>| {
            let it = message.unwrap();
            let lane = topics.iter().position(|topic| topic == it.subject.as_str());
            let place = it.info().unwrap().stream_sequence;
            let mut got = Got::new(&it.payload, it.causality(), lane?, place);
            got.receipt = it.reply.as_ref()?.to_string();
            Some(got)
        };
        story::read(order, sources, convert)
    }

    async fn finish(&self, done: &[Got], _: Finish) -> Finished {
        for got in done {
            let ack = self
                .broker
                .client
                .request(got.receipt.clone(), "+ACK".into());
            ack.await.unwrap();
        }
        Finished::Yes
    }

    // What the application forgets comes again after `ack_wait`.
    async fn start_over(&self) {}

    async fn crash(self) {}
}

use antecede::{Node, Ordered, Stamp, Stamping};
use antecede_amqp::message::Delivery;
use antecede_amqp::{Channel, Connection, Consumer};
use antecede_integration_tests::*;
use lapin::options::{BasicAckOptions, BasicRecoverOptions, QueueDeclareOptions};

use crate::story::{self, Broker, Client, Finish, Finished, Got, LANES, Messages};

pub(crate) struct RabbitMq {
    link: Link,
    sender: Sender,
    topics: Vec<String>,
    is_transactional: bool,
    /// The consumer's channel.
    current: std::cell::RefCell<Option<Channel>>,
}

pub(crate) struct Life<'a> {
    broker: &'a RabbitMq,
    connection: Connection,
    channel: Channel,
    consumers: Vec<Consumer>,
}

impl Broker for RabbitMq {
    type Client<'a> = Life<'a>;

    async fn create(is_transactional: bool) -> Self {
        let (link, mut topics) = (Link::connect(Kind::Amqp).await, Vec::new());
        for lane in 0..LANES {
            topics.push(link.topic().await);
            link.reserve(&topics[lane], "app").await;
        }
        Self {
            sender: link.sender(&node("relay")).await,
            link,
            topics,
            is_transactional,
            current: None.into(),
        }
    }

    async fn publish(&self, lane: usize, stamp: &Stamp, number: usize) {
        let sender = self.sender.relaying(stamp);
        sender.send(&self.topics[lane], &number.to_string()).await;
    }

    async fn connect(&self, node: &Node) -> Life<'_> {
        let connection = antecede_amqp::wrap(amqp_connection().await.unwrap(), node);
        let (channel, mut consumers) = (connection.create_channel().await.unwrap(), Vec::new());
        if self.is_transactional {
            channel.tx_select().await.unwrap();
        }
        for topic in &self.topics {
            let (queue, (options, arguments)) = (format!("{topic}.app"), Default::default());
            let consumer = channel.basic_consume(queue.into(), "".into(), options, arguments);
            consumers.push(consumer.await.unwrap());
        }
        self.current.replace(Some(channel.clone()));
        Life {
            broker: self,
            connection,
            channel,
            consumers,
        }
    }

    /// The broker counts unacknowledged messages only once their channel has closed, so this is
    /// the end of the story either way.
    async fn is_settled(&self) -> bool {
        let channel = self.current.take().unwrap();
        // Settling a tag twice would have closed it already.
        channel.close(200, "".into()).await.unwrap();
        let Link::Amqp(connection) = &self.link else {
            unreachable!()
        };
        let channel = connection.create_channel().await.unwrap();
        for topic in &self.topics {
            let queue = format!("{topic}.app").into();
            let options = QueueDeclareOptions::durable();
            let queue = channel.queue_declare(queue, options, Default::default());
            assert_eq!(queue.await.unwrap().message_count(), 0);
        }
        true
    }
}

impl Client for Life<'_> {
    async fn stream(&self, order: Option<Ordered<'static, Option<Got>>>) -> Messages<'_> {
        let topics = self.broker.topics.clone();
        let convert = move |delivery: lapin::Result<Delivery>| {
            let it = delivery.unwrap();
            let lane = topics
                .iter()
                .position(|topic| topic == it.exchange.as_str());
            Some(Got::new(&it.data, it.causality(), lane?, it.delivery_tag))
        };
        story::read(order, self.consumers.clone(), convert)
    }

    async fn finish(&self, done: &[Got], how: Finish) -> Finished {
        let multiple = !how.way.is_multiple_of(3);
        for got in &done[if multiple { done.len() - 1 } else { 0 }..] {
            let ack = self
                .channel
                .basic_ack(got.place, BasicAckOptions { multiple });
            ack.await.unwrap();
        }
        if self.broker.is_transactional && how.aborts {
            self.channel.tx_rollback().await.unwrap();
            return Finished::RolledBack;
        } else if self.broker.is_transactional {
            self.channel.tx_commit().await.unwrap();
        }
        Finished::Yes
    }

    async fn start_over(&self) {
        let options = BasicRecoverOptions { requeue: true };
        self.channel.basic_recover(options).await.unwrap();
    }

    async fn crash(self) {
        self.connection.close(200, "".into()).await.unwrap();
    }
}

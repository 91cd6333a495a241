//! Two agents edit one plan at once, and merge it with a CRDT from the `crdts` crate.
//!
//! The register says when values raced, the CRDT says what their merge is, and publishing the
//! result based on the register ends the conflict for everyone.

use std::error::Error;

use antecede::memory::{Broker, Client, Subscriber};
use antecede::{Node, Register, Stamping};
use crdts::{CvRDT, GSet};
use futures_util::StreamExt;

type Plan = GSet<String>;

struct Agent {
    client: Client,
    inbox: Subscriber,
    plan: Register<Plan>,
}

impl Agent {
    fn join(broker: &Broker, name: &str) -> Result<Self, Box<dyn Error>> {
        let client = broker.client(&Node::builder(name).build()?).key("plan");
        Ok(Self {
            inbox: client.subscribe("plans"),
            client,
            plan: Register::new(),
        })
    }

    /// Publishes the merge of all that this agent has, with one more step.
    fn add(&self, step: &str) -> Result<(), Box<dyn Error>> {
        let merge = |mut ours: Plan, theirs: &Plan| {
            ours.merge(theirs.clone());
            ours
        };
        let mut plan = self.plan.merge(merge).unwrap_or_default();
        plan.insert(step.to_owned());
        self.client
            .based_on(&self.plan)
            .publish("plans", serde_json::to_vec(&plan)?);
        Ok(())
    }

    async fn receive(&mut self) -> Result<(), Box<dyn Error>> {
        let message = self.inbox.next().await.ok_or("the broker is gone")?;
        let stamp = message.causality().stamp().ok_or("the plan has no stamp")?;
        self.plan
            .apply(stamp, serde_json::from_slice(&message.payload)?);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::new();
    let mut agents = [
        Agent::join(&broker, "scout")?,
        Agent::join(&broker, "quartermaster")?,
    ];

    agents[0].add("map the route")?;
    agents[1].add("pack the tents")?;
    for agent in &mut agents {
        agent.receive().await?;
        agent.receive().await?;
    }
    println!(
        "after the race, each agent holds {} siblings",
        agents[0].plan.siblings().len()
    );

    agents[0].add("set off")?;
    for agent in &mut agents {
        agent.receive().await?;
        assert_eq!(agent.plan.siblings().len(), 1);
    }
    let plan = agents[1].plan.last_writer_wins().ok_or("no plan")?.read();
    assert_eq!(plan.len(), 3);
    println!("merged: {plan:?}");
    Ok(())
}

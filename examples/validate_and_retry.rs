//! The owner of a balance accepts only writes that were derived from its current version.

use std::error::Error;

use antecede::memory::{Broker, Client, Message, Subscriber};
use antecede::{Node, Register, Stamping};
use futures_util::StreamExt;

fn amount(message: &Message) -> Result<i64, Box<dyn Error>> {
    Ok(serde_json::from_slice(&message.payload)?)
}

/// Proposes a deposit on top of the next balance that the owner announces.
async fn deposit(
    (client, balances): &mut (Client, Subscriber),
    sum: i64,
) -> Result<(), Box<dyn Error>> {
    let balance = balances.next().await.ok_or("the broker is gone")?;
    client
        .replying_to(&balance)
        .publish("proposals", (amount(&balance)? + sum).to_string());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::new();
    let join = |name, inbox| -> Result<_, Box<dyn Error>> {
        let client = broker
            .client(&Node::builder(name).build()?)
            .key("account-1");
        Ok((client.clone(), client.subscribe(inbox)))
    };
    let (owner, mut proposals) = join("ledger", "proposals")?;
    let (mut shop, mut atm) = (join("shop", "balances")?, join("atm", "balances")?);

    let mut balance = Register::new();
    let opening = owner.stamp();
    balance.apply(&opening, 100);
    owner.relaying(&opening).publish("balances", "100");
    deposit(&mut shop, 20).await?;
    deposit(&mut atm, 50).await?;

    for _ in 0..3 {
        let proposal = proposals.next().await.ok_or("the broker is gone")?;
        let stamp = proposal
            .causality()
            .stamp()
            .ok_or("the proposal has no stamp")?;
        match balance.validate(stamp) {
            Ok(()) => {
                println!("accepted {} from {}", amount(&proposal)?, stamp.name());
                balance.apply(stamp, amount(&proposal)?);
                owner
                    .relaying(stamp)
                    .publish("balances", proposal.payload.clone());
            }
            Err(stale) => {
                println!(
                    "refused {} from {}: {stale}",
                    amount(&proposal)?,
                    stamp.name()
                );
                deposit(&mut atm, 50).await?;
            }
        }
    }
    assert_eq!(balance.last_writer_wins(), Some(&170));
    Ok(())
}

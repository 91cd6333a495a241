//! Two editors change one text at once, and converge with the `operational-transform` crate.
//!
//! An edit needs transforming exactly when it raced one of ours, which is what a conflict says.

use std::error::Error;

use antecede::memory::Broker;
use antecede::{Node, Stamping};
use futures_util::StreamExt;
use operational_transform::OperationSeq;

const TEXT: &str = "ship the order";

fn insert(at: usize, words: &str) -> OperationSeq {
    let mut edit = OperationSeq::default();
    edit.retain(at as u64);
    edit.insert(words);
    edit.retain((TEXT.len() - at) as u64);
    edit
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::new();
    let mut editors = Vec::new();
    for (name, peer, edit) in [
        ("left", "right", insert(0, "please ")),
        ("right", "left", insert(TEXT.len(), " today")),
    ] {
        let client = broker.client(&Node::builder(name).build()?).key("note");
        editors.push((client.subscribe(name), client, peer, edit));
    }
    for (_, client, peer, edit) in &editors {
        client.publish(peer, serde_json::to_vec(edit)?);
    }

    for (inbox, _, _, ours) in &mut editors {
        let message = inbox.next().await.ok_or("the broker is gone")?;
        let mut theirs: OperationSeq = serde_json::from_slice(&message.payload)?;
        if let Some(conflict) = message.causality().conflict() {
            println!("{conflict}");
            // Both sides put the edits in the same order, so that ties break alike.
            let theirs_first = conflict
                .other()
                .is_some_and(|own| conflict.message().stamp().id() < own.stamp().id());
            theirs = if theirs_first {
                theirs.transform(ours)?.0
            } else {
                ours.transform(&theirs)?.1
            };
        }
        let text = theirs.apply(&ours.apply(TEXT)?)?;
        assert_eq!(text, "please ship the order today");
        println!("  now: {text}");
    }
    Ok(())
}

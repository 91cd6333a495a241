use antecede::Node;
use antecede_nats::Subscriber;
use anyhow::{Context, Result};
use async_nats::{Client, ConnectOptions, Event};

use super::Address;
use crate::outputs::plain;

pub(super) async fn connect(address: &Address) -> Result<Client> {
    let mut options = match address.user() {
        Some((user, Some(password))) => ConnectOptions::with_user_and_password(user, password),
        Some((token, None)) => ConnectOptions::with_token(token),
        None => ConnectOptions::new(),
    };
    if let Some(path) = address.value("creds") {
        options = options
            .credentials_file(&path)
            .await
            .with_context(|| format!("cannot read {path}"))?;
    }
    if let Some(path) = address.value("ca") {
        options = options.add_root_certificates(path.into());
    }
    if let Some((cert, key)) = address.value("cert").zip(address.value("key")) {
        options = options.add_client_certificate(cert.into(), key.into());
    }
    // A refused subscription and dropped messages are reported in no other way.
    let options = options.name("antecede").event_callback(async |event| {
        if matches!(
            event,
            Event::Disconnected | Event::SlowConsumer(_) | Event::ServerError(_)
        ) {
            eprintln!("warning: NATS: {}", plain(&event.to_string()));
        }
    });
    Ok(options.connect(address.to_string()).await?)
}

pub(super) async fn listen(client: &Client, node: &Node, subject: String) -> Result<Subscriber> {
    let subscriber = antecede_nats::wrap(client.clone(), node)
        .subscribe(subject)
        .await?;
    client.flush().await?;
    Ok(subscriber)
}

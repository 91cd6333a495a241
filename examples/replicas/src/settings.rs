use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

#[derive(Parser)]
pub(crate) struct Settings {
    /// What keeps two handlers from overwriting each other
    pub(crate) guard: Guard,
    /// The folder for the replicas' event logs
    #[arg(long, value_name = "DIR")]
    pub(crate) logs: PathBuf,
    #[arg(long, env = "NATS_URL", hide_env_values = true)]
    pub(crate) nats: String,
    #[arg(long, env = "POSTGRES_URL", hide_env_values = true)]
    postgres: String,
    /// Makes this process a replica. The run's name is that of its stream and of its table.
    #[arg(long, hide = true)]
    pub(crate) replica_of: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Guard {
    /// A row lock, with each write's stamp stored in the row
    Lock,
    /// A row lock that the service declares, with no stamp in the row
    DeclaredLock,
    /// Nothing, so updates are lost
    NoLock,
    /// An update that fails if the row has changed, and a retry
    CompareAndSwap,
}

impl Settings {
    pub(crate) async fn database(&self) -> Result<tokio_postgres::Client> {
        let connecting = tokio_postgres::connect(&self.postgres, tokio_postgres::NoTls);
        let (client, connection) = connecting.await.context("cannot connect to PostgreSQL")?;
        tokio::spawn(connection);
        Ok(client)
    }
}

//! Three replicas take commands from JetStream, and count each in its order's row in PostgreSQL.
//! They restart in turn while they work. At the end, the rows that are wrong are set beside the
//! keys that Antecede reported.
//!
//! ```sh
//! eval "$(integration-tests/stack up)"
//! cargo run -p replicas -- no-lock --logs logs
//! cargo run -- analyze logs --fail-on conflict
//! ```

mod replica;
mod settings;
mod trial;

use anyhow::Result;
use clap::Parser;

use self::settings::Settings;

#[tokio::main]
async fn main() -> Result<()> {
    let settings = Settings::parse();
    match &settings.replica_of {
        Some(run) => replica::serve(&settings, run).await,
        None => trial::run(&settings).await,
    }
}

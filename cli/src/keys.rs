//! Where the command gets a fleet's signing keys. Never from an argument, which others can see.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use antecede::{NodeBuilder, SigningKeys};
use anyhow::{Context, Result, ensure};
use clap::Args;
use encoding_rs_io::DecodeReaderBytes;

const VARIABLE: &str = "ANTECEDE_KEYS";
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Check signatures with the keys in this file, rather than those in ANTECEDE_KEYS
    #[arg(long, value_name = "FILE")]
    keys_file: Option<PathBuf>,
    /// With keys, also take stamps that have no signature
    #[arg(long)]
    accept_unsigned: bool,
}

impl Options {
    /// Reads the keys, and returns what gives them to a node.
    pub(crate) fn load(&self) -> Result<impl FnOnce(NodeBuilder) -> NodeBuilder> {
        let keys = self.keys()?;
        Ok(|builder: NodeBuilder| match keys {
            Some(keys) if self.accept_unsigned => builder.signing(&keys).accept_unsigned(),
            Some(keys) => builder.signing(&keys),
            None => builder,
        })
    }

    /// No error names the file, in case a key was given in its place.
    fn keys(&self) -> Result<Option<SigningKeys>> {
        let Some(path) = &self.keys_file else {
            let parse = |text: std::ffi::OsString| text.to_string_lossy().parse();
            let keys = std::env::var_os(VARIABLE).map(parse).transpose();
            return keys.with_context(|| format!("cannot use {VARIABLE}"));
        };
        let read = || {
            let mut bytes = Vec::new();
            DecodeReaderBytes::new(File::open(path)?)
                .take(MAX_FILE_BYTES + 1)
                .read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over 1 MiB");
            Ok(Some(String::from_utf8_lossy(&bytes).parse()?))
        };
        read().context("cannot use the file that --keys-file names")
    }
}

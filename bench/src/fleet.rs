//! The nodes, telemetry and names that cases share.

use antecede::memory::HeaderMap;
use antecede::transport::Route;
use antecede::{Node, NodeBuilder, Stamp, Telemetry};
use anyhow::Result;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanData, SpanExporter};

pub(crate) const ENTRIES: usize = 16;
pub(crate) const PAYLOAD: [u8; 1024] = [7; 1024];
pub(crate) const NO_STACK: &str = "is the stack up? Run `integration-tests/stack up`";

/// Counters of the size that a few seconds of traffic give, the same on every side.
pub(crate) fn counter(member: usize) -> u64 {
    100 + (member as u64 * 2_654_435_761) % 5000
}

pub(crate) fn name(member: usize) -> String {
    format!("service-{member}")
}

/// The latest stamps of some bystanders.
pub(crate) fn bystanders(members: std::ops::Range<usize>) -> Result<Vec<Stamp>> {
    let latest = |member| {
        let node = Node::builder(name(member)).build()?;
        (1..counter(member)).for_each(|_| drop(node.stamp()));
        Ok(node.stamp())
    };
    members.map(latest).collect()
}

pub(crate) fn knowing(builder: NodeBuilder, stamps: &[Stamp]) -> Result<Node> {
    let node = builder.build()?;
    stamps.iter().try_for_each(|stamp| node.merge(stamp))?;
    Ok(node)
}

/// A sender whose clock has [`ENTRIES`] entries, and a receiver.
pub(crate) fn pair(telemetry: Option<&Telemetry>) -> Result<[Node; 2]> {
    let known = bystanders(1..ENTRIES)?;
    let builder = |member| {
        telemetry
            .into_iter()
            .cloned()
            .fold(Node::builder(name(member)), NodeBuilder::telemetry)
    };
    Ok([
        knowing(builder(0), &known)?,
        knowing(builder(ENTRIES), &known)?,
    ])
}

/// A value that makes one header named `antecede` as long as all the headers that `node` adds.
pub(crate) fn constant_header(node: &Node) -> String {
    let mut headers = HeaderMap::new();
    node.publisher()
        .prepare(&mut headers, Route::new("size"))
        .sent();
    "A".repeat(
        headers
            .iter()
            .map(|(name, value)| name.len() + value.len())
            .sum::<usize>()
            - "antecede".len(),
    )
}

/// Takes batches as a collector would, at no cost to either side.
#[derive(Debug)]
struct Discard;

impl SpanExporter for Discard {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        Ok(())
    }
}

/// The one-call set-up. `main` has set its sampler to a ratio of zero.
pub(crate) fn unsampled() -> Result<Telemetry> {
    Ok(Telemetry::otlp("bench")?)
}

pub(crate) fn sampled() -> Telemetry {
    let sampler = Sampler::ParentBased(Box::new(Sampler::AlwaysOn));
    let provider = SdkTracerProvider::builder()
        .with_sampler(sampler)
        .with_batch_exporter(Discard)
        .build();
    Telemetry::from_provider(&provider, Discard, Resource::builder_empty().build())
}

/// From the variable that the stack exports, or else where it listens.
pub(crate) fn url(variable: &str, default: &str) -> String {
    std::env::var(variable).unwrap_or(default.to_owned())
}

pub(crate) fn unique() -> String {
    format!("bench-{:08x}", fastrand::u32(..))
}

//! The spans of findings and notices, on a pipeline that keeps every one.

use std::sync::Arc;

use antecede_core::clock::EventId;
use antecede_core::detect::{Finding, FindingKind, Sighting, TraceParent};
use antecede_core::engine::Notice;
use opentelemetry::trace::{Link, Span as _, SpanBuilder, Status, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{
    Sampler, SdkTracer, SdkTracerProvider, SpanExporter, TracerProviderBuilder,
};
use parking_lot::Mutex;

use super::export::{self, Losses};
use super::flood::{Admitted, Flood};
use super::inputs::Finder;
use super::parent::{Parent, scope};
use crate::wall_clock;

#[derive(Debug)]
pub(super) struct FindingSpans {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    flood: Arc<Mutex<Flood>>,
    losses: Losses,
}

impl FindingSpans {
    pub(super) fn new(exporter: impl SpanExporter + 'static, resource: Resource) -> Self {
        let losses = Losses::default();
        Self::on(
            SdkTracerProvider::builder()
                .with_resource(resource)
                .with_batch_exporter(losses.watch(exporter)),
            losses,
        )
    }

    #[cfg(feature = "otlp")]
    pub(super) fn silent() -> Self {
        Self::on(SdkTracerProvider::builder(), Losses::default())
    }

    fn on(provider: TracerProviderBuilder, losses: Losses) -> Self {
        let provider = provider.with_sampler(Sampler::AlwaysOn).build();
        Self {
            tracer: provider.tracer_with_scope(scope()),
            provider,
            flood: Arc::new(Mutex::new(Flood::new())),
            losses,
        }
    }

    /// Reads how many findings of a kind have had no span.
    pub(super) fn left_out(&self) -> Arc<dyn Fn(FindingKind) -> u64 + Send + Sync> {
        let flood = self.flood.clone();
        Arc::new(move |kind| flood.lock().kinds[kind as usize].left_out)
    }

    /// The span joins the trace in which it was found, if that is kept; else it starts its own.
    pub(super) fn finding(
        &self,
        node: &Finder<'_>,
        finding: &Finding,
        within: Option<TraceParent>,
        shows_keys: bool,
    ) {
        let Some(Admitted { count, left_out }) = self.flood.lock().admit(finding, node.now) else {
            return;
        };
        let kind = finding.kind();
        let mut attributes = vec![
            KeyValue::new("antecede.finding", kind.as_str()),
            KeyValue::new("antecede.finding.id", finding.id()),
            KeyValue::new("antecede.finding.count", count as i64),
            KeyValue::new("antecede.finding.left_out", left_out as i64),
            KeyValue::new("antecede.node", node.name.to_owned()),
        ];
        if let Some(key) = finding.key().filter(|_| shows_keys) {
            attributes.push(KeyValue::new("antecede.key", key.to_owned()));
        }
        if shows_keys || finding.key().is_none() {
            attributes.push(KeyValue::new(
                "antecede.finding.summary",
                finding.to_string(),
            ));
        }
        if let Some(evidence) = finding.evidence() {
            attributes.push(KeyValue::new(
                "antecede.finding.evidence",
                evidence.as_str(),
            ));
        }
        if !finding.missing().is_empty() {
            let missing: Vec<_> = finding.missing().iter().map(EventId::to_string).collect();
            attributes.push(KeyValue::new("antecede.missing", missing.join(", ")));
        }
        let mut links = Vec::new();
        for (role, seen) in [
            ("message", Some(finding.message())),
            ("other", finding.other()),
        ] {
            if let Some(seen) = seen {
                describe(&mut attributes, node, role, seen, shows_keys);
                links.extend(
                    seen.trace()
                        .map(|ids| Link::with_context(Parent::remote(ids).span_context())),
                );
            }
        }

        let sender = finding.message().stamp().name();
        let name = match finding.other().map(|other| other.stamp().name()) {
            Some(other) if kind == FindingKind::Late => format!("late: {sender} after {other}"),
            // In one order, so that Jaeger lists one operation for the pair.
            Some(other) => format!("{kind}: {} vs {}", sender.min(other), sender.max(other)),
            None => format!("{kind}: from {sender}"),
        };
        let parent = match within.filter(TraceParent::is_sampled) {
            Some(ids) => Parent {
                is_remote: false,
                ..Parent::remote(ids)
            }
            .context(),
            None => Context::new(),
        };
        let builder = SpanBuilder::from_name(name)
            .with_attributes(attributes)
            .with_links(links);
        let mut span = self.tracer.build_with_context(builder, &parent);
        if kind == FindingKind::Conflict {
            span.set_status(Status::error(
                "neither of two writes on one key was based on the other",
            ));
        }
    }

    pub(super) fn notice(&self, node: &str, notice: &Notice) {
        // The publish span shows this one.
        if matches!(notice, Notice::Unsent { .. }) {
            return;
        }
        let name = notice.title();
        if self.flood.lock().notices.take(wall_clock::now()) {
            self.emit(
                name.to_owned(),
                [
                    KeyValue::new("antecede.notice", name),
                    KeyValue::new("antecede.notice.text", notice.to_string()),
                    KeyValue::new("antecede.node", node.to_owned()),
                ],
            );
        }
    }

    /// Also reports the findings left out since each kind's last span.
    pub(super) fn flush(&self, is_wanted: impl Fn() -> bool) -> Result<(), String> {
        for &kind in FindingKind::ALL {
            let left_out = std::mem::take(&mut self.flood.lock().kinds[kind as usize].unreported);
            if left_out > 0 {
                self.emit(
                    format!("left out: {kind}"),
                    [KeyValue::new("antecede.finding.left_out", left_out as i64)],
                );
            }
        }
        let flushed = export::flush(&self.provider, is_wanted);
        self.losses.take("finding span").and(flushed)
    }

    fn emit(&self, name: String, attributes: impl IntoIterator<Item = KeyValue>) {
        self.tracer.build_with_context(
            SpanBuilder::from_name(name).with_attributes(attributes),
            &Context::new(),
        );
    }
}

fn describe(
    attributes: &mut Vec<KeyValue>,
    node: &Finder<'_>,
    role: &str,
    seen: &Sighting,
    shows_keys: bool,
) {
    let stamp = seen.stamp();
    let fields = [
        ("sender", Some(stamp.name().to_owned())),
        ("id", Some(stamp.id().to_string())),
        ("destination", Some(seen.destination().to_owned())),
        ("clock", Some((node.describe)(stamp.clock()))),
        ("basis", stamp.basis().map(|basis| (node.describe)(basis))),
        ("trace_id", seen.trace().map(|ids| ids.trace_id())),
        (
            "stamp",
            (shows_keys || stamp.key().is_none()).then(|| stamp.to_header()),
        ),
    ];
    for (field, value) in fields {
        attributes
            .extend(value.map(|value| KeyValue::new(format!("antecede.{role}.{field}"), value)));
    }
}

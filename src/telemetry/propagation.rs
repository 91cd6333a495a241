//! A trace's context in a message's headers.
//!
//! W3C Trace Context is always read and written. Any other header is the business of the
//! application's global propagator, or of W3C Baggage if it has set none.

use std::sync::{Arc, OnceLock};

use antecede_core::detect::{TraceIds, TraceParent};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{TraceContextExt, TraceState};
use opentelemetry::{Context, global};
use opentelemetry_sdk::propagation::BaggagePropagator;

use super::parent::{Carried, Incoming, Parent};
use crate::headers::{
    HEADER, Headers, HeadersMut, TRACEPARENT, TRACESTATE, trace_parent, unquoted,
};

/// How many different header names propagators can use in one process.
const MAX_NAMES: usize = 64;
/// AMQP's limit.
const MAX_NAME_LEN: usize = 255;

/// The span that published a message, and what travels with it.
pub(super) fn extract(headers: &impl Headers) -> (Option<TraceParent>, Incoming) {
    let mut trace = trace_parent(headers);
    let mut state: Option<TraceState> = trace.and_then(|_| text(headers, TRACESTATE)?.parse().ok());
    let context = with_propagator(|propagator| {
        let reader = Reader {
            headers,
            propagator,
        };
        let is_present = propagator.fields().any(|name| reader.get(name).is_some());
        is_present.then(|| propagator.extract_with_context(&Context::new(), &reader))
    });
    // A service that speaks only the application's format leaves a `traceparent` stale.
    let foreign = context
        .as_ref()
        .and_then(|cx| Parent::of(cx.span().span_context()));
    if let Some(Parent { mut ids, .. }) = foreign
        && trace.is_none_or(|trace| TraceIds::from(trace).span != ids.span)
    {
        // Of the flags, only `sampled` means the same in every format.
        ids.flags &= 1;
        (trace, state) = (Some(ids.into()), None);
    }
    let carried = (state.is_some() || context.is_some()).then(|| Carried {
        state: state.unwrap_or_default(),
        context: context.unwrap_or_default(),
    });
    (trace, carried.map(Arc::new))
}

/// Writes a span's context, and returns the names of the headers that a propagator added.
pub(super) fn inject(span: &Parent, headers: &mut impl HeadersMut) -> Vec<&'static str> {
    headers.set(TRACEPARENT, span.ids.to_header());
    match span.carried.as_ref().map(|carried| carried.state.header()) {
        Some(state) if is_printable(&state) => headers.set(TRACESTATE, state),
        _ => headers.remove(TRACESTATE),
    }
    let mut writer = Writer {
        headers,
        written: Vec::new(),
    };
    with_propagator(|propagator| {
        let has_work = |name| !is_ours(name) && (name != "baggage" || span.carried.is_some());
        if propagator.fields().any(has_work) {
            propagator.inject_context(&span.context(), &mut writer);
        }
    });
    writer.written
}

fn with_propagator<T>(mut work: impl FnMut(&dyn TextMapPropagator) -> T) -> T {
    global::get_text_map_propagator(|propagator| match propagator.fields().next() {
        Some(_) => work(propagator),
        None => work(&BaggagePropagator::new()),
    })
}

struct Reader<'a, H> {
    headers: &'a H,
    propagator: &'a dyn TextMapPropagator,
}

impl<H: Headers> Extractor for Reader<'_, H> {
    fn get(&self, name: &str) -> Option<&str> {
        text(self.headers, foreign_name(name)?)
    }

    fn keys(&self) -> Vec<&str> {
        let fields = self.propagator.fields();
        fields.filter(|name| self.get(name).is_some()).collect()
    }
}

struct Writer<'a, H> {
    headers: &'a mut H,
    written: Vec<&'static str>,
}

impl<H: HeadersMut> Injector for Writer<'_, H> {
    fn set(&mut self, name: &str, value: String) {
        if let Some(name) = foreign_name(name).filter(|_| is_printable(&value)) {
            self.headers.set(name, value);
            self.written.push(name);
        }
    }
}

fn text<'a>(headers: &'a impl Headers, name: &'static str) -> Option<&'a str> {
    str::from_utf8(unquoted(headers, name)?).ok()
}

/// A line end in a value would start another header on NATS.
fn is_printable(value: &str) -> bool {
    !value.is_empty() && value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

fn is_ours(name: &str) -> bool {
    [HEADER, TRACEPARENT, TRACESTATE]
        .iter()
        .any(|ours| name.eq_ignore_ascii_case(ours))
}

/// A propagator's header name as transports take it: in lower case, and for ever.
fn foreign_name(name: &str) -> Option<&'static str> {
    static NAMES: [OnceLock<String>; MAX_NAMES] = [const { OnceLock::new() }; MAX_NAMES];
    let is_token = |byte: u8| byte.is_ascii_graphic() && byte != b':';
    if is_ours(name) || !(1..=MAX_NAME_LEN).contains(&name.len()) || !name.bytes().all(is_token) {
        return None;
    }
    NAMES
        .iter()
        .map(|slot| slot.get_or_init(|| name.to_ascii_lowercase()).as_str())
        .find(|known| known.eq_ignore_ascii_case(name))
}

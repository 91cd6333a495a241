//! What the rest of the crate calls when it is built without telemetry. Trace headers then pass
//! as the application set them.

use std::sync::Weak;
use std::time::Duration;

use antecede_core::clock::{EventId, NodeId};
use antecede_core::detect::{Finding, TraceParent};
use antecede_core::engine::{Notice, Status};

use super::inputs::{Finder, Measured, Subject};
use crate::headers::{Headers, HeadersMut, trace_parent};

#[derive(Debug, Default)]
pub(crate) struct Tracing {}

#[derive(Clone, Debug, Default)]
pub(crate) struct Parents {}

impl Parents {
    pub(crate) fn add(&mut self, _: &ProcessSpan) {}
}

#[derive(Debug)]
pub(crate) struct Incoming;

#[derive(Debug)]
pub(crate) struct PublishSpan;

#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessSpan {}

impl Tracing {
    pub(crate) fn is_on(&self) -> bool {
        false
    }

    pub(crate) fn register(&self, _: NodeId, _: Weak<dyn Measured>) {}

    pub(crate) fn retire(&self, _: NodeId, _: &dyn Measured) {}

    pub(crate) fn publish(&self, _: &Parents, _: &mut impl HeadersMut) -> PublishSpan {
        PublishSpan
    }

    pub(crate) fn describe_publish(&self, _: &mut PublishSpan, _: &Subject<'_>) {}

    pub(crate) fn extract(&self, headers: &impl Headers) -> (Option<TraceParent>, Incoming) {
        (trace_parent(headers), Incoming)
    }

    pub(crate) fn process(
        &self,
        _: &Subject<'_>,
        _: Incoming,
        _: EventId,
        _: Status,
        _: Option<Duration>,
    ) -> ProcessSpan {
        ProcessSpan {}
    }

    pub(crate) fn finding(&self, _: &Finder<'_>, _: &Finding, _: Option<TraceParent>) {}

    pub(crate) fn notice(&self, _: &str, _: &Notice) {}
}

impl PublishSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        None
    }

    pub(crate) fn depth(&self) -> u8 {
        0
    }

    pub(crate) fn injected(&self) -> &[&'static str] {
        &[]
    }

    pub(crate) fn fail(&mut self) {}

    pub(crate) fn take_recording(&mut self) -> Option<Box<()>> {
        None
    }
}

impl ProcessSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        None
    }
}

#[derive(Debug)]
pub(crate) struct Carrier;

impl Carrier {
    pub(crate) fn new<T>(_: &ProcessSpan, _: T) -> Self {
        Self
    }

    pub(crate) fn current() -> Self {
        Self
    }

    pub(crate) fn current_value<T>() -> Option<T> {
        None
    }

    pub(crate) fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

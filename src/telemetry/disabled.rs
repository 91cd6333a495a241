//! What the rest of the crate calls when it is built without telemetry. Trace headers then pass
//! as the application set them.

use std::sync::Weak;
use std::time::Duration;

use antecede_core::clock::{EventId, NodeId};
use antecede_core::detect::{Finding, TraceParent};
use antecede_core::engine::{Notice, Status};

use super::inputs::{Finder, Measured, Subject};
use crate::headers::{Headers, HeadersMut};

#[derive(Debug, Default)]
pub(crate) struct Tracing {}

#[derive(Clone, Debug)]
pub(crate) enum Parent {}

#[derive(Debug)]
pub(crate) struct Incoming;

#[derive(Debug)]
pub(crate) struct PublishSpan;

#[derive(Clone, Debug)]
pub(crate) struct ProcessSpan;

impl Tracing {
    pub(crate) fn is_on(&self) -> bool {
        false
    }

    pub(crate) fn register(&self, _: NodeId, _: Weak<dyn Measured>) {}

    pub(crate) fn retire(&self, _: NodeId, _: &dyn Measured) {}

    pub(crate) fn publish(&self, _: Option<&Parent>, _: &impl Headers) -> PublishSpan {
        PublishSpan
    }

    pub(crate) fn describe_publish(&self, _: &mut PublishSpan, _: &Subject<'_>) {}

    pub(crate) fn incoming(&self, _: Option<TraceParent>, _: &impl Headers) -> Incoming {
        Incoming
    }

    pub(crate) fn process(
        &self,
        _: &Subject<'_>,
        _: Incoming,
        _: EventId,
        _: Status,
        _: Option<Duration>,
    ) -> ProcessSpan {
        ProcessSpan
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

    pub(crate) fn inject(&self, _: &mut impl HeadersMut) {}

    pub(crate) fn fail(&mut self) {}

    pub(crate) fn take_recording(&mut self) -> Option<Box<()>> {
        None
    }
}

impl ProcessSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        None
    }

    pub(crate) fn as_parent(&self) -> Option<Parent> {
        None
    }
}

#[derive(Debug)]
pub(crate) struct Carrier;

impl Carrier {
    pub(crate) fn new<T>(_: &ProcessSpan, _: T) -> Self {
        Self
    }

    pub(crate) fn current_value<T>() -> Option<T> {
        None
    }

    pub(crate) fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

//! What the rest of the crate calls when it is built without telemetry. Trace headers then pass
//! as the application set them.

use crate::{
    Arrival, Finding, Headers, HeadersMut, Node, NodeId, Notice, Route, Stamp, Stats, TraceParent,
};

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
    pub(crate) fn register(&self, _: &Node) {}

    pub(crate) fn retire(&self, _: NodeId, _: impl FnOnce() -> Stats) {}

    pub(crate) fn publish(&self, _: Option<&Parent>, _: &impl Headers) -> PublishSpan {
        PublishSpan
    }

    pub(crate) fn incoming(&self, _: Option<TraceParent>, _: &impl Headers) -> Incoming {
        Incoming
    }

    pub(crate) fn process(
        &self,
        _: &Node,
        _: &'static str,
        _: crate::EventId,
        _: &mut Arrival,
    ) -> ProcessSpan {
        ProcessSpan
    }

    pub(crate) fn finding(&self, _: &Node, _: &Finding, _: Option<TraceParent>) {}

    pub(crate) fn notice(&self, _: &Node, _: &Notice) {}
}

impl PublishSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        None
    }

    pub(crate) fn depth(&self) -> u8 {
        0
    }

    pub(crate) fn describe(&mut self, _: &Node, _: &'static str, _: &Route<'_>, _: &Stamp) {}

    pub(crate) fn inject(&self, _: &mut impl HeadersMut) {}

    pub(crate) fn fail(&mut self) {}
}

impl ProcessSpan {
    pub(crate) fn trace_parent(&self) -> Option<TraceParent> {
        None
    }

    pub(crate) fn as_parent(&self) -> Option<Parent> {
        None
    }
}

//! The nodes that this one has heard from directly.

use super::journal::Journal;
use super::notice::Notice;
use crate::clock::{Clock, Date, Interval, Map, NodeId};
use crate::detect::{Lag, Offset, Offsets};
use crate::stamp::Stamp;

#[derive(Debug)]
pub(super) struct Peers {
    by_id: Map<NodeId, Peer>,
    window: Interval,
}

#[derive(Debug)]
struct Peer {
    name: Box<str>,
    lag: Lag,
    is_skew_noticed: bool,
}

impl Offsets for Peers {
    fn offset(&self, node: NodeId) -> Option<Offset> {
        self.by_id
            .get(&node)
            .map(|peer| peer.lag.offset(self.window))
    }
}

impl Peers {
    pub(super) fn new(own: NodeId, window: Interval) -> Self {
        Self {
            by_id: Map::with_hasher(own.seed()),
            window,
        }
    }

    pub(super) fn name_of(&self, node: NodeId) -> Option<&str> {
        self.by_id.get(&node).map(|peer| &*peer.name)
    }

    /// Learns the sender's name and lag, and reports its dates if they lie over a window ahead.
    /// `clock` is the node's own, before the merge.
    pub(super) fn meet(&mut self, stamp: &Stamp, clock: &Clock, now: Date, journal: &mut Journal) {
        // Names outlive their entries a little, for the findings that still mention them.
        if self.by_id.len() > 2 * clock.len() + 16 {
            self.by_id.retain(|&node, _| clock.position(node).is_ok());
        }
        let (view, id) = (stamp.view(), stamp.id().node);
        let peer = self
            .by_id
            .entry(id)
            .and_modify(|it| it.lag.observe(view.date(), now, self.window));
        let peer = peer.or_insert_with(|| Peer {
            name: stamp.name().into(),
            lag: Lag::new(view.date(), now),
            is_skew_noticed: false,
        });

        // Everyone relays a floor, so only the sender who first brings it here is named for it.
        let far = now + self.window;
        let floor = view.clock().floor().map(|range| range.to).max();
        let floor = floor.filter(|_| clock.floor.latest() <= Some(far));
        let latest = view.date().max(floor.unwrap_or_default());
        if latest > far && !peer.is_skew_noticed {
            peer.is_skew_noticed = true;
            journal.stats.skewed_senders += 1;
            let (sender, ahead) = (stamp.name().to_owned(), latest.since(now).into());
            journal
                .notices
                .push(Notice::ClockSkew { sender, id, ahead });
        }
    }
}

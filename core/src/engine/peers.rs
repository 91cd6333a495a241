//! The nodes that this one has heard from directly.

use super::journal::Journal;
use super::notice::Notice;
use crate::clock::{Clock, Date, Interval, Map, NodeId};
use crate::stamp::Stamp;

#[derive(Debug)]
pub(super) struct Peers(Map<NodeId, Peer>);

#[derive(Debug)]
struct Peer {
    name: Box<str>,
    is_skew_noticed: bool,
}

impl Peers {
    pub(super) fn new(own: NodeId) -> Self {
        Self(Map::with_hasher(own.seed()))
    }

    pub(super) fn name_of(&self, node: NodeId) -> Option<&str> {
        self.0.get(&node).map(|peer| &*peer.name)
    }

    /// Learns the sender's name, and reports its dates if they lie over a window ahead. `clock` is
    /// the node's own, before the merge.
    pub(super) fn meet(
        &mut self,
        stamp: &Stamp,
        clock: &Clock,
        now: Date,
        window: Interval,
        journal: &mut Journal,
    ) {
        // Names outlive their entries a little, for the findings that still mention them.
        if self.0.len() > 2 * clock.len() + 16 {
            self.0.retain(|&node, _| clock.position(node).is_ok());
        }
        let (view, id) = (stamp.view(), stamp.id().node);
        let new = || Peer {
            name: stamp.name().into(),
            is_skew_noticed: false,
        };
        let peer = self.0.entry(id).or_insert_with(new);

        // Everyone relays a floor, so only the sender who first brings it here is named for it.
        let far = now + window;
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

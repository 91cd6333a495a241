//! Agents that each keep a copy of the state, and think for seconds before they write.

use std::collections::HashMap;

use crate::support::{SECOND, send_to};
use crate::world::{Instance, Score, Style, Version, World};

#[derive(Clone, Copy)]
pub(crate) struct Agents {
    pub(crate) count: usize,
    pub(crate) keys: usize,
    pub(crate) tasks: usize,
    pub(crate) seconds: i64,
    /// Whether they all have one name.
    pub(crate) are_replicas: bool,
}

#[derive(Default)]
struct State {
    agents: Vec<Agent>,
    latest: HashMap<usize, Version>,
}

struct Agent {
    node: Instance,
    copy: HashMap<usize, Version>,
}

impl Agent {
    /// The last writer wins.
    fn adopt(&mut self, version: Version) {
        if self
            .copy
            .get(&version.key)
            .is_none_or(|own| own.number < version.number)
        {
            self.copy.insert(version.key, version);
        }
    }
}

impl Agents {
    pub(crate) fn run(self, style: Style, seed: u64) -> Score {
        let mut world = World::new(seed, State::default());
        for at in 0..self.count {
            let node = world.start(&format!("agent-{}", if self.are_replicas { 0 } else { at }));
            world.system.agents.push(Agent {
                node,
                copy: HashMap::new(),
            });
        }
        let lead = world.start("lead");
        for _ in 0..self.tasks {
            let (lead, at) = (lead.clone(), world.random.i64(0..self.seconds * SECOND));
            world.after(at, move |world| self.think(world, &lead, style));
        }
        world.run()
    }

    fn think(self, world: &mut World<State>, lead: &Instance, style: Style) {
        let (at, key) = (
            world.random.usize(..self.count),
            world.random.usize(..self.keys),
        );
        let agent = &world.system.agents[at];
        let (node, read) = (agent.node.clone(), agent.copy.get(&key).cloned());
        let task = node.receive(&send_to(&lead.out, "tasks"), "tasks");
        let millis = world.random.i64(500..=4000);
        world.after(millis, move |world| {
            let new = world.write(style, &node, &task, key, read.as_ref());
            let old = world.system.latest.insert(key, new.clone());
            world.overwrite(old.as_ref(), &new);
            world.system.agents[at].adopt(new.clone());
            for other in (0..self.count).filter(|&other| other != at) {
                let new = new.clone();
                world.in_transit(move |world| {
                    let agent = &mut world.system.agents[other];
                    agent.node.receive(&new.headers, "writes");
                    agent.adopt(new);
                });
            }
        });
    }
}

//! Replicas that take commands, and keep each key's state in a row of one database.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use antecede::memory::HeaderMap;
use antecede::{Causality, NodeBuilder};

use crate::support::{SECOND, send_to};
use crate::world::{Instance, Score, Style, Version, World};

const PARTITIONS: usize = 24;

/// What keeps two handlers from reading one version of a row.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Guard {
    /// Each partition has one owner, which takes one command at a time. The replicas restart in
    /// turn.
    Owner,
    /// Any replica takes any command, and locks the row.
    Lock,
    /// As `Lock`, and the service declares it.
    DeclaredLock,
    Nothing,
}

#[derive(Clone, Copy)]
pub(crate) struct Store {
    pub(crate) guard: Guard,
    pub(crate) replicas: usize,
    pub(crate) commands: usize,
    pub(crate) seconds: i64,
    pub(crate) keys: usize,
    /// Whether the sender of the commands hears the writes, and so tells each replica of the
    /// others'.
    pub(crate) has_feedback: bool,
    /// How wrong the first replica's clock is.
    pub(crate) skew: i64,
}

struct State {
    shape: Store,
    style: Style,
    gateway: Option<Instance>,
    /// A replica that is restarting is `None`.
    replicas: Vec<Option<Instance>>,
    rows: HashMap<usize, Version>,
    /// For each partition or row that is taken, the commands that wait for it.
    waiting: HashMap<usize, VecDeque<Command>>,
}

struct Command {
    key: usize,
    headers: HeaderMap,
    /// Once it has been delivered.
    taken: Option<(Instance, Causality)>,
}

impl Store {
    pub(crate) const fn new(guard: Guard) -> Self {
        Self {
            guard,
            replicas: 3,
            commands: 60_000,
            seconds: 300,
            keys: 2000,
            has_feedback: false,
            skew: 0,
        }
    }

    pub(crate) fn run(self, style: Style, seed: u64) -> Score {
        let (rows, waiting) = Default::default();
        let state = State {
            shape: self,
            style,
            gateway: None,
            replicas: Vec::new(),
            rows,
            waiting,
        };
        let mut world = World::new(seed, state);
        world.system.gateway = Some(world.start("gateway"));
        for at in 0..self.replicas {
            let replica = start_replica(&mut world, at);
            world.system.replicas.push(replica);
            if self.guard == Guard::Owner {
                let down = self.seconds * SECOND / 2 + at as i64 * 10 * SECOND;
                world.after(down, move |world| world.system.replicas[at] = None);
                world.after(down + 5 * SECOND, move |world| {
                    world.system.replicas[at] = start_replica(world, at)
                });
            }
        }
        for _ in 0..self.commands {
            let at = world.random.i64(0..self.seconds * SECOND);
            world.after(at, send_command);
        }
        world.run()
    }
}

fn start_replica(world: &mut World<State>, at: usize) -> Option<Instance> {
    let shape = world.system.shape;
    let set_up = |builder: NodeBuilder| match shape.guard {
        Guard::DeclaredLock => builder.serialized_writes(),
        _ => builder,
    };
    Some(world.start_with("orders", if at == 0 { shape.skew } else { 0 }, set_up))
}

fn send_command(world: &mut World<State>) {
    let key = world.random.usize(..world.system.shape.keys);
    let headers = send_to(&world.system.gateway.as_ref().unwrap().out, "commands");
    world.in_transit(move |world| {
        let mut command = Command {
            key,
            headers,
            taken: None,
        };
        // A handler that waits for a lock has begun. One whose partition is busy has not.
        if world.system.shape.guard != Guard::Owner {
            take(world, &mut command);
        }
        match resource(world, key).map(|resource| world.system.waiting.entry(resource)) {
            Some(Entry::Occupied(mut queue)) => return queue.get_mut().push_back(command),
            Some(Entry::Vacant(free)) => _ = free.insert(VecDeque::new()),
            None => {}
        }
        handle(world, command);
    });
}

/// What a handler of this key has to itself.
fn resource(world: &World<State>, key: usize) -> Option<usize> {
    match world.system.shape.guard {
        Guard::Owner => Some(key % PARTITIONS),
        Guard::Lock | Guard::DeclaredLock => Some(key),
        Guard::Nothing => None,
    }
}

fn take(world: &mut World<State>, command: &mut Command) {
    let live: Vec<_> = world.system.replicas.iter().flatten().collect();
    let replica = match world.system.shape.guard {
        Guard::Owner => live[command.key % PARTITIONS % live.len()],
        _ => live[world.random.usize(..live.len())],
    };
    command.taken = Some((
        replica.clone(),
        replica.receive(&command.headers, "commands"),
    ));
}

fn handle(world: &mut World<State>, mut command: Command) {
    if command.taken.is_none() {
        take(world, &mut command);
    }
    let (key, (replica, message)) = (command.key, command.taken.unwrap());
    let (read, millis) = (world.system.rows.get(&key).cloned(), world.work());
    world.after(millis, move |world| {
        let new = world.write(world.system.style, &replica, &message, key, read.as_ref());
        let old = world.system.rows.insert(key, new.clone());
        world.overwrite(old.as_ref(), &new);
        if world.system.shape.has_feedback {
            world.in_transit(move |world| {
                _ = world
                    .system
                    .gateway
                    .as_ref()
                    .unwrap()
                    .receive(&new.headers, "writes")
            });
        }
        let Some(resource) = resource(world, key) else {
            return;
        };
        match world.system.waiting.get_mut(&resource).unwrap().pop_front() {
            Some(next) => handle(world, next),
            None => _ = world.system.waiting.remove(&resource),
        }
    });
}

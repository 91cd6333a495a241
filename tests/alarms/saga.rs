//! Six services that pass each order's state along in their messages. One order in 20 forks: two
//! nodes of a service each take the same message, and both branches run to the end.

use antecede::Notice;
use antecede::memory::HeaderMap;

use crate::support::{SECOND, send_to};
use crate::world::{Instance, Score, Style, Version, World};

const SERVICES: usize = 6;

#[derive(Clone, Copy)]
pub(crate) struct Saga {
    pub(crate) nodes: usize,
    pub(crate) orders_a_second: i64,
    pub(crate) seconds: i64,
    /// How much later the second node of a fork gets the message.
    pub(crate) fork_delay: i64,
    /// A service that is not wrapped, and drops the headers.
    pub(crate) unwrapped: Option<usize>,
}

struct State {
    shape: Saga,
    style: Style,
    services: Vec<Vec<Instance>>,
}

/// A message on its way to a service.
#[derive(Clone)]
struct Step {
    order: usize,
    service: usize,
    headers: HeaderMap,
    state: Option<Version>,
    forks_at: Option<usize>,
}

impl Saga {
    pub(crate) fn run(self, style: Style, seed: u64) -> Score {
        let mut world = World::new(
            seed,
            State {
                shape: self,
                style,
                services: Vec::new(),
            },
        );
        for service in 0..SERVICES {
            let name = format!("service-{service}");
            let nodes = (0..self.nodes / SERVICES)
                .map(|_| world.start(&name))
                .collect();
            world.system.services.push(nodes);
        }
        // Nobody can tell that two messages without a stamp are one, so those do not fork.
        let is_tracked = |at: &usize| self.unwrapped.is_none_or(|it| *at != it && *at != it + 1);
        let sites: Vec<_> = (1..SERVICES).filter(is_tracked).collect();
        let shop = world.start("shop");
        for order in 0..(self.orders_a_second * self.seconds) as usize {
            let (shop, at) = (shop.clone(), world.random.i64(0..self.seconds * SECOND));
            let forks_at = world
                .random
                .choice(&sites)
                .copied()
                .filter(|_| world.random.u8(..20) == 0);
            world.after(at, move |world| {
                let headers = send_to(&shop.out, "step-0");
                pass_on(
                    world,
                    Step {
                        order,
                        service: 0,
                        headers,
                        state: None,
                        forks_at,
                    },
                );
            });
        }
        let score = world.run();

        let mut named: Vec<_> = world
            .notices
            .take()
            .into_iter()
            .filter_map(broken_path)
            .collect();
        named.dedup();
        assert_eq!(
            named,
            Vec::from_iter(self.unwrapped.map(|it| format!("step-{}", it + 1)))
        );
        score
    }
}

fn broken_path(notice: Notice) -> Option<String> {
    match notice {
        Notice::BrokenPath { destination } => Some(destination),
        _ => None,
    }
}

fn pass_on(world: &mut World<State>, step: Step) {
    let Some(count) = world.system.services.get(step.service).map(Vec::len) else {
        return;
    };
    let first = world.random.usize(..count);
    if step.forks_at == Some(step.service) {
        world.fork(step.order);
        let (step, second) = (step.clone(), (first + world.random.usize(1..count)) % count);
        world.after(world.system.shape.fork_delay, move |world| {
            world.in_transit(move |world| handle(world, second, step));
        });
    }
    world.in_transit(move |world| handle(world, first, step));
}

fn handle(world: &mut World<State>, replica: usize, step: Step) {
    let (service, millis) = (step.service, world.work());
    let next = Step {
        service: service + 1,
        headers: HeaderMap::new(),
        ..step.clone()
    };
    if world.system.shape.unwrapped == Some(service) {
        return world.after(millis, move |world| pass_on(world, next));
    }
    let node = world.system.services[service][replica].clone();
    let message = node.receive(&step.headers, &format!("step-{service}"));
    world.after(millis, move |world| {
        let new = world.write(
            world.system.style,
            &node,
            &message,
            step.order,
            step.state.as_ref(),
        );
        pass_on(
            world,
            Step {
                headers: new.headers.clone(),
                state: Some(new),
                ..next
            },
        );
    });
}

use super::{Delivery, Engine, Notice, Settings, SettingsError, Status};
use crate::clock::Date;
use crate::detect::{FindingKind, Passage, Route};
use crate::stamp::{Stamp, StampError};
use crate::testing::{at, engine, id, scoped, write};

fn deliver(engine: &mut Engine, stamp: &Stamp, now: Date) -> super::Outcome<super::Delivered> {
    let delivery = Delivery {
        stamp: Some(Ok(stamp.clone())),
        named_key: None,
        passage: &Passage::new(Route::new("topic"), None),
        missing: &[],
        subscription: engine.subscribe(),
        system: engine.system("test"),
    };
    engine.deliver(delivery, now)
}

#[test]
fn an_own_publish_takes_part_once_it_is_sent() {
    let (mut a, mut b) = (engine("A"), engine("B"));
    let (ours, theirs) = (write(&mut a, None, at(0)), write(&mut b, None, at(0)));
    assert!(
        deliver(&mut a, &theirs, at(0))
            .value
            .verdict
            .findings
            .is_empty()
    );

    let verdict = a.sent(&ours, &Passage::default(), at(0)).value;
    assert_eq!(verdict.findings[0].other().unwrap().stamp(), &theirs);
    assert_eq!(a.stats(at(0)).findings(FindingKind::Conflict), 1);
}

#[test]
fn a_notice_comes_back_with_the_step_that_raised_it_and_only_once() {
    let (mut a, mut fast) = (engine("A"), engine("fast"));
    let mut hear = || deliver(&mut a, &fast.tick(at(500)).value, at(0)).notices;
    assert!(matches!(&hear()[..], [Notice::ClockSkew { ahead, .. }] if ahead.as_secs() == 500));
    assert_eq!(hear(), []);
}

#[test]
fn a_stamp_from_the_nodes_own_future_is_not_merged() {
    let (mut a, mut twin) = (engine("A"), engine("A"));
    twin.merge(&engine("B").tick(at(0)).value, at(0)).unwrap();
    let delivered = deliver(&mut a, &twin.tick(at(0)).value, at(0)).value;
    assert_eq!(
        delivered.status,
        Status::Malformed(StampError::AheadOfReceiver)
    );
    assert_eq!(a.describe(a.clock()), "{A:1}");
}

#[test]
fn an_unsent_message_is_not_listed_as_a_cause() {
    let mut a = engine("A");
    let [first, failed] = [(); 2].map(|()| scoped(&mut a, at(0)));
    a.unsent(failed);
    let next = scoped(&mut a, at(0));
    let listed = next
        .view()
        .scopes()
        .flat_map(|scope| scope.latest.entries());
    assert_eq!(
        listed.map(|entry| entry.id()).collect::<Vec<_>>(),
        [first.id()]
    );
}

#[test]
fn a_setting_out_of_range_is_refused() {
    let settings = Settings {
        budget: 100,
        ..Settings::default()
    };
    assert_eq!(
        Engine::new(id("A"), "A", settings).unwrap_err(),
        SettingsError::Budget(100)
    );
}

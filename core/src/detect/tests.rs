use super::FindingKind::{Conflict, Duplicate, Late};
use super::{Detector, FindingKind, Limits, Message, Passage, Route, SubscriptionId, Verdict};
use crate::clock::Date;
use crate::stamp::{Basis, Relation, Stamp};
use crate::testing::{at, engine, id, write};

fn detector(limits: Limits) -> Detector {
    Detector::new(id("observer"), limits)
}

fn deliver(detector: &mut Detector, stamp: &Stamp, arrived: Date) -> Verdict {
    let passage = Passage::new(Route::new("topic"), None);
    let message = Message {
        stamp,
        named_key: None,
        passage: &passage,
        arrived,
    };
    detector.delivered(&message, SubscriptionId(1), false, &())
}

fn kinds(verdict: &Verdict) -> Vec<FindingKind> {
    verdict
        .findings
        .iter()
        .map(|finding| finding.kind())
        .collect()
}

#[test]
fn unaware_writes_conflict_within_the_window_and_with_a_basis_at_any_distance() {
    for (basis, seconds, expected) in [
        (None, 60, vec![Conflict]),
        (None, 61, vec![]),
        (Some(&Basis::default()), 3600, vec![Conflict]),
    ] {
        let mut detector = detector(Limits::default());
        deliver(&mut detector, &write(&mut engine("A"), None, at(0)), at(0));
        let second = write(&mut engine("B"), basis, at(seconds));
        assert_eq!(
            kinds(&deliver(&mut detector, &second, at(seconds))),
            expected
        );
    }
}

#[test]
fn a_cause_after_its_effect_is_late_and_a_second_copy_a_duplicate() {
    let (mut a, mut b, mut detector) = (engine("A"), engine("B"), detector(Limits::default()));
    let cause = write(&mut a, None, at(0));
    b.merge(&cause, at(0)).unwrap();
    let effect = write(&mut b, None, at(0));
    let found = [&effect, &cause, &effect].map(|it| kinds(&deliver(&mut detector, it, at(1))));
    assert_eq!(found, [vec![], vec![Late], vec![Duplicate]]);
}

#[test]
fn a_shrunk_write_still_conflicts_and_is_never_wrong() {
    let (mut a, mut early) = (engine("A"), engine("early"));
    let cause = write(&mut early, None, at(0));
    a.merge(&cause, at(0)).unwrap();
    for peer in 0..100 {
        a.merge(&engine(&peer.to_string()).tick(at(0)).value, at(0))
            .unwrap();
    }
    let mut detector = detector(Limits {
        max_key_bytes: 1000,
        ..Limits::default()
    });
    deliver(&mut detector, &write(&mut a, None, at(1)), at(1));
    assert_eq!(detector.usage().keys, 1);

    let verdict = deliver(&mut detector, &write(&mut engine("B"), None, at(2)), at(2));
    let other = verdict.findings[0].other().unwrap();
    assert_eq!(
        (other.stamp().name(), other.destination(), other.key()),
        ("A", "topic", Some("k"))
    );
    assert_eq!(other.stamp().clock().len(), 1);
    assert_eq!(cause.relation(other.stamp()), Relation::Unknown);
}

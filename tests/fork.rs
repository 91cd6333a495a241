//! A real fork. It has a file to itself, because only a process with one busy thread can fork
//! safely.
#![cfg(unix)]

mod support;

use std::io::{Read, Write};

use antecede::{Node, Notice, Relation, Renewal, Stamp};
use fork::Fork;
use support::*;

#[test]
fn a_forked_process_goes_on_under_a_new_id() {
    let notices = Tape::new();
    let builder = Node::builder("worker").on_notice(notices.recorder());
    let node = builder.build().unwrap();
    let before = node.stamp();
    let (mut reader, mut writer) = std::io::pipe().unwrap();

    let Fork::Parent(child) = fork::fork().unwrap() else {
        let report = serde_json::to_vec(&(node.id(), node.stamp(), notices.take()));
        writer.write_all(&report.unwrap()).unwrap();
        std::process::exit(0);
    };
    drop(writer);
    let mut report = Vec::new();
    reader.read_to_end(&mut report).unwrap();
    fork::waitpid(child).unwrap();
    let (id, in_child, told): (_, Stamp, Vec<Notice>) = serde_json::from_slice(&report).unwrap();

    for in_parent in [node.stamp(), node.stamp()] {
        assert_eq!(in_child.relation(&in_parent), Relation::Concurrent);
    }
    assert_eq!(before.relation(&in_child), Relation::Before);
    assert_eq!((node.id(), in_child.id().node), (before.id().node, id));
    let (former, cause) = (node.id(), Renewal::Fork);
    assert_eq!(told, [Notice::NewId { former, id, cause }]);
    assert_eq!(notices.take(), []);
}

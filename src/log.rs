//! The event log: a line of JSON for each event. `docs/wire-format.md` lists the fields.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use antecede_core::clock::{EventId, NodeId};
use antecede_core::detect::{Evidence, Finding, FindingKind, TraceParent};
use antecede_core::engine::{Notice, Status};
use antecede_core::stamp::Stamp;
use parking_lot::Mutex;
use serde::Serialize;

use crate::hook::{Event, EventKind, Hook, Relay};

/// A [`Hook`] that writes the log which `antecede analyze` and `antecede view` read.
///
/// Clones write to the same log, so nodes can share one. It never holds a payload. Lines are
/// buffered, and written whole; a failed write stops the log, raises a notice, and costs no
/// message.
#[derive(Clone)]
pub struct EventLog(Arc<Shared>);

struct Shared {
    writer: Mutex<Writer>,
    /// Why the log has stopped, if it has.
    failure: OnceLock<(io::ErrorKind, String)>,
}

struct Writer {
    out: BufWriter<Box<dyn Write + Send>>,
    line: Vec<u8>,
}

impl EventLog {
    /// Appends to a file, so a restart keeps what came before. File and folder are made if need be.
    ///
    /// # Errors
    /// If the file cannot be opened.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let file = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::options().create(true).append(true).open(path))
            .and_then(|mut file| {
                // A crash or a full disk has cut the last line, which must not spoil the next.
                if last_byte(path).is_ok_and(|byte| byte != b'\n') {
                    file.write_all(b"\n")?;
                }
                Ok(file)
            });
        file.map(Self::new).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot open {}: {error}", path.display()),
            )
        })
    }

    /// Writes to anything else.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        let out = BufWriter::with_capacity(64 * 1024, Box::new(out) as _);
        let line = Vec::new();
        Self(Arc::new(Shared {
            writer: Mutex::new(Writer { out, line }),
            failure: OnceLock::new(),
        }))
    }

    /// Writes out what is buffered, as dropping the last clone and its nodes also does.
    ///
    /// # Errors
    /// The first error met, now or by an earlier line.
    pub fn flush(&self) -> io::Result<()> {
        self.unless_stopped(|writer| writer.out.flush());
        match self.0.failure.get() {
            Some((kind, cause)) => Err(io::Error::new(*kind, cause.as_str())),
            None => Ok(()),
        }
    }

    fn write(&self, line: &impl Serialize) {
        self.unless_stopped(|writer| {
            writer.line.clear();
            serde_json::to_writer(&mut writer.line, line)?;
            writer.line.push(b'\n');
            writer.out.write_all(&writer.line)
        });
    }

    fn unless_stopped(&self, write: impl FnOnce(&mut Writer) -> io::Result<()>) {
        let mut writer = self.0.writer.lock();
        if self.0.failure.get().is_none()
            && let Err(error) = write(&mut writer)
        {
            let cause = format!("the event log has stopped: {error}");
            self.0.failure.get_or_init(|| (error.kind(), cause));
        }
    }
}

/// An error for an empty file, and for one that is no regular file.
fn last_byte(path: &Path) -> io::Result<u8> {
    let len = fs::metadata(path)?.len();
    let last = len.checked_sub(1).ok_or(io::ErrorKind::UnexpectedEof)?;
    let (mut file, mut byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::Start(last))?;
    file.read_exact(&mut byte)?;
    Ok(byte[0])
}

impl Hook for EventLog {
    fn failure(&self) -> Option<&str> {
        self.0.failure.get().map(|(_, cause)| cause.as_str())
    }

    fn on_event(&self, event: &Event<'_>) {
        self.write(&Line::from(event));
    }

    // Without this, a reader could not tell a stamp that was sent from one that was rolled back.
    fn on_relay(&self, relay: &Relay<'_>) {
        if relay.stamp.key().is_some() {
            let event = Event {
                kind: EventKind::Publish,
                stamp: relay.stamp,
                from: None,
                status: None,
                label: None,
                destination: Some(relay.destination),
                key: relay.stamp.key(),
                trace: relay.trace,
                findings: &[],
            };
            self.write(&Line {
                relayed: true,
                ..Line::from(&event)
            });
        }
    }

    fn on_notice(&self, notice: &Notice) {
        // Without this, a reader would find conflicts with a message that nobody got.
        if let Notice::Unsent { stamp } = notice {
            self.write(&serde_json::json!({
                "node": stamp.name(),
                "id": stamp.id().node,
                "kind": "unsent",
                "stamp": stamp,
            }));
        }
    }
}

impl std::fmt::Debug for EventLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EventLog").finish_non_exhaustive()
    }
}

#[derive(Serialize)]
struct Line<'a> {
    node: &'a str,
    id: NodeId,
    counter: u64,
    kind: EventKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<FindingLine<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<TraceParent>,
    stamp: &'a Stamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'a Stamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    relayed: bool,
}

impl<'a> From<&Event<'a>> for Line<'a> {
    fn from(event: &Event<'a>) -> Self {
        Self {
            node: event.stamp.name(),
            id: event.stamp.id().node,
            counter: event.stamp.id().counter,
            kind: event.kind,
            label: event.label,
            destination: event.destination,
            key: event.key,
            status: event.status.map(Status::as_str),
            findings: event.findings.iter().map(FindingLine::from).collect(),
            traceparent: event.trace,
            stamp: event.stamp,
            from: event.from,
            relayed: false,
        }
    }
}

#[derive(Serialize)]
struct FindingLine<'a> {
    kind: FindingKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    other: Option<EventId>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    missing: &'a [EventId],
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    echo_of: Option<String>,
}

impl<'a> From<&'a Finding> for FindingLine<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            kind: finding.kind(),
            other: finding.other().map(|other| other.stamp().id()),
            missing: finding.missing(),
            evidence: finding.evidence(),
            echo_of: finding.echo_of(),
        }
    }
}

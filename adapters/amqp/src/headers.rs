use antecede::transport::{Headers, HeadersMut, Route};
use lapin::BasicProperties;
use lapin::protocol::basic::gen_properties;
use lapin::types::{AMQPValue, FieldTable};

/// A header frame, less its properties.
const FRAME_OVERHEAD: usize = 20;
/// All properties but the headers at their longest, with the table's own overhead.
const MAX_OTHER_PROPERTIES: usize = 3000;

pub(crate) struct Incoming<'a>(pub(crate) &'a BasicProperties);

impl Headers for Incoming<'_> {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        bytes(self.0.headers().as_ref()?, name)
    }
}

pub(crate) struct Outgoing {
    properties: BasicProperties,
    table: FieldTable,
    frame_max: usize,
    /// The bytes that we have added, if the application set no headers of its own.
    only_ours: Option<usize>,
}

impl Outgoing {
    pub(crate) fn new(properties: BasicProperties, frame_max: usize) -> Self {
        let table = properties.headers().clone().unwrap_or_default();
        Self {
            only_ours: table.inner().is_empty().then_some(0),
            properties,
            table,
            frame_max,
        }
    }

    pub(crate) fn into_properties(self) -> BasicProperties {
        if self.table.inner().is_empty() && self.properties.headers().is_none() {
            return self.properties;
        }
        self.properties.with_headers(self.table)
    }
}

impl Headers for Outgoing {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        bytes(&self.table, name)
    }
}

impl HeadersMut for Outgoing {
    fn set(&mut self, name: &'static str, value: String) {
        self.only_ours = self.only_ours.map(|bytes| bytes + name.len() + value.len());
        self.remove(name);
        self.table
            .insert(name.into(), AMQPValue::LongString(value.into()));
    }

    fn remove(&mut self, name: &'static str) {
        if self.get(name).is_some() {
            let mut rest = self.table.inner().clone();
            rest.retain(|key, _| !key.as_str().eq_ignore_ascii_case(name));
            self.table = rest.into();
        }
    }

    /// Properties past one frame make the broker close the whole connection.
    fn fits(&self) -> bool {
        let room = self.frame_max - FRAME_OVERHEAD;
        if self
            .only_ours
            .is_some_and(|bytes| bytes + MAX_OTHER_PROPERTIES <= room)
        {
            return true;
        }
        let properties = self.properties.clone().with_headers(self.table.clone());
        // What cannot be serialized is the client's to refuse.
        gen_properties(&properties)(Vec::new().into())
            .map_or(true, |written| written.write.len() <= room)
    }
}

/// Other clients relay text as a long string or as bytes.
fn bytes<'a>(table: &'a FieldTable, name: &str) -> Option<&'a [u8]> {
    let mut all = table.inner().iter();
    let (_, value) = all.rfind(|(key, _)| key.as_str().eq_ignore_ascii_case(name))?;
    Some(match value {
        AMQPValue::LongString(text) => text.as_bytes(),
        AMQPValue::ByteArray(bytes) => bytes.as_slice(),
        _ => &[],
    })
}

/// An integer of any width.
pub(crate) fn integer(table: &FieldTable, name: &str) -> Option<i64> {
    Some(match *table.inner().get(name)? {
        AMQPValue::ShortShortInt(value) => value.into(),
        AMQPValue::ShortShortUInt(value) => value.into(),
        AMQPValue::ShortInt(value) => value.into(),
        AMQPValue::ShortUInt(value) => value.into(),
        AMQPValue::LongInt(value) => value.into(),
        AMQPValue::LongUInt(value) => value.into(),
        AMQPValue::LongLongInt(value) => value,
        _ => return None,
    })
}

/// A delivery's offset, if it comes from a stream queue.
pub(crate) fn stream_offset(properties: &BasicProperties) -> Option<i64> {
    integer(properties.headers().as_ref()?, "x-stream-offset")
}

/// How often a quorum queue has delivered a message before.
pub(crate) fn delivery_count(properties: &BasicProperties) -> u64 {
    let count = || integer(properties.headers().as_ref()?, "x-delivery-count");
    count().map_or(0, |count| count.try_into().unwrap_or(0))
}

/// As OpenTelemetry names it: `exchange:routing key`, or whichever of the two is not empty.
pub(crate) fn destination(exchange: &str, routing_key: &str) -> String {
    match (exchange, routing_key) {
        ("", "") => "amq.default".to_owned(),
        (name, "") | ("", name) => name.to_owned(),
        _ => [exchange, ":", routing_key].concat(),
    }
}

pub(crate) fn route(destination: &str) -> Route<'_> {
    let is_reply =
        destination.starts_with("amq.rabbitmq.reply-to") || destination.starts_with("amq.gen-");
    Route::new(destination).temporary(is_reply)
}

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
        self.table
            .insert(name.into(), AMQPValue::LongString(value.into()));
    }

    fn remove(&mut self, name: &'static str) {
        if self.table.contains_key(name) {
            let mut rest = self.table.inner().clone();
            rest.remove(name);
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
    Some(match table.inner().get(name)? {
        AMQPValue::LongString(text) => text.as_bytes(),
        AMQPValue::ByteArray(bytes) => bytes.as_slice(),
        _ => &[],
    })
}

/// `exchange:routing key`, as OpenTelemetry names it; for the default exchange, the key alone.
pub(crate) fn destination(exchange: &str, routing_key: &str) -> String {
    if exchange.is_empty() {
        routing_key.to_owned()
    } else {
        [exchange, ":", routing_key].concat()
    }
}

pub(crate) fn route(destination: &str) -> Route<'_> {
    let is_reply =
        destination.starts_with("amq.rabbitmq.reply-to") || destination.starts_with("amq.gen-");
    Route::new(destination).temporary(is_reply)
}

use antecede::transport::{Headers, HeadersMut};
use async_nats::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::value::{Error, StringDeserializer};

pub(crate) struct Incoming<'a>(pub(crate) Option<&'a HeaderMap>);

impl Headers for Incoming<'_> {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        last(self.0?, name)
    }
}

pub(crate) struct Outgoing {
    pub(crate) map: HeaderMap,
    /// The bytes that the header block may take.
    pub(crate) room: usize,
}

impl Headers for Outgoing {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        last(&self.map, name)
    }
}

impl HeadersMut for Outgoing {
    fn set(&mut self, name: &'static str, value: String) {
        // The client's other constructors search the value for line ends, a character at a time.
        // Ours has none, and the search would cost more than making the stamp does.
        let value = HeaderValue::deserialize(StringDeserializer::<Error>::new(value))
            .expect("a value is any string");
        self.remove(name);
        self.map.insert(HeaderName::from_static(name), value);
    }

    fn remove(&mut self, name: &'static str) {
        if self.get(name).is_some() {
            let all = std::mem::take(&mut self.map);
            for (key, values) in all.iter().filter(|(key, _)| !is_named(key, name)) {
                values
                    .iter()
                    .for_each(|value| self.map.append(key.clone(), value.clone()));
            }
        }
    }

    fn fits(&self) -> bool {
        let lines = self.map.iter().flat_map(|(key, values)| {
            values
                .iter()
                .map(|value| text(key).len() + ": \r\n".len() + value.as_str().len())
        });
        "NATS/1.0\r\n\r\n".len() + lines.sum::<usize>() <= self.room
    }
}

fn text(name: &HeaderName) -> &str {
    name.as_ref()
}

fn is_named(key: &HeaderName, name: &str) -> bool {
    text(key).eq_ignore_ascii_case(name)
}

/// Walking a few headers costs less than the map's hash.
fn last<'a>(map: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    let (_, values) = map.iter().find(|(key, _)| is_named(key, name))?;
    values.last().map(HeaderValue::as_ref)
}

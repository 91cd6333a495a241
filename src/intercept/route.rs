/// Where a message goes or came from.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Route<'a> {
    pub(crate) destination: &'a str,
    pub(crate) temporary: bool,
    pub(crate) record_key: Option<&'a [u8]>,
    pub(crate) position: Option<(i32, i64)>,
    pub(crate) body_size: usize,
}

impl<'a> Route<'a> {
    /// A subject, topic or the like, as publisher and consumer both name it.
    #[inline]
    pub fn new(destination: &'a str) -> Self {
        Self {
            destination,
            temporary: false,
            record_key: None,
            position: None,
            body_size: 0,
        }
    }

    /// Marks a reply address. It is left out of span names, and no order is expected on it.
    #[inline]
    pub fn temporary(self, temporary: bool) -> Self {
        Self { temporary, ..self }
    }

    /// Narrows `concurrent` to the messages that share this record key. Only a digest is kept.
    #[inline]
    pub fn record_key(self, record_key: Option<&'a [u8]>) -> Self {
        Self { record_key, ..self }
    }

    /// Narrows `late` to one partition. An offset that goes back is a replay, not a duplicate.
    #[inline]
    pub fn position(self, partition: i32, offset: i64) -> Self {
        Self {
            position: Some((partition, offset)),
            ..self
        }
    }

    /// The payload's length, for spans and for the bound on held bytes.
    #[inline]
    pub fn body_size(self, body_size: usize) -> Self {
        Self { body_size, ..self }
    }
}

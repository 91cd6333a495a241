//! The calls that rdkafka has no safe form of.

use std::ffi::{CStr, CString};
use std::ptr;

use antecede::transport::{Headers, HeadersMut};
use rdkafka::bindings::{
    rd_kafka_conf, rd_kafka_conf_get, rd_kafka_header_get_last, rd_kafka_header_remove,
};
use rdkafka::client::{Client, ClientContext};
use rdkafka::message::{BorrowedHeaders, Header, Message, OwnedHeaders};
use rdkafka::types::{RDKafkaConfRes, RDKafkaHeaders, RDKafkaRespErr};

pub(crate) struct Incoming<'a>(pub(crate) Option<&'a BorrowedHeaders>);

impl Headers for Incoming<'_> {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        last(self.0?, name)
    }
}

pub(crate) struct Outgoing(pub(crate) Option<OwnedHeaders>);

impl Headers for Outgoing {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        last(self.0.as_ref()?.as_borrowed(), name)
    }
}

impl HeadersMut for Outgoing {
    fn set(&mut self, name: &'static str, value: String) {
        self.remove(name);
        self.0 = Some(self.0.take().unwrap_or_default().insert(Header {
            key: name,
            value: Some(&value),
        }));
    }

    fn remove(&mut self, name: &'static str) {
        if let Some(headers) = &mut self.0 {
            // SAFETY: the list is live, and `&mut` shows that nothing borrows from it.
            with_nul(name, |name| unsafe {
                rd_kafka_header_remove(native(headers.as_borrowed()), name.as_ptr())
            });
        }
    }
}

/// A `&BorrowedHeaders` is the native list's address, which is how rdkafka itself passes it on.
fn native(headers: &BorrowedHeaders) -> *mut RDKafkaHeaders {
    ptr::from_ref(headers).cast_mut().cast()
}

fn last<'a>(headers: &'a BorrowedHeaders, name: &str) -> Option<&'a [u8]> {
    let (mut value, mut size) = (ptr::null(), 0);
    // SAFETY: the list is live for `'a`, and the call only reads it.
    let result = with_nul(name, |name| unsafe {
        rd_kafka_header_get_last(native(headers), name.as_ptr(), &mut value, &mut size)
    });
    (result == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| match value.is_null() {
        true => &[][..],
        // SAFETY: the value is `size` bytes that the list owns.
        false => unsafe { std::slice::from_raw_parts(value.cast(), size) },
    })
}

/// Ends one of our own short header names with a NUL, on the stack.
fn with_nul<T>(name: &str, call: impl FnOnce(&CStr) -> T) -> T {
    let mut bytes = [0; 32];
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    call(CStr::from_bytes_until_nul(&bytes).expect("shorter than the buffer"))
}

/// Whether a boolean setting of a running client is off.
pub(crate) fn is_off(client: &Client<impl ClientContext>, setting: &str) -> bool {
    let setting = CString::new(setting).expect("our own setting's name");
    let mut value = [0_u8; 8];
    let mut size = value.len();
    // SAFETY: a client's settings live as long as it does, and at most `size` bytes are written.
    let result = unsafe {
        rd_kafka_conf_get(
            rd_kafka_conf(client.native_ptr()),
            setting.as_ptr(),
            value.as_mut_ptr().cast(),
            &mut size,
        )
    };
    result == RDKafkaConfRes::RD_KAFKA_CONF_OK && value.starts_with(b"false\0")
}

/// Here because the trait has an `unsafe` method. All of it is forwarded.
impl Message for crate::BorrowedMessage<'_> {
    type Headers = BorrowedHeaders;

    fn key(&self) -> Option<&[u8]> {
        self.raw.key()
    }

    fn payload(&self) -> Option<&[u8]> {
        self.raw.payload()
    }

    unsafe fn payload_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.raw.payload_mut() }
    }

    fn topic(&self) -> &str {
        self.raw.topic()
    }

    fn partition(&self) -> i32 {
        self.raw.partition()
    }

    fn offset(&self) -> i64 {
        self.raw.offset()
    }

    fn timestamp(&self) -> rdkafka::Timestamp {
        self.raw.timestamp()
    }

    fn headers(&self) -> Option<&BorrowedHeaders> {
        self.raw.headers()
    }
}

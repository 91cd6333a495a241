//! Header access that does not panic on a name that is not UTF-8.

use std::ffi::{CStr, CString};
use std::ptr;

use antecede::transport::{Headers, HeadersMut};
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_header_remove};
use rdkafka::message::{BorrowedHeaders, Header, OwnedHeaders};
use rdkafka::types::{RDKafkaHeaders, RDKafkaRespErr};

/// The most that the lengths of a header's name and value take.
const HEADER_OVERHEAD: usize = 6;

pub(crate) struct Incoming<'a>(pub(crate) Option<&'a BorrowedHeaders>);

impl Headers for Incoming<'_> {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        named(self.0?, name).last().map(|(_, value)| value)
    }
}

pub(crate) struct Outgoing {
    pub(crate) list: Option<OwnedHeaders>,
    /// The bytes that the headers may take, if that is known.
    pub(crate) room: Option<usize>,
}

impl Headers for Outgoing {
    fn get(&self, name: &'static str) -> Option<&[u8]> {
        let list = self.list.as_ref()?.as_borrowed();
        named(list, name).last().map(|(_, value)| value)
    }
}

impl HeadersMut for Outgoing {
    fn set(&mut self, name: &'static str, value: String) {
        self.remove(name);
        self.list = Some(self.list.take().unwrap_or_default().insert(Header {
            key: name,
            value: Some(&value),
        }));
    }

    fn remove(&mut self, name: &'static str) {
        let Some(list) = &mut self.list else { return };
        let spellings = named(list.as_borrowed(), name).map(|(name, _)| name.to_owned());
        for spelling in spellings.collect::<Vec<CString>>() {
            // SAFETY: the list is live, and `&mut` shows that nothing borrows from it.
            unsafe { rd_kafka_header_remove(native(list.as_borrowed()), spelling.as_ptr()) };
        }
    }

    fn fits(&self) -> bool {
        let size =
            |(name, value): (&CStr, &[u8])| name.count_bytes() + value.len() + HEADER_OVERHEAD;
        let both = self.list.as_ref().zip(self.room);
        both.is_none_or(|(list, room)| all(list.as_borrowed()).map(size).sum::<usize>() <= room)
    }
}

/// A `&BorrowedHeaders` is the native list's address, which is how rdkafka itself passes it on.
fn native(headers: &BorrowedHeaders) -> *mut RDKafkaHeaders {
    ptr::from_ref(headers).cast_mut().cast()
}

fn named<'a>(list: &'a BorrowedHeaders, name: &str) -> impl Iterator<Item = (&'a CStr, &'a [u8])> {
    all(list).filter(move |(key, _)| key.to_bytes().eq_ignore_ascii_case(name.as_bytes()))
}

/// Names and values. A null reads as empty.
fn all(list: &BorrowedHeaders) -> impl Iterator<Item = (&CStr, &[u8])> {
    (0..).map_while(move |at| {
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the list is live, and the call only reads it. On success, the name ends in a NUL
        // and the value is `size` bytes or null. The list owns both.
        unsafe {
            let result =
                rd_kafka_header_get_all(native(list), at, &mut name, &mut value, &mut size);
            (result == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| match value.is_null() {
                true => (CStr::from_ptr(name), &[][..]),
                false => (
                    CStr::from_ptr(name),
                    std::slice::from_raw_parts(value.cast(), size),
                ),
            })
        }
    })
}

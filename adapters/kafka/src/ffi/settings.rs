//! The settings of a running client, and of a topic.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings::*;
use rdkafka::client::{Client, ClientContext};
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::RDKafkaErrorCode;

/// A setting of a running client, if it has a value.
pub(crate) fn setting(client: &Client<impl ClientContext>, name: &CStr) -> Option<String> {
    let mut size = 0;
    let get = |value: *mut c_char, size: &mut usize| {
        // SAFETY: a client's settings live as long as it does, and at most `size` bytes are
        // written.
        let result = unsafe {
            rd_kafka_conf_get(
                rd_kafka_conf(client.native_ptr()),
                name.as_ptr(),
                value,
                size,
            )
        };
        (result == rd_kafka_conf_res_t::RD_KAFKA_CONF_OK).then_some(())
    };
    get(ptr::null_mut(), &mut size)?;
    let mut value = vec![0_u8; size];
    get(value.as_mut_ptr().cast(), &mut size)?;
    let value = CStr::from_bytes_until_nul(&value).ok()?.to_string_lossy();
    (!value.is_empty()).then(|| value.into_owned())
}

/// The id of a consumer's group, and a number that changes with each of its assignments.
pub(crate) fn group(metadata: &ConsumerGroupMetadata) -> (String, i32) {
    type Native = *const rd_kafka_consumer_group_metadata_t;
    const { assert!(size_of::<ConsumerGroupMetadata>() == size_of::<Native>()) };
    // SAFETY: the type holds the native pointer, and is no larger than that. The native metadata
    // is live, and owns the id.
    unsafe {
        let native = ptr::from_ref(metadata).cast::<Native>().read();
        (
            text(rd_kafka_consumer_group_metadata_group_id(native)),
            rd_kafka_consumer_group_metadata_generation_id(native),
        )
    }
}

/// A request for one topic's settings, made on a producer's own connections. rdkafka can do that
/// only with another client, for which we lack the credentials.
///
/// It must be dropped before the client is.
#[derive(Debug)]
pub(crate) struct TopicQuery(NonNull<rd_kafka_queue_t>);

// SAFETY: librdkafka's queues can be used from any thread.
unsafe impl Send for TopicQuery {}

impl TopicQuery {
    /// `None` if no topic can have this name.
    pub(crate) fn start(client: &Client<impl ClientContext>, topic: &str) -> Option<Self> {
        let topic = CString::new(topic).ok()?;
        let kind = rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        // SAFETY: the client is live. The request copies the resource, and shares the queue.
        unsafe {
            let query = Self(NonNull::new(rd_kafka_queue_new(client.native_ptr()))?);
            let mut resource =
                NonNull::new(rd_kafka_ConfigResource_new(kind, topic.as_ptr()))?.as_ptr();
            let queue = query.0.as_ptr();
            rd_kafka_DescribeConfigs(client.native_ptr(), &mut resource, 1, ptr::null(), queue);
            rd_kafka_ConfigResource_destroy(resource);
            Some(query)
        }
    }

    /// One of the settings, or `None` if no answer comes within `wait`.
    pub(crate) fn answer(
        &self,
        name: &str,
        wait: Duration,
    ) -> Option<Result<String, RDKafkaErrorCode>> {
        let millis = wait.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: the queue is live, and gets only the answer. That is ours to destroy.
        unsafe {
            let event = NonNull::new(rd_kafka_queue_poll(self.0.as_ptr(), millis))?.as_ptr();
            let value = read_answer(event, name);
            rd_kafka_event_destroy(event);
            Some(value)
        }
    }
}

impl Drop for TopicQuery {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and its client is live.
        unsafe { rd_kafka_queue_destroy(self.0.as_ptr()) };
    }
}

/// # Safety
/// `event` must be a live answer to `DescribeConfigs`.
unsafe fn read_answer(
    event: *mut rd_kafka_event_t,
    name: &str,
) -> Result<String, RDKafkaErrorCode> {
    let check = |error: rd_kafka_resp_err_t| match error.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        error => Err(error),
    };
    // SAFETY: the event owns all that these return, and each array has `count` elements.
    unsafe {
        check(rd_kafka_event_error(event))?;
        let (result, mut count) = (rd_kafka_event_DescribeConfigs_result(event), 0);
        let resources = rd_kafka_DescribeConfigs_result_resources(result, &mut count);
        let resource = (count > 0).then(|| *resources);
        let resource = resource.ok_or(RDKafkaErrorCode::NoEnt)?;
        check(rd_kafka_ConfigResource_error(resource))?;
        let entries = rd_kafka_ConfigResource_configs(resource, &mut count);
        (0..count)
            .map(|at| *entries.add(at))
            .find(|&entry| text(rd_kafka_ConfigEntry_name(entry)) == name)
            .map(|entry| text(rd_kafka_ConfigEntry_value(entry)))
            .ok_or(RDKafkaErrorCode::NoEnt)
    }
}

/// # Safety
/// `string` must be null, or end in a NUL.
unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}

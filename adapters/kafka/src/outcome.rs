//! What an error says of the record that met it.

use antecede::transport::Attempt;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

/// For a record that the client would not enqueue.
pub(crate) fn refusal(error: &KafkaError) -> Attempt {
    match error.rdkafka_error_code() {
        Some(Code::MessageSizeTooLarge) => Attempt::TooLarge,
        _ => Attempt::Unsent,
    }
}

/// For a delivery report. Only a refusal of the record or its topic rules out that it is in the
/// log. After a timeout, a lost connection or a purge, it may be.
pub(crate) fn may_be_written(error: &KafkaError) -> bool {
    !matches!(
        error.rdkafka_error_code(),
        Some(
            Code::MessageSizeTooLarge
                | Code::MessageBatchTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp
                | Code::InvalidRequiredAcks
                | Code::UnsupportedForMessageFormat
                | Code::UnsupportedCompressionType
                | Code::InvalidTopic
                | Code::UnknownTopic
                | Code::UnknownPartition
                | Code::UnknownTopicOrPartition
                | Code::TopicAuthorizationFailed
                | Code::ClusterAuthorizationFailed
        )
    )
}

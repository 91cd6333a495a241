use serde::{Deserialize, Serialize};

/// The longest header that is read, and so the largest budget.
pub(crate) const MAX_HEADER: usize = 64 * 1024;

/// Why a stamp is malformed. None of a malformed stamp is merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StampError {
    /// The header is there, but empty, null or of a type that is not text.
    #[error("the stamp is empty")]
    Empty,
    /// It is longer than any sender may write; holds the length.
    #[error("the stamp is {0} bytes long, and the limit is {MAX_HEADER}")]
    Oversized(usize),
    /// It does not start with a version and a dot.
    #[error("the stamp does not start with a version, such as `1.`")]
    NoVersion,
    /// It is of a later format; holds the version.
    #[error("the stamp is of format {0}, and this release reads format 1")]
    FutureVersion(u32),
    /// What follows the version is not base64url.
    #[error("the stamp is cut short or is not base64url")]
    BadBase64,
    /// It ends in the middle of a field.
    #[error("the stamp is cut short")]
    Truncated,
    /// It goes on after its last section.
    #[error("the stamp goes on past its end")]
    TrailingBytes,
    /// The lengths of its columns or sections contradict each other.
    #[error("the stamp's columns or sections do not fit together")]
    BadLayout,
    /// A name, key or scope is too long or not UTF-8.
    #[error("a name, key or scope in the stamp is too long or not UTF-8")]
    BadText,
    /// Its ids are out of order, or one is repeated.
    #[error("the stamp's ids are unsorted or repeated")]
    Unsorted,
    /// Its clock has no entry for its sender.
    #[error("the stamp's clock has no entry for its sender")]
    NoSender,
    /// A counter is zero, or 2^59 or more.
    #[error("a counter in the stamp is zero, or 2^59 or more")]
    CounterOutOfRange,
    /// A date lies past the year 2318, or a range of the floor is impossible.
    #[error("a date in the stamp is out of range")]
    DateOutOfRange,
    /// It claims to be of an event of the receiving node, which that node has not had.
    #[error("the stamp claims events that this node has not had")]
    AheadOfReceiver,
    /// The node asks for signatures, and it has none.
    #[error("the stamp is not signed")]
    Unsigned,
    /// It or its payload is not what was signed.
    #[error("the stamp was altered, or signed for another payload")]
    BadSignature,
    /// Its signature names a key that the node does not have.
    #[error("the stamp is signed with a key that this node does not have")]
    UnknownKey,
    /// The transport did not pass the payload to `Route::body`.
    #[error("the stamp's signature cannot be checked, because the transport gave no payload")]
    NoPayload,
}

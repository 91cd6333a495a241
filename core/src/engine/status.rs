use std::fmt;

use serde::{Deserialize, Serialize};

use crate::stamp::{Stamp, StampError};

/// Whether a delivery carried a stamp. The message is delivered in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It did, and the stamp is merged.
    Stamped,
    /// It had no `antecede` header.
    Unstamped,
    /// It had one that could not be used, and none of it is merged.
    Malformed(StampError),
}

impl Status {
    /// The status of a message whose header held this, if it had one.
    #[doc(hidden)]
    pub fn of(stamp: Option<&Result<Stamp, StampError>>) -> Self {
        match stamp {
            Some(Ok(_)) => Self::Stamped,
            Some(Err(cause)) => Self::Malformed(*cause),
            None => Self::Unstamped,
        }
    }

    /// The word used in spans, metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stamped => "stamped",
            Self::Unstamped => "unstamped",
            Self::Malformed(_) => "malformed",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(cause) => write!(f, "malformed: {cause}"),
            _ => f.write_str(self.as_str()),
        }
    }
}

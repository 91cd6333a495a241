//! The keys that a fleet signs its stamps with.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use aes::Aes128Enc;
use antecede_core::stamp::{KeyId, Stamp, StampError, View};
use parking_lot::RwLock;
use pmac::{KeyInit, Mac, Pmac};

use crate::error::{ConfigError, ConfigErrorKind};

/// A key's id is the start of this text's code. No stamp starts with it, so that is no signature.
const ID_TEXT: &[u8] = b"antecede key id";

/// The secret keys of a fleet. The first signs, and all of them verify. Clones are the same keys.
///
/// They are parsed from text. Each key is 32 hex digits, such as `openssl rand -hex 16` prints. Put
/// them on lines of their own, or between commas. A `#` starts a comment.
///
/// ```
/// use antecede::{Node, SigningKeys};
///
/// # let text = "000102030405060708090a0b0c0d0e0f";
/// let keys: SigningKeys = text.parse()?;
/// let node = Node::builder("billing").signing(&keys).build()?;
/// # Ok::<(), antecede::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct SigningKeys(Arc<RwLock<Vec<Key>>>);

#[derive(Clone)]
struct Key {
    id: KeyId,
    /// PMAC works on many blocks at once, which makes it several times as fast as HMAC or CMAC.
    mac: Pmac<Aes128Enc>,
}

impl Key {
    fn new(secret: [u8; 16]) -> Self {
        let mac = Pmac::<Aes128Enc>::new(&secret.into());
        let code = mac.clone().chain_update(ID_TEXT).finalize().into_bytes();
        let id = std::array::from_fn(|at| code[at]);
        Self { id, mac }
    }

    /// A stamp says where it ends, so no byte can pass between it and the payload.
    #[inline]
    fn with_code<T>(
        &self,
        covered: &[u8],
        payload: &[u8],
        finish: impl FnOnce(Pmac<Aes128Enc>) -> T,
    ) -> T {
        let mut mac = self.mac.clone();
        mac.update(covered);
        mac.update(payload);
        finish(mac)
    }
}

impl SigningKeys {
    /// Gives every node that has these keys the `new` ones, from its next message on.
    pub fn replace(&self, new: &Self) {
        let new = new.0.read().clone();
        *self.0.write() = new;
    }

    /// Signs a stamp for a payload. A wrapped client does so itself. Call this for a stamp that
    /// leaves by other means, such as an outbox that another program sends.
    #[must_use]
    pub fn sign(&self, stamp: &Stamp, payload: &[u8]) -> Stamp {
        let key = &self.0.read()[0];
        let code = |mac: Pmac<_>| mac.finalize().into_bytes().into();
        View::from(stamp).signed(key.id, |covered| key.with_code(covered, payload, code))
    }

    /// Checks that a stamp was signed for this payload. A wrapped client does so itself. Call this
    /// before [`Node::merge`](crate::Node::merge), for a stamp that came by other means.
    ///
    /// # Errors
    /// If it was not, or not with one of these keys.
    pub fn verify(&self, stamp: &Stamp, payload: &[u8]) -> Result<(), StampError> {
        let (signature, keys) = (View::from(stamp).signature()?, self.0.read());
        let key = keys.iter().find(|key| key.id == *signature.key);
        let check = |mac: Pmac<_>| mac.verify(signature.code.into());
        key.ok_or(StampError::UnknownKey)?
            .with_code(signature.covered, payload, check)
            .map_err(|_| StampError::BadSignature)
    }
}

/// An error names the line, and never repeats what stands there.
impl FromStr for SigningKeys {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let refuse = |message: String| ConfigError::of(ConfigErrorKind::SigningKeys, message);
        let mut keys = Vec::new();
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            let line = line.split_once('#').map_or(line, |(before, _)| before);
            let words = line.split(|it: char| it == ',' || it.is_whitespace());
            for word in words.filter(|word| !word.is_empty()) {
                let secret = const_hex::decode_to_array(word).map_err(|_| {
                    refuse(format!(
                        "line {number} of the signing keys is neither a key nor a `#` comment; a \
                         key is 32 hex digits, such as `openssl rand -hex 16` prints"
                    ))
                })?;
                keys.push(Key::new(secret));
            }
        }
        match keys.len() {
            0 => Err(refuse("there is no signing key in the text".into())),
            _ => Ok(Self(Arc::new(RwLock::new(keys)))),
        }
    }
}

impl fmt::Debug for SigningKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKeys").finish_non_exhaustive()
    }
}

/// What a node does about signatures.
#[derive(Debug)]
pub(crate) struct Signing {
    pub(crate) keys: SigningKeys,
    pub(crate) accepts_unsigned: bool,
}

impl Signing {
    /// `payload` is `None` if the transport has not passed it.
    pub(crate) fn admit(&self, stamp: Stamp, payload: Option<&[u8]>) -> Result<Stamp, StampError> {
        let verdict = match payload {
            Some(payload) => self.keys.verify(&stamp, payload),
            None => View::from(&stamp)
                .signature()
                .and(Err(StampError::NoPayload)),
        };
        match verdict {
            Err(StampError::Unsigned) if self.accepts_unsigned => Ok(stamp),
            verdict => verdict.map(|()| stamp),
        }
    }
}

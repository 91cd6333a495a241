//! The section that holds a stamp's signature. What computes one is outside the core.

use super::error::StampError;
use super::layout::tag;
use super::value::Stamp;
use super::view::View;

/// Which key a signature was made with.
pub type KeyId = [u8; 4];
/// A message authentication code.
pub type Code = [u8; 16];

const BODY_LEN: usize = size_of::<KeyId>() + size_of::<Code>();
/// What the section adds to a header, at most.
pub(crate) const SIGNATURE_CHARS: usize = ((2 + BODY_LEN) * 4).div_ceil(3);

/// A stamp's signature.
#[derive(Clone, Copy, Debug)]
pub struct Signature<'a> {
    /// The bytes of the stamp that it covers.
    pub covered: &'a [u8],
    /// Its key.
    pub key: &'a KeyId,
    /// The code of `covered`, followed by the payload.
    pub code: &'a Code,
}

impl<'a> View<'a> {
    /// # Errors
    /// If it has none, or one of the wrong length.
    #[inline]
    pub fn signature(self) -> Result<Signature<'a>, StampError> {
        let (covered, body) = self.split_signature().ok_or(StampError::Unsigned)?;
        let (key, code) = body.split_first_chunk().ok_or(StampError::BadSignature)?;
        let code = code.try_into().map_err(|_| StampError::BadSignature)?;
        Ok(Signature { covered, key, code })
    }

    /// The same stamp with a signature, in place of any that it has. `code` gets the bytes to
    /// cover.
    #[inline]
    pub fn signed(self, key: KeyId, code: impl FnOnce(&[u8]) -> Code) -> Stamp {
        let unsigned = self.split_signature().map(|(covered, _)| covered);
        let signed = Stamp::write(|envelope| {
            envelope.extend_from_slice(unsigned.unwrap_or(self.envelope));
            let count = &mut envelope[self.layout.section_count_at()];
            let added = count.checked_add(unsigned.is_none().into());
            *count = added.ok_or(StampError::BadLayout)?;
            let code = code(envelope);
            envelope.extend([tag::SIGNATURE, BODY_LEN as u8]);
            envelope.extend_from_slice(&key);
            envelope.extend_from_slice(&code);
            Ok(())
        });
        // Only a forged stamp has so many sections that there is no room for one more.
        signed.unwrap_or_else(|_| self.to_stamp())
    }

    /// All that comes before the section, and its body.
    #[inline]
    fn split_signature(self) -> Option<(&'a [u8], &'a [u8])> {
        let (before, body) = self.layout.signature?;
        Some((before.of(self.envelope), body.of(self.envelope)))
    }
}

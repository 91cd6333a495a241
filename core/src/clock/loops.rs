//! The loops over a clock's columns, which are most of a large clock's cost.
//!
//! x86-64's baseline has no 64-bit vector compare, so each loop is also compiled for the wider
//! instruction sets, and the processor's own is chosen at run time.

/// Below this many values, the call to the chosen version costs more than it saves.
const WIDE_FROM: usize = 12;

macro_rules! vectorised {
    (
        $(#[$doc:meta])*
        fn $name:ident($($arg:ident: $type:ty),*) $(-> $output:ty)?, over $len:expr, $body:block
    ) => {
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name($($arg: $type),*) $(-> $output)? {
            #[multiversion::multiversion(targets(
                "x86_64+avx512f+avx512vl+avx512bw+avx512vbmi",
                "x86_64+avx2",
            ))]
            fn wide($($arg: $type),*) $(-> $output)? $body

            if $len < WIDE_FROM { $body } else { wide($($arg),*) }
        }
    };
}

/// Runs `$body` with the width as a constant, so that its loop has no inner one.
macro_rules! by_width {
    ($width:expr, $name:ident => $body:expr) => {
        by_width!($width, $name => $body, 1 2 3 4 5 6 7 8)
    };
    ($width:expr, $name:ident => $body:expr, $($case:literal)*) => {
        match $width {
            $($case => {
                const $name: usize = $case;
                $body
            })*
            _ => unreachable!("a value has 1 to 8 bytes"),
        }
    };
}

/// An integer of up to eight bytes, low byte first.
#[inline(always)]
pub(crate) fn integer(bytes: &[u8]) -> u64 {
    let mut word = 0;
    for (place, &byte) in bytes.iter().enumerate() {
        word |= u64::from(byte) << (8 * place);
    }
    word
}

vectorised! {
    /// The least value, or `u64::MAX` if there is none.
    fn least(values: &[u64]) -> u64, over values.len(), {
        let mut least = u64::MAX;
        for &value in values {
            least = if value < least { value } else { least };
        }
        least
    }
}

vectorised! {
    /// Every bit that is set in some value less `base`.
    fn bits(values: &[u64], base: u64) -> u64, over values.len(), {
        let mut bits = 0;
        for &value in values {
            bits |= value.wrapping_sub(base);
        }
        bits
    }
}

vectorised! {
    /// Writes each value less `base` in `width` bytes.
    fn pack(bytes: &mut [u8], width: usize, values: &[u64], base: u64), over values.len(), {
        by_width!(width, WIDTH => {
            for (bytes, value) in bytes.as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
                bytes.copy_from_slice(&(value - base).to_le_bytes()[..WIDTH]);
            }
        })
    }
}

vectorised! {
    /// Raises each of `values` to its packed counterpart plus `base`.
    fn raise(values: &mut [u64], bytes: &[u8], width: usize, base: u64), over values.len(), {
        by_width!(width, WIDTH => {
            for (bytes, value) in bytes.as_chunks::<WIDTH>().0.iter().zip(values) {
                *value = (base + integer(bytes)).max(*value);
            }
        })
    }
}

vectorised! {
    /// Every bit that is set in some packed value plus `offset`, which may wrap around.
    fn packed_bits(bytes: &[u8], width: usize, offset: u64) -> u64, over bytes.len() / 2, {
        let mut bits = 0;
        by_width!(width, WIDTH => {
            for bytes in bytes.as_chunks::<WIDTH>().0 {
                bits |= integer(bytes).wrapping_add(offset);
            }
        });
        bits
    }
}

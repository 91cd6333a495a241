//! The loops over a clock's columns, which are most of a large clock's cost.
//!
//! x86-64's baseline has no 64-bit vector compare, so each loop is also compiled for the wider
//! instruction sets, and the processor's own is chosen at run time.

/// Below this many values, the call to the chosen version costs more than it saves.
const WIDE_FROM: usize = 12;

macro_rules! vectorised {
    ($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) $(-> $output:ty)?, over $len:expr, $body:block) => {
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name($($arg: $type),*) $(-> $output)? {
            #[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512vbmi", "x86_64+avx2"))]
            fn wide($($arg: $type),*) $(-> $output)? $body

            if $len < WIDE_FROM { $body } else { wide($($arg),*) }
        }
    };
}

vectorised! {
    /// The element-wise maximum.
    fn raise(ours: &mut [u64], theirs: &[u64]), over ours.len(), {
        for (ours, &theirs) in ours.iter_mut().zip(theirs) {
            *ours = theirs.max(*ours);
        }
    }
}

vectorised! {
    /// The least value; for none, `u64::MAX`.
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

/// Runs `$body` with the constant `WIDTH`, so that its loop has no inner one.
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

vectorised! {
    /// Writes each value less `base` in `width` bytes, low byte first.
    fn pack(bytes: &mut [u8], width: usize, values: &[u64], base: u64), over values.len(), {
        by_width!(width, WIDTH => for (bytes, value) in bytes.as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
            bytes.copy_from_slice(&(value - base).to_le_bytes()[..WIDTH]);
        })
    }
}

vectorised! {
    /// Undoes [`pack`].
    fn unpack(bytes: &[u8], width: usize, values: &mut [u64], base: u64), over values.len(), {
        by_width!(width, WIDTH => for (bytes, value) in bytes.as_chunks::<WIDTH>().0.iter().zip(values) {
            let mut word = 0;
            for (place, &byte) in bytes.iter().enumerate() {
                word |= u64::from(byte) << (8 * place);
            }
            *value = base + word;
        })
    }
}

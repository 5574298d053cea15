//! Keeps the driver from looking up types behind a transaction pooler.
//!
//! It would do that with a named statement, which the next transaction's session does not have. So
//! a column whose type is not built in is described to it as `unknown`.

const ROW_DESCRIPTION: u8 = b'T';
const HEADER: usize = 5;
/// What follows a column's name, and where in that its type is.
const DETAILS: usize = 18;
const TYPE_AT: usize = 6;
const UNKNOWN: [u8; 4] = 705_u32.to_be_bytes();
/// The greatest that each byte of a built-in type's number can be. They end below 10,000.
const BUILT_IN: [u8; 4] = [0, 0, 0x26, 0xff];

/// Follows the server's bytes, however they are split, and changes them in place.
#[derive(Default)]
pub struct TypeMask {
    header: Vec<u8>,
    /// How much of the message's body is still to come.
    missing: usize,
    part: Part,
}

#[derive(Clone, Copy, Default)]
enum Part {
    #[default]
    Other,
    Count(usize),
    Name,
    /// With whether the type has turned out not to be built in.
    Details(usize, bool),
}

impl TypeMask {
    pub fn apply(&mut self, mut bytes: &mut [u8]) {
        while let [first, ..] = bytes {
            let mut length = 1;
            if self.missing == 0 {
                self.read_header(*first);
            } else {
                match self.part {
                    Part::Other => length = self.missing.min(bytes.len()),
                    part => self.part = part.next(first),
                }
                self.missing -= length;
            }
            bytes = &mut bytes[length..];
        }
    }

    fn read_header(&mut self, byte: u8) {
        self.header.push(byte);
        if let Ok([tag, length @ ..]) = <[u8; HEADER]>::try_from(&*self.header) {
            self.missing = (u32::from_be_bytes(length) as usize).saturating_sub(4);
            self.part = match tag {
                ROW_DESCRIPTION => Part::Count(0),
                _ => Part::Other,
            };
            self.header.clear();
        }
    }
}

impl Part {
    fn next(self, byte: &mut u8) -> Self {
        match self {
            Self::Count(0) => Self::Count(1),
            Self::Name if *byte == 0 => Self::Details(0, false),
            Self::Details(at, mut is_custom) if at + 1 < DETAILS => {
                if let Some(at @ 0..4) = at.checked_sub(TYPE_AT) {
                    // Both numbers start with zeros, so no byte that has gone by was wrong.
                    is_custom |= *byte > BUILT_IN[at];
                    if is_custom {
                        *byte = UNKNOWN[at];
                    }
                }
                Self::Details(at + 1, is_custom)
            }
            _ => Self::Name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replies(types: [u32; 3]) -> Vec<u8> {
        let column = |ty: u32| [&b"c\0"[..], &[0xff; 6], &ty.to_be_bytes(), &[0xff; 8]].concat();
        let description = [b"T\0\0\0\x42\0\x03".to_vec(), types.map(column).concat()];
        [b"1\0\0\0\x04", &*description.concat(), b"D\0\0\0\x06T\xff"].concat()
    }

    #[test]
    fn only_custom_types_change_however_the_stream_is_split() {
        for size in 1..=80 {
            let (mut mask, mut bytes) = (TypeMask::default(), replies([16_385, 3802, 0x0100_0017]));
            bytes.chunks_mut(size).for_each(|piece| mask.apply(piece));
            assert_eq!(bytes, replies([705, 3802, 705]));
        }
    }
}

//! Reading commands back from the bytes that are about to be sent.

/// The words of one command, its name first.
#[derive(Clone)]
pub(super) struct Words<'a> {
    bytes: &'a [u8],
    left: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        let length = take_length(&mut self.bytes, b'$')?;
        let (word, rest) = self.bytes.split_at_checked(length)?;
        self.bytes = rest.strip_prefix(b"\r\n")?;
        Some(word)
    }
}

/// Takes one command off the front. `None` unless it is a whole, non-empty array of bulk strings.
pub(super) fn take_command<'a>(packed: &mut &'a [u8]) -> Option<Words<'a>> {
    let left = take_length(packed, b'*').filter(|&count| count > 0)?;
    let words = Words {
        bytes: packed,
        left,
    };
    let mut walk = words.clone();
    let is_whole = walk.by_ref().count() == left;
    *packed = walk.bytes;
    is_whole.then_some(words)
}

fn take_length(bytes: &mut &[u8], tag: u8) -> Option<usize> {
    let line = bytes.strip_prefix(&[tag])?;
    let end = line.iter().position(|byte| !byte.is_ascii_digit())?;
    let (digits, rest) = line.split_at(end);
    *bytes = rest.strip_prefix(b"\r\n")?;
    digits.iter().try_fold(0_usize, |length, digit| {
        length.checked_mul(10)?.checked_add((digit - b'0').into())
    })
}

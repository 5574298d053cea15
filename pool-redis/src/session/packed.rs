//! Reading commands back from the bytes that are about to be sent.

/// The words that remain of one command.
#[derive(Clone)]
pub(super) struct Words<'a> {
    bytes: &'a [u8],
    left: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        let length = take_length(&mut self.bytes, b'$')?;
        let (word, rest) = self.bytes.split_at_checked(length)?;
        self.bytes = rest.strip_prefix(b"\r\n")?;
        Some(word)
    }
}

/// Takes one command's name and arguments off the front. `None` unless it is a whole array of bulk
/// strings.
#[inline]
pub(super) fn take_command<'a>(packed: &mut &'a [u8]) -> Option<(&'a [u8], Words<'a>)> {
    let left = take_length(packed, b'*')?;
    let mut words = Words {
        bytes: packed,
        left,
    };
    let name = words.next()?;
    let mut walk = words.clone();
    let is_whole = walk.by_ref().count() == words.left;
    *packed = walk.bytes;
    is_whole.then_some((name, words))
}

#[inline(always)]
fn take_length(bytes: &mut &[u8], tag: u8) -> Option<usize> {
    let (mut rest, mut length) = (bytes.strip_prefix(&[tag])?, 0_usize);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        length = length.checked_mul(10)?.checked_add((digit - b'0').into())?;
        rest = after;
    }
    *bytes = rest.strip_prefix(b"\r\n")?;
    Some(length)
}

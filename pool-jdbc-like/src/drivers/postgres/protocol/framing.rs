//! Finding the messages in one direction of the byte stream.

pub const HEADER: usize = 5;
/// A buffer that one large message grew beyond this is not kept.
const MAX_IDLE_BUFFER: usize = 8 * 1024;

/// Each message is a tag, a length that counts itself, and a body.
#[derive(Default)]
pub struct Framer {
    header: [u8; HEADER],
    header_length: usize,
    body: Vec<u8>,
    body_missing: usize,
}

impl Framer {
    /// The client's first message has no tag, and is reported with tag 0.
    pub fn for_client() -> Self {
        Self {
            header_length: 1,
            ..Self::default()
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.header_length == 0
    }

    /// How many bytes are left of the present header or body.
    pub fn room(&self) -> usize {
        match self.header_length {
            HEADER => self.body_missing,
            length => HEADER - length,
        }
    }

    /// Reports each message that these bytes complete, with up to `wanted(tag)` bytes of its body.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        wanted: fn(u8) -> usize,
        mut report: impl FnMut(u8, &[u8]),
    ) {
        while !bytes.is_empty() {
            if self.header_length < HEADER {
                let part = take(&mut bytes, HEADER - self.header_length);
                self.header[self.header_length..][..part.len()].copy_from_slice(part);
                self.header_length += part.len();
                if self.header_length < HEADER {
                    return;
                }
                let [_, length @ ..] = self.header;
                self.body_missing = (u32::from_be_bytes(length) as usize).saturating_sub(4);
            }
            let tag = self.header[0];
            let mut part = take(&mut bytes, self.body_missing);
            self.body_missing -= part.len();
            let room = wanted(tag) - self.body.len();
            self.body.extend_from_slice(take(&mut part, room));
            if self.body_missing == 0 {
                report(tag, &self.body);
                self.header_length = 0;
                self.body.clear();
                self.body.shrink_to(MAX_IDLE_BUFFER);
            }
        }
    }
}

/// The whole length of the message that these bytes start with.
#[inline]
pub fn message_length(bytes: &[u8]) -> Option<usize> {
    let [_, length @ ..] = *bytes.first_chunk::<HEADER>()?;
    Some((u32::from_be_bytes(length) as usize + 1).max(HEADER))
}

pub fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

fn take<'a>(bytes: &mut &'a [u8], at_most: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(at_most.min(bytes.len()));
    *bytes = rest;
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_the_same_however_the_stream_is_split() {
        let stream = b"\0\0\0\x06hiS\0\0\0\x04Q\0\0\0\x09helloS\0\0\0\x04";
        for size in 1..=stream.len() {
            let (mut framer, mut seen) = (Framer::for_client(), Vec::new());
            for piece in stream.chunks(size) {
                framer.feed(piece, |_| 3, |tag, body| seen.push([&[tag], body].concat()));
            }
            assert_eq!(seen, [&b"\0hi"[..], b"S", b"Qhel", b"S"]);
            assert!(framer.is_between_messages());
        }
    }
}

//! libpq's `require_auth`, which the driver lacks.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::channel::Stream;

/// libpq's name for each method, and the code with which a server asks for it. The driver's only
/// SASL mechanism is SCRAM, so it fails by itself at `oauth`.
const METHODS: [(&str, Option<u32>); 7] = [
    ("none", Some(0)),
    ("password", Some(3)),
    ("md5", Some(5)),
    ("gss", Some(7)),
    ("sspi", Some(9)),
    ("scram-sha-256", Some(10)),
    ("oauth", None),
];

/// The names of the methods that a server may ask for.
#[derive(Clone)]
pub struct AllowedMethods(Vec<&'static str>);

impl AllowedMethods {
    /// A list of the allowed methods, or of the forbidden ones with `!` before each.
    pub fn parse(list: &str) -> Option<Self> {
        let prefix = if list.starts_with('!') { "!" } else { "" };
        let listed = list.split(',').map(|item| item.trim().strip_prefix(prefix));
        let listed: Vec<_> = listed.collect::<Option<_>>()?;
        let mut names = METHODS.map(|(name, _)| name).to_vec();
        let are_known = listed.iter().all(|name| names.contains(name));
        names.retain(|name| listed.contains(name) == prefix.is_empty());
        are_known.then_some(Self(names))
    }

    /// Makes reading fail at a request for any other method, before the driver can answer it.
    pub fn enforce(&self, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        Box::new(Checked {
            stream,
            allowed: self.clone(),
            head: Vec::new(),
        })
    }

    /// The first request decides, because the driver takes no second method and skips no step.
    fn check(&self, head: &[u8]) -> Result<(), ForbiddenMethod> {
        let code = match *head {
            [b'R', _, _, _, _, a, b, c, d] => u32::from_be_bytes([a, b, c, d]),
            // It is incomplete, or it is no request and ends the login.
            _ => return Ok(()),
        };
        let method = METHODS.iter().find(|(_, known)| *known == Some(code));
        let name = method.map_or("unknown", |(name, _)| name);
        self.0
            .contains(&name)
            .then_some(())
            .ok_or(ForbiddenMethod(name))
    }
}

#[derive(Debug)]
pub struct ForbiddenMethod(&'static str);

impl fmt::Display for ForbiddenMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "require_auth forbids the server's method, `{}`", self.0)
    }
}

impl std::error::Error for ForbiddenMethod {}

/// A request's tag, length and code.
const HEAD_LENGTH: usize = 9;

struct Checked {
    stream: Box<dyn Stream>,
    allowed: AllowedMethods,
    /// The start of the server's first message.
    head: Vec<u8>,
}

impl AsyncRead for Checked {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let missing = HEAD_LENGTH - self.head.len();
        if missing > 0 {
            self.head
                .extend(buffer.filled()[start..].iter().take(missing));
            self.allowed.check(&self.head).map_err(io::Error::other)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Checked {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

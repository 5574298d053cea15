//! libpq's `require_auth`, which tokio-postgres lacks.

/// libpq's name for each method, and the code with which a server asks for it. `oauth` needs no
/// code, because tokio-postgres refuses any SASL mechanism but SCRAM.
const METHODS: [(&str, Option<u32>); 7] = [
    ("none", Some(0)),
    ("password", Some(3)),
    ("md5", Some(5)),
    ("gss", Some(7)),
    ("sspi", Some(9)),
    ("scram-sha-256", Some(10)),
    ("oauth", None),
];

/// A request's tag, length and code.
const HEAD_LENGTH: usize = 9;

/// Checks the method that a server asks for. Each login needs a fresh clone.
#[derive(Clone)]
pub struct AllowedMethods {
    /// The methods that a server may ask for.
    names: Vec<&'static str>,
    /// The start of the server's first message, as far as it has arrived.
    head: Vec<u8>,
}

impl AllowedMethods {
    /// Parses a list of the allowed methods, or of the forbidden ones with `!` before each.
    pub fn parse(list: &str) -> Option<Self> {
        let prefix = if list.starts_with('!') { "!" } else { "" };
        let listed = list.split(',').map(|item| item.trim().strip_prefix(prefix));
        let listed: Vec<_> = listed.collect::<Option<_>>()?;
        let mut names = METHODS.map(|(name, _)| name).to_vec();
        let are_known = listed.iter().all(|name| names.contains(name));
        names.retain(|name| listed.contains(name) == prefix.is_empty());
        let head = Vec::new();
        are_known.then_some(Self { names, head })
    }

    /// Takes the server's next bytes, and fails if they complete a request for another method. The
    /// first request decides, because tokio-postgres takes no second method and skips no step.
    pub fn check(&mut self, received: &[u8]) -> Result<(), ForbiddenMethod> {
        let missing = HEAD_LENGTH - self.head.len();
        self.head.extend(received.iter().take(missing));
        let code = match *self.head {
            [b'R', _, _, _, _, a, b, c, d] if missing > 0 => u32::from_be_bytes([a, b, c, d]),
            // The message is incomplete, has been checked, or is no request and ends the login.
            _ => return Ok(()),
        };
        let method = METHODS.iter().find(|(_, known)| *known == Some(code));
        match method.map_or("unknown", |(name, _)| name) {
            name if self.names.contains(&name) => Ok(()),
            name => Err(ForbiddenMethod(name)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("require_auth forbids the server's method, `{0}`")]
pub struct ForbiddenMethod(&'static str);

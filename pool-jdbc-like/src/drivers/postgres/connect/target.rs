//! Where to connect, from a URL or from libpq's `name=value` form.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{self, ChannelBinding, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::require_auth::AllowedMethods;
use super::tls::{SslMode, TlsOptions, minor_version};
use crate::drivers::postgres::wipe::timer::WipeTimer;
use crate::drivers::url::Url;
use crate::session::{Result, Settings};

/// What all connections of one factory share.
pub struct Target {
    pub options: ConnectOptions,
    pub tls: MakeRustlsConnect,
    pub wipe_timer: Arc<WipeTimer>,
}

/// What the URL says.
#[derive(Default)]
pub struct ConnectOptions {
    pub hosts: Vec<Host>,
    pub shuffle_hosts: bool,
    pub wanted: SessionAttrs,
    /// tokio-postgres gets only the login's settings, because we make the socket and do the TLS.
    pub login: Config,
    pub allowed_methods: Option<AllowedMethods>,
    pub ssl_mode: SslMode,
    pub direct_tls: bool,
    tls: TlsOptions,
    /// The lists that `hosts` is made from, once every parameter has been read.
    names: Vec<String>,
    addresses: Vec<IpAddr>,
    ports: Vec<u16>,
    no_keepalive: bool,
}

#[derive(Clone)]
pub struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    /// If `hostaddr` gives this, the name is not looked up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// The kind of server that `target_session_attrs` asks for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SessionAttrs {
    #[default]
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
    PreferPrimary,
}

impl Target {
    pub fn parse(text: &str, settings: &mut Settings) -> Result<Self> {
        let options = Self::check(text, settings)?;
        Ok(Self {
            tls: options.tls.load(options.ssl_mode)?,
            options,
            wipe_timer: Arc::default(),
        })
    }

    /// Parses and validates the URL without reading the certificate files that it names.
    pub fn check(text: &str, settings: &mut Settings) -> Result<ConnectOptions> {
        let mut url = match text.split_once(':') {
            // An unset variable must not lead to the local server.
            _ if text.trim().is_empty() => return Err(Url::invalid("it is empty")),
            Some((scheme, _)) if !scheme.contains('=') => {
                Url::parse(text, ["postgres", "postgresql"])?
            }
            _ => parse_pairs(text)?,
        };
        super::jdbc::translate(&mut url, settings)?;
        url.move_login(settings);
        let mut options = ConnectOptions::new(&url, settings);
        for parameter in &url.parameters {
            let is_known = options.apply(&parameter.name, &parameter.value, settings);
            if !is_known.ok_or_else(|| parameter.bad_value())? {
                return Err(parameter.unknown());
            }
        }
        options.finish(settings)
    }

    /// Whether the URL's `options` give this setting a value.
    pub fn sets(&self, name: &str) -> bool {
        let options = self.options.login.get_options().unwrap_or_default();
        (options.to_ascii_lowercase()).contains(&format!("{}=", name.to_ascii_lowercase()))
    }
}

const DEFAULT_PORT: u16 = 5432;
/// Where each system's usual build of libpq looks. Linux does not try `/tmp` too, because any user
/// could put a socket there and be sent the password.
const DEFAULT_HOST: &str = if cfg!(target_os = "linux") {
    "/var/run/postgresql"
} else if cfg!(unix) {
    "/tmp"
} else {
    "localhost"
};

impl ConnectOptions {
    fn new(url: &Url, settings: &Settings) -> Self {
        let mut options = Self::default();
        for (name, port) in &url.hosts {
            options.names.push(name.clone());
            options.ports.push(port.unwrap_or(DEFAULT_PORT));
        }
        let login = &mut options.login;
        settings.username.as_ref().map(|user| login.user(user));
        (settings.password.as_ref()).map(|secret| login.password(secret.expose()));
        url.database.as_ref().map(|name| login.dbname(name));
        options
    }

    /// Applies one parameter, and says whether its name is known. `None` means a bad value.
    fn apply(&mut self, name: &str, value: &str, settings: &mut Settings) -> Option<bool> {
        // To libpq, zero means no limit or the system's default.
        let positive = || value.parse::<u32>().ok().map(|n| (n > 0).then_some(n));
        let seconds = || Some(positive()?.map(|n| Duration::from_secs(n.into())));
        let either = |no, yes| (value == no || value == yes).then_some(value == yes);
        match name {
            "dbname" => _ = self.login.dbname(value),
            "options" => _ = self.login.options(value),
            "application_name" => _ = self.login.application_name(value),
            "channel_binding" => {
                self.login.channel_binding(match value {
                    "disable" => ChannelBinding::Disable,
                    "prefer" => ChannelBinding::Prefer,
                    "require" => ChannelBinding::Require,
                    _ => return None,
                });
            }
            "host" => self.names = list(value)?,
            "hostaddr" => self.addresses = list(value)?,
            "port" => self.ports = list(value)?,
            "load_balance_hosts" => self.shuffle_hosts = either("disable", "random")?,
            "target_session_attrs" => {
                self.wanted = match value {
                    "any" => SessionAttrs::Any,
                    "read-write" => SessionAttrs::ReadWrite,
                    "read-only" => SessionAttrs::ReadOnly,
                    "primary" => SessionAttrs::Primary,
                    "standby" => SessionAttrs::Standby,
                    "prefer-standby" => SessionAttrs::PreferStandby,
                    "prefer-primary" => SessionAttrs::PreferPrimary,
                    _ => return None,
                };
            }
            "sslmode" => self.tls.mode = Some(SslMode::parse(value)?),
            "sslrootcert" => self.tls.root = Some(value.into()),
            "sslcert" => self.tls.certificate = Some(value.into()),
            "sslkey" => self.tls.key = Some(value.into()),
            "sslcertmode" => self.tls.withholds_certificate = either("allow", "disable")?,
            "sslsni" => self.tls.withholds_name = either("1", "0")?,
            "ssl_min_protocol_version" => self.tls.min_version = Some(minor_version(value)?),
            "ssl_max_protocol_version" => self.tls.max_version = Some(minor_version(value)?),
            "require_auth" => self.allowed_methods = Some(AllowedMethods::parse(value)?),
            "sslnegotiation" => self.direct_tls = either("postgres", "direct")?,
            "connect_timeout" => settings.connect_timeout = seconds()?.unwrap_or(Duration::MAX),
            "keepalives" => self.no_keepalive = positive()?.is_none(),
            "keepalives_idle" => settings.tcp_keepalive = seconds()?.or(settings.tcp_keepalive),
            "keepalives_interval" => {
                let interval = &mut settings.tcp_keepalive_interval;
                *interval = seconds()?.unwrap_or(*interval);
            }
            "keepalives_count" | "keepalives_retries" => {
                let retries = &mut settings.tcp_keepalive_retries;
                *retries = positive()?.unwrap_or(*retries);
            }
            "tcp_user_timeout" => {
                let millis = positive()?.map(|n| n.min(i32::MAX.unsigned_abs()));
                settings.tcp_user_timeout = millis.map(|n| Duration::from_millis(n.into()));
            }
            _ => return Some(false),
        }
        Some(true)
    }

    fn finish(mut self, settings: &mut Settings) -> Result<Self> {
        if self.names.is_empty() {
            self.names = vec![String::new(); self.addresses.len().max(1)];
        }
        let count = self.names.len();
        if ![0, count].contains(&self.addresses.len()) || ![0, 1, count].contains(&self.ports.len())
        {
            return Err(Url::invalid("host, hostaddr and port differ in length"));
        }
        let hosts = self.names.drain(..).enumerate().map(|(at, name)| Host {
            name: match self.addresses.get(at) {
                _ if !name.is_empty() => name,
                Some(address) => address.to_string(),
                None => DEFAULT_HOST.into(),
            },
            address: self.addresses.get(at).copied(),
            port: *(self.ports.get(at).or(self.ports.first())).unwrap_or(&DEFAULT_PORT),
        });
        self.hosts = hosts.collect();
        self.ssl_mode = self.tls.check()?;
        if self.direct_tls && self.ssl_mode < SslMode::Require {
            return Err(Url::invalid("sslnegotiation=direct needs sslmode=require"));
        }
        if self.no_keepalive {
            settings.tcp_keepalive = None;
        }
        // These make tokio-postgres skip its SSLRequest and hand the stream straight to `TlsDone`.
        self.login.ssl_mode(config::SslMode::Require);
        self.login.ssl_negotiation(SslNegotiation::Direct);
        Ok(self)
    }
}

fn list<T: std::str::FromStr>(value: &str) -> Option<Vec<T>> {
    value.split(',').map(|item| item.parse().ok()).collect()
}

/// Parses libpq's form, as in `host=db password='two words'`. A backslash escapes a character.
fn parse_pairs(text: &str) -> Result<Url> {
    let mut url = Url::default();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let pair = rest.split_once('=').map(|(name, rest)| (name.trim(), rest));
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        let (name, tail) = pair.filter(|(name, _)| is_name(name)).ok_or_else(|| {
            Url::invalid("it must start with postgres:// or consist of name=value pairs")
        })?;
        let tail = tail.trim_start();
        let is_quoted = tail.starts_with('\'');
        let mut characters = tail[usize::from(is_quoted)..].chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if is_quoted => break,
                Some(character) if is_quoted || !character.is_whitespace() => value.push(character),
                None if is_quoted => return Err(Url::invalid("a quote is not closed")),
                _ => break,
            }
        }
        url.add_parameter(name.into(), value, false);
        rest = characters.as_str().trim_start();
    }
    Ok(url)
}

impl Host {
    pub fn is_unix(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.options.hosts.iter().map(Host::to_string).collect();
        write!(f, "PostgreSQL at {}", hosts.join(", "))
    }
}

//! Where to connect, from a URL.

use std::time::Instant;
use std::{fmt, io};

use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::jdbc;
use crate::drivers::url::Url;
use crate::session::{FactoryError, Result, Settings};

const DRIVER_URL: &str = "mysql://localhost/?prefer_socket=false";
/// The parameters of mysql_async that still mean something under this pool.
const DRIVER_PARAMETERS: [&str; 6] = [
    "client_found_rows",
    "compression",
    "enable_cleartext_plugin",
    "max_allowed_packet",
    "socket",
    "tcp_nodelay",
];

pub struct Target {
    /// These options leave out TLS. Their `Debug` prints the password.
    pub options: Opts,
    pub ssl_mode: SslMode,
    pub tls: SslOpts,
    pub fallback: Mutex<Option<TlsFallback>>,
}

/// What an earlier login needed on its second attempt, so that later ones can start with it.
#[derive(Clone, Copy)]
pub enum TlsFallback {
    /// At this time the server turned out to have no TLS, which `PREFERRED` allows.
    NoTls(Instant),
    /// The server's certificate is not for the name in the URL, which `VERIFY_CA` allows.
    AnyName,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

impl SslMode {
    /// Accepts MySQL's, MariaDB's and libpq's names.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match &*name.to_ascii_uppercase().replace('-', "_") {
            "DISABLED" | "DISABLE" => Self::Disabled,
            "PREFERRED" | "PREFER" => Self::Preferred,
            "REQUIRED" | "REQUIRE" | "TRUST" => Self::Required,
            "VERIFY_CA" => Self::VerifyCa,
            "VERIFY_IDENTITY" | "VERIFY_FULL" => Self::VerifyIdentity,
            _ => return None,
        })
    }
}

impl Target {
    pub fn parse(text: &str, settings: &mut Settings) -> Result<Self> {
        Self::build(text, settings, |path| std::fs::read(path))
    }

    /// Checks a URL without reading the certificates that it names.
    pub fn check(text: &str, settings: &mut Settings) -> Result<()> {
        Self::build(text, settings, |_| Ok(Vec::new())).map(drop)
    }

    fn build(
        text: &str,
        settings: &mut Settings,
        read: fn(&str) -> io::Result<Vec<u8>>,
    ) -> Result<Self> {
        let mut url = Url::parse(text, ["mysql", "mariadb"])?;
        url.move_login(settings);
        jdbc::translate(&mut url, settings)?;
        let mode = jdbc::ssl_mode(&mut url)?;
        let (mut root, mut certificate, mut key) = (None, None, None);
        let mut driver_url = DRIVER_URL.to_owned();
        for parameter in &url.parameters {
            let value = &*parameter.value;
            let unreadable = FactoryError::permanent(format!("could not use {}", parameter.name));
            let file = || read(value).map_err(|error| unreadable.caused_by(error));
            match &*parameter.name {
                "ssl-ca" => root = Some(file()?),
                "ssl-cert" => certificate = Some(file()?),
                "ssl-key" => key = Some(file()?),
                name if DRIVER_PARAMETERS.contains(&name) => {
                    let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
                    let pair = format!("&{name}={value}");
                    let alone = Opts::from_url(&format!("{DRIVER_URL}{pair}"));
                    alone.map_err(|_| parameter.bad_value())?;
                    driver_url += &pair;
                }
                _ => return Err(parameter.unknown()),
            }
        }
        let base = Opts::from_url(&driver_url).expect("each parameter was checked");
        let is_unix = base.socket().is_some();
        let (host, port) = match &url.hosts[..] {
            [(host, port)] => (&**host, *port),
            [] if is_unix => ("localhost", None),
            _ => return Err(Url::invalid("it must name exactly one host")),
        };
        let options = OptsBuilder::from_opts(base)
            .ip_or_hostname(host)
            .tcp_port(port.unwrap_or(3306))
            .user(settings.username.as_ref())
            .pass(settings.password.as_ref().map(|secret| secret.expose()))
            .db_name(url.database);

        let implied = root.is_some().then_some(SslMode::VerifyCa);
        let ssl_mode = match mode.or(implied).unwrap_or(SslMode::Preferred) {
            SslMode::VerifyCa if root.is_none() => {
                return Err(Url::invalid("ssl-mode=VERIFY_CA needs ssl-ca"));
            }
            mode if is_unix && mode >= SslMode::Required => {
                return Err(Url::invalid("there is no TLS over a Unix socket"));
            }
            _ if is_unix => SslMode::Disabled,
            mode => mode,
        };
        let identity = match (certificate, key) {
            (Some(chain), Some(key)) => Some(ClientIdentity::new(chain.into(), key.into())),
            (None, None) => None,
            _ => return Err(Url::invalid("ssl-cert and ssl-key need each other")),
        };
        let tls = SslOpts::default()
            .with_client_identity(identity)
            .with_disable_built_in_roots(root.is_some())
            .with_root_certs(root.into_iter().map(Into::into).collect())
            .with_danger_accept_invalid_certs(ssl_mode < SslMode::VerifyCa)
            .with_danger_skip_domain_validation(ssl_mode < SslMode::VerifyIdentity);
        Ok(Self {
            options: options.into(),
            ssl_mode,
            tls,
            fallback: Mutex::default(),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.options.ip_or_hostname(), self.options.tcp_port());
        match self.options.socket() {
            Some(path) => write!(f, "MySQL at {path}"),
            None => write!(f, "MySQL at {host}:{port}"),
        }
    }
}

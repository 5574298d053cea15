//! Connection URLs. Any part of a malformed one may be a password, so errors do not quote it.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::session::{FactoryError, Result, Settings};

const SECOND: Duration = Duration::from_secs(1);

/// These configure the pools of Prisma, pgx and Rails. They are ignored, as this pool has its own.
const OTHER_POOLS: &str = "connection_limit pool_timeout max_connection_lifetime \
    max_idle_connection_lifetime pool_max_conns pool_min_conns pool_max_conn_lifetime \
    pool_max_conn_idle_time pool_health_check_period pool reconnect";

/// `scheme://user:password@host:port,host:port/database?name=value`, decoded.
#[derive(Default)]
pub struct Url {
    pub is_jdbc: bool,
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub is_mariadb: bool,
    pub user: Option<String>,
    pub password: Option<String>,
    pub hosts: Vec<(String, Option<u16>)>,
    pub database: Option<String>,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: String,
    pub value: String,
    /// The name could be the tail of a password with an unescaped character, so errors hide it.
    may_be_secret: bool,
}

impl Url {
    pub fn parse(text: &str, schemes: [&str; 2]) -> Result<Self> {
        let (jdbc, usual) = (text.strip_prefix("jdbc:"), schemes[0]);
        let (scheme, rest) = (jdbc.unwrap_or(text).split_once(':'))
            .filter(|(scheme, _)| schemes.contains(scheme))
            .unwrap_or_default();
        let local;
        let rest = match (rest.strip_prefix("//"), jdbc) {
            (Some(rest), _) => rest,
            // The JDBC driver's short form names only the database.
            (None, Some(_)) if scheme == "postgresql" => {
                local = format!("/{}", rest.trim_start_matches('/'));
                &local
            }
            (None, Some(_)) if rest.contains("://") => {
                let reason = "JDBC's modes for several hosts, such as loadbalance, are not \
                              supported: name one host, or a proxy in front of them";
                return Err(Self::invalid(reason));
            }
            _ => return Err(Self::invalid(&format!("it must start with {usual}://"))),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if path.contains('@') {
            return Err(Self::invalid("there is an @ after the host"));
        }
        if path.contains('=') {
            let reason = "its parameters must follow a `?`, with `&` between them";
            return Err(Self::invalid(reason));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let present = |part: &str| (!part.is_empty()).then(|| decode(part)).transpose();
        let hosts = hosts.split(',').filter(|host| !host.is_empty());
        let mut url = Self {
            is_jdbc: jdbc.is_some(),
            is_mariadb: scheme == "mariadb",
            user: present(user)?,
            password: present(password)?,
            hosts: hosts.map(host_and_port).collect::<Result<_>>()?,
            database: present(path)?,
            parameters: Vec::new(),
        };
        if url.is_jdbc && url.hosts.is_empty() {
            url.hosts.push(("localhost".into(), None));
        }
        let may_be_secret = query.contains('@');
        // Java's decoder reads `+` as a space.
        let query = match url.is_jdbc && !url.is_mariadb {
            true => query.replace('+', " "),
            false => query.into(),
        };
        // A URL that was copied out of XML has `&amp;`.
        let pairs = query.split('&').map(|pair| pair.trim_start_matches("amp;"));
        for pair in pairs.filter(|pair| !pair.is_empty()) {
            let pair = if pair == "ssl" { "ssl=true" } else { pair };
            let no_value = || Self::invalid("a parameter has no value");
            let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
            url.add_parameter(decode(name.trim())?, decode(value)?, may_be_secret);
        }
        Ok(url)
    }

    pub fn add_parameter(&mut self, name: String, value: String, may_be_secret: bool) {
        let follows_password = (self.parameters.last())
            .is_some_and(|last| last.may_be_secret || last.name.eq_ignore_ascii_case("password"));
        self.parameters.push(Parameter {
            name,
            value,
            may_be_secret: may_be_secret || follows_password,
        });
    }

    /// Moves the user and the password to the settings, unless those have their own.
    pub fn move_login(&mut self, settings: &mut Settings) {
        let user = self.take("user").map(|given| given.value);
        let password = self.take("password").map(|given| given.value);
        let (user, password) = (user.or(self.user.take()), password.or(self.password.take()));
        settings.username = settings.username.take().or(user);
        settings.password = settings.password.take().or(password.map(Into::into));
    }

    /// Removes the parameters with any of these names, in any letter case, and returns the last.
    pub fn take(&mut self, names: &str) -> Option<Parameter> {
        let is_named = |given: &mut Parameter| is_among(&given.name, names);
        self.parameters.extract_if(.., is_named).last()
    }

    /// Takes parameters whose values nobody checks. A value with `=` is refused, because
    /// `a=b;useSSL=true` would otherwise hide the second parameter.
    pub fn take_unchecked(&mut self, names: &str) -> Result<Option<Parameter>> {
        let mut named = (self.parameters.iter()).filter(|given| is_among(&given.name, names));
        if let Some(Parameter { name, .. }) = named.find(|given| given.value.contains('=')) {
            let reason = format!("another parameter has run into `{name}`: put `&` between them");
            return Err(Self::invalid(&reason));
        }
        Ok(self.take(names))
    }

    pub fn take_flag(&mut self, name: &str) -> Result<Option<bool>> {
        let flag = self.take(name).map(|given| match &given.value {
            value if is_among(value, "true yes 1") => Ok(true),
            value if is_among(value, "false no 0") => Ok(false),
            _ => Err(given.bad_value()),
        });
        flag.transpose()
    }

    /// Takes JDBC's and Prisma's timeouts. Each JDBC driver has its own `unit`, and zero means
    /// none.
    pub fn take_timeouts(&mut self, unit: Duration, settings: &mut Settings) -> Result<()> {
        let mut limit = |name, unit| -> Result<_> {
            let count = self.take_number(name)?.filter(|count| *count > 0);
            Ok(count.map(|count| unit * count))
        };
        let connect = limit("connectTimeout", unit)?;
        let login = limit("loginTimeout", SECOND)?;
        let shorter = connect.into_iter().chain(login).min();
        settings.connect_timeout = shorter.unwrap_or(settings.connect_timeout);
        let limits = [
            limit("socketTimeout", unit)?,
            limit("socket_timeout", SECOND)?,
            limit("queryTimeout", SECOND)?,
        ];
        let shortest = limits.into_iter().flatten().min();
        settings.query_timeout = shortest.or(settings.query_timeout);
        if self.take_flag("tcpKeepAlive")? == Some(false) {
            settings.tcp_keepalive = None;
        }
        Ok(())
    }

    pub fn take_cache_size(&mut self, name: &str, settings: &mut Settings) -> Result<()> {
        if let Some(size) = self.take_number(name)? {
            settings.statement_cache_size = size.max(1) as usize;
        }
        Ok(())
    }

    /// Takes the parameters that other clients' pools read, on either database.
    pub fn take_pool_parameters(&mut self, settings: &mut Settings) -> Result<()> {
        self.take_unchecked(OTHER_POOLS)?;
        self.take_cache_size("statement_cache_size statement-cache-capacity", settings)
    }

    /// Whether Prisma's `sslaccept` asks for the certificate to be checked.
    pub fn take_sslaccept(&mut self) -> Result<Option<bool>> {
        let is_strict = self.take("sslaccept").map(|given| match &*given.value {
            "strict" => Ok(true),
            "accept_invalid_certs" => Ok(false),
            _ => Err(given.bad_value()),
        });
        is_strict.transpose()
    }

    pub fn has(&self, name: &str) -> bool {
        self.parameters.iter().any(|given| given.name == name)
    }

    pub fn take_number(&mut self, name: &str) -> Result<Option<u32>> {
        let number = |given: Parameter| given.value.trim().parse().map_err(|_| given.bad_value());
        self.take(name).map(number).transpose()
    }

    /// Accepts a parameter only with a value that describes what happens anyway.
    pub fn allow_only(&mut self, name: &str, values: &str, advice: &str) -> Result<()> {
        match self.take(name) {
            Some(given) if !is_among(&given.value, values) => Err(given.unsupported(advice)),
            _ => Ok(()),
        }
    }

    /// Fails on any parameter in the table. Each row has a list of names, and what to do instead.
    pub fn refuse(&mut self, table: &[(&str, &str)]) -> Result<()> {
        let refusal = |(names, advice): &(&str, &str)| Some(self.take(names)?.unsupported(advice));
        table.iter().find_map(refusal).map_or(Ok(()), Err)
    }

    pub fn rename(&mut self, name: &str, ours: &str) {
        if let Some(given) = self.take(name) {
            self.set(ours, &given.value);
        }
    }

    /// Adds a parameter in front, so that the URL's own value for that name still wins.
    pub fn set(&mut self, name: &str, value: &str) {
        let parameter = Parameter {
            name: name.into(),
            value: value.into(),
            may_be_secret: false,
        };
        self.parameters.insert(0, parameter);
    }

    pub fn invalid(reason: &str) -> FactoryError {
        FactoryError::permanent(format!("invalid connection URL: {reason}"))
    }
}

impl Parameter {
    pub fn unknown(&self) -> FactoryError {
        // If the `=` after `password` was left out, the rest of the name is the password.
        let starts_as_password = self.name.to_ascii_lowercase().starts_with("password");
        Url::invalid(&match self.may_be_secret || starts_as_password {
            true => "unknown parameter, not shown because it may be part of a password".into(),
            false => format!("unknown parameter `{}`", self.name),
        })
    }

    /// This quotes the name, so call it only for a known one, which is no secret.
    pub fn bad_value(&self) -> FactoryError {
        Url::invalid(&format!("invalid value for `{}`", self.name))
    }

    /// This quotes the name, so call it only for a known one.
    pub fn unsupported(&self, advice: &str) -> FactoryError {
        Url::invalid(&format!("`{}` cannot be honoured: {advice}", self.name))
    }
}

fn is_among(word: &str, words: &str) -> bool {
    (words.split_ascii_whitespace()).any(|known| known.eq_ignore_ascii_case(word.trim()))
}

fn host_and_port(text: &str) -> Result<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    let bad_port = |_| Url::invalid("a port is not a number (is the password percent-encoded?)");
    let port = port.map(str::parse).transpose().map_err(bad_port)?;
    let bracketed = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    if bracketed.is_none() && host.contains(':') {
        return Err(Url::invalid("a host has a colon outside brackets"));
    }
    Ok((decode(bracketed.unwrap_or(host))?, port))
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().map(String::from);
    decoded.map_err(|_| Url::invalid("a percent-escape is not UTF-8"))
}

//! Connection URLs. Any part of a malformed one may be a password, so errors do not quote it.

use percent_encoding::percent_decode_str;

use super::{FactoryError, Result, Settings};

/// `scheme://user:password@host:port,host:port/database?name=value`, decoded.
#[derive(Default)]
pub struct Url {
    pub user: Option<String>,
    pub password: Option<String>,
    pub hosts: Vec<(String, Option<u16>)>,
    pub database: Option<String>,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: String,
    pub value: String,
    /// It could be the tail of a password with an unescaped character.
    may_be_secret: bool,
}

impl Url {
    pub fn parse(text: &str, schemes: [&str; 2]) -> Result<Self> {
        let (_, rest) = (text.strip_prefix("jdbc:").unwrap_or(text))
            .split_once("://")
            .filter(|(scheme, _)| schemes.contains(scheme))
            .ok_or_else(|| Self::invalid(&format!("it must start with {}://", schemes[0])))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if path.contains('@') {
            return Err(Self::invalid("there is an @ after the host"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let present = |part: &str| (!part.is_empty()).then(|| decode(part)).transpose();
        let hosts = hosts.split(',').filter(|host| !host.is_empty());
        let mut url = Self {
            user: present(user)?,
            password: present(password)?,
            hosts: hosts.map(host_and_port).collect::<Result<_>>()?,
            database: present(path)?,
            parameters: Vec::new(),
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let no_value = || Self::invalid("a parameter has no value");
            let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
            url.add_parameter(decode(name)?, decode(value)?, query.contains('@'));
        }
        Ok(url)
    }

    pub fn add_parameter(&mut self, name: String, value: String, may_be_secret: bool) {
        let follows_password = self.parameters.iter().any(|known| known.name == "password");
        self.parameters.push(Parameter {
            name,
            value,
            may_be_secret: may_be_secret || follows_password,
        });
    }

    /// Moves the user and the password to the settings, unless those have their own.
    pub fn move_login(&mut self, settings: &mut Settings) {
        let (user, password) = (&mut self.user, &mut self.password);
        self.parameters.retain(|parameter| {
            match &*parameter.name {
                "user" => *user = Some(parameter.value.clone()),
                "password" => *password = Some(parameter.value.clone()),
                _ => return true,
            }
            false
        });
        settings.username = settings.username.take().or(user.take());
        settings.password = settings.password.take().or(password.take().map(Into::into));
    }

    pub fn invalid(reason: &str) -> FactoryError {
        FactoryError::permanent(format!("invalid connection URL: {reason}"))
    }
}

impl Parameter {
    pub fn unknown(&self) -> FactoryError {
        Url::invalid(&match self.may_be_secret {
            true => "unknown parameter, not shown because it may be part of a password".into(),
            false => format!("unknown parameter `{}`", self.name),
        })
    }

    /// Only for a known name, which is no secret.
    pub fn bad_value(&self) -> FactoryError {
        Url::invalid(&format!("invalid value for `{}`", self.name))
    }
}

fn host_and_port(text: &str) -> Result<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    let bad_port = |_| Url::invalid("a port is not a number (is the password percent-encoded?)");
    let port = port.map(str::parse).transpose().map_err(bad_port)?;
    let bracketed = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    if bracketed.is_none() && host.contains(':') {
        return Err(Url::invalid("a host has a colon outside brackets"));
    }
    Ok((decode(bracketed.unwrap_or(host))?, port))
}

fn decode(text: &str) -> Result<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) => Ok(decoded.into_owned()),
        Err(_) => Err(Url::invalid("a percent-escape is not UTF-8")),
    }
}

//! Logging in, for a new connection or to kill another's query.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, IoError, OptsBuilder, Row};
use pool_net::{Credentials, tls};
use rustls::{CertificateError::NotValidForNameContext, Error::InvalidCertificate};

use super::connection::{AsyncMysqlConnection, convert_required};
use super::error::grade;
use super::socket::find_socket;
use super::target::{SslMode, Target, TlsFallback};
use super::tracked::TrackedConn;
use crate::drivers::socket::explain_tls;
use crate::session::{BoxFuture, Cancel, Result, Settings};

/// How long `PREFERRED` goes without asking a server that had no TLS again.
const NO_TLS_MEMORY: Duration = Duration::from_secs(60);

/// mysql_async overlooks a wrong host name only if the error's text has this word. rustls no longer
/// writes it, but does quote the name that was asked for, once the chain has passed. If either
/// changes, `VERIFY_CA` refuses a certificate for another name, and the TLS tests fail.
const UNCHECKED_NAME: &str = "NotValidForName";

/// What was learnt about the server at login, and what `COM_RESET_CONNECTION` does not bring back.
pub struct LoginState {
    pub user: Option<String>,
    /// The SQL that restores the character set, autocommit, the role and the database.
    pub restore: String,
    pub has_database: bool,
    pub is_mariadb: bool,
    /// The server infers a parameter's type from the surrounding SQL, and not from its value.
    pub infers_types: bool,
    pub for_data_source: bool,
    /// The server ran its `init_connect`, which only a new connection repeats.
    pub has_init_connect: bool,
}

pub async fn connect(
    target: &Arc<Target>,
    settings: &Arc<Settings>,
) -> Result<AsyncMysqlConnection> {
    let credentials = settings.fresh_credentials().await?;
    let attempt = async {
        let mut conn = log_in(target, settings, credentials, None).await?;
        let socket = find_socket(&mut conn, settings).await?;
        let login = init_session(&mut conn, settings).await.map_err(grade)?;
        let (id, peer) = (conn.id(), socket.as_ref().and_then(|it| it.peer()));
        let killer = QueryKiller {
            target: Arc::clone(target),
            settings: Arc::clone(settings),
            address: peer.map(|peer| peer.ip()),
            id,
            client: client_address(&mut conn, id).await.map_err(grade)?,
        };
        let mut tracked = TrackedConn::new(conn, socket);
        tracked.tracker.set_cancel(Arc::new(killer));
        if let Some(address) = peer {
            tracked.tracker.set_peer(address, id.into());
        }
        Ok(AsyncMysqlConnection::new(tracked, login, settings))
    };
    let connected = settings.within_connect_timeout(attempt).await;
    connected.map_err(|error| error.context(format_args!("could not connect to {target}")))
}

async fn log_in(
    target: &Target,
    settings: &Settings,
    credentials: Option<Credentials>,
    address: Option<IpAddr>,
) -> Result<Conn> {
    let database = settings.schema.as_deref().or(target.options.db_name());
    let mut options = OptsBuilder::from_opts(target.options.clone())
        .db_name(database)
        .resolved_ips(address.map(|address| [address]))
        .tcp_keepalive(settings.tcp_keepalive.map(|_| Duration::from_secs(60)))
        // With one more place here, `StatementCache` always evicts before mysql_async does.
        .stmt_cache_size(settings.statement_cache_size.saturating_add(1));
    if let Some(credentials) = credentials {
        let password = credentials.password().expose();
        options = options.user(Some(credentials.user())).pass(Some(password));
    }
    let attempt = |fallback| {
        let lacks_tls =
            matches!(fallback, Some(TlsFallback::NoTls(at)) if at.elapsed() < NO_TLS_MEMORY);
        let tls = (target.ssl_mode != SslMode::Disabled && !lacks_tls).then(|| {
            tls::ensure_default_provider();
            let name = matches!(fallback, Some(TlsFallback::AnyName)).then_some(UNCHECKED_NAME);
            (target.tls.clone()).with_danger_tls_hostname_override(name)
        });
        Conn::new(options.clone().ssl_opts(tls))
    };

    let known = *target.fallback.lock();
    let mut outcome = attempt(known).await;
    if let Err(error) = &outcome {
        let fallback = tls_fallback(error, target.ssl_mode);
        *target.fallback.lock() = fallback;
        if fallback.is_some() {
            outcome = attempt(fallback).await;
        }
    }
    outcome.map_err(|error| match explain_tls(&error) {
        Some(explained) => explained.caused_by(error),
        None => grade(error),
    })
}

/// mysql_async implements neither `PREFERRED` nor, on current rustls, `VERIFY_CA`. Each takes a
/// second attempt, after a first that failed before any password was sent.
fn tls_fallback(error: &Error, mode: SslMode) -> Option<TlsFallback> {
    match (error, mode) {
        (Error::Driver(DriverError::NoClientSslFlagFromServer), SslMode::Preferred) => {
            Some(TlsFallback::NoTls(Instant::now()))
        }
        (Error::Io(IoError::Io(error)), SslMode::VerifyCa) => match tls::find_error(error)? {
            InvalidCertificate(NotValidForNameContext { .. }) => Some(TlsFallback::AnyName),
            _ => None,
        },
        _ => None,
    }
}

/// Sets what the API relies on, whatever the server's defaults and its `init_connect` are.
async fn init_session(conn: &mut Conn, settings: &Settings) -> mysql_async::Result<LoginState> {
    let has_roles = conn.server_version() >= (8, 0, 0);
    let role = if has_roles { "CURRENT_ROLE()" } else { "NULL" };
    conn.query_drop("SET NAMES utf8mb4, autocommit = 1").await?;
    let question = format!(
        "SELECT @@collation_database, @@completion_type, DATABASE(), {role}, \
         @@version LIKE '%MariaDB%', COALESCE(@@init_connect, '') <> '' LIMIT 1"
    );
    type Answer = (String, String, Option<String>, Option<String>, bool, bool);
    let answer = convert_required(conn.query_first(question).await?)?;
    let (collation, completion, database, role, is_mariadb, has_init_connect): Answer = answer;

    // Text that an expression makes cannot be compared with a column of another collation, unless
    // that one is binary.
    let mut restore = String::from("SET NAMES utf8mb4");
    let has_collation =
        database.is_some() && collation.starts_with("utf8mb4_") && !collation.ends_with("_bin");
    if has_collation {
        restore += &format!(" COLLATE {}", quote(&collation));
    }
    // A pooler may stop sharing a session that sets this, so there it is set only if need be.
    let chains = completion != "NO_CHAIN";
    if chains || !settings.transaction_pooler {
        restore += ", completion_type = 0";
    }
    if has_collation || chains {
        conn.query_drop(&restore).await?;
    }
    restore += ", autocommit = 1";
    if has_roles {
        // MySQL answers with a list in SQL, and MariaDB with a bare name.
        let role = role.map(|role| if is_mariadb { quote(&role) } else { role });
        restore += &format!("; SET ROLE {}", role.as_deref().unwrap_or("NONE"));
    }
    if let Some(database) = &database {
        restore += &format!("; USE {}", quote(database));
    }
    Ok(LoginState {
        user: conn.opts().user().map(Into::into),
        restore,
        has_database: database.is_some(),
        is_mariadb,
        infers_types: !is_mariadb && conn.server_version() >= (8, 0, 22),
        for_data_source: settings.for_data_source,
        has_init_connect,
    })
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The address and port that the server sees a session at.
async fn client_address(conn: &mut Conn, id: u32) -> mysql_async::Result<Option<String>> {
    // `information_schema.PROCESSLIST` fails while any statement has text that it cannot store.
    let sessions: Vec<Row> = conn.query("SHOW PROCESSLIST").await?;
    let session = sessions.iter().find(|it| it.get_opt("Id") == Some(Ok(id)));
    Ok(session.and_then(|it| it.get_opt("Host")?.ok()))
}

/// Stops a session's query with `KILL QUERY`, over a connection of its own.
struct QueryKiller {
    target: Arc<Target>,
    settings: Arc<Settings>,
    address: Option<IpAddr>,
    id: u32,
    /// The session's client address. After a restart or a failover, `id` may be another session's.
    client: Option<String>,
}

impl Cancel for QueryKiller {
    fn cancel(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.settings.within_connect_timeout(async {
            let credentials = self.settings.fresh_credentials().await?;
            let mut conn = log_in(&self.target, &self.settings, credentials, self.address).await?;
            if client_address(&mut conn, self.id).await.map_err(grade)? == self.client {
                let kill = format!("KILL QUERY {}", self.id);
                conn.query_drop(kill).await.map_err(grade)?;
            }
            conn.disconnect().await.map_err(grade)
        }))
    }
}

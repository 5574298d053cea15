//! Reaching a server: hosts, sockets, TLS and the login.

use std::error::Error as _;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres::{CancelToken, Config};

use super::require_auth::ForbiddenMethod;
use super::target::{Host, SessionAttrs, Target};
use super::tls::SslMode;
use crate::backend::lru::Cache;
use crate::drivers::postgres::connection::AsyncPostgresConnection;
use crate::drivers::postgres::error::{grade, login_refusal};
use crate::drivers::postgres::protocol::io_task::IoTask;
use crate::drivers::postgres::protocol::streams::{
    ClientStream, SocketControl, SocketStream, TlsDone, wrap_socket,
};
use crate::drivers::postgres::statement::prepare::Preparer;
use crate::drivers::socket::{SocketGuard, explain_tls, grade_io};
use crate::session::{BoxFuture, Cancel, FactoryError, Result, Settings, ask, is_replica};
use crate::sql::Grade;
use crate::sql::postgres::SSL_REQUEST;

/// How long after the query timeout the server's own error may take to arrive.
const TIMEOUT_GRACE: Duration = Duration::from_secs(1);

/// A data source fixes these, so that its results do not depend on the server's defaults. They are
/// sent with the login, so a wipe keeps them and a pooler restores them for each client.
const PORTABLE_SETTINGS: [(&str, &str); 2] = [("TimeZone", "UTC"), ("DateStyle", "ISO, MDY")];

/// PgBouncer gives every error the code 08P01, also when it is only full or its server is down, so
/// only the message shows a refusal. One that is not listed here is retried.
const POOLER_REFUSALS: [&str; 6] = [
    "login rejected",
    "no such database",
    "no such user",
    "not allowed",
    "SSL required",
    "unsupported startup parameter",
];

/// Tries the hosts in turn, as libpq does.
pub async fn connect(
    target: &Arc<Target>,
    settings: &Arc<Settings>,
) -> Result<AsyncPostgresConnection> {
    let mut login = target.options.login.clone();
    if let Some(credentials) = settings.fresh_credentials().await? {
        login.user(credentials.user());
        login.password(credentials.password().expose());
    }
    let mut hosts = target.options.hosts.clone();
    if target.options.shuffle_hosts {
        fastrand::shuffle(&mut hosts);
    }
    let rounds: &[_] = match target.options.wanted {
        SessionAttrs::PreferStandby => &[SessionAttrs::Standby, SessionAttrs::Any],
        SessionAttrs::PreferPrimary => &[SessionAttrs::ReadWrite, SessionAttrs::Any],
        wanted => &[wanted],
    };
    let mut failure: Option<FactoryError> = None;
    for at in 0..rounds.len() * hosts.len() {
        let (wanted, host) = (rounds[at / hosts.len()], &hosts[at % hosts.len()]);
        let attempt = async {
            let endpoint = Endpoint::find(target, settings, host).await?;
            let mut connection = endpoint.log_in(&login).await?;
            check_role(&mut connection, wanted).await?;
            Ok(connection)
        };
        let error = match settings.within_connect_timeout(attempt).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error.context(format_args!("could not connect to {host}")),
        };
        if error.is_permanent() && login_refusal(&error).is_some() {
            return Err(error);
        }
        failure = Some(match failure {
            Some(earlier) => error.after(&earlier),
            None => error,
        });
    }
    Err(failure.expect("a target has a host"))
}

async fn check_role(connection: &mut AsyncPostgresConnection, wanted: SessionAttrs) -> Result<()> {
    let is_wanted = match wanted {
        SessionAttrs::Any | SessionAttrs::PreferStandby | SessionAttrs::PreferPrimary => true,
        SessionAttrs::ReadWrite => !is_replica(connection).await?,
        SessionAttrs::ReadOnly => is_replica(connection).await?,
        SessionAttrs::Primary | SessionAttrs::Standby => {
            let is_standby = ask(connection, "SELECT pg_catalog.pg_is_in_recovery()").await?;
            is_standby == (wanted == SessionAttrs::Standby)
        }
    };
    let unwanted = || FactoryError::transient("the server does not match target_session_attrs");
    is_wanted.then_some(()).ok_or_else(unwanted)
}

/// Grades a failed login. Some failures look like a lost connection, but would only recur.
fn grade_login(error: tokio_postgres::Error) -> FactoryError {
    let is_refused_by_pooler = error.as_db_error().is_some_and(|refusal| {
        let words = refusal.message();
        *refusal.code() == SqlState::PROTOCOL_VIOLATION
            && (words.ends_with("authentication failed")
                || POOLER_REFUSALS.iter().any(|start| words.starts_with(start)))
    });
    let io_error: Option<&io::Error> = error.source().and_then(|it| it.downcast_ref());
    let cause = io_error.and_then(io::Error::get_ref);
    let is_forbidden = cause.is_some_and(|it| it.is::<ForbiddenMethod>());
    match explain_tls(&error) {
        Some(explained) => explained.caused_by(error),
        None if is_refused_by_pooler || is_forbidden => FactoryError::wrap(Grade::Permanent, error),
        None => grade(error),
    }
}

fn grade_handshake(error: io::Error) -> FactoryError {
    match explain_tls(&error) {
        Some(explained) => explained.caused_by(error),
        None => grade_io(error),
    }
}

/// One server's address and settings. A cancel request reuses them, to reach the same server.
#[derive(Clone)]
struct Endpoint {
    target: Arc<Target>,
    settings: Arc<Settings>,
    host: Host,
    /// This is empty for a Unix socket. Once connected, it holds only the address that answered.
    addresses: Vec<SocketAddr>,
    encrypt: bool,
}

impl Endpoint {
    async fn find(target: &Arc<Target>, settings: &Arc<Settings>, host: &Host) -> Result<Self> {
        let mut addresses: Vec<_> = match host.address {
            Some(address) => vec![(address, host.port).into()],
            None if host.is_unix() => Vec::new(),
            None => {
                let found = lookup_host((&*host.name, host.port)).await;
                found.map_err(grade_io)?.collect()
            }
        };
        if target.options.shuffle_hosts {
            fastrand::shuffle(&mut addresses);
        }
        Ok(Self {
            target: Arc::clone(target),
            settings: Arc::clone(settings),
            host: host.clone(),
            addresses,
            encrypt: target.options.ssl_mode >= SslMode::Prefer && !host.is_unix(),
        })
    }

    /// `prefer` and `allow` retry with TLS switched if the server's rules refuse the first attempt.
    /// A failed handshake never falls back to clear text, since libpq may encrypt where rustls
    /// cannot.
    async fn log_in(mut self, login: &Config) -> Result<AsyncPostgresConnection> {
        let first = self.try_log_in(login).await;
        let Err(error) = &first else { return first };
        let is_refused = login_refusal(error).is_some_and(|refusal| {
            // PgBouncer has no code of its own for this.
            *refusal.code() == SqlState::INVALID_AUTHORIZATION_SPECIFICATION
                || refusal.message() == "SSL required"
        });
        let has_other_way = match self.target.options.ssl_mode {
            SslMode::Allow => is_refused && !self.host.is_unix(),
            SslMode::Prefer => is_refused && self.encrypt,
            _ => false,
        };
        if !has_other_way {
            return first;
        }
        self.encrypt = !self.encrypt;
        let second = self.try_log_in(login).await;
        second.map_err(|last| last.after(error))
    }

    async fn try_log_in(&mut self, login: &Config) -> Result<AsyncPostgresConnection> {
        let (mut stream, socket) = self.open().await?;
        let (target, settings) = (&self.target, &self.settings);
        stream.allowed_methods = target.options.allowed_methods.clone();
        let unset = PORTABLE_SETTINGS.iter().filter(|it| !target.sets(it.0));
        let pairs = unset.map(|(name, value)| format!("{name}\0{value}\0"));
        stream.startup_parameters = settings.for_data_source.then(|| pairs.collect());
        let channel = Arc::clone(&stream.channel);
        let logged_in = login.connect_raw(stream, TlsDone).await;
        let (client, connection) = logged_in.map_err(grade_login)?;
        let reply_timeout = (settings.query_timeout).map(|it| it.saturating_add(TIMEOUT_GRACE));
        let io = IoTask::start(connection, channel, socket, reply_timeout);
        let cancel = CancelRequest(self.clone(), client.cancel_token());
        io.state().tracker.set_cancel(Arc::new(cancel));
        if let Some(address) = io.socket.peer() {
            let process = io.state().process.unwrap_or(0);
            io.state().tracker.set_peer(address, process.into());
        }
        Ok(AsyncPostgresConnection {
            client,
            io,
            cache: Mutex::new(Cache::new(settings.statement_cache_size)),
            settings: Arc::clone(settings),
            preparer: Preparer::default(),
            wipe_timer: Arc::clone(&target.wipe_timer),
        })
    }

    async fn open(&mut self) -> Result<(ClientStream, SocketControl)> {
        let (mut plain, socket) = self.dial().await.map_err(grade_io)?;
        if self.encrypt && !self.target.options.direct_tls {
            plain.write_all(&SSL_REQUEST).await.map_err(grade_io)?;
            self.encrypt = match plain.read_u8().await.map_err(grade_io)? {
                b'S' => true,
                b'N' if self.target.options.ssl_mode < SslMode::Require => false,
                b'N' => return Err(FactoryError::permanent("the server does not offer TLS")),
                _ => return Err(FactoryError::fatal("the server failed before the login")),
            };
        }
        if !self.encrypt {
            return Ok((ClientStream::new(Box::new(plain), None), socket));
        }
        let mut tls = self.target.tls.clone();
        let Ok(tls) = MakeTlsConnect::<SocketStream>::make_tls_connect(&mut tls, &self.host.name);
        let stream = tls.connect(plain).await.map_err(grade_handshake)?;
        let binding = Some(stream.channel_binding());
        Ok((ClientStream::new(Box::new(stream), binding), socket))
    }

    async fn dial(&mut self) -> io::Result<(SocketStream, SocketControl)> {
        #[cfg(unix)]
        if self.host.is_unix() {
            let path = format!("{}/.s.PGSQL.{}", self.host.name, self.host.port);
            let stream = tokio::net::UnixStream::connect(path).await?;
            let socket = SocketGuard::new(&SockRef::from(&stream), &self.settings)?;
            return Ok(wrap_socket(stream.into_split(), socket));
        }
        let stream = self.dial_tcp().await?;
        stream.set_nodelay(true)?;
        self.addresses = vec![stream.peer_addr()?];
        let socket = SocketGuard::new(&SockRef::from(&stream), &self.settings)?;
        Ok(wrap_socket(stream.into_split(), socket))
    }

    /// A name's addresses share the timeout, so that a silent one leaves time for the others.
    async fn dial_tcp(&self) -> io::Result<TcpStream> {
        let mut last = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in &self.addresses {
            let share = self.settings.connect_timeout / self.addresses.len() as u32;
            let attempt = timeout(share, TcpStream::connect(address)).await;
            last = attempt.unwrap_or_else(|elapsed| Err(elapsed.into()));
            if last.is_ok() {
                break;
            }
        }
        last
    }
}

struct CancelRequest(Endpoint, CancelToken);

impl Cancel for CancelRequest {
    fn cancel(&self) -> BoxFuture<'_, Result<()>> {
        let Self(endpoint, token) = self;
        Box::pin(endpoint.settings.within_connect_timeout(async move {
            let (mut stream, _socket) = endpoint.clone().open().await?;
            // PgBouncer drops a cancel request whose sender has left, and 1.18 crashes. libpq waits
            // too.
            stream.waits_for_close = true;
            token.cancel_query_raw(stream, TlsDone).await.map_err(grade)
        }))
    }
}

//! Finding the primary through Redis Sentinel.
//!
//! The `redis` crate's blocking Sentinel client has no timeouts, so this module has its own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use redis::{ConnectionAddr, ErrorKind, RedisConnectionInfo, RedisResult, Role, Value};

use super::Generations;
use crate::config::RedisConfig;
use crate::connection::RawConnection;
use crate::error;
use crate::transport::Transport;
use crate::transport::blocking::BlockingTransport;
use crate::transport::tls::Tls;

/// A deposed primary goes on accepting writes for seconds, and then loses them. So the pool does not
/// wait for it to say READONLY, but asks a sentinel this often.
const WATCH_PERIOD: Duration = Duration::from_millis(200);

pub(crate) struct Sentinels {
    config: RedisConfig,
    service: String,
    tls: Tls,
    generations: Arc<Generations>,
    /// The sentinel to ask first. All callers share it, or two that disagree would cause flapping.
    preferred: AtomicUsize,
    /// `None` until the first connection is made, which starts the watcher.
    primary: Mutex<Option<ConnectionAddr>>,
}

impl Sentinels {
    pub fn new(config: &RedisConfig, tls: Tls, generations: Arc<Generations>) -> RedisResult<Self> {
        let (ConnectionAddr::Tcp(service, _) | ConnectionAddr::TcpTls { host: service, .. }) =
            config.server.addr().clone()
        else {
            let advice = "with sentinels, the URL's host is the name of the service";
            return Err(error::config("the URL has no host", advice));
        };
        Ok(Self {
            config: config.clone(),
            service,
            tls,
            generations,
            preferred: AtomicUsize::new(0),
            primary: Mutex::new(None),
        })
    }

    /// Connects to the primary, asking the sentinels in turn where it is.
    pub async fn connect<T: Transport>(
        self: &Arc<Self>,
        login: &RedisConnectionInfo,
    ) -> RedisResult<RawConnection<T>> {
        let mut failures = Vec::new();
        let (nodes, first) = (&self.config.sentinels, self.preferred.load(Relaxed));
        for index in (first..nodes.len()).chain(0..first) {
            let failure = match self.query_primary::<T>(index, None).await.map(|it| it.0) {
                Err(failure) => failure,
                Ok(address) => match self.open_primary(&address, login).await {
                    Ok(mut raw) => {
                        raw.generation = self.record_primary(address)?;
                        return Ok(raw);
                    }
                    Err(refusal) if error::is_permanent(&refusal) => return Err(refusal),
                    Err(failure) => failure,
                },
            };
            self.prefer_next(index);
            failures.push((nodes[index].addr(), failure));
        }

        let kind = match failures.iter().all(|(_, why)| error::is_permanent(why)) {
            true => failures[0].1.kind(),
            false => ErrorKind::MasterNameNotFoundBySentinel,
        };
        let reports = failures.iter().map(|(node, why)| format!("{node}: {why}"));
        let reports = reports.collect::<Vec<_>>().join("; ");
        Err((kind, "no sentinel led to the primary", reports).into())
    }

    fn prefer_next(&self, index: usize) {
        let (preferred, next) = (&self.preferred, (index + 1) % self.config.sentinels.len());
        let _ = preferred.compare_exchange(index, next, Relaxed, Relaxed);
    }

    /// Asks one sentinel for the primary's address, and returns the connection for the next query.
    async fn query_primary<T: Transport>(
        &self,
        index: usize,
        open: Option<RawConnection<T>>,
    ) -> RedisResult<(ConnectionAddr, RawConnection<T>)> {
        let (node, timeout) = (&self.config.sentinels[index], self.config.connect_timeout);
        let mut sentinel = match open {
            Some(sentinel) => sentinel,
            None => {
                RawConnection::open(node.addr(), node.redis_settings(), &self.tls, timeout).await?
            }
        };
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        let answer = sentinel.command(&question).await?.extract_error()?;
        let Some(found) = redis::from_redis_value::<Option<(String, u16)>>(answer)? else {
            return Err(error::config("unknown service", &self.service));
        };
        // The URL says whether to use TLS with the primary.
        let mut address = self.config.server.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = found;
        }
        Ok((address, sentinel))
    }

    async fn open_primary<T: Transport>(
        &self,
        address: &ConnectionAddr,
        login: &RedisConnectionInfo,
    ) -> RedisResult<RawConnection<T>> {
        let timeout = self.config.connect_timeout;
        let mut raw = RawConnection::open(address, login, &self.tls, timeout).await?;
        let role = raw.command(&redis::cmd("ROLE")).await?;
        // If the user may not run ROLE, the sentinel's answer is trusted.
        if matches!(role, Value::ServerError(_))
            || matches!(redis::from_redis_value(role)?, Role::Primary { .. })
        {
            return Ok(raw);
        }
        let what = "the server that the sentinel names is not a primary";
        Err((ErrorKind::Client, what, address.to_string()).into())
    }

    /// Records the primary's address, and returns its generation.
    fn record_primary(self: &Arc<Self>, address: ConnectionAddr) -> RedisResult<u64> {
        let mut primary = self.primary.lock().unwrap_or_else(PoisonError::into_inner);
        match &*primary {
            Some(known) if *known == address => {}
            Some(known) => {
                tracing::warn!(service = self.service, from = %known, to = %address, "the primary has changed");
                self.generations.retire(self.generations.current());
            }
            None => {
                let sentinels = Arc::downgrade(self);
                let watcher = thread::Builder::new().name("pool-sentinel".into());
                watcher.spawn(move || watch(&sentinels))?;
            }
        }
        *primary = Some(address);
        Ok(self.generations.current())
    }
}

/// Polls the preferred sentinel for a change of primary, until the factory is dropped.
fn watch(sentinels: &Weak<Sentinels>) {
    let mut kept: Option<(usize, RawConnection<BlockingTransport>)> = None;
    loop {
        thread::sleep(WATCH_PERIOD);
        let Some(sentinels) = sentinels.upgrade() else {
            return;
        };
        let index = sentinels.preferred.load(Relaxed);
        let open = kept.and_then(|(node, raw)| (node == index).then_some(raw));
        kept = pollster::block_on(sentinels.query_primary(index, open))
            .and_then(|(address, raw)| sentinels.record_primary(address).map(|_| (index, raw)))
            .inspect_err(|_| sentinels.prefer_next(index))
            .ok();
    }
}

//! Finding the primary through Redis Sentinel.
//!
//! The `redis` crate's blocking Sentinel client has no timeouts, so the questions are asked here.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use redis::{
    ConnectionAddr, ConnectionInfo, ErrorKind, RedisConnectionInfo, RedisResult, Role, Value,
};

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
    nodes: Vec<ConnectionInfo>,
    service: String,
    /// Says whether to use TLS with the primary.
    template: ConnectionAddr,
    tls: Tls,
    timeout: Duration,
    generations: Arc<Generations>,
    /// The node to ask first. Everyone asks the same, so that two which disagree cause no flapping.
    preferred: AtomicUsize,
    /// `None` until the first connection is made, which starts the watcher.
    primary: Mutex<Option<ConnectionAddr>>,
}

impl Sentinels {
    pub fn new(
        config: &RedisConfig,
        tls: Tls,
        generations: Arc<Generations>,
    ) -> RedisResult<Arc<Self>> {
        let template = config.server.addr().clone();
        let (ConnectionAddr::Tcp(service, _) | ConnectionAddr::TcpTls { host: service, .. }) =
            template.clone()
        else {
            let advice = "with sentinels, the URL's host is the name of the service";
            return Err(error::config("the URL has no host", advice));
        };
        Ok(Arc::new(Self {
            nodes: config.sentinels.clone(),
            service,
            template,
            tls,
            timeout: config.connect_timeout,
            generations,
            preferred: AtomicUsize::new(0),
            primary: Mutex::new(None),
        }))
    }

    /// Connects to the primary, and says which term the link belongs to.
    pub async fn connect<T: Transport>(
        self: &Arc<Self>,
        login: &RedisConnectionInfo,
    ) -> RedisResult<(RawConnection<T>, u64)> {
        let mut failures = Vec::new();
        let first = self.preferred.load(Relaxed);
        for index in (first..self.nodes.len()).chain(0..first) {
            let found = async { self.query_primary(&mut self.open::<T>(index).await?).await };
            let failure = match found.await {
                Err(failure) => failure,
                Ok(address) => match self.open_primary(&address, login).await {
                    Ok(raw) => return Ok((raw, self.record_primary(address)?)),
                    Err(refusal) if error::is_permanent(&refusal) => return Err(refusal),
                    Err(failure) => failure,
                },
            };
            self.prefer_next(index);
            failures.push((self.nodes[index].addr(), failure));
        }

        let kind = match failures.iter().all(|(_, why)| error::is_permanent(why)) {
            true => failures[0].1.kind(),
            false => ErrorKind::MasterNameNotFoundBySentinel,
        };
        let reports = failures.iter().map(|(node, why)| format!("{node}: {why}"));
        let reports = reports.collect::<Vec<_>>().join("; ");
        Err((kind, "no sentinel led to the primary", reports).into())
    }

    async fn open<T: Transport>(&self, index: usize) -> RedisResult<RawConnection<T>> {
        let node = &self.nodes[index];
        RawConnection::open(node.addr(), node.redis_settings(), &self.tls, self.timeout).await
    }

    fn prefer_next(&self, index: usize) {
        let next = (index + 1) % self.nodes.len();
        let _ = self
            .preferred
            .compare_exchange(index, next, Relaxed, Relaxed);
    }

    async fn query_primary<T: Transport>(
        &self,
        sentinel: &mut RawConnection<T>,
    ) -> RedisResult<ConnectionAddr> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        let answer = sentinel.command(&question).await?.extract_error()?;
        let Some(found) = redis::from_redis_value::<Option<(String, u16)>>(answer)? else {
            return Err(error::config("unknown service", &self.service));
        };
        let mut address = self.template.clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = found;
        }
        Ok(address)
    }

    async fn open_primary<T: Transport>(
        &self,
        address: &ConnectionAddr,
        login: &RedisConnectionInfo,
    ) -> RedisResult<RawConnection<T>> {
        let mut raw = RawConnection::open(address, login, &self.tls, self.timeout).await?;
        let role = raw.command(&redis::cmd("ROLE")).await?;
        // A user who may not ask has to take the sentinel's word.
        if matches!(role, Value::ServerError(_))
            || matches!(redis::from_redis_value(role)?, Role::Primary { .. })
        {
            return Ok(raw);
        }
        let what = "the server that the sentinel names is not a primary";
        Err((ErrorKind::Client, what, address.to_string()).into())
    }

    /// Takes note of where the primary is, and returns its term.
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

    /// Asks one sentinel, over the link kept from last time if that is still the favourite's.
    async fn poll_primary(
        self: &Arc<Self>,
        index: usize,
        kept: Option<(usize, RawConnection<BlockingTransport>)>,
    ) -> RedisResult<(usize, RawConnection<BlockingTransport>)> {
        let mut raw = match kept {
            Some((node, raw)) if node == index => raw,
            _ => self.open(index).await?,
        };
        self.record_primary(self.query_primary(&mut raw).await?)?;
        Ok((index, raw))
    }
}

/// Runs until the factory is dropped.
fn watch(sentinels: &Weak<Sentinels>) {
    let mut kept = None;
    loop {
        thread::sleep(WATCH_PERIOD);
        let Some(sentinels) = sentinels.upgrade() else {
            return;
        };
        let index = sentinels.preferred.load(Relaxed);
        kept = pollster::block_on(sentinels.poll_primary(index, kept))
            .inspect_err(|_| sentinels.prefer_next(index))
            .ok();
    }
}

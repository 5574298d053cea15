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

use super::Terms;
use crate::link::Link;
use crate::transport::tls::Tls;
use crate::transport::{Blocking, Transport};
use crate::{RedisConfig, error};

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
    terms: Arc<Terms>,
    /// The node to ask first. Everyone asks the same, so that two which disagree cause no flapping.
    favourite: AtomicUsize,
    /// `None` until the first connection is made, which starts the watcher.
    primary: Mutex<Option<ConnectionAddr>>,
}

impl Sentinels {
    pub fn new(config: &RedisConfig, tls: Tls, terms: Arc<Terms>) -> RedisResult<Arc<Self>> {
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
            terms,
            favourite: AtomicUsize::new(0),
            primary: Mutex::new(None),
        }))
    }

    /// Connects to the primary, and says which term the link belongs to.
    pub async fn connect<T: Transport>(
        self: &Arc<Self>,
        login: &RedisConnectionInfo,
    ) -> RedisResult<(Link<T>, u64)> {
        let mut failures = Vec::new();
        let first = self.favourite.load(Relaxed);
        for index in (first..self.nodes.len()).chain(0..first) {
            let found = async { self.ask(&mut self.open::<T>(index).await?).await };
            let failure = match found.await {
                Err(failure) => failure,
                Ok(address) => match self.open_primary(&address, login).await {
                    Ok(link) => return Ok((link, self.follow(address)?)),
                    Err(refusal) if error::is_permanent(&refusal) => return Err(refusal),
                    Err(failure) => failure,
                },
            };
            self.pass_over(index);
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

    async fn open<T: Transport>(&self, index: usize) -> RedisResult<Link<T>> {
        let node = &self.nodes[index];
        Link::open(node.addr(), node.redis_settings(), &self.tls, self.timeout).await
    }

    fn pass_over(&self, index: usize) {
        let next = (index + 1) % self.nodes.len();
        let _ = self
            .favourite
            .compare_exchange(index, next, Relaxed, Relaxed);
    }

    async fn ask<T: Transport>(&self, sentinel: &mut Link<T>) -> RedisResult<ConnectionAddr> {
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
    ) -> RedisResult<Link<T>> {
        let mut link = Link::open(address, login, &self.tls, self.timeout).await?;
        let role = link.command(&redis::cmd("ROLE")).await?;
        // A user who may not ask has to take the sentinel's word.
        if matches!(role, Value::ServerError(_))
            || matches!(redis::from_redis_value(role)?, Role::Primary { .. })
        {
            return Ok(link);
        }
        let what = "the server that the sentinel names is not a primary";
        Err((ErrorKind::Client, what, address.to_string()).into())
    }

    /// Takes note of where the primary is, and returns its term.
    fn follow(self: &Arc<Self>, address: ConnectionAddr) -> RedisResult<u64> {
        let mut primary = self.primary.lock().unwrap_or_else(PoisonError::into_inner);
        match &*primary {
            Some(known) if *known == address => {}
            Some(known) => {
                tracing::warn!(service = self.service, from = %known, to = %address, "the primary has changed");
                self.terms.end(self.terms.current());
            }
            None => {
                let sentinels = Arc::downgrade(self);
                let watcher = thread::Builder::new().name("pool-sentinel".into());
                watcher.spawn(move || watch(&sentinels))?;
            }
        }
        *primary = Some(address);
        Ok(self.terms.current())
    }

    /// Asks one sentinel, over the link kept from last time if that is still the favourite's.
    async fn look(
        self: &Arc<Self>,
        index: usize,
        kept: Option<(usize, Link<Blocking>)>,
    ) -> RedisResult<(usize, Link<Blocking>)> {
        let mut link = match kept {
            Some((node, link)) if node == index => link,
            _ => self.open(index).await?,
        };
        self.follow(self.ask(&mut link).await?)?;
        Ok((index, link))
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
        let index = sentinels.favourite.load(Relaxed);
        kept = pollster::block_on(sentinels.look(index, kept))
            .inspect_err(|_| sentinels.pass_over(index))
            .ok();
    }
}

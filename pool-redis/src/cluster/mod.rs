//! What both factories do for a cluster. The `redis` crate's client routes the commands, and a
//! `RedisSession` tracks what they change.

#[cfg(feature = "cluster-tokio")]
pub(crate) mod asynchronous;
pub(crate) mod blocking;
mod node;

use std::time::Duration;

use pool_core::{Condition, Interrupter};
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, RedisConnectionInfo, RedisResult};

use crate::calls::RunningCalls;
use crate::config::RedisConfig;
use crate::error;
use crate::session::{RedisSession, RequestKind};
use crate::transport;

/// The client's defaults would sleep for over ten minutes on a cluster that is down.
const RETRIES: u32 = 8;
const RETRY_WAIT_MILLIS: (u64, u64) = (20, 500);

#[derive(Debug)]
struct Cluster(RedisConfig);

impl Cluster {
    fn new(config: RedisConfig) -> RedisResult<Self> {
        if !config.sentinels.is_empty() {
            return Err(error::config("sentinels are set", "a cluster has none"));
        }
        config.prepare()?;
        let cluster = Self(config);
        cluster.builder(cluster.0.server.redis_settings()).build()?;
        Ok(cluster)
    }

    fn builder(&self, login: &RedisConnectionInfo) -> ClusterClientBuilder {
        let Self(config) = self;
        let nodes = [&config.server].into_iter().chain(&config.seeds);
        let nodes = nodes.map(|node| node.clone().set_redis_settings(login.clone()));
        let tcp = TcpSettings::default().set_nodelay(true);
        let builder = ClusterClient::builder(nodes)
            .tcp_settings(tcp.set_keepalive(transport::keepalive()))
            .connection_timeout(config.connect_timeout)
            .retries(RETRIES)
            .min_retry_wait(RETRY_WAIT_MILLIS.0)
            .max_retry_wait(RETRY_WAIT_MILLIS.1);
        if !matches!(config.server.addr(), ConnectionAddr::TcpTls { .. }) {
            return builder;
        }
        pool_net::tls::ensure_default_provider();
        builder.certs(config.certificates.clone())
    }

    async fn next_builder(&self) -> RedisResult<ClusterClientBuilder> {
        let mut login = self.0.login().await?;
        // Without a password the client would ignore the user, and act as "default".
        if login.username().is_some() && login.password().is_none() {
            login = login.set_password("");
        }
        Ok(self.builder(&login))
    }

    fn track<C>(&self, connected: RedisResult<C>) -> RedisResult<TrackedClient<C>> {
        let client = connected.map_err(|why| error::during_setup(node::decode_failure(why)))?;
        Ok(TrackedClient {
            client: Some(client),
            session: RedisSession::new(self.0.server.redis_settings().db()),
            timeout: self.0.connect_timeout,
            calls: RunningCalls::default(),
        })
    }

    fn activate<C>(&self, tracked: &mut TrackedClient<C>) -> RedisResult<()> {
        tracked.timeout = self.0.response_timeout;
        Ok(())
    }

    fn passivate<C>(&self, tracked: &mut TrackedClient<C>) -> RedisResult<Condition> {
        tracked.timeout = self.0.connect_timeout;
        let condition = tracked.session.condition()?;
        if condition == Condition::Broken || tracked.session.unread_replies() > 0 {
            tracked.client = None;
            return Ok(Condition::Broken);
        }
        Ok(condition)
    }
}

/// A cluster client, which holds a socket to each node, and the state of its sessions.
struct TrackedClient<C> {
    /// This is `None` once closed, because dropping the client is the only way to close its
    /// sockets.
    client: Option<C>,
    session: RedisSession,
    timeout: Duration,
    calls: RunningCalls,
}

impl<C> TrackedClient<C> {
    fn interrupter(&self) -> Interrupter {
        Box::new(self.calls.watcher())
    }

    /// Notes a request. Returns the client to send it with, and how long it may take.
    fn begin(&mut self, packed: &[u8]) -> RedisResult<(&mut C, Duration)> {
        self.session.check_open()?;
        self.session.check_paired()?;
        if self.session.unread_replies() > 0 {
            self.client = None;
        }
        let client = self.client.as_mut().ok_or_else(error::abandoned)?;
        self.session.note_request(packed)?;
        Ok((client, self.session.reply_timeout(self.timeout)))
    }

    fn end<T>(&mut self, kind: RequestKind, result: RedisResult<T>) -> RedisResult<T> {
        self.session.note_routed(kind, result.is_ok());
        match result.map_err(node::decode_failure) {
            Err(failure) if error::is_fatal(&failure) || failure.is_unrecoverable_error() => {
                self.client = None;
                Err(self.session.note_failure(failure))
            }
            result => result,
        }
    }
}

/// The first URL gives the login, and the others are seeds.
fn config_from_urls(urls: impl IntoIterator<Item: AsRef<str>>) -> RedisResult<RedisConfig> {
    let mut urls = urls.into_iter();
    let none = || error::config("invalid cluster nodes", "the list is empty");
    RedisConfig::new(urls.next().ok_or_else(none)?)?.seeds(urls)
}

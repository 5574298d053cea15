//! What both factories do for one server, whether it is fixed or found through sentinels.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
pub(crate) mod blocking;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use pool_core::Condition;
use redis::{ErrorKind, RedisResult};

use crate::config::RedisConfig;
use crate::connection::RawConnection;
use crate::error;
use crate::failover::Generations;
use crate::failover::sentinel::Sentinels;
use crate::transport::Transport;
use crate::transport::tls::Tls;

struct Server {
    config: RedisConfig,
    tls: Tls,
    sentinels: Option<Arc<Sentinels>>,
    generations: Arc<Generations>,
}

impl Server {
    fn new(config: RedisConfig) -> RedisResult<Self> {
        if !config.seeds.is_empty() {
            return Err(error::config("seeds are set", "use a cluster factory"));
        }
        let (tls, generations) = (config.prepare()?, Arc::default());
        let sentinels = (!config.sentinels.is_empty())
            .then(|| Sentinels::new(&config, tls.clone(), Arc::clone(&generations)));
        Ok(Self {
            sentinels: sentinels.transpose()?.map(Arc::new),
            config,
            tls,
            generations,
        })
    }

    async fn create<T: Transport>(&self) -> RedisResult<RawConnection<T>> {
        let login = self.config.login().await?;
        if let Some(sentinels) = &self.sentinels {
            return sentinels.connect(&login).await;
        }
        let (address, timeout) = (self.config.server.addr(), self.config.connect_timeout);
        let generation = self.generations.current();
        let mut raw = RawConnection::open(address, &login, &self.tls, timeout).await?;
        raw.generation = generation;
        Ok(raw)
    }

    fn activate<T: Transport>(&self, raw: &mut RawConnection<T>) -> RedisResult<()> {
        if raw.generation != self.generations.current() {
            return Err((ErrorKind::Client, "the server is no longer the primary").into());
        }
        raw.timeout = self.config.response_timeout;
        raw.check_alive()
    }

    fn passivate<T: Transport>(&self, raw: &mut RawConnection<T>) -> RedisResult<Condition> {
        let generations = &self.generations;
        if std::mem::take(&mut raw.session.saw_readonly) {
            match self.sentinels {
                Some(_) => generations.retire(raw.generation),
                None => generations.retire_with_backoff(raw.generation, Instant::now()),
            }
        }
        raw.timeout = self.config.connect_timeout;
        match raw.release()? {
            condition if raw.generation == generations.current() => Ok(condition),
            _ => Ok(Condition::Broken),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

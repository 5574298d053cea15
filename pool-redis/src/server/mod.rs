//! The factories for one server, fixed or found through sentinels, and the policy that they share.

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
    route: Route,
    generations: Arc<Generations>,
}

enum Route {
    Direct(Tls),
    Sentinels(Arc<Sentinels>),
}

/// A link, and the term of the primary that it was made to.
struct ServerConnection<T> {
    raw: RawConnection<T>,
    generation: u64,
}

impl Server {
    fn new(config: RedisConfig) -> RedisResult<Self> {
        if !config.seeds.is_empty() {
            return Err(error::config("seeds are set", "use a cluster factory"));
        }
        let (tls, generations) = (config.prepare()?, Arc::default());
        let route = match config.sentinels.is_empty() {
            true => Route::Direct(tls),
            false => Route::Sentinels(Sentinels::new(&config, tls, Arc::clone(&generations))?),
        };
        Ok(Self {
            config,
            route,
            generations,
        })
    }

    async fn create<T: Transport>(&self) -> RedisResult<ServerConnection<T>> {
        let login = self.config.login().await?;
        let (raw, generation) = match &self.route {
            Route::Sentinels(sentinels) => sentinels.connect(&login).await?,
            Route::Direct(tls) => {
                let (address, generation) = (self.config.server.addr(), self.generations.current());
                let raw = RawConnection::open(address, &login, tls, self.config.connect_timeout);
                (raw.await?, generation)
            }
        };
        Ok(ServerConnection { raw, generation })
    }

    fn activate<T: Transport>(&self, member: &mut ServerConnection<T>) -> RedisResult<()> {
        if member.generation != self.generations.current() {
            return Err((ErrorKind::Client, "the server is no longer the primary").into());
        }
        member.raw.timeout = self.config.response_timeout;
        member.raw.check_alive()
    }

    fn passivate<T: Transport>(&self, member: &mut ServerConnection<T>) -> RedisResult<Condition> {
        if std::mem::take(&mut member.raw.session.saw_readonly) {
            match self.route {
                Route::Sentinels(_) => self.generations.retire(member.generation),
                Route::Direct(_) => self
                    .generations
                    .retire_with_backoff(member.generation, Instant::now()),
            }
        }
        member.raw.timeout = self.config.connect_timeout;
        let condition = member.raw.release()?;
        let is_current = member.generation == self.generations.current();
        Ok(if is_current {
            condition
        } else {
            Condition::Broken
        })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

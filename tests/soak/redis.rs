//! The steps in Redis's words.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use pool_core::{AsyncPool, BoxError, Pool, PoolConfig, PoolStats, Pooled};
use pool_redis::redis::{Pipeline, RedisResult, Value, pipe};
use pool_redis::{AsyncRedisFactory, RedisConfig, RedisFactory};
use pool_tests::{Redis, redis_command};
use tokio::runtime::Handle;

use crate::load::{Lender, Loan, STALL, Step};
use crate::site;

pub struct Store(Redis);

impl Store {
    pub fn start() -> Self {
        // Redis writes this file before it replies, so what it acknowledged survives a kill.
        let durable = "appendonly yes\nappendfsync no\nauto-aof-rewrite-percentage 0";
        let redis = Redis::with_settings(durable);
        redis.ask::<()>("SET home 1");
        Self(redis)
    }
}

impl site::Store for Store {
    fn name(&self) -> &'static str {
        "Redis"
    }

    fn address(&self) -> SocketAddr {
        self.0.address()
    }

    fn restart(&self) {
        self.0.restart();
    }

    fn connections(&self) -> HashSet<i64> {
        let clients: String = self.0.ask("CLIENT LIST");
        let over_tcp = clients.lines().filter(|line| line.contains(" addr=127."));
        let id = |line: &str| line.split(['=', ' ']).nth(1).unwrap().parse().unwrap();
        over_tcp.map(id).collect()
    }

    fn drain(&self) -> Vec<i64> {
        let written = self.0.ask("LRANGE soak 0 -1");
        self.0.ask::<()>("DEL soak");
        written
    }

    fn pools(
        &self,
        port: u16,
        config: PoolConfig,
        timeout: Option<Duration>,
        runtime: &Handle,
    ) -> [Arc<dyn Lender>; 2] {
        let settings = RedisConfig::new(format!("redis://127.0.0.1:{port}")).unwrap();
        let settings = settings.response_timeout(timeout);
        let blocking = RedisFactory::with_config(settings.clone()).unwrap();
        let asynchronous = AsyncRedisFactory::with_config(settings).unwrap();
        let asynchronous = runtime.block_on(AsyncPool::new(asynchronous, config.clone()));
        [
            Arc::new(Pool::new(blocking, config).unwrap()),
            Arc::new(asynchronous.unwrap()),
        ]
    }
}

fn commands(step: Step) -> Pipeline {
    let words = match step {
        // Another database lacks this key, and an open transaction would queue the command.
        Step::Inspect => "EXISTS home".into(),
        Step::Begin => "MULTI".into(),
        Step::Write(id) => format!("RPUSH soak {id}"),
        Step::Commit => "EXEC".into(),
        Step::GuardedWrite { id, commits: true } => format!("MULTI;RPUSH soak {id};EXEC"),
        Step::GuardedWrite { id, .. } => format!("MULTI;RPUSH soak {id}"),
        // Redis prepares nothing, and its scripts cannot change the session.
        Step::Echo(id) | Step::CancelPrepare(id) => format!("ECHO {id}"),
        Step::Divert | Step::CallFunction | Step::FireTrigger => "SELECT 1".into(),
        Step::Upload(size) => return pipe().cmd("ECHO").arg(vec![b'x'; size]).clone(),
        Step::Stall => format!("BLPOP nothing {}", STALL.as_secs_f64()),
    };
    let mut pipeline = Pipeline::new();
    for command in words.split(';') {
        pipeline.add_command(redis_command(command));
    }
    pipeline
}

fn check(step: Step, reply: RedisResult<Vec<Value>>) -> Result<(), BoxError> {
    let reply = reply?;
    match step {
        Step::Inspect => assert_eq!(reply, [Value::Int(1)]),
        Step::Echo(id) => assert_eq!(reply, [Value::BulkString(id.to_string().into())]),
        Step::Upload(size) => assert!(reply == [Value::BulkString(vec![b'x'; size])]),
        _ => {}
    }
    Ok(())
}

impl Lender for Pool<RedisFactory> {
    fn borrow(&self) -> BoxFuture<'_, Result<Box<dyn Loan>, BoxError>> {
        Box::pin(async { Ok(Box::new(self.get()?) as _) })
    }

    fn stats(&self) -> PoolStats {
        self.stats()
    }
}

impl Loan for Pooled<pool_redis::RedisConnection> {
    fn take(&mut self, step: Step) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(async move { check(step, commands(step).query(self)) })
    }
}

impl Lender for AsyncPool<AsyncRedisFactory> {
    fn borrow(&self) -> BoxFuture<'_, Result<Box<dyn Loan>, BoxError>> {
        Box::pin(async { Ok(Box::new(self.get().await?) as _) })
    }

    fn stats(&self) -> PoolStats {
        self.stats()
    }
}

impl Loan for Pooled<pool_redis::AsyncRedisConnection> {
    fn take(&mut self, step: Step) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(async move { check(step, commands(step).query_async(&mut **self).await) })
    }
}

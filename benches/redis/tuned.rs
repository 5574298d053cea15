//! The peers at their fastest: no check on borrow, and TCP_NODELAY.

use deadpool::managed::{Manager, Metrics, Object, Pool, RecycleResult};
use pool_core::BoxError;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{Client, Cmd, ConnectionInfo, Pipeline, RedisError, RedisResult, Value};

use crate::pools::{Bb8, Lender, Loan, R2d2, R2d2Manager};

fn nodelay(url: &str) -> ConnectionInfo {
    let info: ConnectionInfo = url.parse().unwrap();
    info.set_tcp_settings(TcpSettings::default().set_nodelay(true))
}

pub fn client(url: &str) -> Client {
    Client::open(nodelay(url)).unwrap()
}

pub fn r2d2(url: &str, size: u32) -> R2d2 {
    let builder = R2d2::builder().max_size(size).test_on_check_out(false);
    builder.build(R2d2Manager(client(url))).unwrap()
}

pub async fn bb8(url: &str, size: u32) -> Bb8 {
    let manager = bb8_redis::RedisConnectionManager::new(nodelay(url)).unwrap();
    let builder = Bb8::builder().max_size(size).test_on_check_out(false);
    builder.build(manager).await.unwrap()
}

/// deadpool-redis always pings, so tuning deadpool takes a manager of one's own.
pub struct Unchecked(Client);

pub type Deadpool = Pool<Unchecked>;

impl Manager for Unchecked {
    type Type = MultiplexedConnection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<Self::Type> {
        self.0.get_multiplexed_async_connection().await
    }

    async fn recycle(&self, _: &mut Self::Type, _: &Metrics) -> RecycleResult<RedisError> {
        Ok(())
    }
}

impl Lender for Deadpool {
    type Loan = Object<Unchecked>;
    const IS_BLOCKING: bool = false;

    async fn open(url: &str, size: u32) -> Self {
        let builder = Self::builder(Unchecked(client(url)));
        builder.max_size(size as usize).build().unwrap()
    }

    async fn lend(&self) -> Result<Self::Loan, BoxError> {
        Ok(self.get().await?)
    }
}

impl Loan for Object<Unchecked> {
    async fn command(&mut self, command: &Cmd) -> RedisResult<Value> {
        (**self).command(command).await
    }

    async fn pipeline(&mut self, pipeline: &Pipeline) -> RedisResult<Value> {
        (**self).pipeline(pipeline).await
    }
}

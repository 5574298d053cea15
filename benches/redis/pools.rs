//! This pool and its peers behind one async interface, for the benchmark and the fault scenarios.

use pool_core::{AsyncPool, BoxError, Pool, PoolConfig, Pooled};
use pool_redis::{AsyncRedisConnection, AsyncRedisFactory, RedisConnection, RedisFactory};
use redis::aio::MultiplexedConnection;
use redis::{Cmd, Pipeline, RedisResult, Value};

/// A pool. The futures of a blocking one finish in their first poll.
pub trait Lender: Send + Sync + Sized + 'static {
    type Loan: Loan;
    const IS_BLOCKING: bool;

    /// A pool of this size, otherwise on its defaults.
    fn open(url: &str, size: u32) -> impl Future<Output = Self> + Send;
    fn lend(&self) -> impl Future<Output = Result<Self::Loan, BoxError>> + Send;
}

pub trait Loan: Send + 'static {
    fn command(&mut self, command: &Cmd) -> impl Future<Output = RedisResult<Value>> + Send;
    fn pipeline(&mut self, pipeline: &Pipeline) -> impl Future<Output = RedisResult<Value>> + Send;
}

macro_rules! loans {
    ($($loan:ty: |$this:ident, $request:ident| $query:expr;)+) => {
        $(impl Loan for $loan {
            async fn command(&mut self, $request: &Cmd) -> RedisResult<Value> {
                let $this = self;
                $query
            }

            async fn pipeline(&mut self, $request: &Pipeline) -> RedisResult<Value> {
                let $this = self;
                $query
            }
        })+
    };
}

type Bb8Manager = bb8_redis::RedisConnectionManager;

loans! {
    redis::Connection: |this, request| request.query(this);
    Pooled<RedisConnection>: |this, request| request.query(this);
    r2d2::PooledConnection<R2d2Manager>: |this, request| request.query(this);
    MultiplexedConnection: |this, request| request.query_async(this).await;
    Pooled<AsyncRedisConnection>: |this, request| request.query_async(&mut **this).await;
    deadpool_redis::Connection: |this, request| request.query_async(this).await;
    bb8::PooledConnection<'static, Bb8Manager>: |this, request| request.query_async(&mut **this).await;
}

pub type Ours = Pool<RedisFactory>;
pub type OursAsync = AsyncPool<AsyncRedisFactory>;
pub type R2d2 = r2d2::Pool<R2d2Manager>;
pub type Deadpool = deadpool_redis::Pool;
pub type Bb8 = bb8::Pool<Bb8Manager>;

fn sized(size: u32) -> PoolConfig {
    PoolConfig::default().max_active(size as usize)
}

impl Lender for Ours {
    type Loan = Pooled<RedisConnection>;
    const IS_BLOCKING: bool = true;

    async fn open(url: &str, size: u32) -> Self {
        Pool::new(RedisFactory::new(url).unwrap(), sized(size)).unwrap()
    }

    async fn lend(&self) -> Result<Self::Loan, BoxError> {
        Ok(self.get()?)
    }
}

impl Lender for OursAsync {
    type Loan = Pooled<AsyncRedisConnection>;
    const IS_BLOCKING: bool = false;

    async fn open(url: &str, size: u32) -> Self {
        AsyncPool::new_lazy(AsyncRedisFactory::new(url).unwrap(), sized(size)).unwrap()
    }

    async fn lend(&self) -> Result<Self::Loan, BoxError> {
        Ok(self.get().await?)
    }
}

impl Lender for R2d2 {
    type Loan = r2d2::PooledConnection<R2d2Manager>;
    const IS_BLOCKING: bool = true;

    async fn open(url: &str, size: u32) -> Self {
        let client = R2d2Manager(redis::Client::open(url).unwrap());
        Self::builder().max_size(size).build(client).unwrap()
    }

    async fn lend(&self) -> Result<Self::Loan, BoxError> {
        Ok(self.get()?)
    }
}

impl Lender for Deadpool {
    type Loan = deadpool_redis::Connection;
    const IS_BLOCKING: bool = false;

    async fn open(url: &str, size: u32) -> Self {
        let builder = deadpool_redis::Config::from_url(url).builder().unwrap();
        builder.max_size(size as usize).build().unwrap()
    }

    async fn lend(&self) -> Result<Self::Loan, BoxError> {
        Ok(self.get().await?)
    }
}

impl Lender for Bb8 {
    type Loan = bb8::PooledConnection<'static, Bb8Manager>;
    const IS_BLOCKING: bool = false;

    async fn open(url: &str, size: u32) -> Self {
        let manager = Bb8Manager::new(url).unwrap();
        Self::builder().max_size(size).build(manager).await.unwrap()
    }

    async fn lend(&self) -> Result<Self::Loan, BoxError> {
        Ok(self.get_owned().await?)
    }
}

/// Does what the redis crate's own r2d2 manager does. Turning that feature on would have every test
/// in the workspace build r2d2.
pub struct R2d2Manager(pub redis::Client);

impl r2d2::ManageConnection for R2d2Manager {
    type Connection = redis::Connection;
    type Error = redis::RedisError;

    fn connect(&self) -> redis::RedisResult<redis::Connection> {
        self.0.get_connection()
    }

    fn is_valid(&self, connection: &mut redis::Connection) -> redis::RedisResult<()> {
        match redis::Cmd::ping().query::<String>(connection)? == "PONG" {
            true => Ok(()),
            false => Err((redis::ErrorKind::UnexpectedReturnType, "no PONG").into()),
        }
    }

    fn has_broken(&self, connection: &mut redis::Connection) -> bool {
        !redis::ConnectionLike::is_open(connection)
    }
}

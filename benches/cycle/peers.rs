//! The pools, each over a no-op factory. Ours keeps its defaults; each peer has its checks, timeouts
//! and expiry turned off wherever it allows that.

use std::convert::Infallible;
use std::sync::Arc;

use asyncband::pool::bounded as asyncband_pool;
use parking_lot::{Condvar, Mutex};
use pool_core::{AsyncPool, AsyncPooledObjectFactory, Pool, PoolConfig, PooledObjectFactory};

pub struct NoOp;

pub trait BlockingPool: Sync {
    fn with_size(size: usize) -> Self;
    fn get(&self) -> impl Send;
}

pub trait TaskPool: Clone + Send + Sync + 'static {
    fn with_size(size: usize) -> impl Future<Output = Self>;
    fn get(&self) -> impl Future<Output = impl Send> + Send;
}

pub fn config(size: usize) -> PoolConfig {
    PoolConfig::default().max_active(size).initial_size(size)
}

pub type Ours = Pool<NoOp>;

impl PooledObjectFactory for NoOp {
    type Object = u64;
    type Error = Infallible;

    fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    fn validate(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }
}

impl BlockingPool for Ours {
    fn with_size(size: usize) -> Self {
        Pool::new(NoOp, config(size)).unwrap()
    }

    #[inline]
    fn get(&self) -> impl Send {
        Pool::get(self).unwrap()
    }
}

pub type R2d2 = r2d2::Pool<NoOp>;

impl r2d2::ManageConnection for NoOp {
    type Connection = u64;
    type Error = Infallible;

    fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

pub fn r2d2(size: usize) -> r2d2::Builder<NoOp> {
    let builder = R2d2::builder().max_size(size as u32);
    let builder = builder.max_lifetime(None).idle_timeout(None);
    builder.test_on_check_out(false)
}

impl BlockingPool for R2d2 {
    fn with_size(size: usize) -> Self {
        r2d2(size).build(NoOp).unwrap()
    }

    #[inline]
    fn get(&self) -> impl Send {
        r2d2::Pool::get(self).unwrap()
    }
}

/// The floor: a mutex and a vector, with no clock, statistics, timeout or fairness.
pub struct Bare {
    idle: Mutex<Vec<u64>>,
    not_empty: Condvar,
}

struct BareLoan<'a>(&'a Bare, u64);

impl Drop for BareLoan<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.idle.lock().push(self.1);
        self.0.not_empty.notify_one();
    }
}

impl BlockingPool for Bare {
    fn with_size(size: usize) -> Self {
        Self {
            idle: Mutex::new(vec![0; size]),
            not_empty: Condvar::new(),
        }
    }

    #[inline]
    fn get(&self) -> impl Send {
        let mut idle = self.idle.lock();
        self.not_empty.wait_while(&mut idle, |idle| idle.is_empty());
        BareLoan(self, idle.pop().unwrap())
    }
}

pub type OursAsync = AsyncPool<NoOp>;

impl AsyncPooledObjectFactory for NoOp {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn validate(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }
}

impl TaskPool for OursAsync {
    async fn with_size(size: usize) -> Self {
        AsyncPool::new(NoOp, config(size)).await.unwrap()
    }

    async fn get(&self) -> impl Send {
        AsyncPool::get(self).await.unwrap()
    }
}

pub type Deadpool = deadpool::managed::Pool<NoOp>;

impl deadpool::managed::Manager for NoOp {
    type Type = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn recycle(
        &self,
        _: &mut u64,
        _: &deadpool::managed::Metrics,
    ) -> deadpool::managed::RecycleResult<Infallible> {
        Ok(())
    }
}

impl TaskPool for Deadpool {
    async fn with_size(size: usize) -> Self {
        let builder = Self::builder(NoOp).queue_mode(deadpool::managed::QueueMode::Lifo);
        builder.max_size(size).build().unwrap()
    }

    async fn get(&self) -> impl Send {
        deadpool::managed::Pool::get(self).await.unwrap()
    }
}

pub type Bb8 = bb8::Pool<NoOp>;

impl bb8::ManageConnection for NoOp {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

pub fn bb8(size: usize) -> bb8::Builder<NoOp> {
    let builder = Bb8::builder().max_size(size as u32).min_idle(size as u32);
    let builder = builder.max_lifetime(None).idle_timeout(None);
    let builder = builder.queue_strategy(bb8::QueueStrategy::Lifo);
    builder.test_on_check_out(false)
}

impl TaskPool for Bb8 {
    async fn with_size(size: usize) -> Self {
        bb8(size).build(NoOp).await.unwrap()
    }

    async fn get(&self) -> impl Send {
        bb8::Pool::get(self).await.unwrap()
    }
}

pub type Mobc = mobc::Pool<NoOp>;

#[mobc::async_trait]
impl mobc::Manager for NoOp {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn check(&self, connection: u64) -> Result<u64, Infallible> {
        Ok(connection)
    }
}

impl TaskPool for Mobc {
    async fn with_size(size: usize) -> Self {
        let builder = Self::builder().max_open(size as u64).max_idle(size as u64);
        let builder = builder.get_timeout(None).test_on_check_out(false);
        builder.build(NoOp)
    }

    async fn get(&self) -> impl Send {
        mobc::Pool::get(self).await.unwrap()
    }
}

pub type Asyncband = Arc<asyncband_pool::Pool<NoOp>>;

impl asyncband::pool::ManageObject for NoOp {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_recyclable(
        &self,
        _: &mut u64,
        _: &asyncband::pool::ObjectStatus,
    ) -> Result<(), Infallible> {
        Ok(())
    }
}

impl TaskPool for Asyncband {
    async fn with_size(size: usize) -> Self {
        let config = asyncband_pool::PoolConfig::new(size);
        let config = config.with_queue_strategy(asyncband::pool::QueueStrategy::Lifo);
        asyncband_pool::Pool::new(config, NoOp)
    }

    async fn get(&self) -> impl Send {
        asyncband_pool::Pool::get(self).await.unwrap()
    }
}

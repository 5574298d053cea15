//! The async pool on an executor other than tokio. `tests/run` also builds this with no tokio at all.

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pool_core::{AsyncPool, AsyncPooledObjectFactory, Job, PoolConfig, PoolError};
use smol::future::yield_now;

#[derive(Default)]
struct Counters {
    destroyed_uses: AtomicUsize,
}

impl AsyncPooledObjectFactory for Counters {
    type Object = usize;
    type Error = Infallible;

    async fn create(&self) -> Result<usize, Infallible> {
        yield_now().await;
        Ok(0)
    }

    async fn validate(&self, _: &mut usize) -> Result<(), Infallible> {
        Ok(())
    }

    async fn destroy(&self, uses: usize) {
        yield_now().await;
        self.destroyed_uses.fetch_add(uses, SeqCst);
    }
}

fn spawn(job: Job) {
    smol::spawn(job).detach();
}

#[test]
fn tasks_share_the_pool_time_out_and_close_it() {
    smol::block_on(async {
        let config = PoolConfig::default().max_active(2).initial_size(2);
        let pool = AsyncPool::with_spawner(Counters::default(), config, spawn);
        let pool = pool.await.unwrap();
        assert_eq!(pool.stats().idle, 2);

        let task = |pool: AsyncPool<Counters>| async move {
            let mut uses = pool.get().await.unwrap();
            yield_now().await;
            *uses += 1;
        };
        let tasks: Vec<_> = (0..100).map(|_| smol::spawn(task(pool.clone()))).collect();
        for task in tasks {
            task.await;
        }

        let held = (pool.get().await, pool.get().await);
        let late = pool.get_timeout(Duration::from_millis(10)).await;
        assert!(matches!(late, Err(PoolError::Exhausted { .. })));
        drop(held);
        pool.close_gracefully(Duration::MAX).await.unwrap();
        assert_eq!(pool.factory().destroyed_uses.load(SeqCst), 100);
    });
}

#[test]
fn a_loop_of_borrows_that_never_wait_lets_other_tasks_run() {
    let config = PoolConfig::default().test_while_idle(false);
    let pool = AsyncPool::with_spawner_lazy(Counters::default(), config, spawn).unwrap();
    let (turns, executor) = (Cell::new(0), smol::LocalExecutor::new());
    smol::block_on(pool.fill(1)).unwrap();
    let busy = executor.spawn(async {
        for _ in 0..1_000_000 {
            drop(pool.get().await.unwrap());
            if turns.get() >= 5 {
                return;
            }
        }
        panic!("the other task starved");
    });
    let _other = executor.spawn(async {
        loop {
            turns.set(turns.get() + 1);
            yield_now().await;
        }
    });
    smol::block_on(executor.run(busy));
}

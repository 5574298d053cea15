//! A work queue on BLMOVE. A job stays on its worker's own list until it is acknowledged, so a worker
//! that dies loses nothing.
//!
//! `REDIS_URL=redis://localhost cargo run --example redis_queue`

use std::time::Duration;

use pool_core::{AsyncPool, BoxError, PoolConfig};
use pool_redis::AsyncRedisFactory;
use pool_redis::redis::Direction::{Left, Right};
use pool_redis::redis::{self, AsyncTypedCommands};
use tokio::task::JoinSet;

type Redis = AsyncPool<AsyncRedisFactory>;

const WAITING: &str = "example:queue:waiting";
const DONE: &str = "example:queue:done";
const JOBS: usize = 20;

/// Takes jobs for ever, or until it has one more than `crash_after` and dies holding it.
async fn work(pool: Redis, name: &str, crash_after: usize) -> Result<(), BoxError> {
    let taken = format!("example:queue:taken:{name}");
    // Give back whatever this worker held when it last died.
    let give_back = redis::Cmd::lmove(&taken, WAITING, Right, Left);
    while let Some::<String>(job) = give_back.query_async(&mut *pool.get().await?).await? {
        println!("{name} gives back {job}");
    }

    for _ in 0..crash_after {
        let job = take(&pool, &taken).await?;
        tokio::time::sleep(Duration::from_millis(5)).await;
        println!("{name} has done {job}");
        let mut acknowledge = redis::pipe();
        acknowledge.atomic().lrem(&taken, 1, &job).rpush(DONE, &job);
        acknowledge.exec_async(&mut *pool.get().await?).await?;
    }
    println!("{name} dies holding {}", take(&pool, &taken).await?);
    Ok(())
}

async fn take(pool: &Redis, taken: &str) -> Result<String, BoxError> {
    let mut connection = pool.get().await?;
    let job = connection.blmove(WAITING, taken, Left, Right, 0.0).await?;
    Ok(job.ok_or("BLMOVE gave up, though it has no timeout")?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::var("REDIS_URL").map_err(|_| "set REDIS_URL, as in redis://localhost")?;
    let config = PoolConfig::default().max_wait(Duration::from_secs(5));
    let pool = AsyncPool::new(AsyncRedisFactory::new(url)?, config).await?;

    let jobs = Vec::from_iter((1..=JOBS).map(|number| format!("job {number}")));
    pool.get().await?.rpush(WAITING, jobs).await?;

    work(pool.clone(), "ada", 2).await?;
    let mut workers = JoinSet::new();
    for name in ["ada", "bob", "cy"] {
        workers.spawn(work(pool.clone(), name, usize::MAX));
    }
    for _ in 0..JOBS {
        let done = pool.get().await?.blpop(DONE, 30.0).await?;
        done.ok_or("a job was lost")?;
    }

    // The workers are inside BLMOVE. The pool closes those connections, so no job goes to them.
    workers.shutdown().await;
    println!("all {JOBS} jobs are done\n{}", pool.stats());
    Ok(pool.close_gracefully(Duration::from_secs(5)).await?)
}

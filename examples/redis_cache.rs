//! A read-through cache in Redis, shared by threads.
//!
//! `REDIS_URL=redis://localhost cargo run --example redis_cache`

use std::thread;
use std::time::Duration;

use pool_core::{BoxError, Pool, PoolConfig};
use pool_redis::RedisFactory;
use pool_redis::redis::TypedCommands;

const TIME_TO_LIVE_SECONDS: u64 = 10;

/// Stands for a slow query.
fn render_profile(user: u32) -> String {
    thread::sleep(Duration::from_millis(20));
    format!("<h1>User {user}</h1>")
}

/// Returns the profile, and whether it was cached. No connection is held while it is rendered.
fn profile(pool: &Pool<RedisFactory>, user: u32) -> Result<(String, bool), BoxError> {
    let key = format!("example:cache:profile:{user}");
    if let Some(page) = pool.get()?.get(&key)? {
        return Ok((page, true));
    }
    let page = render_profile(user);
    pool.get()?.set_ex(&key, &page, TIME_TO_LIVE_SECONDS)?;
    Ok((page, false))
}

fn main() -> Result<(), BoxError> {
    let url = std::env::var("REDIS_URL").map_err(|_| "set REDIS_URL, as in redis://localhost")?;
    let config = PoolConfig::default().max_wait(Duration::from_secs(5));
    let pool = Pool::new(RedisFactory::new(url)?, config)?;

    let visit = |first: u32| -> Result<u32, BoxError> {
        let mut hits = 0;
        for user in (first..first + 100).map(|visit| visit % 10) {
            let (page, was_cached) = profile(&pool, user)?;
            assert!(page.contains(&format!("User {user}")));
            hits += u32::from(was_cached);
        }
        Ok(hits)
    };
    let hits: Result<u32, _> = thread::scope(|scope| {
        let visitors = [0, 3, 5, 8].map(|first| scope.spawn(move || visit(first)));
        let results = visitors.map(|visitor| visitor.join().expect("a visitor finishes"));
        results.into_iter().sum()
    });

    println!("{} of 400 requests came from the cache", hits?);
    println!("{}", pool.stats());
    Ok(())
}

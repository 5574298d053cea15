//! A SQLite database for each of 1,000 tenants, and never more than 32 connections open.

use std::thread;

use pool_core::{BoxError, KeyedPool, KeyedPoolConfig, PoolConfig};
use pool_jdbc_like::SqliteFactory;

const TENANTS: u32 = 1_000;
const MAX_TOTAL: usize = 32;
const THREADS: u32 = 8;
const VISITS: u32 = 1_000;

type Tenants = KeyedPool<u32, SqliteFactory>;

fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().to_owned();
    let database_of = move |tenant: &u32| match *tenant < TENANTS {
        true => Ok(SqliteFactory::new(path.join(format!("tenant-{tenant}.db")))
            .init_sql("PRAGMA synchronous = OFF")
            .init_sql("CREATE TABLE IF NOT EXISTS visit (tenant INTEGER)")),
        false => Err(format!("there is no tenant {tenant}").into()),
    };
    let each_tenant = PoolConfig::default().name("tenants").max_active(4);
    let config = KeyedPoolConfig::new(MAX_TOTAL).each_key(each_tenant);
    let pool = &KeyedPool::new(database_of, config)?;

    thread::scope(|scope| {
        let visitors: Vec<_> = (0..THREADS)
            .map(|n| scope.spawn(move || visit(pool, n)))
            .collect();
        visitors.into_iter().try_for_each(|it| it.join().unwrap())
    })?;

    let mut visits = 0;
    for tenant in 0..TENANTS {
        let count = "SELECT count(*) FROM visit WHERE tenant = ?";
        visits += pool
            .get(&tenant)?
            .query_one(count, [tenant], |row| row.get::<_, u32>(0))?;
    }
    assert_eq!(visits, THREADS * VISITS);
    println!(
        "{visits} visits are recorded in {} databases.",
        pool.keys().len()
    );
    println!("A stranger is told: {}\n", pool.get(&TENANTS).unwrap_err());
    println!("{}", pool.stats());
    Ok(())
}

/// Nine visits in ten are to the five busiest tenants.
fn visit(pool: &Tenants, seed: u32) -> Result<(), BoxError> {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    for _ in 0..VISITS {
        let among = if rng.u8(..10) < 9 { 5 } else { TENANTS };
        let tenant = rng.u32(..among);
        pool.get(&tenant)?
            .execute("INSERT INTO visit VALUES (?)", [tenant])?;
    }
    Ok(())
}

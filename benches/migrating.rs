//! The other pools' code in docs/migrating.md. It is compiled here, where they are dependencies,
//! and a test checks that the page has the same text.

#![allow(dead_code)]

use std::time::Duration;

use pool_core::BoxError;
use r2d2_postgres::postgres::NoTls;

fn with_r2d2(url: &str) -> Result<String, BoxError> {
    let manager = r2d2_postgres::PostgresConnectionManager::new(url.parse()?, NoTls);
    let pool = r2d2::Pool::builder()
        .max_size(20)
        .connection_timeout(Duration::from_secs(3))
        .build(manager)?;
    Ok(pool.get()?.query_one("SELECT version()", &[])?.get(0))
}

async fn with_deadpool(url: &str) -> Result<String, BoxError> {
    let manager = deadpool_postgres::Manager::new(url.parse()?, NoTls);
    let pool = deadpool_postgres::Pool::builder(manager)
        .max_size(20)
        .wait_timeout(Some(Duration::from_secs(3)))
        .runtime(deadpool_postgres::Runtime::Tokio1)
        .build()?;
    let client = pool.get().await?;
    Ok(client.query_one("SELECT version()", &[]).await?.get(0))
}

async fn with_bb8(url: &str) -> Result<String, BoxError> {
    let manager = bb8_postgres::PostgresConnectionManager::new(url.parse()?, NoTls);
    let pool = bb8::Pool::builder()
        .max_size(20)
        .connection_timeout(Duration::from_secs(3))
        .build(manager)
        .await?;
    let client = pool.get().await?;
    Ok(client.query_one("SELECT version()", &[]).await?.get(0))
}

fn main() {}

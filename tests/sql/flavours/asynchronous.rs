//! The async flavour, driven from a plain test.

use pool_core::testing::Check;
use pool_core::{AsyncPool, BoxError, PoolConfig, PoolError, Pooled};
use pool_jdbc_like::ServerFactory;

use super::db;
use crate::RUNTIME;

pub type Connection = db::Connection;
pub type Factory = ServerFactory<Connection>;
pub type Pool = AsyncPool<Factory>;

pub fn pool(factory: Factory, config: PoolConfig) -> Result<Pool, PoolError> {
    RUNTIME.block_on(Pool::new(factory, config))
}

pub fn get(pool: &Pool) -> Result<Pooled<Connection>, PoolError> {
    RUNTIME.block_on(pool.get())
}

pub fn drive<T>(
    connection: &mut Connection,
    work: impl AsyncFnOnce(&mut db::Connection) -> T,
) -> T {
    RUNTIME.block_on(work(connection))
}

type Outcome = Result<(), BoxError>;

/// The kit, with each named piece of SQL as a way to dirty a connection.
pub fn kit(
    factory: impl Fn() -> Factory + 'static,
    dirt: &[String],
    kill: impl AsyncFn(&mut db::Connection) -> Outcome + 'static,
    clean: impl AsyncFn(&mut db::Connection) -> Outcome + 'static,
) -> Check<Connection> {
    let check = Check::asynchronous(factory)
        .broken_async("kill", kill)
        .clean_async(clean);
    dirt.iter().fold(check, |check, name| {
        let sql = name.clone();
        check.dirty_async(name, async move |inner| {
            db::ask(inner, &sql).await.map(drop)
        })
    })
}

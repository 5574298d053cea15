//! The blocking flavour.

use pool_core::testing::Check;
use pool_core::{BoxError, PoolConfig, PoolError, Pooled};
use pool_jdbc_like::{Blocking, ServerFactory};

use super::db;

pub type Connection = Blocking<db::Connection>;
pub type Factory = ServerFactory<Connection>;
pub type Pool = pool_core::Pool<Factory>;

pub fn pool(factory: Factory, config: PoolConfig) -> Result<Pool, PoolError> {
    Pool::new(factory, config)
}

pub fn get(pool: &Pool) -> Result<Pooled<Connection>, PoolError> {
    pool.get()
}

pub fn drive<T>(
    connection: &mut Connection,
    work: impl AsyncFnOnce(&mut db::Connection) -> T,
) -> T {
    connection.block_on(work)
}

type Outcome = Result<(), BoxError>;

/// The kit, with each named piece of SQL as a way to dirty a connection.
pub fn kit(
    factory: impl Fn() -> Factory + 'static,
    dirt: &[String],
    kill: impl AsyncFn(&mut db::Connection) -> Outcome + 'static,
    clean: impl AsyncFn(&mut db::Connection) -> Outcome + 'static,
) -> Check<Connection> {
    let check = Check::blocking(factory)
        .broken("kill", move |connection| connection.block_on(&kill))
        .clean(move |connection| connection.block_on(&clean));
    dirt.iter().fold(check, |check, name| {
        let sql = name.clone();
        check.dirty(name, move |connection| {
            connection.block_on(async |inner| db::ask(inner, &sql).await.map(drop))
        })
    })
}

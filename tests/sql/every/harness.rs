//! A user and a database for each test, and short ways to talk to them.

use std::sync::Arc;
use std::task::Poll;

use pool_core::{PoolConfig, Pooled};
use pool_jdbc_like::{Blocking, ResetCause, ServerFactory};
use pool_tests::{PATIENCE, Proxy, SqlServer, wait_until};

use super::db::{self, Fixture};
use super::flavour::{self, Connection, Factory, Pool, drive};
use crate::{CERTIFICATES, report, shared_server};

pub struct Tenant {
    pub fixture: Arc<Fixture>,
    pub name: String,
    /// The pools under test go through it.
    pub proxy: Proxy,
}

impl Tenant {
    /// On the server that the tests share, which offers TLS.
    pub fn new() -> Self {
        let start = || Fixture::start(Some(&CERTIFICATES));
        Self::on(shared_server(start), format!("u{:x}", fastrand::u64(..)))
    }

    /// On a server of its own, without TLS.
    pub fn alone() -> Self {
        Self::on(Arc::new(Fixture::start(None)), "alone".into())
    }

    fn on(fixture: Arc<Fixture>, name: String) -> Self {
        let proxy = Proxy::new(fixture.server().address());
        let tenant = Self {
            fixture,
            name,
            proxy,
        };
        db::CREATE_TENANT
            .iter()
            .for_each(|sql| _ = tenant.admin(sql));
        tenant.outsider(db::FURNISH);
        tenant
    }

    /// Fills in `NAME`, where that is a word or the start of a name.
    pub fn sql(&self, sql: &str) -> String {
        let named = sql.replace("NAME", &self.name);
        named.replace(&format!("{}S", self.name), "NAMES")
    }

    pub fn url_at(&self, port: u16) -> String {
        let (scheme, name) = (Fixture::SCHEME, &self.name);
        format!("{scheme}://{name}:hunter2@127.0.0.1:{port}/{name}")
    }

    pub fn url(&self) -> String {
        self.url_at(self.proxy.port())
    }

    /// Without TLS, so that each attempt is one connection.
    pub fn factory(&self) -> Factory {
        patient(&format!("{}?{}", self.url(), db::NO_TLS))
    }

    /// A pool of one, so that the next borrower gets the same connection.
    pub fn pool(&self) -> Pool {
        pool_of(1, self.factory())
    }

    pub fn admin(&self, sql: &str) -> String {
        once(&self.fixture.url(), &self.sql(sql))
    }

    /// Asks on a new session.
    pub fn outsider(&self, sql: &str) -> String {
        once(&self.url_at(self.fixture.server().port()), &self.sql(sql))
    }

    pub fn wait_for_sleepers(&self, count: &str) {
        wait_until("the sleepers are counted", || {
            self.admin(db::SLEEPERS) == count
        });
    }
}

fn once(url: &str, sql: &str) -> String {
    use pool_core::PooledObjectFactory;

    let factory = ServerFactory::<Blocking<db::Connection>>::new(url).unwrap();
    let mut connection = factory.connect_timeout(PATIENCE).create().unwrap();
    let answer = connection.block_on(async |inner| db::ask(inner, sql).await);
    answer.unwrap_or_else(|error| panic!("{sql}: {}", report(&*error)))
}

/// A factory whose time limits a busy machine does not reach.
pub fn patient(url: &str) -> Factory {
    let factory = Factory::new(url).unwrap();
    factory
        .connect_timeout(PATIENCE)
        .abandoned_query_grace(PATIENCE)
}

/// The same for a pool. It never validates, which would hide what the adapter misses.
pub fn config(size: usize) -> PoolConfig {
    let config = PoolConfig::default()
        .max_active(size)
        .test_while_idle(false);
    config.validation_timeout(PATIENCE).create_timeout(PATIENCE)
}

pub fn pool_of(size: usize, factory: Factory) -> Pool {
    flavour::pool(factory, config(size).initial_size(size)).unwrap()
}

pub fn get(pool: &Pool) -> Pooled<Connection> {
    flavour::get(pool).unwrap()
}

/// Why the first borrow fails.
pub fn refusal(factory: Factory) -> pool_core::PoolError {
    flavour::get(&flavour::pool(factory, config(1)).unwrap()).unwrap_err()
}

pub fn try_ask(connection: &mut Connection, sql: &str) -> Result<String, String> {
    drive(connection, async |inner| db::ask(inner, sql).await).map_err(|error| report(&*error))
}

/// Borrows, asks and returns.
#[track_caller]
pub fn ask(pool: &Pool, sql: &str) -> String {
    try_ask(&mut get(pool), sql).unwrap()
}

pub fn run_cached(connection: &mut Connection, sql: &str) -> usize {
    drive(connection, async |inner| db::run_cached(inner, sql).await).unwrap()
}

pub fn sleep(seconds: f64) -> String {
    db::SLEEP.replace("SECONDS", &seconds.to_string())
}

pub fn set_variable(value: &str) -> String {
    db::SET_VARIABLE.replace("VALUE", value)
}

/// Drops the work after that many polls, and says whether it had finished.
pub async fn drop_after<T>(mut polls: usize, work: impl Future<Output = T>) -> bool {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| {
        polls -= 1;
        match work.as_mut().poll(context) {
            Poll::Pending if polls > 0 => Poll::Pending,
            poll => Poll::Ready(poll.is_ready()),
        }
    })
    .await
}

pub fn abandon(connection: &mut Connection, sql: &str) {
    drive(connection, async |inner| {
        drop_after(1, db::ask(inner, sql)).await
    });
}

pub fn causes(pool: &Pool) -> Vec<(ResetCause, u64)> {
    pool.factory().reset_counts().iter().collect()
}

//! An empty database for one test, and the SQL that differs between them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pool_core::PoolConfig;
use pool_jdbc_like::{DataSource, DataSourceConfig};
use pool_tests::{Mysql, PgBouncer, Postgres, Proxy, SqlServer};
use tempfile::TempDir;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| Postgres::start(None));
static MYSQL: LazyLock<Mysql> = LazyLock::new(|| Mysql::start(None));
static PGBOUNCER: LazyLock<PgBouncer> = LazyLock::new(|| PgBouncer::start(&POSTGRES));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Sqlite,
    Postgres,
    Mysql,
    PgBouncer,
}

pub struct Fixture {
    pub kind: Kind,
    pub name: String,
    folder: TempDir,
    /// The scheme of a SQLite URL.
    pub scheme: &'static str,
}

impl Fixture {
    pub fn new(kind: Kind) -> Self {
        static DATABASES: AtomicUsize = AtomicUsize::new(0);

        let name = format!("case_{}", DATABASES.fetch_add(1, Relaxed));
        let create = |url: String, sql: String| {
            let admin = DataSource::open(&url).unwrap();
            admin.get_connection().unwrap().execute_batch(&sql).unwrap();
        };
        match kind {
            Kind::Sqlite => {}
            Kind::Mysql => create(
                MYSQL.url(),
                format!("CREATE DATABASE {name} CHARSET utf8mb4"),
            ),
            _ => create(
                postgres_socket("postgres"),
                format!("CREATE DATABASE {name}"),
            ),
        }
        let folder = tempfile::tempdir().unwrap();
        Self {
            kind,
            name,
            folder,
            scheme: "sqlite",
        }
    }

    /// For a pool of one connection, so that the next borrower gets the same.
    pub fn config(&self) -> DataSourceConfig {
        self.config_for(match self.kind {
            Kind::Sqlite => format!("{}:{}/test.db", self.scheme, self.folder.path().display()),
            Kind::Postgres => postgres_socket(&self.name),
            Kind::Mysql => self.url_at(MYSQL.server().port()),
            Kind::PgBouncer => self.url_at(PGBOUNCER.server().port()),
        })
    }

    /// The same through a proxy, if there is a server.
    pub fn proxied(&self) -> Option<(Proxy, DataSourceConfig)> {
        let server = match self.kind {
            Kind::Sqlite => return None,
            Kind::Postgres => POSTGRES.server(),
            Kind::Mysql => MYSQL.server(),
            Kind::PgBouncer => PGBOUNCER.server(),
        };
        let proxy = Proxy::new(server.address());
        let config = self.config_for(self.url_at(proxy.port()));
        Some((proxy, config))
    }

    pub fn url_at(&self, port: u16) -> String {
        let scheme = self.pick("sqlite", "postgres", "mysql");
        format!(
            "{scheme}://admin:admin-password@127.0.0.1:{port}/{}",
            self.name
        )
    }

    /// The one for SQLite, PostgreSQL or MySQL.
    pub fn pick<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.kind {
            Kind::Sqlite => sqlite,
            Kind::Postgres | Kind::PgBouncer => postgres,
            Kind::Mysql => mysql,
        }
    }

    /// A query for the numbers from 1 to its one parameter, at most a billion, as `n`.
    pub fn series(&self) -> &'static str {
        self.pick(
            "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < ?) \
             SELECT n FROM s",
            "SELECT generate_series(1, ?::bigint) AS n",
            "WITH RECURSIVE d(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 999) \
             SELECT a.i * 1000000 + b.i * 1000 + c.i + 1 AS n \
             FROM d a STRAIGHT_JOIN d b STRAIGHT_JOIN d c LIMIT ?",
        )
    }

    /// A query that takes a minute or more.
    pub fn endless(&self) -> &'static str {
        self.pick(
            "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 1e9) \
             SELECT count(*) FROM s",
            "SELECT pg_sleep(60)",
            "SELECT sleep(60)",
        )
    }

    fn config_for(&self, url: String) -> DataSourceConfig {
        let config = DataSourceConfig::new(url).pool(pool_of(1));
        config.transaction_pooler(self.kind == Kind::PgBouncer)
    }
}

/// Without the ping after an idle second, which would make round trips depend on timing.
pub fn pool_of(size: usize) -> PoolConfig {
    let pool = PoolConfig::default().max_active(size);
    pool.test_while_idle(false)
}

/// The socket skips SCRAM, which is slow in a debug build.
fn postgres_socket(database: &str) -> String {
    let server = POSTGRES.server();
    let (folder, port) = (server.folder().display(), server.port());
    format!("postgres:///{database}?host={folder}&port={port}&user=admin")
}

//! Cleaning for drivers from outside the crate, which implement only what `Session` requires.

use std::ops::DerefMut;
use std::sync::Arc;

use pool_core::AsyncPool;
use pool_jdbc_like::mysql_async::prelude::Queryable;
use pool_jdbc_like::session::{Dirt, Session, Settings, TextRow, Tracker};
use pool_jdbc_like::tokio_postgres::{self, NoTls, SimpleQueryMessage};
use pool_jdbc_like::{BoxError, Database, FactoryError, ResetCause, ServerFactory, mysql_async};

use crate::RUNTIME;
use crate::fixture::{Fixture, Kind, pool_of};

type Result<T> = std::result::Result<T, FactoryError>;

enum Native {
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
}

/// It cannot see its transaction's status, so any statement that may begin one counts.
struct Plain<const IS_POSTGRES: bool>(Native, Tracker);

fn failed(error: impl Into<BoxError>) -> FactoryError {
    FactoryError::transient("the driver failed").caused_by(error)
}

impl<const IS_POSTGRES: bool> Session for Plain<IS_POSTGRES> {
    type Target = String;
    type Native = Native;

    const DATABASE: Database = match IS_POSTGRES {
        true => Database::Postgres,
        false => Database::Mysql,
    };

    fn parse_url(url: &str, _: &mut Settings) -> Result<String> {
        Ok(url.into())
    }

    async fn connect(url: &Arc<String>, _: &Arc<Settings>) -> Result<Self> {
        let native = if IS_POSTGRES {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await.map_err(failed)?;
            tokio::spawn(connection);
            Native::Postgres(client)
        } else {
            Native::Mysql(mysql_async::Conn::from_url(&**url).await.map_err(failed)?)
        };
        Ok(Self(native, Tracker::default()))
    }

    fn tracker(&mut self) -> impl DerefMut<Target = Tracker> {
        &mut self.1
    }

    fn native(&mut self) -> Result<&mut Native> {
        Ok(&mut self.0)
    }

    fn inspect(&mut self) -> Result<Dirt> {
        Ok(Dirt::NONE.with(ResetCause::Transaction, self.1.may_be_in_transaction()))
    }

    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        self.1.note_statement(Self::DATABASE, sql);
        match &mut self.0 {
            Native::Postgres(client) => {
                let messages = client.simple_query(sql).await.map_err(failed)?;
                let rows = messages.iter().filter_map(|message| match message {
                    SimpleQueryMessage::Row(row) => Some(row),
                    _ => None,
                });
                let texts = rows.map(|row| (0..row.len()).map(|at| row.get(at).map(Into::into)));
                Ok(texts.map(Iterator::collect).collect())
            }
            Native::Mysql(conn) => {
                let texts = |row: mysql_async::Row| {
                    Vec::from_iter(row.unwrap().into_iter().map(mysql_async::from_value))
                };
                conn.query_map(sql, texts).await.map_err(failed)
            }
        }
    }
}

/// After each of `leftovers`, the next borrower's `probe` gives what a fresh connection's does.
fn assert_cleaned<S: Session<Target = String>>(kind: Kind, schema: &str, leftovers: &[[&str; 2]]) {
    let fixture = Fixture::new(kind);
    let url = fixture.config().url.expose().to_owned();
    RUNTIME.block_on(async {
        let (target, settings) = (Arc::new(url.clone()), Arc::default());
        let fresh = async || S::connect(&target, &settings).await.unwrap();
        fresh().await.run(schema).await.unwrap();
        let factory = ServerFactory::<S>::new(&url).unwrap();
        let pool = AsyncPool::new(factory, pool_of(1)).await.unwrap();
        let run = async |sql| pool.get().await.unwrap().run(sql).await.ok();

        for _ in 0..3 {
            run("SELECT count(*) FROM t").await.unwrap();
        }
        assert_eq!(pool.factory().reset_counts().iter().count(), 0);
        for &[leftover, probe] in leftovers {
            run(leftover).await.expect(leftover);
            let seen = run(probe).await;
            assert_eq!(seen, fresh().await.run(probe).await.ok(), "{leftover}");
        }
        // Only PostgreSQL can be wiped in SQL, and the other's connections are replaced.
        assert_eq!(pool.stats().created == 1, kind == Kind::Postgres);
    });
}

#[test]
#[ignore = "needs a server"]
fn a_plain_postgres_client_is_cleaned() {
    let schema = "CREATE TABLE t (id serial); CREATE FUNCTION slow() RETURNS text LANGUAGE sql \
                  AS $$ SELECT set_config('lock_timeout', '7s', false) $$";
    let leftovers = [
        ["SET work_mem = '7MB'", "SHOW work_mem"],
        ["SELECT slow()", "SHOW lock_timeout"],
        ["CREATE TEMP TABLE u ()", "TABLE u"],
        ["PREPARE p AS SELECT 1", "EXECUTE p"],
        ["INSERT INTO t DEFAULT VALUES", "SELECT lastval()"],
        ["BEGIN; DELETE FROM t", "SELECT count(*) FROM t"],
        [
            "/**/ start transaction; DELETE FROM t",
            "SELECT count(*) FROM t",
        ],
        ["SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"],
    ];
    assert_cleaned::<Plain<true>>(Kind::Postgres, schema, &leftovers);
}

#[test]
#[ignore = "needs a server"]
fn a_plain_mysql_connection_is_cleaned() {
    let schema = "CREATE TABLE t (id SERIAL); \
                  CREATE FUNCTION mark() RETURNS INT DETERMINISTIC RETURN @b := 2";
    let leftovers = [
        ["SET @a = 1", "SELECT @a"],
        ["SELECT mark()", "SELECT @b"],
        ["CREATE TEMPORARY TABLE u (n INT)", "SELECT n FROM u"],
        ["INSERT INTO t VALUES ()", "SELECT LAST_INSERT_ID()"],
        ["BEGIN; DELETE FROM t", "SELECT count(*) FROM t"],
    ];
    assert_cleaned::<Plain<false>>(Kind::Mysql, schema, &leftovers);
}

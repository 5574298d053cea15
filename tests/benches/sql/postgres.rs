//! The contenders on PostgreSQL.

use parking_lot::Mutex;
use pool_core::{AsyncPool, Pool, PoolConfig};
use pool_jdbc_like::tokio_postgres::{self, Client, Error, NoTls, Statement};
use pool_jdbc_like::{AsyncPostgresFactory, PostgresFactory};
use pool_tests::{Postgres, SqlServer};
use r2d2_postgres::postgres;

use crate::measure::*;

const SQL: &str = "SELECT n FROM t WHERE id = $1";

pub fn run() {
    let server = Postgres::start(None);
    let url = &server.url();
    let mut admin = postgres::Client::connect(url, NoTls).unwrap();
    admin.batch_execute(&create_table()).unwrap();
    compare("PostgreSQL, async", &asynchronous(url));
    compare("PostgreSQL, blocking", &blocking(url));
}

fn asynchronous(url: &str) -> Vec<Contender> {
    let prepared = Prepared(url.into());
    let held = [(); SIZE].map(|()| {
        RUNTIME
            .block_on(bb8::ManageConnection::connect(&prepared))
            .unwrap()
    });
    let config = PoolConfig::default().max_active(SIZE);
    let ours = AsyncPool::new_lazy(AsyncPostgresFactory::new(url).unwrap(), config).unwrap();
    let manager = deadpool_postgres::Manager::new(url.parse().unwrap(), NoTls);
    let deadpool = deadpool_postgres::Pool::builder(manager).max_size(SIZE);
    let manager = bb8_postgres::PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
    let bb8 = bb8::Pool::builder().max_size(SIZE as u32);
    let tuned_bb8 = bb8::Pool::builder()
        .max_size(SIZE as u32)
        .test_on_check_out(false);
    let sqlx = |name, checks| {
        tasks(
            name,
            sqlx_pool::<sqlx::Postgres>(url, checks),
            |pool, _, id| async move {
                sqlx::query_scalar(SQL)
                    .bind(id)
                    .fetch_one(&*pool)
                    .await
                    .unwrap()
            },
        )
    };
    vec![
        tasks(
            "tokio-postgres, held",
            held,
            |held, worker, id| async move {
                let (client, statement) = &held[worker];
                client.query_one(statement, &[&id]).await.unwrap().get(0)
            },
        ),
        tasks("ours", ours, |pool, _, id| async move {
            let client = pool.get().await.unwrap();
            let statement = client.prepare_cached(SQL).await.unwrap();
            client.query_one(&statement, &[&id]).await.unwrap().get(0)
        }),
        tasks(
            "deadpool, default",
            deadpool.build().unwrap(),
            |pool, _, id| async move {
                let client = pool.get().await.unwrap();
                let statement = client.prepare_cached(SQL).await.unwrap();
                client.query_one(&statement, &[&id]).await.unwrap().get(0)
            },
        ),
        tasks(
            "bb8, default",
            bb8.build_unchecked(manager),
            |pool, _, id| async move {
                let client = pool.get().await.unwrap();
                client.query_one(SQL, &[&id]).await.unwrap().get(0)
            },
        ),
        tasks(
            "bb8, tuned",
            tuned_bb8.build_unchecked(prepared),
            |pool, _, id| async move {
                let (client, statement) = &*pool.get().await.unwrap();
                client.query_one(statement, &[&id]).await.unwrap().get(0)
            },
        ),
        sqlx("sqlx, default", true),
        sqlx("sqlx, tuned", false),
    ]
}

fn blocking(url: &str) -> Vec<Contender> {
    let prepared = Prepared(url.into());
    let held = [(); SIZE].map(|()| Mutex::new(r2d2::ManageConnection::connect(&prepared).unwrap()));
    let config = PoolConfig::default().max_active(SIZE);
    let ours = Pool::new(PostgresFactory::new(url).unwrap(), config).unwrap();
    let manager = r2d2_postgres::PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
    let (r2d2, tuned_r2d2) = (r2d2_pool(manager, true), r2d2_pool(prepared, false));
    vec![
        threads("postgres, held", move |worker, id| {
            let (client, statement) = &mut *held[worker].lock();
            client.query_one(statement, &[&id]).unwrap().get(0)
        }),
        threads("ours", move |_, id| {
            ours.get().unwrap().query_cached(SQL, &[&id]).unwrap()[0].get(0)
        }),
        threads("r2d2, default", move |_, id| {
            r2d2.get().unwrap().query_one(SQL, &[&id]).unwrap().get(0)
        }),
        threads("r2d2, tuned", move |_, id| {
            let (client, statement) = &mut *tuned_r2d2.get().unwrap();
            client.query_one(statement, &[&id]).unwrap().get(0)
        }),
    ]
}

/// bb8 and r2d2 have no statement cache. This manager keeps the statement with each connection.
struct Prepared(String);

impl bb8::ManageConnection for Prepared {
    type Connection = (Client, Statement);
    type Error = Error;

    async fn connect(&self) -> Result<Self::Connection, Error> {
        let (client, connection) = tokio_postgres::connect(&self.0, NoTls).await?;
        tokio::spawn(connection);
        let statement = client.prepare(SQL).await?;
        Ok((client, statement))
    }

    async fn is_valid(&self, (client, _): &mut Self::Connection) -> Result<(), Error> {
        client.check_connection().await
    }

    fn has_broken(&self, (client, _): &mut Self::Connection) -> bool {
        client.is_closed()
    }
}

impl r2d2::ManageConnection for Prepared {
    type Connection = (postgres::Client, Statement);
    type Error = Error;

    fn connect(&self) -> Result<Self::Connection, Error> {
        let mut client = postgres::Client::connect(&self.0, NoTls)?;
        let statement = client.prepare(SQL)?;
        Ok((client, statement))
    }

    fn is_valid(&self, (client, _): &mut Self::Connection) -> Result<(), Error> {
        client.check_connection()
    }

    fn has_broken(&self, (client, _): &mut Self::Connection) -> bool {
        client.is_closed()
    }
}

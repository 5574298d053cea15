//! The contenders on PostgreSQL.

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use pool_core::{AsyncPool, Pool, PoolConfig};
use pool_jdbc_like::tokio_postgres::{self, Client, Error, NoTls, Statement};
use pool_jdbc_like::{AsyncPostgresFactory, PostgresFactory};
use pool_tests::{Postgres, SqlServer};
use r2d2_postgres::postgres;

use crate::jobs::{self, Bare, ITEMS, Job, WIDTH, checksum, weigh};
use crate::measure::*;

const SQL: &str = "SELECT n FROM t WHERE id = $1";

pub fn run() {
    let server = Postgres::start(None);
    let url = &server.url();
    jobs::set_up(url);
    if crate::has_part("point") {
        compare("PostgreSQL, async", &asynchronous(url));
        compare("PostgreSQL, blocking", &blocking(url));
    }
    if crate::has_part("stored") {
        crate::stored::postgres(url);
    }
    if crate::has_part("jobs") {
        jobs::compare_server::<Held>("PostgreSQL", url);
    }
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
        async_data_source(url),
        tasks("AsyncPostgresFactory", ours, |pool, _, id| async move {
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
        data_source(url),
        threads("PostgresFactory", move |_, id| {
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

struct Held {
    client: Client,
    read: Statement,
    insert: Statement,
    wide: Statement,
    named: Statement,
    long: Vec<Statement>,
}

impl Bare for Held {
    async fn connect(url: &str) -> Self {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        let prepare = async |sql: &str| client.prepare(&sql.replace("= ?", "= $1")).await.unwrap();
        Self {
            read: prepare(jobs::READ).await,
            insert: prepare("INSERT INTO sink VALUES ($1, $2, $3)").await,
            wide: prepare(jobs::WIDE).await,
            named: prepare(jobs::NAMED).await,
            long: vec![prepare(&jobs::LONG[0]).await, prepare(&jobs::LONG[1]).await],
            client,
        }
    }

    async fn run(&mut self, job: Job) -> i64 {
        let (client, mut sum) = (&self.client, 0);
        match job {
            Job::Read => {
                let rows = client.query_raw(&self.read, [0; 0]).await.unwrap();
                let items = rows.map_ok(|row| (row.get(0), row.get(1), row.get(2)));
                sum = checksum(items.try_collect().await.unwrap());
            }
            Job::Stream => {
                let mut rows = std::pin::pin!(client.query_raw(&self.read, [0; 0]).await.unwrap());
                while let Some(row) = rows.try_next().await.unwrap() {
                    sum += weigh(row.get(0), row.get(1), row.get(2));
                }
            }
            // Pipelined, which is several times faster than a loop.
            Job::Insert => {
                client.batch_execute("BEGIN").await.unwrap();
                for chunk in ITEMS.chunks(2048) {
                    let mut inserts = Vec::with_capacity(chunk.len());
                    for (id, name, score) in chunk {
                        let statement = &self.insert;
                        inserts.push(
                            async move { client.execute(statement, &[id, name, score]).await },
                        );
                    }
                    sum += try_join_all(inserts).await.unwrap().iter().sum::<u64>() as i64;
                }
                client.batch_execute("COMMIT").await.unwrap();
            }
            Job::Wide => {
                for _ in 0..ROWS {
                    let row = client.query_one(&self.wide, &[&0_i64]).await.unwrap();
                    let pair = |at| row.get::<_, i64>(at) + row.get::<_, &str>(at + 1).len() as i64;
                    sum += (0..WIDTH).step_by(2).map(pair).sum::<i64>();
                }
            }
            Job::Named => {
                for (_, name, _) in jobs::named() {
                    let row = client.query_one(&self.named, &[name]).await;
                    sum += row.unwrap().get::<_, i64>(0);
                }
            }
            Job::Long => {
                for id in 0..ROWS {
                    let row = client.query_one(&self.long[id as usize % 2], &[&id]).await;
                    sum += i64::from(row.unwrap().get::<_, i32>(0));
                }
            }
        }
        sum
    }
}

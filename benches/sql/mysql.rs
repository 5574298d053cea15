//! The contenders on MariaDB.

use parking_lot::Mutex;
use pool_core::{AsyncPool, Pool, PoolConfig};
use pool_jdbc_like::mysql_async::prelude::Queryable as _;
use pool_jdbc_like::mysql_async::{Conn, Row, Statement, Value};
use pool_jdbc_like::{AsyncMysqlFactory, MysqlFactory};
use pool_tests::{Mysql, SqlServer};
use r2d2_mysql::mysql::prelude::Queryable as _;
use r2d2_mysql::{MySqlConnectionManager, mysql};

use crate::jobs::{self, Bare, ITEMS, Job, LARGE, WIDTH, checksum, weigh};
use crate::measure::*;

const SQL: &str = POINT;

pub fn run() {
    let server = Mysql::start(None);
    let url = &server.url();
    let name = if Mysql::is_mariadb() {
        "MariaDB"
    } else {
        "MySQL"
    };
    jobs::set_up(url);
    if crate::has_part("point") {
        compare(&format!("{name}, async"), &asynchronous(url));
        compare(&format!("{name}, blocking"), &blocking(url));
    }
    if crate::has_part("stored") {
        crate::stored::mysql(name, url);
    }
    if crate::has_part("jobs") {
        jobs::compare_server::<Held>(name, url);
    }
}

/// Over TCP like the others: these drivers would switch to the Unix socket.
pub fn over_tcp(url: &str) -> String {
    format!("{url}?prefer_socket=false")
}

fn blocking_options(url: &str) -> mysql::OptsBuilder {
    mysql::OptsBuilder::from_opts(mysql::Opts::from_url(&over_tcp(url)).unwrap())
}

async fn hold(url: &str) -> (Conn, Statement) {
    let mut conn = Conn::from_url(over_tcp(url)).await.unwrap();
    let statement = conn.prep(SQL).await.unwrap();
    (conn, statement)
}

async fn query_held((conn, statement): &mut (Conn, Statement), id: i32) -> i32 {
    conn.exec_first(&*statement, (id,)).await.unwrap().unwrap()
}

fn asynchronous(url: &str) -> Vec<Contender> {
    let held = [(); SIZE].map(|()| tokio::sync::Mutex::new(RUNTIME.block_on(hold(url))));
    let config = PoolConfig::default().max_active(SIZE);
    let ours = AsyncPool::new_lazy(AsyncMysqlFactory::new(url).unwrap(), config).unwrap();
    let sqlx = |name, checks| {
        tasks(
            name,
            sqlx_pool::<sqlx::MySql>(url, checks),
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
        tasks("mysql_async, held", held, |held, worker, id| async move {
            query_held(&mut *held[worker].lock().await, id).await
        }),
        async_data_source(url),
        tasks("AsyncMysqlFactory", ours, |pool, _, id| async move {
            let mut conn = pool.get().await.unwrap();
            conn.exec_first(SQL, (id,)).await.unwrap().unwrap()
        }),
        sqlx("sqlx, default", true),
        sqlx("sqlx, tuned", false),
    ]
}

fn blocking(url: &str) -> Vec<Contender> {
    let held = [(); SIZE].map(|()| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        (Mutex::new(runtime.block_on(hold(url))), runtime)
    });
    let held_blocking = [(); SIZE].map(|()| {
        let mut conn = mysql::Conn::new(blocking_options(url)).unwrap();
        Mutex::new((conn.prep(SQL).unwrap(), conn))
    });
    let config = PoolConfig::default().max_active(SIZE);
    let ours = Pool::new(MysqlFactory::new(url).unwrap(), config).unwrap();
    let r2d2 = |name, checks| {
        let pool = r2d2_pool(MySqlConnectionManager::new(blocking_options(url)), checks);
        threads(name, move |_, id| {
            pool.get().unwrap().exec_first(SQL, (id,)).unwrap().unwrap()
        })
    };
    vec![
        threads(
            "mysql_async on a private runtime, held",
            move |worker, id| {
                let (held, runtime) = &held[worker];
                runtime.block_on(query_held(&mut held.lock(), id))
            },
        ),
        data_source(url),
        threads("MysqlFactory", move |_, id| {
            ours.get().unwrap().exec_first(SQL, (id,)).unwrap().unwrap()
        }),
        threads("mysql, held", move |worker, id| {
            let (statement, conn) = &mut *held_blocking[worker].lock();
            conn.exec_first(&*statement, (id,)).unwrap().unwrap()
        }),
        r2d2("r2d2, default", true),
        r2d2("r2d2, tuned", false),
    ]
}

struct Held {
    conn: Conn,
    wide: Statement,
    named: Statement,
    long: Vec<Statement>,
}

/// Without copying it.
fn text(row: &Row, at: usize) -> &str {
    match &row[at] {
        Value::Bytes(bytes) => str::from_utf8(bytes).unwrap(),
        _ => panic!("it is text"),
    }
}

impl Bare for Held {
    async fn connect(url: &str) -> Self {
        let mut conn = Conn::from_url(over_tcp(url)).await.unwrap();
        let mut prepare = async |sql: &str| conn.prep(sql).await.unwrap();
        Self {
            wide: prepare(jobs::WIDE).await,
            named: prepare(jobs::NAMED).await,
            long: vec![prepare(&jobs::LONG[0]).await, prepare(&jobs::LONG[1]).await],
            conn,
        }
    }

    async fn run(&mut self, job: Job) -> i64 {
        let (conn, mut sum) = (&mut self.conn, 0);
        match job {
            Job::Read => sum = checksum(conn.exec(jobs::READ, ()).await.unwrap()),
            Job::Stream => {
                let rows = conn.exec_iter(jobs::READ, ()).await.unwrap();
                let add = |row: Row| {
                    sum += weigh(row.get(0).unwrap(), text(&row, 1), row.get(2).unwrap())
                };
                rows.for_each_and_drop(add).await.unwrap();
            }
            // The driver uses MariaDB's bulk command.
            Job::Insert => {
                conn.query_drop("BEGIN").await.unwrap();
                let sets = ITEMS
                    .iter()
                    .map(|(id, name, score)| vec![id.into(), name.into(), score.into()]);
                let sets: Vec<Vec<Value>> = sets.collect();
                conn.exec_batch(jobs::INSERT, sets).await.unwrap();
                conn.query_drop("COMMIT").await.unwrap();
                sum = LARGE;
            }
            Job::Wide => {
                for _ in 0..ROWS {
                    let row: Row = conn.exec_first(&self.wide, (0,)).await.unwrap().unwrap();
                    let pair =
                        |at| row.get::<i64, _>(at).unwrap() + text(&row, at + 1).len() as i64;
                    sum += (0..WIDTH).step_by(2).map(pair).sum::<i64>();
                }
            }
            Job::Named => {
                for (_, name, _) in jobs::named() {
                    let id = conn.exec_first::<i64, _, _>(&self.named, (name,));
                    sum += id.await.unwrap().unwrap();
                }
            }
            Job::Long => {
                for id in 0..ROWS {
                    let n = conn.exec_first::<i64, _, _>(&self.long[id as usize % 2], (id,));
                    sum += n.await.unwrap().unwrap();
                }
            }
        }
        sum
    }
}

//! The contenders on MariaDB.

use parking_lot::Mutex;
use pool_core::{AsyncPool, Pool, PoolConfig};
use pool_jdbc_like::mysql_async::prelude::Queryable as _;
use pool_jdbc_like::mysql_async::{Conn, Statement};
use pool_jdbc_like::{AsyncMysqlFactory, MysqlFactory};
use pool_tests::{Mysql, SqlServer};
use r2d2_mysql::mysql::prelude::Queryable as _;
use r2d2_mysql::{MySqlConnectionManager, mysql};

use crate::measure::*;

const SQL: &str = "SELECT n FROM t WHERE id = ?";

pub fn run() {
    let server = Mysql::start(None);
    let url = &server.url();
    let mut admin = mysql::Conn::new(blocking_options(url)).unwrap();
    admin.query_drop(create_table()).unwrap();
    compare("MariaDB, async", &asynchronous(url));
    compare("MariaDB, blocking", &blocking(url));
}

/// Over TCP like the others: these drivers would switch to the Unix socket.
fn over_tcp(url: &str) -> String {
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
        tasks("ours", ours, |pool, _, id| async move {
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
        threads("ours", move |_, id| {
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

//! What it costs to keep stored code from leaving anything in a session.

use std::sync::Arc;

use pool_core::{AsyncPool, Pool, PoolConfig};
use pool_jdbc_like::mysql_async::Conn;
use pool_jdbc_like::mysql_async::prelude::Queryable;
use pool_jdbc_like::tokio_postgres::{self, NoTls};
use pool_jdbc_like::{
    AsyncDataSource, AsyncMysqlFactory, AsyncPostgresFactory, DataSource, PostgresFactory,
    SessionReset,
};

use crate::measure::*;

/// A policy does not bind the administrator, so the contenders log in as `app`.
const POSTGRES: &str = "
    CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.updated_at := now(); RETURN NEW; END';
    CREATE TABLE doc (id int PRIMARY KEY, n int, owner text DEFAULT 'app', updated_at timestamptz);
    INSERT INTO doc SELECT id, 0 FROM t;
    CREATE TABLE event (id bigserial PRIMARY KEY, n int, updated_at timestamptz);
    CREATE TRIGGER stamp BEFORE UPDATE ON doc FOR EACH ROW EXECUTE FUNCTION stamp();
    CREATE TRIGGER stamp BEFORE INSERT ON event FOR EACH ROW EXECUTE FUNCTION stamp();
    ALTER TABLE doc ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON doc USING (owner = current_user);
    CREATE FUNCTION set_tenant(id int) RETURNS int LANGUAGE plpgsql
        AS $$ BEGIN PERFORM set_config('app.tenant', id::text, false); RETURN 0; END $$;
    CREATE FUNCTION dynamic(id int) RETURNS int LANGUAGE plpgsql
        AS $$ BEGIN IF id < 0 THEN EXECUTE 'SELECT 1'; END IF; RETURN 0; END $$;
    CREATE USER app PASSWORD 'admin-password';
    GRANT ALL ON doc, event, event_id_seq, t TO app";
const MYSQL: &str = "
    CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n;
    CREATE TABLE doc (id INT PRIMARY KEY, n INT, updated_at DATETIME(6));
    INSERT INTO doc SELECT id, 0, NULL FROM t;
    CREATE TABLE event (id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT, updated_at DATETIME(6));
    CREATE TRIGGER stamp BEFORE UPDATE ON doc FOR EACH ROW SET NEW.updated_at = NOW(6);
    CREATE TRIGGER stamp_new BEFORE INSERT ON event FOR EACH ROW SET NEW.updated_at = NOW(6)";

/// Each reads or changes one row.
const ORDINARY: [(&str, &str); 3] = [
    ("read", "SELECT twice(id) FROM doc WHERE id = ?"),
    ("update", "UPDATE doc SET n = n + 1 WHERE id = ?"),
    ("insert", "INSERT INTO event (n) VALUES (?)"),
];

const WIPED: [(&str, &str, SessionReset); 3] = [
    (
        "a function that sets a variable",
        "SELECT n + set_tenant(id) FROM t WHERE id = $1",
        SessionReset::WhenDirty,
    ),
    (
        "a function with dynamic SQL",
        "SELECT n + dynamic(id) FROM t WHERE id = $1",
        SessionReset::WhenDirty,
    ),
    (
        "`SessionReset::Always`",
        "SELECT n FROM t WHERE id = $1",
        SessionReset::Always,
    ),
];

fn furnish(url: &str, schema: &str) {
    let db = DataSource::open(url).unwrap();
    db.get_connection().unwrap().execute_batch(schema).unwrap();
}

fn size() -> PoolConfig {
    PoolConfig::default().max_active(SIZE)
}

/// What the harness expects of a statement that has met one row.
fn answer(rows: usize, id: i32) -> i32 {
    2 * id * rows as i32
}

fn source(url: &str, sql: &'static str) -> Contender {
    let db = AsyncDataSource::new_lazy(config(url)).unwrap();
    tasks("AsyncDataSource", db, move |db, _, id| async move {
        let mut conn = db.get_connection().await.unwrap();
        match sql.starts_with("SELECT") {
            true => conn.query_one(sql, [id]).await.unwrap().get(0).unwrap(),
            false => answer(conn.execute(sql, [id]).await.unwrap() as usize, id),
        }
    })
}

pub fn postgres(admin: &str) {
    furnish(admin, POSTGRES);
    let url = &admin.replacen("admin", "app", 1);
    for (name, sql) in ORDINARY {
        let text: Arc<str> = sql.replace('?', "$1").into();
        let hold = async || {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
            tokio::spawn(connection);
            (client.prepare(&text).await.unwrap(), client)
        };
        let held = [(); SIZE].map(|()| RUNTIME.block_on(hold()));
        let pool = AsyncPool::new_lazy(AsyncPostgresFactory::new(url).unwrap(), size()).unwrap();
        let contenders = [
            tasks(
                "tokio-postgres, held",
                held,
                |held, worker, id| async move {
                    let (statement, client) = &held[worker];
                    answer(
                        client.execute(statement, &[&id]).await.unwrap() as usize,
                        id,
                    )
                },
            ),
            source(url, sql),
            tasks(
                "AsyncPostgresFactory",
                (pool, text),
                |state, _, id| async move {
                    let client = state.0.get().await.unwrap();
                    let statement = client.prepare_cached(&state.1).await.unwrap();
                    answer(
                        client.execute(&statement, &[&id]).await.unwrap() as usize,
                        id,
                    )
                },
            ),
        ];
        compare(&format!("PostgreSQL, ordinary code, {name}"), &contenders);
    }
    for (name, sql, policy) in WIPED {
        let manager = r2d2_postgres::PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
        let r2d2 = r2d2_pool(manager, true);
        let db = DataSource::new(config(url).session_reset(policy)).unwrap();
        let factory = PostgresFactory::new(url).unwrap().session_reset(policy);
        let pool = Pool::new(factory, size()).unwrap();
        let contenders = [
            threads("r2d2, default, which wipes nothing", move |_, id| {
                r2d2.get().unwrap().query_one(sql, &[&id]).unwrap().get(0)
            }),
            threads("DataSource", move |_, id| {
                let row = db.get_connection().unwrap().query_one(sql, [id]);
                row.unwrap().get(0).unwrap()
            }),
            threads("PostgresFactory", move |_, id| {
                pool.get().unwrap().query_cached(sql, &[&id]).unwrap()[0].get(0)
            }),
        ];
        compare(&format!("PostgreSQL, reset because of {name}"), &contenders);
    }
}

pub fn mysql(server: &str, url: &str) {
    furnish(url, MYSQL);
    for (name, sql) in ORDINARY {
        let hold = async || {
            let mut conn = Conn::from_url(crate::mysql::over_tcp(url)).await.unwrap();
            tokio::sync::Mutex::new((conn.prep(sql).await.unwrap(), conn))
        };
        let held = [(); SIZE].map(|()| RUNTIME.block_on(hold()));
        let pool = AsyncPool::new_lazy(AsyncMysqlFactory::new(url).unwrap(), size()).unwrap();
        let contenders = [
            tasks("mysql_async, held", held, |held, worker, id| async move {
                let (statement, conn) = &mut *held[worker].lock().await;
                let rows: Vec<i32> = conn.exec(&*statement, (id,)).await.unwrap();
                answer(rows.len().max(conn.affected_rows() as usize), id)
            }),
            source(url, sql),
            tasks("AsyncMysqlFactory", pool, move |pool, _, id| async move {
                let mut conn = pool.get().await.unwrap();
                let rows: Vec<i32> = conn.exec(sql, (id,)).await.unwrap();
                answer(rows.len().max(conn.affected_rows() as usize), id)
            }),
        ];
        compare(&format!("{server}, ordinary code, {name}"), &contenders);
    }
}

//! `SqliteFactory` against real databases.

use std::error::Error;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use pool_core::{Pool, PoolConfig, PoolError};
use pool_jdbc_like::rusqlite::{self, Connection, ErrorCode};
use pool_jdbc_like::{DataSource, DataSourceConfig, SqliteFactory};
use tempfile::TempDir;

type SqlitePool = Pool<SqliteFactory>;

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    (folder, path)
}

fn pool_with_table(factory: SqliteFactory, size: usize) -> SqlitePool {
    let pool = Pool::new(factory, PoolConfig::default().max_active(size)).unwrap();
    run(&pool, "CREATE TABLE t (n INTEGER)");
    pool
}

fn run(pool: &SqlitePool, sql: &str) {
    pool.get().unwrap().execute_batch(sql).unwrap();
}

fn number(connection: &Connection, sql: &str) -> i64 {
    connection.query_one(sql, [], |row| row.get(0)).unwrap()
}

fn create_error(factory: SqliteFactory) -> PoolError {
    let pool = Pool::new(factory, PoolConfig::default()).unwrap();
    let error = pool.get().unwrap_err();
    assert!(matches!(error, PoolError::Create { .. }), "{error}");
    error
}

#[test]
fn a_transaction_left_open_is_rolled_back_and_the_connection_reused() {
    let (_folder, path) = scratch();
    let pool = pool_with_table(SqliteFactory::new(&path), 1);
    for begin in ["BEGIN", "begin exclusive", "SAVEPOINT s"] {
        run(&pool, &format!("{begin}; INSERT INTO t VALUES (100)"));
        run(&pool, "INSERT INTO t VALUES (1)");
    }
    let outsider = Connection::open(&path).unwrap();
    assert_eq!(number(&outsider, "SELECT sum(n) FROM t"), 3);
    let stats = pool.stats();
    assert_eq!((stats.created, stats.resets), (1, 3));
}

#[test]
fn a_panic_in_a_transaction_commits_nothing_and_frees_the_lock_without_another_borrow() {
    let (_folder, path) = scratch();
    let pool = pool_with_table(SqliteFactory::new(&path), 1);
    let outsider = Connection::open(&path).unwrap();
    let outcome = catch_unwind(|| {
        let connection = pool.get().unwrap();
        let sql = "BEGIN; INSERT INTO t VALUES (100)";
        connection.execute_batch(sql).unwrap();
        panic!("the request fails");
    });
    assert!(outcome.is_err());
    outsider.execute("INSERT INTO t VALUES (1)", []).unwrap();
    assert_eq!(number(&outsider, "SELECT sum(n) FROM t"), 1);
}

#[test]
fn a_connection_with_a_leaked_statement_is_replaced() {
    let (_folder, path) = scratch();
    let pool = pool_with_table(SqliteFactory::new(&path), 1);
    let connection = pool.get().unwrap();
    let sql = "BEGIN; INSERT INTO t VALUES (100), (100)";
    connection.execute_batch(sql).unwrap();
    let mut statement = connection.prepare("SELECT n FROM t").unwrap();
    let mut rows = statement.query([]).unwrap();
    rows.next().unwrap();
    std::mem::forget(rows);
    std::mem::forget(statement);
    drop(connection);

    run(&pool, "INSERT INTO t VALUES (1)");
    assert_eq!(number(&pool.get().unwrap(), "SELECT sum(n) FROM t"), 1);
    assert_eq!(pool.stats().destroyed.broken, 1);
}

#[test]
fn an_in_memory_database_is_shared_outlives_its_connections_and_is_private_to_its_pool() {
    let pool = pool_with_table(SqliteFactory::new(":memory:"), 4);
    run(&pool, "INSERT INTO t VALUES (7)");
    for _ in 0..2 {
        let connections = [(); 4].map(|()| pool.get().unwrap());
        for connection in &connections {
            assert_eq!(number(connection, "SELECT n FROM t"), 7);
        }
        pool.retire_all();
    }
    pool.resize(1).unwrap();
    pool.retire_all();
    assert_eq!(number(&pool.get().unwrap(), "SELECT n FROM t"), 7);

    let other = Pool::new(SqliteFactory::new(":memory:"), PoolConfig::default()).unwrap();
    let tables = "SELECT count(*) FROM sqlite_schema";
    assert_eq!(number(&other.get().unwrap(), tables), 0);
}

#[test]
fn concurrent_read_then_write_transactions_all_commit() {
    let (_folder, path) = scratch();
    for path in [path, ":memory:".into()] {
        let factory = SqliteFactory::new(path).init_sql("PRAGMA synchronous = OFF");
        let pool = pool_with_table(factory, 8);
        run(&pool, "INSERT INTO t VALUES (0)");
        let increment = || {
            let mut connection = pool.get().unwrap();
            let transaction = connection.transaction().unwrap();
            let next = number(&transaction, "SELECT n FROM t") + 1;
            transaction.execute("UPDATE t SET n = ?", [next]).unwrap();
            transaction.commit().unwrap();
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..50).for_each(|_| increment()));
            }
        });
        assert_eq!(number(&pool.get().unwrap(), "SELECT n FROM t"), 400);
    }
}

#[test]
fn sixteen_connections_start_together_on_a_new_file_and_leave_no_log_behind() {
    let config = PoolConfig::default().max_active(16).max_create_tasks(16);
    for _ in 0..100 {
        let (folder, path) = scratch();
        let pool = Pool::new(SqliteFactory::new(path), config.clone().initial_size(16)).unwrap();
        run(&pool, "CREATE TABLE t (n)");
        let connections = [(); 16].map(|()| pool.get().unwrap());
        for connection in connections {
            let in_wal = "SELECT journal_mode = 'wal' FROM pragma_journal_mode";
            assert_eq!(number(&connection, in_wal), 1);
        }
        pool.close_gracefully(Duration::from_secs(60)).unwrap();
        let stats = pool.stats();
        assert_eq!((stats.create_errors, stats.destroyed.total()), (0, 16));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn settings_and_init_sql_apply_to_each_connection() {
    let (_folder, path) = scratch();
    let factory = SqliteFactory::new(path)
        .wal(false)
        .busy_timeout(Duration::MAX)
        .init_sql("PRAGMA cache_size = 11")
        .init_sql("PRAGMA cache_size = 12; PRAGMA recursive_triggers = ON");
    let pool = pool_with_table(factory, 2);
    for connection in [(); 2].map(|()| pool.get().unwrap()) {
        assert_eq!(number(&connection, "PRAGMA cache_size"), 12);
        assert_eq!(number(&connection, "PRAGMA recursive_triggers"), 1);
        assert_eq!(
            number(&connection, "PRAGMA busy_timeout"),
            i64::from(i32::MAX)
        );
        let unchanged = "SELECT journal_mode = 'delete' FROM pragma_journal_mode";
        assert_eq!(number(&connection, unchanged), 1);
    }
}

#[test]
fn a_read_only_uri_opens() {
    let (_folder, path) = scratch();
    drop(pool_with_table(SqliteFactory::new(&path).wal(false), 1));
    let factory = SqliteFactory::new(format!("file:{}?mode=ro", path.display()));
    let pool = Pool::new(factory, PoolConfig::default()).unwrap();
    let mut connection = pool.get().unwrap();
    let transaction = connection.transaction().unwrap();
    assert_eq!(number(&transaction, "SELECT count(*) FROM t"), 0);
}

#[test]
fn a_database_that_cannot_be_opened_fails_at_once_with_the_drivers_error() {
    let (folder, path) = scratch();
    std::fs::write(&path, "this is not a database, whatever its name says").unwrap();
    let missing = folder.path().join("no/such/folder.db");
    for (path, code) in [
        (path, ErrorCode::NotADatabase),
        (missing, ErrorCode::CannotOpen),
    ] {
        let error = create_error(SqliteFactory::new(path));
        let source: &rusqlite::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.sqlite_error_code(), Some(code));
    }
}

#[test]
fn paths_that_would_lose_data_are_refused() {
    for path in ["", "file::memory:", "file:x?mode=memory&cache=shared"] {
        let error = create_error(SqliteFactory::new(path)).to_string();
        assert!(error.contains("temporary database"), "{path}: {error}");
    }
}

#[test]
fn bad_init_sql_is_named() {
    for (sql, words) in [("BEGIN", "transaction open"), ("PRAGMUH", "syntax error")] {
        let error = create_error(SqliteFactory::new(":memory:").init_sql(sql));
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_key_in_the_init_sql_appears_in_no_output() {
    let factory = SqliteFactory::new(":memory:").init_sql("PRAGMA key = 'hunter2' oops");
    assert!(!format!("{factory:?}").contains("hunter2"));
    let error = create_error(factory);
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
}

/// The driver would call the data source's rollback hook after freeing it.
#[test]
fn a_data_source_refuses_init_sql_that_leaves_a_transaction_open() {
    let config = DataSourceConfig::new("sqlite::memory:").init_sql("BEGIN");
    let error = DataSource::new(config).unwrap_err();
    assert!(error.to_string().contains("transaction open"), "{error}");
}

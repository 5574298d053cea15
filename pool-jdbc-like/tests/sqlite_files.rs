//! A database that is deleted or replaced under its pool. A connection of the test's own says what
//! is at the path.

#![cfg(unix)]

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pool_core::{Pool, PoolConfig, PooledObjectFactory};
use pool_jdbc_like::{AsyncDataSource, DataSource, ErrorKind, SqliteFactory};
use rusqlite::{Connection, ErrorCode};
use tempfile::TempDir;

const TABLE: &str = "CREATE TABLE IF NOT EXISTS t (n)";

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    (folder, path)
}

fn factory(path: &Path) -> SqliteFactory {
    SqliteFactory::new(path)
        .init_sql("PRAGMA synchronous = OFF")
        .init_sql(TABLE)
}

/// Two connections, each of which has inserted 1.
fn used_pool(factory: SqliteFactory) -> Pool<SqliteFactory> {
    let pool = Pool::new(factory, PoolConfig::default().max_active(2)).unwrap();
    for connection in [(); 2].map(|()| pool.get().unwrap()) {
        connection.execute("INSERT INTO t VALUES (1)", []).unwrap();
    }
    pool
}

fn sum(connection: &Connection) -> i64 {
    let sum = "SELECT coalesce(sum(n), 0) FROM t";
    connection.query_one(sum, [], |row| row.get(0)).unwrap()
}

fn sum_at(path: &Path) -> i64 {
    let outsider = Connection::open(path).unwrap();
    let verdict: String = outsider.pragma_query_one(None, "integrity_check").unwrap();
    assert_eq!(verdict, "ok");
    sum(&outsider)
}

fn delete(path: &Path, suffixes: &[&str]) {
    for suffix in suffixes {
        fs::remove_file(format!("{}{suffix}", path.display())).unwrap();
    }
}

fn delete_all(path: &Path) {
    delete(path, &["", "-wal", "-shm"]);
}

/// Renames a database whose sum is 100 to this path.
fn restore(path: &Path) {
    let backup = path.with_extension("backup");
    let sql = "CREATE TABLE other (n); CREATE TABLE t (n); INSERT INTO t VALUES (100)";
    Connection::open(&backup)
        .unwrap()
        .execute_batch(sql)
        .unwrap();
    fs::rename(backup, path).unwrap();
}

type Mishap = fn(&Path);

/// Each with the sum that it leaves at the path.
const MISHAPS: [(Mishap, i64); 5] = [
    (delete_all, 0),
    (|path| delete(path, &[""]), 0),
    (|path| delete(path, &["-wal", "-shm"]), 2),
    (|path| delete(path, &["-wal"]), 2),
    (restore, 100),
];

fn assert_lends_what_is_at(path: &Path, pool: &Pool<SqliteFactory>, before: i64) {
    let [one, other] = [(); 2].map(|()| pool.get().unwrap());
    one.execute("INSERT INTO t VALUES (10)", []).unwrap();
    assert_eq!([sum(&one), sum(&other), sum_at(path)], [before + 10; 3]);
    drop((one, other));
    pool.close_gracefully(Duration::from_secs(60)).unwrap();
    assert_eq!(sum_at(path), before + 10);
}

#[test]
fn later_loans_get_the_database_that_is_at_the_path() {
    for (mishap, left) in MISHAPS {
        let (_folder, path) = scratch();
        let pool = used_pool(factory(&path));
        mishap(&path);
        assert_lends_what_is_at(&path, &pool, left);
    }
}

#[test]
fn the_same_holds_without_a_log_and_for_a_uri() {
    let (_folder, path) = scratch();
    let pool = used_pool(factory(&path).wal(false));
    restore(&path);
    assert_lends_what_is_at(&path, &pool, 100);

    let pool = used_pool(factory(
        format!("file:{}?mode=rwc", path.display()).as_ref(),
    ));
    restore(&path);
    assert_lends_what_is_at(&path, &pool, 100);
}

#[test]
fn a_loan_that_is_out_commits_nothing_more() {
    for (mishap, left) in MISHAPS {
        let (_folder, path) = scratch();
        let pool = used_pool(factory(&path));
        let mut loan = pool.get().unwrap();
        let transaction = loan.transaction().unwrap();
        transaction.execute("INSERT INTO t VALUES (5)", []).unwrap();
        mishap(&path);
        transaction.commit().unwrap_err();
        let error = loan.execute("INSERT INTO t VALUES (5)", []).unwrap_err();
        assert!(error.to_string().contains("deleted or replaced"), "{error}");
        drop(loan);
        assert_lends_what_is_at(&path, &pool, left);
    }
}

#[test]
fn an_old_connection_that_closes_late_leaves_the_new_database_alone() {
    for (mishap, left) in [MISHAPS[0], MISHAPS[1], MISHAPS[4]] {
        let (_folder, path) = scratch();
        let factory = factory(&path);
        let old = factory.create().unwrap();
        old.execute("INSERT INTO t VALUES (1)", []).unwrap();
        mishap(&path);
        let new = factory.create().unwrap();
        new.execute("INSERT INTO t VALUES (10)", []).unwrap();
        factory.destroy(old);
        new.execute("INSERT INTO t VALUES (10)", []).unwrap();
        assert_eq!(sum_at(&path), left + 20);
    }
}

#[test]
fn a_new_connection_waits_for_an_old_one_whose_journal_or_index_it_would_share() {
    let cases: [(bool, Mishap, i64); 2] = [
        (false, restore, 100),
        (true, |path| delete(path, &["-wal"]), 1),
    ];
    for (wal, mishap, left) in cases {
        let (_folder, path) = scratch();
        let factory = factory(&path).wal(wal);
        let old = factory.create().unwrap();
        let sql = "INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (5)";
        old.execute_batch(sql).unwrap();
        mishap(&path);
        let error = factory.create().unwrap_err();
        assert_eq!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy));
        assert!(!factory.is_permanent(&error));
        factory.destroy(old);
        assert_eq!(sum(&factory.create().unwrap()), left);
    }
}

#[test]
fn a_database_that_is_renamed_away_keeps_its_last_writes() {
    let (_folder, path) = scratch();
    let pool = used_pool(factory(&path));
    let archive = path.with_extension("old");
    fs::rename(&path, &archive).unwrap();
    assert_lends_what_is_at(&path, &pool, 0);
    assert_eq!(sum_at(&archive), 2);
}

#[test]
fn a_symbolic_link_is_followed_to_its_new_target() {
    let (folder, link) = scratch();
    let [first, second] = ["first.db", "second.db"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink(&first, &link).unwrap();
    let pool = used_pool(factory(&link));
    restore(&second);
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&second, &link).unwrap();
    assert_lends_what_is_at(&second, &pool, 100);
    assert_eq!(sum_at(&first), 2);
}

#[test]
fn a_borrower_may_give_up_the_log() {
    let (_folder, path) = scratch();
    let pool = Pool::new(factory(&path), PoolConfig::default().max_active(1)).unwrap();
    let sql = "PRAGMA journal_mode = DELETE; INSERT INTO t VALUES (1)";
    pool.get().unwrap().execute_batch(sql).unwrap();
    assert_eq!(sum(&pool.get().unwrap()), 1);
}

/// A loan that is out fails, and the next one writes to the restored database.
macro_rules! restore_under {
    ($source:ident $(, $await:tt)?) => {{
        let (_folder, path) = scratch();
        let db = $source::open(&format!("sqlite:{}", path.display()))$(.$await)?.unwrap();
        let insert = "INSERT INTO t VALUES (1)";
        db.get_connection()$(.$await)?.unwrap().execute_batch(TABLE)$(.$await)?.unwrap();
        restore(&path);
        let mut loan = db.get_connection()$(.$await)?.unwrap();
        assert_eq!(loan.execute(insert, ())$(.$await)?.unwrap(), 1);
        assert_eq!(sum_at(&path), 101);

        let mut transaction = loan.transaction()$(.$await)?.unwrap();
        transaction.execute(insert, ())$(.$await)?.unwrap();
        restore(&path);
        let error = transaction.commit()$(.$await)?.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionLost, "{error}");
        let error = loan.execute(insert, ())$(.$await)?.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionLost, "{error}");
        drop(loan);
        db.get_connection()$(.$await)?.unwrap().execute(insert, ())$(.$await)?.unwrap();
        assert_eq!(sum_at(&path), 101);
    }};
}

#[test]
fn both_data_sources_follow_a_restore() {
    restore_under!(DataSource);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    runtime
        .unwrap()
        .block_on(async { restore_under!(AsyncDataSource, await) });
}

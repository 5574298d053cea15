//! What one borrower leaves in a SQLite session does not reach the next.

use std::time::Duration;

use pool_core::{Pool, PoolConfig};
use pool_jdbc_like::rusqlite::Connection;
use pool_jdbc_like::rusqlite::config::DbConfig;
use pool_jdbc_like::{ResetCause, SessionReset, SqliteConnection, SqliteFactory};

fn pool_of_one(factory: SqliteFactory) -> Pool<SqliteFactory> {
    let pool = Pool::new(factory, PoolConfig::default().max_active(1)).unwrap();
    let table = "CREATE TABLE t (n); INSERT INTO t VALUES (7)";
    pool.get().unwrap().execute_batch(table).unwrap();
    pool
}

fn number(connection: &Connection, sql: &str) -> Option<i64> {
    connection.query_one(sql, [], |row| row.get(0)).ok()
}

fn causes(pool: &Pool<SqliteFactory>) -> Vec<(ResetCause, u64)> {
    pool.factory().reset_counts().iter().collect()
}

#[test]
fn pragmas_attachments_and_temporary_objects_are_reset() {
    let folder = tempfile::tempdir().unwrap();
    let temporary = "SELECT count(*) FROM temp.sqlite_schema";
    let attached = "SELECT count(*) FROM other.sqlite_schema";
    let exclusive = "SELECT locking_mode = 'exclusive' FROM pragma_locking_mode";
    let cases = [
        ("pragma FOREIGN_KEYS(0)", "PRAGMA foreign_keys"),
        ("PRAGMA main.cache_size = 5", "PRAGMA cache_size"),
        ("PRAGMA query_only = ON", "PRAGMA query_only"),
        (
            "PRAGMA locking_mode = EXCLUSIVE; UPDATE t SET n = n",
            exclusive,
        ),
        ("ATTACH ':memory:' AS other", attached),
        ("ATTACH ':mem' || 'ory:' AS other", attached),
        ("CREATE TEMP TABLE x (n)", temporary),
        ("CREATE VIEW TEMP.x AS SELECT 1", temporary),
        (
            "CREATE TEMP TRIGGER x INSERT ON t BEGIN SELECT 1; END",
            temporary,
        ),
    ];
    for path in [folder.path().join("test.db"), ":memory:".into()] {
        let pool = pool_of_one(SqliteFactory::new(path).init_sql("PRAGMA cache_size = 9"));
        for (sql, probe) in cases {
            let connection = pool.get().unwrap();
            let clean = number(&connection, probe);
            connection.execute_batch(sql).unwrap();
            assert_ne!(number(&connection, probe), clean, "{sql}");
            drop(connection);
            let connection = pool.get().unwrap();
            assert_eq!(number(&connection, probe), clean, "{sql}");
            assert_eq!(number(&connection, "SELECT n FROM t"), Some(7));
        }
        assert_eq!(pool.stats().resets, cases.len() as u64);
    }
}

#[test]
fn a_cached_statement_dirties_every_loan_that_runs_it() {
    let pool = pool_of_one(SqliteFactory::new(":memory:"));
    for _ in 0..3 {
        let connection = pool.get().unwrap();
        let mut attach = connection.prepare_cached("ATTACH ':memory:' AS a").unwrap();
        attach.execute([]).unwrap();
    }
    drop(pool.get().unwrap());
    assert_eq!(causes(&pool), [(ResetCause::Schema, 3)]);
}

#[test]
fn changes_through_the_drivers_api_are_reset() {
    let pool = pool_of_one(SqliteFactory::new(":memory:"));
    let changes: [fn(&mut SqliteConnection); 3] = [
        |c| c.busy_timeout(Duration::ZERO).unwrap(),
        |c| _ = (c.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)).unwrap(),
        |c| c.commit_hook(Some(|| true)).unwrap(),
    ];
    for change in changes {
        change(&mut pool.get().unwrap());
        let connection = pool.get().unwrap();
        assert_eq!(number(&connection, "PRAGMA busy_timeout"), Some(5000));
        assert_eq!(number(&connection, "PRAGMA foreign_keys"), Some(1));
        connection.execute_batch("UPDATE t SET n = n").unwrap();
    }
}

#[test]
fn ordinary_work_causes_no_reset() {
    let pool = pool_of_one(SqliteFactory::new(":memory:"));
    let mut connection = pool.get().unwrap();
    connection.execute_batch("CREATE INDEX i ON t (n)").unwrap();
    let transaction = connection.transaction().unwrap();
    let work = "INSERT INTO t SELECT DISTINCT n FROM t ORDER BY -n; CREATE TABLE u (n);
        SELECT * FROM json_each('[1]'), json_tree('1'), jsonb_each('1'), pragma_Table_list;
        PRAGMA table_info(t); PRAGMA user_version = 3; PRAGMA cache_size";
    transaction.execute_batch(work).unwrap();
    transaction.commit().unwrap();
    drop(connection);
    assert_eq!(number(&pool.get().unwrap(), "PRAGMA user_version"), Some(3));
    assert_eq!(pool.stats().resets, 0);
}

#[test]
fn the_set_up_holds_again_after_a_reset() {
    let factory = SqliteFactory::new(":memory:")
        .init_sql("CREATE TEMP TABLE x (n)")
        .after_connect(|native| native.execute_batch("INSERT INTO x VALUES (1)"));
    let pool = pool_of_one(factory);
    for _ in 0..2 {
        let connection = pool.get().unwrap();
        assert_eq!(number(&connection, "SELECT sum(n) FROM x"), Some(1));
        connection
            .execute_batch("INSERT INTO x VALUES (2)")
            .unwrap();
    }
}

#[test]
fn always_and_never_override_what_was_seen_but_not_the_rollback() {
    let always = pool_of_one(SqliteFactory::new(":memory:").session_reset(SessionReset::Always));
    let _loan = always.get().unwrap();
    assert_eq!(causes(&always), [(ResetCause::Always, 1)]);

    let never = pool_of_one(SqliteFactory::new(":memory:").session_reset(SessionReset::Never));
    let sql = "PRAGMA cache_size = 5; BEGIN; DELETE FROM t";
    never.get().unwrap().execute_batch(sql).unwrap();
    let connection = never.get().unwrap();
    assert_eq!(number(&connection, "PRAGMA cache_size"), Some(5));
    assert_eq!(number(&connection, "SELECT n FROM t"), Some(7));
}

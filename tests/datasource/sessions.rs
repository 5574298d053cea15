//! What a server's session does to a statement: its zone, its database, its locks and its modes.

use std::thread;

use chrono::{DateTime, NaiveDateTime, Utc};
use pool_tests::{Mysql, SqlServer};

use crate::blocking::harness::*;

fn noon() -> DateTime<Utc> {
    "2024-03-01T12:00:00Z".parse().unwrap()
}

#[test]
#[ignore = "needs a server"]
fn mysql_never_shifts_an_instant_by_the_sessions_zone() {
    let server = Mysql::start(None);
    let borrow = |url: &str| DataSource::open(url).done().get_connection().done();
    borrow(&server.url())
        .execute_batch("SET GLOBAL time_zone = '+08:00'")
        .done();
    let utc = &mut borrow(&server.url());
    let east = &mut borrow(&format!("jdbc:{}?serverTimezone=GMT%2B8", server.url()));
    let (insert, select) = ("INSERT INTO u VALUES (?)", "SELECT x FROM u");
    utc.execute_batch("CREATE TABLE u (x TIMESTAMP)").done();
    let error = east.execute(insert, [noon()]).fails(ErrorKind::Conversion);
    assert!(error.to_string().contains("time zone"), "{error}");
    east.execute_many(insert, [[noon()]])
        .fails(ErrorKind::Conversion);

    utc.execute(insert, [noon()]).done();
    let row = utc.query_one(select, ()).done();
    assert_eq!(row.get::<DateTime<Utc>>(0).done(), noon());
    let row = east.query_one(select, ()).done();
    row.get::<DateTime<Utc>>(0).fails(ErrorKind::Conversion);
    row.get::<time::OffsetDateTime>(0)
        .fails(ErrorKind::Conversion);
    let local: NaiveDateTime = row.get(0).done();
    assert_eq!(local.to_string(), "2024-03-01 20:00:00");
    assert_eq!(east.execute("DELETE FROM u WHERE x = ?", [local]).done(), 1);

    east.execute_batch("SET time_zone = '+00:00'").done();
    east.execute(insert, [noon()]).done();
    assert_eq!(east.query_one(select, ()).done().get(0).ok(), Some(noon()));
    utc.execute("SET time_zone = '-05:00'", ()).done();
    utc.execute(insert, [noon()]).fails(ErrorKind::Conversion);
}

/// The server says nothing when a cached statement's parameter type has only become too narrow.
#[test]
#[ignore = "needs a server"]
fn postgres_loses_nothing_after_a_column_is_widened() {
    let fixture = Fixture::new(Kind::Postgres);
    let db = open_with(fixture.config().init_sql("SET TimeZone = 'Asia/Tokyo'"));
    let conn = &mut db.get_connection().done();
    let digits = "0.123456789012345678901";
    for (old, new, value, expected) in [
        ("real", "float8", params![0.1], "0.1"),
        ("float8", "numeric", params![digits], digits),
        (
            "timestamp",
            "timestamptz",
            params!["2024-03-01 12:00+00"],
            "2024-03-01 21:00:00+09",
        ),
    ] {
        let create = format!("DROP TABLE IF EXISTS u; CREATE TABLE u AS SELECT NULL::{old} AS x");
        let update = format!("UPDATE u SET x = ? -- {old}");
        conn.execute_batch(&create).done();
        conn.execute(&update, value).done();
        conn.execute_batch(&format!("ALTER TABLE u ALTER x TYPE {new}"))
            .done();
        conn.execute(&update, value).done();
        let row = conn.query_one("SELECT x::text FROM u", ()).done();
        assert_eq!(row.get::<&str>(0).done(), expected);
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_keeps_a_statement_whose_parameters_lose_nothing() {
    let fixture = Fixture::new(Kind::Postgres);
    let db = open_with(fixture.config().init_sql("SET TimeZone = 'UTC'"));
    let conn = &mut db.get_connection().done();
    let before = db.statement_cache_stats().misses;
    for _ in 0..3 {
        let sql = "SELECT ?::real, ?::float8, ?::timestamp";
        conn.query_one(sql, params![0.1_f32, 0.1, noon()]).done();
    }
    assert_eq!(db.statement_cache_stats().misses, before + 1);
}

#[test]
#[ignore = "needs a server"]
fn postgres_never_shifts_a_time_by_the_sessions_zone() {
    let fixture = Fixture::new(Kind::Postgres);
    let db = open_with(fixture.config().init_sql("SET TIME ZONE 'Asia/Shanghai'"));
    let conn = &mut db.get_connection().done();
    conn.execute_batch("CREATE TABLE u (a TIMESTAMPTZ, b TIMESTAMP, c TIMESTAMPTZ)")
        .done();
    let (insert, naive) = ("INSERT INTO u VALUES (?, ?, ?)", noon().naive_utc());
    let error = conn.execute(insert, (noon(), noon(), naive));
    let error = error.fails(ErrorKind::Conversion).to_string();
    assert!(
        error.contains("parameter 2") && error.contains("UTC"),
        "{error}"
    );
    conn.execute(insert, (noon(), naive, naive)).done();
    let row = conn.query_one("SELECT * FROM u", ()).done();
    assert_eq!((&row).try_into().ok(), Some((noon(), noon())));
    // It went in as the time in Shanghai, and would come back as the time in UTC.
    row.get::<NaiveDateTime>("c").fails(ErrorKind::Conversion);
}

#[test]
#[ignore = "needs a server"]
fn mysql_cached_statements_follow_the_current_database() {
    let fixture = Fixture::new(Kind::Mysql);
    let db = open(&fixture);
    let mut conn = db.get_connection().done();
    conn.execute_many(INSERT, [[1], [2]]).done();
    assert_eq!(ids(&mut conn), [1, 2]);
    for tenant in [10, 20] {
        let script = format!(
            "CREATE DATABASE tenant_{tenant}; USE tenant_{tenant}; CREATE TABLE t (id INT)"
        );
        conn.execute_batch(&script).done();
        conn.execute(INSERT, [tenant]).done();
        assert_eq!(ids(&mut conn), [tenant]);
    }
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), [1, 2]);
}

#[test]
#[ignore = "needs a server"]
fn postgres_copy_from_stdin_is_refused_instead_of_hanging() {
    let conn = &mut connect(&Fixture::new(Kind::Postgres));
    let mut transaction = conn.transaction().done();
    transaction
        .execute_batch("SELECT 1; copy t from stdin")
        .fails(ErrorKind::Misuse);
    transaction
        .execute("COPY t FROM STDIN", ())
        .fails(ErrorKind::Misuse);
    transaction.execute(INSERT, [1]).done();
    transaction.commit().done();
}

/// Each takes one row, and then wants the other's inside a savepoint.
fn deadlock_in_a_savepoint(kind: Kind) -> Vec<i64> {
    let fixture = Fixture::new(kind);
    let db = open_with(fixture.config().pool(pool_of(2)));
    db.get_connection()
        .done()
        .execute_many(INSERT, [[0], [1]])
        .done();
    let both_have_one = std::sync::Barrier::new(2);
    let work = |own: i64| {
        let lock = "UPDATE t SET name = 'x' WHERE id = ?";
        let mut conn = db.get_connection().done();
        let mut transaction = conn.transaction().done();
        transaction.execute(lock, [own]).done();
        both_have_one.wait();
        let Err(error) = transaction.transaction().done().execute(lock, [1 - own]) else {
            return;
        };
        assert_eq!(error.kind(), ErrorKind::TransactionConflict);
        let ended = transaction.execute(INSERT, [9]).and(transaction.commit());
        let expected = (kind == Kind::Mysql).then_some(ErrorKind::TransactionAborted);
        assert_eq!(ended.err().map(|error| error.kind()), expected);
    };
    thread::scope(|scope| [0, 1].map(|own| drop(scope.spawn(move || work(own)))));
    ids(&mut db.get_connection().done())
}

#[test]
#[ignore = "needs a server"]
fn a_deadlock_ends_the_savepoint_on_postgres_and_the_transaction_on_mysql() {
    assert_eq!(deadlock_in_a_savepoint(Kind::Postgres), [0, 1, 9]);
    assert_eq!(deadlock_in_a_savepoint(Kind::Mysql), [0, 1]);
}

#[test]
fn sqlite_in_memory_outlives_all_of_its_connections() {
    let db = open_with(DataSourceConfig::new("sqlite::memory:"));
    db.get_connection().done().execute(INSERT, [1]).done();
    db.retire_all();
    db.get_connection().done().discard();
    db.get_connection()
        .done()
        .execute_batch("PRAGMA cache_size = 1")
        .done();
    assert_eq!(ids(&mut db.get_connection().done()), [1]);
}

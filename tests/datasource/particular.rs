//! What only one database has.

use std::thread;
use std::time::Duration;

use pool_core::BoxError;
use pool_jdbc_like::{AsyncNative, Date, FromValue, Native, Time, ToValue, Value};

use crate::blocking::harness::*;

#[test]
fn sqlite_in_memory_is_one_database_and_forgets_the_last_insert() {
    let db = open_with(DataSourceConfig::new("sqlite::memory:").pool(pool_of(1)));
    let mut conn = db.get_connection().done();
    conn.execute(INSERT, [7]).done();
    assert_eq!(number(&mut conn, "SELECT last_insert_rowid()"), 1);
    drop(conn);
    assert_eq!(
        number(
            &mut db.get_connection().done(),
            "SELECT last_insert_rowid()"
        ),
        0
    );
    db.retire_all();
    assert_eq!(ids(&mut db.get_connection().done()), [7]);
}

#[test]
fn sqlite_is_cleaned_even_with_the_settings_for_a_pooler() {
    let config = DataSourceConfig::new("sqlite::memory:").transaction_pooler(true);
    let db = open_with(config.pool(pool_of(1)));
    let create = "CREATE TEMP TABLE left_behind (n)";
    db.get_connection().done().execute_batch(create).done();
    let count = "SELECT count(*) FROM temp.sqlite_schema";
    assert_eq!(number(&mut db.get_connection().done(), count), 0);
}

#[test]
fn sqlite_rows_in_an_attached_memory_database_do_not_carry_over() {
    let attach = "ATTACH ':memory:' AS m; CREATE TABLE m.scratch (n)";
    let config = DataSourceConfig::new("sqlite::memory:").init_sql(attach);
    let db = open_with(config.pool(pool_of(1)));
    for _ in 0..3 {
        let conn = &mut db.get_connection().done();
        conn.execute("INSERT INTO scratch VALUES (1)", ()).done();
        assert_eq!(number(conn, "SELECT count(*) FROM scratch"), 1);
    }
}

#[test]
#[ignore = "needs a server"]
fn mysql_refuses_a_bound_time_as_it_does_the_literal() {
    let mut conn = connect(&Fixture::new(Kind::Mysql));
    conn.execute_batch("CREATE TABLE u (at DATETIME(6), t TIME)")
        .done();
    let time = |hour, minute, second| Time {
        hour,
        minute,
        second,
        nanosecond: 0,
    };
    let on = |month, day, time| {
        Value::Timestamp(
            Date {
                year: 2016,
                month,
                day,
            },
            time,
        )
    };
    for (column, value, literal) in [
        ("at", on(12, 31, time(23, 59, 60)), "2016-12-31 23:59:60"),
        ("at", on(12, 31, time(24, 0, 0)), "2016-12-31 24:00:00"),
        ("at", on(2, 30, time(1, 0, 0)), "2016-02-30 01:00:00"),
        ("t", Value::Time(time(23, 59, 60)), "23:59:60"),
    ] {
        let insert = |value: &str| format!("INSERT INTO u ({column}) VALUES ({value})");
        conn.execute(&insert(&format!("'{literal}'")), ())
            .fails(ErrorKind::Database);
        conn.execute(&insert("?"), [value])
            .fails(ErrorKind::Conversion);
    }
    conn.execute(
        "INSERT INTO u (t) VALUES (?)",
        [Value::Time(time(24, 0, 0))],
    )
    .done();
    assert_eq!(number(&mut conn, "SELECT hour(t) FROM u"), 24);

    let zero = "SET sql_mode = ''; UPDATE u SET at = '0000-00-00'";
    conn.execute_batch(zero).done();
    let row = conn.query_one("SELECT at FROM u", ()).done();
    let copy = [row.get::<Value<'_>>(0).unwrap()];
    conn.execute("INSERT INTO u (at) VALUES (?)", copy).done();
    assert_eq!(
        number(&mut conn, "SELECT count(*) FROM u WHERE year(at) = 0"),
        2
    );
}

/// Together they hold the lock for far longer than any one of them may wait.
#[test]
fn sqlite_writers_are_not_starved_by_a_busy_one() {
    let fixture = Fixture::new(Kind::Sqlite);
    let config = fixture.config().init_sql("PRAGMA synchronous = OFF");
    let db = open_with(
        config
            .pool(pool_of(3).initial_size(3))
            .busy_timeout(Duration::from_secs(1)),
    );
    let write = |writer: i64| {
        let mut conn = db.get_connection().done();
        for n in 0..60 {
            let mut transaction = conn.transaction().done();
            transaction.execute(INSERT, [3 * n + writer]).done();
            thread::sleep(Duration::from_millis(10));
            transaction.commit().done();
        }
    };
    thread::scope(|scope| (0..3).for_each(|writer| drop(scope.spawn(move || write(writer)))));
    assert_eq!(ids(&mut db.get_connection().done()).len(), 180);
}

#[test]
fn sqlite_writer_that_waits_too_long_times_out_and_leaves_the_queue() {
    let fixture = Fixture::new(Kind::Sqlite);
    let config = fixture.config().busy_timeout(Duration::from_millis(20));
    let db = open_with(config.pool(pool_of(2)));
    let (mut one, mut other) = (db.get_connection().done(), db.get_connection().done());
    let transaction = one.transaction().done();
    other.execute(INSERT, [1]).fails(ErrorKind::Timeout);
    other.transaction().fails(ErrorKind::Timeout);
    transaction.commit().done();
    other.execute(INSERT, [2]).done();
    std::mem::forget(other.transaction().done());
    other.discard();
    pool_tests::wait_until("it is closed", || db.stats().destroyed.total() == 1);
    one.execute(INSERT, [3]).done();
    assert_eq!(ids(&mut one), [2, 3]);
}

#[test]
fn sqlite_read_only_source_can_begin_a_transaction() {
    let fixture = Fixture::new(Kind::Sqlite);
    connect(&fixture).execute(INSERT, [1]).done();
    let db = DataSource::new(fixture.config().read_only(true)).done();
    let mut conn = db.get_connection().done();
    let mut transaction = conn.transaction().done();
    assert_eq!(ids(&mut transaction), [1]);
    transaction.execute(INSERT, [2]).fails(ErrorKind::ReadOnly);
}

#[test]
fn sqlite_native_connection_is_reached_in_both_flavours() {
    let fixture = Fixture::new(Kind::Sqlite);
    let mut conn = connect(&fixture);
    let Native::Sqlite(native) = conn.native().done() else {
        panic!("it is SQLite");
    };
    native.execute(INSERT, [1]).unwrap();

    let changed = crate::RUNTIME.block_on(async {
        let db = pool_jdbc_like::AsyncDataSource::new(fixture.config()).await?;
        let mut conn = db.get_connection().await?;
        conn.transaction().await?.execute(INSERT, [2]).await?;
        let AsyncNative::Sqlite(native) = conn.native().await? else {
            panic!("it is SQLite");
        };
        Ok::<_, BoxError>(native.call(|it| it.execute("DELETE FROM t", [])).await?)
    });
    assert_eq!(changed.unwrap(), 1);
    assert_eq!(ids(&mut conn), NONE);
}

#[test]
#[ignore = "needs a server"]
fn postgres_question_marks_can_be_operators() {
    let conn = &mut connect(&Fixture::new(Kind::Postgres));
    for (sql, params) in [
        (r#"SELECT '{"a":1}'::jsonb ? 'a'"#, params![]),
        (r#"SELECT '{"a":1}'::jsonb ? $1"#, params!["a"]),
        (r#"SELECT ?::jsonb ?? ?"#, params![r#"{"a":1}"#, "a"]),
        ("SELECT $q$?$q$ = ? AND E'\\'?' = ?", params!["?", "'?"]),
    ] {
        let statement = conn.prepare(sql).done();
        assert!(
            conn.query_one(&statement, params)
                .done()
                .get::<bool>(0)
                .unwrap(),
            "{sql}"
        );
    }
}

/// A type that the library knows nothing about.
#[derive(Debug, PartialEq)]
struct Mac([u8; 6]);

impl ToValue for Mac {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        Ok(Value::Encoded(self.0[..].into()))
    }
}

impl FromValue<'_> for Mac {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        match value {
            Value::Encoded(bytes) => Ok(Self(bytes[..].try_into()?)),
            _ => Err("it is not a MAC address".into()),
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_other_types_pass_as_text_or_encoded() {
    for kind in [Kind::Postgres, Kind::PgBouncer] {
        let conn = &mut connect(&Fixture::new(kind));
        conn.execute_batch(
            "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN small AS smallint;
             CREATE TABLE v (m mood, s small, a macaddr, list int[], d date, n numeric)",
        )
        .done();
        let mac = Mac([8, 0, 0x2b, 1, 2, 3]);
        let values = params!["calm", 7, mac, "{1,2}", "infinity", "NaN"];
        conn.execute("INSERT INTO v VALUES (?, ?, ?, ?, ?, ?)", values)
            .done();
        let row = conn
            .query_one("SELECT m, s, a, list::text, d, n FROM v", ())
            .done();
        let read = <(&str, i64, Mac, &str, &str, String)>::try_from(&row).unwrap();
        assert_eq!(read, ("calm", 7, mac, "{1,2}", "infinity", "NaN".into()));
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_native_state_is_cleaned_on_return() {
    let db = open(&Fixture::new(Kind::Postgres));
    let mut conn = db.get_connection().done();
    ids(&mut conn);
    let Native::Postgres(native) = conn.native().done() else {
        panic!("it is PostgreSQL");
    };
    native.batch_execute("DEALLOCATE ALL").unwrap();
    assert_eq!(ids(&mut conn), NONE);
    conn.execute_batch("SET search_path = nowhere").done();
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), NONE);
}

#[test]
#[ignore = "needs a server"]
fn pgbouncer_serves_ten_clients_on_two_sessions_without_named_statements() {
    let fixture = Fixture::new(Kind::PgBouncer);
    let db = open_with(fixture.config().pool(pool_of(10).test_on_borrow(true)));
    let create = "CREATE TYPE mood AS ENUM ('calm')";
    db.get_connection().done().execute_batch(create).done();
    let client = |client: i64| {
        for n in 0..30 {
            let mut conn = db.get_connection().done();
            conn.execute(INSERT, [10 * n + client]).done();
            let sql = "SELECT id, 'calm'::mood, (SELECT count(*) FROM pg_prepared_statements) \
                       FROM t WHERE id = ?";
            let row = conn.query_one(sql, [10 * n + client]).done();
            let read = <(i64, &str, i64)>::try_from(&row).unwrap();
            assert_eq!(read, (10 * n + client, "calm", 0));
        }
    };
    thread::scope(|scope| (0..10).for_each(|n| drop(scope.spawn(move || client(n)))));
    assert_eq!((db.stats().resets, db.stats().destroyed.total()), (0, 0));
}

/// Shows that the pooler of these tests is one that needs the mode.
#[test]
#[ignore = "needs a server"]
fn pgbouncer_loses_named_statements_without_the_mode() {
    let fixture = Fixture::new(Kind::PgBouncer);
    let db = open_with(fixture.config().transaction_pooler(false).pool(pool_of(2)));
    let (mut one, mut other) = (db.get_connection().done(), db.get_connection().done());
    ids(&mut one);
    let _on_the_only_session = other.transaction().done();
    let mut on_a_new_session = one.transaction().done();
    let outcome = on_a_new_session.query("SELECT id FROM t ORDER BY id", ());
    assert_eq!(outcome.unwrap_err().sql_state(), Some("26000"));
}

#[test]
#[ignore = "needs a server"]
fn pgbouncer_mode_refuses_session_state() {
    let fixture = Fixture::new(Kind::PgBouncer);
    DataSource::new(fixture.config().init_sql("SET work_mem = '8MB'")).fails(ErrorKind::Config);
    let conn = &mut connect(&fixture);
    conn.execute_batch("SELECT 1; SET search_path = a")
        .fails(ErrorKind::Refused);
    conn.query("SELECT pg_advisory_lock(?)", [1])
        .fails(ErrorKind::Refused);
    let mut transaction = conn.transaction().done();
    transaction
        .execute_batch("SET LOCAL work_mem = '8MB'")
        .done();
    transaction
        .query("SELECT set_config('app.tenant', ?, true)", ["a"])
        .done();
    transaction.commit().done();
}

#[test]
#[ignore = "needs a server"]
fn mysql_own_types_are_read_without_loss() {
    let conn = &mut connect(&Fixture::new(Kind::Mysql));
    conn.execute_batch(
        "CREATE TABLE v (b BIT(12), y YEAR, e ENUM('calm'), span TIME, u BINARY(16));
         INSERT INTO v VALUES (b'100000000001', 2024, 'calm', '-50:01:02', REPEAT(x'ff', 16))",
    )
    .done();
    let row = conn.query_one("SELECT * FROM v", ()).done();
    let read = <(u16, u16, &str, String, uuid::Uuid)>::try_from(&row).unwrap();
    assert_eq!(
        read,
        (2049, 2024, "calm", "-50:01:02".into(), uuid::Uuid::max())
    );
    row.get::<chrono::NaiveTime>("span")
        .fails(ErrorKind::Conversion);
}

#[test]
#[ignore = "needs a server"]
fn mysql_native_statements_do_not_break_cached_ones() {
    let db = open_with(Fixture::new(Kind::Mysql).config().statement_cache_size(2));
    let conn = &mut db.get_connection().done();
    conn.execute(INSERT, [1]).done();
    let Native::Mysql(native) = conn.native().done() else {
        panic!("it is MySQL");
    };
    (0..3).for_each(|n| native.exec_drop(format!("SELECT {n}"), ()).unwrap());
    conn.execute(INSERT, [2]).done();
    assert_eq!(ids(conn), [1, 2]);
}

#[test]
#[ignore = "needs a server"]
fn mysql_tells_a_missing_trigger_from_an_idle_timeout() {
    let fixture = Fixture::new(Kind::Mysql);
    let (conn, other) = (
        &mut connect(&fixture),
        DataSource::new(fixture.config()).done(),
    );
    let trigger = "CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW FOLLOWS absent SET NEW.id = 1";
    conn.execute_batch(trigger).fails(ErrorKind::Database);

    let id = number(conn, "SELECT connection_id()");
    conn.execute_batch("SET wait_timeout = 1").done();
    pool_tests::wait_until("it is closed", || {
        let sessions = other
            .get_connection()
            .done()
            .query("SHOW PROCESSLIST", ())
            .done();
        sessions
            .iter()
            .all(|row| row.get::<i64>("Id").unwrap() != id)
    });
    conn.execute_batch("DO 0").fails(ErrorKind::ConnectionLost);
}

#[test]
#[ignore = "needs a server"]
fn mysql_takes_many_sets_in_few_round_trips() {
    let (proxy, config) = Fixture::new(Kind::Mysql).proxied().unwrap();
    let conn = &mut open_with(config).get_connection().done();
    let before = proxy.round_trips();
    assert_eq!(
        conn.execute_many(INSERT, (0..10_000).map(|id| [id])).done(),
        10_000
    );
    assert!(proxy.round_trips() - before < 100);
}

#[test]
fn reset_counts_serialize_by_cause() {
    use pool_jdbc_like::{DataSource, DataSourceConfig, PoolConfig};

    let config = DataSourceConfig::new("sqlite::memory:").pool(PoolConfig::default().max_active(1));
    let db = DataSource::new(config).unwrap();
    db.get_connection().unwrap().execute_batch("BEGIN").unwrap();
    let _once_reset = db.get_connection().unwrap();
    let counts = serde_json::to_string(&db.reset_counts()).unwrap();
    assert_eq!(counts, r#"{"transaction":1}"#);
}

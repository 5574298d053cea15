//! A data source and the driver take turns on one PostgreSQL socket.

use std::error::Error as _;
use std::time::Duration;

use futures_util::FutureExt;
use pool_jdbc_like::{AsyncNative, tokio_postgres};
use pool_tests::PATIENCE;
use tokio::time::timeout;

use crate::RUNTIME;
use crate::asynchronous::harness::*;

#[test]
#[ignore = "needs a server"]
fn postgres_errors_have_the_drivers_own_as_their_source() {
    let conn = &mut connect(&Fixture::new(Kind::Postgres));
    conn.execute(INSERT, [1]).done();
    let error = conn.execute(INSERT, [1]).fails(ErrorKind::UniqueViolation);
    let source: &tokio_postgres::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(source.as_db_error().unwrap().constraint(), Some("t_pkey"));
}

#[test]
#[ignore = "needs a server"]
fn postgres_notifications_arrive_during_and_between_statements() {
    let db = open_with(Fixture::new(Kind::Postgres).config().pool(pool_of(2)));
    let (mut conn, mut other) = (db.get_connection().done(), db.get_connection().done());
    let AsyncNative::Postgres(native) = conn.native().done() else {
        panic!("it is PostgreSQL");
    };
    let mut notifications = native.notifications();
    let notify = "SELECT pg_notify('news', ?)";
    conn.execute("LISTEN news", ()).done();
    conn.execute(notify, ["during"]).done();
    drop(conn.query_stream(notify, ["in a dropped reply"]).done());
    assert_eq!(ids(&mut conn), NONE);
    other.execute(notify, ["between"]).done();
    for expected in ["during", "in a dropped reply", "between"] {
        let next = RUNTIME.block_on(async { timeout(PATIENCE, notifications.recv()).await });
        assert_eq!(next.unwrap().unwrap().payload(), expected);
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_cancelled_prepares_leave_no_statements_on_the_server() {
    let _runtime = RUNTIME.enter();
    let config = Fixture::new(Kind::Postgres).config();
    let conn = &mut open_with(config.statement_cache_size(2))
        .get_connection()
        .done();
    for n in 0..300 {
        conn.query(&format!("SELECT {n} FROM t"), ()).now_or_never();
        assert_eq!(ids(conn), NONE);
    }
    let count = number(conn, "SELECT count(*) FROM pg_prepared_statements");
    assert!(count <= 3, "{count}");
}

/// Neither fits the socket's buffers, so the server answers while it is still being sent to.
#[test]
#[ignore = "needs a server"]
fn postgres_large_requests_and_replies_do_not_wait_for_each_other() {
    let _runtime = RUNTIME.enter();
    let config = Fixture::new(Kind::Postgres).config();
    let conn = &mut open_with(config.query_timeout(Duration::from_secs(60)))
        .get_connection()
        .done();
    let echo = "SELECT repeat(?, 40)";
    assert_eq!(
        conn.execute_many(echo, vec![["x".repeat(500)]; 2000])
            .done(),
        2000
    );

    let large = "é".repeat(4 << 20);
    for _ in 0..2 {
        let row = conn.query_one("SELECT ?", [&large]).done();
        assert!(row.get::<&str>(0).unwrap() == large);
        // The driver's task sends the rest of this one, and discards the reply.
        assert!(conn.query("SELECT ?", [&large]).now_or_never().is_none());
        conn.execute_batch("SELECT 1").done();
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_a_stale_statement_says_so_and_needs_no_right_to_read() {
    let fixture = Fixture::new(Kind::Postgres);
    let other = &mut connect(&fixture);
    let role = format!("{}_writer", fixture.name);
    other
        .execute_batch(&format!("CREATE ROLE {role}; GRANT INSERT ON t TO {role}"))
        .done();
    let db = DataSource::new(fixture.config().init_sql(format!("SET ROLE {role}"))).done();
    let conn = &mut db.get_connection().done();
    let mut insert = |id| {
        let mut transaction = conn.transaction().done();
        transaction.execute(INSERT, [id]).outcome()?;
        transaction.commit().outcome()
    };
    insert("01").unwrap();
    other
        .execute_batch("ALTER TABLE t ADD unrelated INT; ANALYZE t")
        .done();
    insert("02").unwrap();
    other
        .execute_batch("ALTER TABLE t ALTER id TYPE text")
        .done();
    let error = insert("03").unwrap_err();
    assert_eq!(error.sql_state(), Some("0A000"));
    assert!(error.to_string().contains("schema has changed"), "{error}");
    insert("03").unwrap();
    assert_eq!(
        number(other, "SELECT count(*) FROM t WHERE id IN ('1', '2', '03')"),
        3
    );
}

#[test]
#[ignore = "needs a server"]
fn postgres_an_error_about_another_connection_or_the_request_keeps_this_one() {
    let db = open(&Fixture::new(Kind::Postgres));
    let mut conn = db.get_connection().done();
    let foreign = "DO $$ BEGIN RAISE 'as from postgres_fdw' USING ERRCODE = '08001'; END $$";
    conn.execute(foreign, ()).fails(ErrorKind::Database);
    let list = format!("SELECT 1 WHERE 1 IN (?{})", ", ?".repeat(65_535));
    conn.query(&list, vec![1; 65_536]).fails(ErrorKind::Misuse);
    conn.execute_batch("COPY t FROM STDOUT")
        .fails(ErrorKind::Misuse);
    conn.query("COPY t TO STDOUT", ()).fails(ErrorKind::Misuse);
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), NONE);
    assert_eq!(db.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn postgres_says_why_it_closed_an_idle_connection() {
    let fixture = Fixture::new(Kind::Postgres);
    let other = &mut connect(&fixture);
    for is_script in [false, true] {
        let mut conn = DataSource::new(fixture.config())
            .done()
            .get_connection()
            .done();
        let pid = number(&mut conn, "SELECT pg_backend_pid()");
        conn.execute_batch("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 1")
            .done();
        let sessions = format!("SELECT count(*) FROM pg_stat_activity WHERE pid = {pid}");
        pool_tests::wait_until("it is closed", || number(other, &sessions) == 0);
        let error = match is_script {
            true => conn
                .execute_batch("SELECT 1")
                .fails(ErrorKind::ConnectionLost),
            false => conn.query("SELECT 1", ()).fails(ErrorKind::ConnectionLost),
        };
        assert_eq!(error.sql_state(), Some("25P03"), "{error}");
    }
}

/// The server refuses a float there, so the statement takes a second attempt.
#[test]
#[ignore = "needs a server"]
fn postgres_a_prepare_that_is_dropped_between_its_attempts_leaves_the_transaction_whole() {
    let _runtime = RUNTIME.enter();
    let conn = &mut connect(&Fixture::new(Kind::Postgres));
    for id in 0..20 {
        let mut transaction = conn.transaction().done();
        transaction
            .query(&format!("SELECT round(?, {id})"), [1.5])
            .now_or_never();
        transaction.execute(INSERT, [id]).done();
        transaction.commit().done();
    }
    assert_eq!(ids(conn).len(), 20);
}

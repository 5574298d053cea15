//! Errors that a program can match on.

use std::error::Error as _;
use std::time::Duration;

use pool_jdbc_like::{mysql_async, rusqlite, tokio_postgres};

use super::harness::*;

cases!(
    each_constraint_has_its_kind,
    the_drivers_error_is_the_source,
    a_slow_statement_times_out,
    a_lost_connection_is_reported_and_replaced,
);

fn each_constraint_has_its_kind(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch(
        "CREATE TABLE child (parent BIGINT NOT NULL, n INT UNIQUE, CHECK (n > 0), \
             FOREIGN KEY (parent) REFERENCES t (id) ON DELETE RESTRICT);
         INSERT INTO t (id) VALUES (1); INSERT INTO child VALUES (1, 1)",
    )
    .done();
    for (sql, kind) in [
        ("INSERT INTO t (id) VALUES (1)", ErrorKind::UniqueViolation),
        ("INSERT INTO child VALUES (1, 1)", ErrorKind::UniqueViolation),
        ("INSERT INTO child VALUES (9, 2)", ErrorKind::ForeignKeyViolation),
        ("DELETE FROM t", ErrorKind::ForeignKeyViolation),
        ("INSERT INTO child VALUES (NULL, 2)", ErrorKind::NotNullViolation),
        ("INSERT INTO child (n) VALUES (2)", ErrorKind::NotNullViolation),
        ("INSERT INTO child VALUES (1, 0)", ErrorKind::CheckViolation),
        ("SELECT * FROM nowhere", ErrorKind::Database),
    ] {
        conn.execute(sql, ()).fails(kind);
        conn.query(sql, ()).fails(kind);
        conn.execute_batch(sql).fails(kind);
    }
}

fn the_drivers_error_is_the_source(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let error = conn.execute_many(INSERT, [[1], [1]]).fails(ErrorKind::UniqueViolation);
    assert_eq!(error.sql_state(), fixture.pick(None, Some("23505"), Some("23000")));
    let source = error.source().unwrap();
    assert!(fixture.pick(
        source.is::<rusqlite::Error>(),
        source.is::<tokio_postgres::Error>(),
        source.is::<mysql_async::Error>(),
    ));
    let error = conn.query("SELECT nothing_here, 'marker' FROM t", ()).fails(ErrorKind::Database);
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("nothing_here") && !shown.contains("marker"), "{shown}");
}

fn a_slow_statement_times_out(fixture: &Fixture) {
    let admin = open(fixture);
    let config = fixture.config().query_timeout(Duration::from_millis(500));
    let db = source(config).unwrap();
    db.get_connection().done().query(fixture.endless(), ()).fails(ErrorKind::Timeout);
    db.get_connection().done().execute_batch(fixture.endless()).fails(ErrorKind::Timeout);
    admin.get_connection().done().execute(INSERT, [1]).done();
    assert_eq!(ids(&mut db.get_connection().done()), [1]);
}

fn a_lost_connection_is_reported_and_replaced(fixture: &Fixture) {
    let Some((proxy, config)) = fixture.proxied() else {
        // SQLite has no connection to lose, but its borrower can give one up.
        let db = open(fixture);
        db.get_connection().done().discard();
        assert_eq!(ids(&mut db.get_connection().done()), NONE);
        return assert_eq!(db.stats().created, 2);
    };
    let db = open_with(config);
    let mut conn = db.get_connection().done();
    conn.execute(INSERT, [0]).done();
    let increment = "UPDATE t SET id = id + 1";
    conn.execute(increment, ()).done();
    proxy.cut_at_next_reply();
    conn.execute(increment, ()).fails(ErrorKind::ConnectionLost);
    conn.execute(increment, ()).fails(ErrorKind::ConnectionLost);
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), [2]);
}

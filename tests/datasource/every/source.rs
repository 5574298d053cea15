//! Opening, watching and closing a data source.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::TryFutureExt;
use pool_core::{BoxError, PoolError};
use pool_jdbc_like::mysql_async::prelude::Queryable;
use pool_jdbc_like::{Execution, Filter, mysql_async, rusqlite, tokio_postgres};

use super::harness::*;

cases!(
    a_wrong_address_shows_on_open_unless_lazy,
    exhaustion_is_told_apart_and_names_the_holder,
    closing_waits_for_loans,
    after_connect_holds_on_new_and_reset_connections,
    after_connect_may_await_fail_once_and_make_a_temporary_table,
    what_a_borrower_leaves_does_not_reach_the_next,
    read_only_outlasts_transactions,
    statistics_and_filters_see_each_statement,
);

fn a_wrong_address_shows_on_open_unless_lazy(fixture: &Fixture) {
    let (folder, nobody) = (tempfile::tempdir().unwrap(), pool_tests::Server::new());
    let mut urls = vec![match fixture.kind {
        Kind::Sqlite => format!("{}:{}/no/such/folder.db", fixture.scheme, folder.path().display()),
        _ => fixture.url_at(nobody.port()),
    }];
    let proxy = fixture.proxied().filter(|_| fixture.kind != Kind::PgBouncer);
    if let Some((proxy, _)) = &proxy {
        urls.push(fixture.url_at(proxy.port()).replace("admin-password", "wrong-password"));
    }
    for url in urls {
        let error = source(DataSourceConfig::new(&url)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(!format!("{error} {error:?}").contains("-password"), "{error}");
        assert!(error.source().unwrap().is::<PoolError>());
        let message = error.to_string();
        let (_, reason) = message.rsplit_once(": ").unwrap();
        let report = format!("{:?}", anyhow::Error::from(error));
        let causes = report.strip_prefix(&message).unwrap();
        assert!(!causes.contains(reason), "{report}");
        let config = DataSourceConfig::new(url).pool(pool_of(1).fail_fast(true));
        let lazy = source(config.lazy_start(true)).unwrap();
        lazy.get_connection().fails(ErrorKind::Unavailable);
    }
    DataSource::open("oracle://db").fails(ErrorKind::Config);
}

fn exhaustion_is_told_apart_and_names_the_holder(fixture: &Fixture) {
    let db = source(fixture.config()).unwrap();
    assert_eq!(db.stats().idle, 1);
    let (_held, line) = (db.get_connection().done(), line!());
    let error = db.get_connection_timeout(Duration::ZERO).fails(ErrorKind::PoolExhausted);
    assert!(error.to_string().contains(&format!("source.rs:{line}")), "{error}");
    db.resize(2).unwrap();
    drop(db.get_connection().done());
    assert_eq!((db.loans().len(), db.idle_connections().len()), (1, 1));
}

fn closing_waits_for_loans(fixture: &Fixture) {
    let db = open(fixture);
    let mut conn = db.get_connection().done();
    db.close_gracefully(Duration::ZERO).fails(ErrorKind::Closed);
    db.get_connection().fails(ErrorKind::Closed);
    conn.execute(INSERT, [1]).done();
    drop(conn);
    db.close_gracefully(pool_tests::PATIENCE).done();
    assert_eq!(db.stats().destroyed.total(), db.stats().created);
}

/// An `after_connect` that uses tokio's timer, fails this many times, and then runs the SQL.
fn with_callback(fixture: &Fixture, sql: &'static str, failures: usize) -> DataSourceConfig {
    let (config, calls) = (fixture.config(), AtomicUsize::new(0));
    let before = move || {
        let fails = calls.fetch_add(1, Relaxed) < failures;
        async move {
            tokio::time::sleep(Duration::ZERO).await;
            if fails { Err(std::io::Error::other("not yet")) } else { Ok(()) }
        }
    };
    match fixture.kind {
        Kind::Sqlite if fixture.scheme == "lite" => {
            config.after_connect(move |it: &mut Arc<tokio::sync::Mutex<rusqlite::Connection>>| {
                Box::pin(before().err_into().and_then(async |()| Ok(it.lock().await.execute_batch(sql)?)))
            })
        }
        Kind::Sqlite => config.after_connect(move |it: &mut rusqlite::Connection| {
            Box::pin(before().err_into().and_then(move |()| async move { Ok(it.execute_batch(sql)?) }))
        }),
        Kind::Mysql => config.after_connect(move |it: &mut mysql_async::Conn| {
            Box::pin(before().err_into().and_then(move |()| it.query_drop(sql).err_into()))
        }),
        _ => config.after_connect(move |it: &mut tokio_postgres::Client| {
            Box::pin(before().err_into().and_then(move |()| it.batch_execute(sql).err_into()))
        }),
    }
}

fn after_connect_may_await_fail_once_and_make_a_temporary_table(fixture: &Fixture) {
    let config = with_callback(fixture, "CREATE TEMPORARY TABLE scratch (n INT)", 1);
    if fixture.kind == Kind::PgBouncer {
        assert_eq!(source(config).unwrap_err().kind(), ErrorKind::Config);
        return;
    }
    let db = source(config.lazy_start(true)).unwrap();
    for _ in 0..3 {
        let conn = &mut db.get_connection().done();
        conn.execute("INSERT INTO scratch VALUES (1)", ()).done();
        assert_eq!(number(conn, "SELECT count(*) FROM scratch"), 1);
    }
    let error = source(with_callback(fixture, "SELEKT 'hunter2'", 0)).unwrap_err().to_string();
    // MySQL's own message quotes the SQL, and so does the error that the example's callback returns.
    let is_scrubbed = fixture.kind != Kind::Mysql && fixture.scheme != "lite";
    assert!(error.contains("after_connect failed"), "{error}");
    assert!(!is_scrubbed || !error.contains("hunter2"), "{error}");
}

fn read_only_outlasts_transactions(fixture: &Fixture) {
    drop(open(fixture));
    let db = match source(fixture.config().read_only(true)) {
        Err(error) => return assert_eq!(fixture.kind, Kind::PgBouncer, "{error}"),
        Ok(db) => db,
    };
    let mut conn = db.get_connection().done();
    let options = pool_jdbc_like::TransactionOptions::default();
    for options in [options.read_only(true), options] {
        let mut transaction = conn.transaction_with(options).done();
        assert_eq!(ids(&mut transaction), NONE);
        transaction.commit().done();
        conn.execute(INSERT, [1]).fails(ErrorKind::ReadOnly);
    }
}

fn after_connect_holds_on_new_and_reset_connections(fixture: &Fixture) {
    let wrong = fixture.config().after_connect(|_: &mut u8| Box::pin(async { Ok(()) }));
    let error = source(wrong).unwrap_err();
    let words = if fixture.kind == Kind::PgBouncer { "transaction_pooler" } else { "takes a `u8`" };
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error}");

    let set = |n| match fixture.kind {
        Kind::Sqlite => format!("PRAGMA cache_size = {n}"),
        Kind::Mysql => format!("SET @n = {n}"),
        _ => format!("SET app.n = {n}"),
    };
    if fixture.kind == Kind::PgBouncer {
        return;
    }
    let db = open_with(with_callback(fixture, set(7).leak(), 0));
    let get = fixture.pick("PRAGMA cache_size", "SELECT current_setting('app.n')::int", "SELECT @n");
    for _ in 0..2 {
        let conn = &mut db.get_connection().done();
        assert_eq!(number(conn, get), 7);
        conn.execute_batch(&set(8)).done();
        assert_eq!(number(conn, get), 8);
    }
}

fn what_a_borrower_leaves_does_not_reach_the_next(fixture: &Fixture) {
    let db = open(fixture);
    db.get_connection().done().execute(INSERT, [1]).done();
    let mut leftovers = vec!["BEGIN; DELETE FROM t", "CREATE TEMPORARY TABLE t (id BIGINT)"];
    match fixture.kind {
        Kind::Sqlite => leftovers.extend(["CREATE TABLE 'TEMP'.t (id)", "PRAGMA query_only = 1"]),
        Kind::PgBouncer => leftovers.truncate(1),
        _ => {}
    }
    for sql in leftovers {
        db.get_connection().done().execute_batch(sql).done();
        let conn = &mut db.get_connection().done();
        assert_eq!(conn.execute("UPDATE t SET name = 'a'", ()).done(), 1, "{sql}");
    }
}

struct NoDeletes;

impl Filter for NoDeletes {
    fn before(&self, execution: &Execution<'_>) -> Result<(), BoxError> {
        match execution.sql().starts_with("DELETE") {
            true => Err("no deletes".into()),
            false => Ok(()),
        }
    }
}

fn statistics_and_filters_see_each_statement(fixture: &Fixture) {
    let db = open_with(fixture.config().filter(NoDeletes));
    let conn = &mut db.get_connection().done();
    conn.execute(INSERT, [1]).done();
    conn.execute(INSERT, [1]).fails(ErrorKind::UniqueViolation);
    conn.execute_many(INSERT, [[2], [3]]).done();
    let delete = "DELETE FROM t";
    conn.execute(delete, ()).fails(ErrorKind::Refused);
    conn.execute_batch(delete).fails(ErrorKind::Refused);
    conn.execute_many(delete, [()]).fails(ErrorKind::Refused);
    conn.query(delete, ()).fails(ErrorKind::Refused);
    conn.query_stream(delete, ()).fails(ErrorKind::Refused);
    conn.query("SELECT id FROM t WHERE id > 0", ()).done();
    let mut rows = conn.query_stream("SELECT id FROM t WHERE id > 1", ()).done();
    while next(&mut rows).is_some() {}

    let stats = db.sql_stats();
    let of = |sql: &str| {
        let found = stats.statements.iter().find(|statement| statement.sql == sql);
        found.map(|found| (found.count, found.errors, found.rows))
    };
    assert_eq!(of(INSERT), Some((3, 1, 3)));
    assert_eq!(of("SELECT id FROM t WHERE id > ?"), Some((2, 0, 5)));
}

//! Opening, watching and closing a data source.

use std::time::Duration;

use pool_core::BoxError;
use pool_jdbc_like::{Execution, Filter};

use super::harness::*;

cases!(
    a_wrong_address_shows_on_open_unless_lazy,
    exhaustion_is_told_apart_and_names_the_holder,
    closing_waits_for_loans,
    statistics_and_filters_see_each_statement,
);

fn a_wrong_address_shows_on_open_unless_lazy(fixture: &Fixture) {
    let (folder, nobody) = (tempfile::tempdir().unwrap(), pool_tests::Server::new());
    let mut urls = vec![match fixture.kind {
        Kind::Sqlite => format!("sqlite:{}/no/such/folder.db", folder.path().display()),
        _ => fixture.url_at(nobody.port()),
    }];
    let proxy = fixture.proxied().filter(|_| fixture.kind != Kind::PgBouncer);
    if let Some((proxy, _)) = &proxy {
        urls.push(fixture.url_at(proxy.port()).replace("admin-password", "wrong-password"));
    }
    for url in urls {
        let error = DataSource::open(&url).fails(ErrorKind::Unavailable);
        assert!(!format!("{error} {error:?}").contains("-password"), "{error}");
        let config = DataSourceConfig::new(url).pool(pool_of(1).fail_fast(true));
        let lazy = DataSource::new(config.lazy_start(true)).done();
        lazy.get_connection().fails(ErrorKind::Unavailable);
    }
    DataSource::open("oracle://db").fails(ErrorKind::Config);
}

fn exhaustion_is_told_apart_and_names_the_holder(fixture: &Fixture) {
    let db = DataSource::new(fixture.config()).done();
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

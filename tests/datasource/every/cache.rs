//! The statement cache, and what a borrow costs.

use super::harness::*;

cases!(
    the_least_recently_used_statement_goes_first,
    only_the_latest_large_statement_is_kept,
    cached_statements_work_after_a_reset,
    a_new_column_is_seen_on_every_connection,
    a_schema_change_fails_a_transaction_at_most_once,
    a_parameter_follows_its_columns_new_type,
    a_clean_borrow_costs_no_reset_and_no_round_trip,
);

fn the_least_recently_used_statement_goes_first(fixture: &Fixture) {
    let db = source(fixture.config().statement_cache_size(2)).unwrap();
    let mut counts = Vec::new();
    for n in [1, 2, 1, 3, 1, 2, 2] {
        assert_eq!(number(&mut db.get_connection().done(), &format!("SELECT {n}")), n);
        counts.push(db.statement_cache_stats().misses);
    }
    db.retire_all();
    drop(db.get_connection().done());
    let stats = db.statement_cache_stats();
    if fixture.kind == Kind::PgBouncer {
        return assert_eq!((stats.hits, stats.misses), (0, 0));
    }
    assert_eq!(counts, [1, 2, 2, 3, 3, 4, 4]);
    assert_eq!((stats.hits, stats.misses), (3, 4));
}

fn only_the_latest_large_statement_is_kept(fixture: &Fixture) {
    let db = source(fixture.config()).unwrap();
    let conn = &mut db.get_connection().done();
    for n in [1, 1, 2, 1, 2, 2] {
        assert_eq!(number(conn, &format!("SELECT /* {} */ {n} AS n", "x".repeat(70_000))), n);
    }
    let stats = db.statement_cache_stats();
    let expected = if fixture.kind == Kind::PgBouncer { (0, 0) } else { (2, 4) };
    assert_eq!((stats.hits, stats.misses), expected);
    if fixture.kind == Kind::Mysql {
        let closed = conn.query_one("SHOW SESSION STATUS LIKE 'Com_stmt_close'", ()).done();
        assert_eq!(closed.get::<u8>(1).unwrap(), 3);
    }
}

fn cached_statements_work_after_a_reset(fixture: &Fixture) {
    let db = open(fixture);
    let temporary = "CREATE TEMPORARY TABLE scratch (n INT)";
    for id in 0..3 {
        let mut conn = db.get_connection().done();
        conn.execute(INSERT, [id]).done();
        match fixture.kind {
            Kind::PgBouncer => drop(conn.execute(temporary, ()).fails(ErrorKind::Refused)),
            _ => drop(conn.execute(temporary, ()).done()),
        }
    }
    assert_eq!(ids(&mut db.get_connection().done()), [0, 1, 2]);
    let resets = if fixture.kind == Kind::PgBouncer { 0 } else { 3 };
    assert_eq!((db.stats().created, db.stats().resets), (1, resets));
}

fn names(conn: &mut Connection) -> pool_jdbc_like::Result<String> {
    let row = conn.query_one("SELECT * FROM t WHERE id = ?", [1]).outcome()?;
    Ok(row.columns().iter().map(|column| column.name()).collect())
}

fn a_new_column_is_seen_on_every_connection(fixture: &Fixture) {
    let db = open_with(fixture.config().pool(pool_of(5)));
    let mut connections = [(); 5].map(|()| db.get_connection().done());
    connections[0].execute(INSERT, [1]).done();
    for (change, expected) in [
        ("SELECT 1", "idname"),
        ("ALTER TABLE t ADD COLUMN x INT", "idnamex"),
        ("ALTER TABLE t RENAME COLUMN x TO y", "idnamey"),
    ] {
        connections[0].execute_batch(change).done();
        for conn in &mut connections {
            assert_eq!(names(conn).unwrap(), expected);
            let mut rows = conn.query_stream("SELECT * FROM t", ()).done();
            let row = next(&mut rows).unwrap().unwrap();
            assert!(expected.ends_with(row.columns().last().unwrap().name()));
        }
    }
}

fn a_schema_change_fails_a_transaction_at_most_once(fixture: &Fixture) {
    let db = open_with(fixture.config().pool(pool_of(2)));
    let (conn, mut other) = (&mut db.get_connection().done(), db.get_connection().done());
    conn.execute(INSERT, [1]).done();
    names(conn).unwrap();
    other.execute_batch("ALTER TABLE t ADD COLUMN x INT").done();
    let first = names(&mut conn.transaction().done());
    match fixture.kind {
        Kind::Postgres => assert_eq!(first.unwrap_err().sql_state(), Some("0A000")),
        _ => assert_eq!(first.unwrap(), "idnamex"),
    }
    assert_eq!(names(&mut conn.transaction().done()).unwrap(), "idnamex");

    conn.execute_batch("ALTER TABLE t ADD COLUMN y INT").done();
    assert_eq!(names(&mut conn.transaction().done()).unwrap(), "idnamexy");
}

fn a_parameter_follows_its_columns_new_type(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let insert = "INSERT INTO u VALUES (?)";
    for (column, value) in [
        ("VARCHAR(9)", params!["a"]),
        ("SMALLINT", params![1]),
        ("BIGINT", params![i64::MAX]),
        ("VARCHAR(9)", params!["b"]),
    ] {
        let recreate = format!("DROP TABLE IF EXISTS u; CREATE TABLE u (n {column})");
        conn.execute_batch(&recreate).done();
        assert_eq!(conn.execute(insert, value).done(), 1);
        assert_eq!(conn.execute_many("INSERT INTO u (n) VALUES (?)", [value; 2]).done(), 2);
    }
}

fn a_clean_borrow_costs_no_reset_and_no_round_trip(fixture: &Fixture) {
    let (proxy, config) = fixture.proxied().unzip();
    let db = open_with(config.unwrap_or_else(|| fixture.config()));
    let round_trips = || proxy.as_ref().map_or(0, pool_tests::Proxy::round_trips);
    let work = |id: i64| {
        drop(db.get_connection().done());
        let mut conn = db.get_connection().done();
        let mut transaction = conn.transaction().done();
        transaction.execute(INSERT, [id]).done();
        transaction.commit().done();
        let mut rows = conn.query_stream("SELECT id FROM t", ()).done();
        while next(&mut rows).is_some() {}
        drop(rows);
        drop(conn);
        ids(&mut db.get_connection().done());
    };
    work(0);
    // The catalog is read once a second, so a run that meets a reading is repeated.
    let undisturbed = (0..10).find_map(|run| {
        drop(db.get_connection().done());
        let (before, readings) = (round_trips(), db.stats().requested_validations);
        (1..=20).for_each(|id| work(20 * run + id));
        (db.stats().requested_validations == readings).then(|| round_trips() - before)
    });
    assert_eq!(undisturbed, Some(fixture.pick(0, 20 * 5, 20 * 5)));
    assert_eq!((db.stats().resets, db.stats().created), (0, 1));
}

//! Statements and values on which a driver or a database would go wrong in silence.

use std::time::Duration;

use chrono::NaiveTime;
use pool_jdbc_like::{Date, Json, Value};

use super::harness::*;

cases!(
    sql_without_a_statement_changes_nothing,
    sql_is_not_cut_off_at_a_nul,
    a_backslash_does_not_expose_the_next_string,
    an_operator_does_not_hide_the_next_quote,
    a_write_that_returns_rows_is_counted,
    many_sets_do_what_single_statements_do,
    many_sets_may_be_wide_or_large,
    expressions_over_many_sets_fit_more_than_the_first,
    a_failed_write_frees_its_locks_while_the_connection_is_held,
    a_rollback_undoes_what_followed_ddl,
    a_cached_query_follows_its_columns_new_type,
    a_value_beyond_its_column_is_kept_whole_or_refused,
    the_last_instant_of_a_day_stays_in_it,
    floats_in_json_round_trip,
    a_document_that_does_not_fit_is_not_quoted,
    decimal_arithmetic_is_exact,
    a_stream_that_stalls_times_out,
);

fn sql_without_a_statement_changes_nothing(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    for sql in ["", " ", ";", "-- nothing"] {
        assert_eq!(conn.execute(sql, ()).outcome().unwrap_or(0), 0);
        assert!(conn.query(sql, ()).outcome().unwrap_or_default().is_empty());
        assert_eq!(ids(conn), NONE);
    }
}

fn sql_is_not_cut_off_at_a_nul(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute(INSERT, [1]).done();
    let delete = "DELETE FROM t\0 WHERE id = 2";
    conn.execute(delete, ()).outcome().unwrap_err();
    conn.execute_batch(delete).outcome().unwrap_err();
    assert_eq!(ids(conn), [1]);
}

fn a_backslash_does_not_expose_the_next_string(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let backslash = fixture.pick(r"'\'", r"'\'", r"'\\'");
    let row = conn.query_one(&format!("SELECT {backslash}, ':a ?'"), ()).done();
    assert_eq!(<(&str, &str)>::try_from(&row).unwrap(), ("\\", ":a ?"));
    let sql = format!("SELECT {backslash}, ':a ?', /* it's :b */ ? -- :c ?\n, ':d'");
    let row = conn.query_one(&sql, ["x"]).done();
    assert_eq!(<(&str, &str, &str, &str)>::try_from(&row).unwrap(), ("\\", ":a ?", "x", ":d"));
}

fn an_operator_does_not_hide_the_next_quote(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    for start in ["5-'1'", "8/'2'"] {
        let row = conn.query_one(&format!("SELECT {start}, 'x:a'"), ()).done();
        assert_eq!(<(i64, &str)>::try_from(&row).unwrap(), (4, "x:a"));
        let row = conn.query_one(&format!("SELECT ?, {start}, 'x:a'"), ["b"]).done();
        assert_eq!(<(&str, i64, &str)>::try_from(&row).unwrap(), ("b", 4, "x:a"));
    }
}

fn a_write_that_returns_rows_is_counted(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let insert = "INSERT INTO t (id) VALUES (?), (?) RETURNING id";
    match conn.execute(insert, [1, 2]).outcome() {
        Ok(count) => assert_eq!((count, conn.execute_many(insert, [[3, 4], [5, 6]]).done()), (2, 4)),
        // Unlike MariaDB, MySQL has no such clause.
        Err(error) => assert_eq!((fixture.kind, error.sql_state()), (Kind::Mysql, Some("42000"))),
    }
}

fn many_sets_do_what_single_statements_do(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch("CREATE TABLE u (n INT); INSERT INTO u VALUES (1), (2), (3)").done();
    let upsert = "INSERT INTO t VALUES (?, 'x') ON CONFLICT (id) DO UPDATE SET name = ?";
    let mut statements = vec![
        fixture.pick(upsert, upsert, "INSERT INTO t VALUES (?, 'x') ON DUPLICATE KEY UPDATE name = ?"),
        "UPDATE t SET id = id + 100 * ? WHERE name = ?",
        "DELETE FROM t WHERE id = ? OR name = ?",
    ];
    if fixture.kind == Kind::Mysql {
        statements.extend([
            "INSERT INTO t VALUES (?, ?) ON DUPLICATE KEY UPDATE name = CONCAT(COALESCE(name, ''), VALUES(name))",
            "INSERT IGNORE INTO t VALUES (?, 'x'), (77, ?)",
            "INSERT IGNORE INTO t SET id = ?, name = ?",
            "REPLACE INTO t VALUES (?, UPPER(?))",
            "UPDATE t SET id = id + 100 * ?, name = RIGHT(CONCAT(COALESCE(name, ''), UPPER(?)), 50)",
            "INSERT INTO t VALUES (?, ?) ON DUPLICATE KEY UPDATE name = UPPER(VALUES(name))",
            "UPDATE t JOIN u ON n = id AND n = ? SET name = ?",
            "UPDATE t, u SET id = id + 100 WHERE n = id AND n = ? AND name = ?",
            "DELETE t FROM t JOIN u ON n = id WHERE n = ? OR name = ?",
            "DELETE FROM t USING t, u WHERE n = id AND (n = ? OR name = ?)",
            "DELETE FROM t WHERE id > ? AND name <> ? ORDER BY id LIMIT 1",
        ]);
    }
    let sets: Vec<_> = (0..20).map(|n| (n % 7, [None, Some("a"), Some(""), Some("bcd")][n % 4])).collect();
    for sql in statements {
        let [together, singly] = [true, false].map(|is_together| {
            conn.execute_batch("DELETE FROM t; INSERT INTO t VALUES (1, 'a'), (2, 'b'), (9, 'c')").done();
            let count = match is_together {
                true => conn.execute_many(sql, &sets).outcome().map_err(|error| error.to_string()),
                false => Ok(sets.iter().map(|set| conn.execute(sql, set).done()).sum()),
            };
            (count, format!("{:?}", conn.query("SELECT * FROM t ORDER BY id", ()).done()))
        });
        assert_eq!(together, singly, "{sql}");
    }
}

fn many_sets_may_be_wide_or_large(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let columns: String = (0..199).map(|n| format!("c{n} INT, ")).collect();
    let text = fixture.pick("TEXT", "TEXT", "LONGTEXT");
    conn.execute_batch(&format!("CREATE TABLE u ({columns} x {text})")).done();
    let wide = format!("INSERT INTO u VALUES ({}?)", "?, ".repeat(199));
    assert_eq!(conn.execute_many(&wide, vec![[None::<i64>; 200]; 600]).done(), 600);
    // Together they are beyond MariaDB's `max_allowed_packet`.
    let large = "x".repeat(1 << 20);
    assert_eq!(conn.execute_many("INSERT INTO u (x) VALUES (?)", [[&large]; 18]).done(), 18);
}

fn expressions_over_many_sets_fit_more_than_the_first(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let long = "long".repeat(20);
    let sets = [(1_i64, ""), (1 << 40, &long), (-5, "é")];
    conn.execute_many("INSERT INTO t VALUES (ABS(? + 0 * 9999999999), LOWER(COALESCE(?, 'x')))", sets).done();
    let rows = conn.query("SELECT * FROM t ORDER BY id", ()).done();
    let read: Vec<(i64, &str)> = rows.iter().map(|row| row.try_into().unwrap()).collect();
    assert_eq!(read, [(1, ""), (5, "é"), (1 << 40, &long)]);
}

fn a_failed_write_frees_its_locks_while_the_connection_is_held(fixture: &Fixture) {
    let db = open_with(fixture.config().pool(pool_of(2)).query_timeout(pool_tests::PATIENCE));
    let (mut one, mut other) = (db.get_connection().done(), db.get_connection().done());
    let mut transaction = one.transaction().done();
    transaction.execute(INSERT, [-1]).done();
    transaction.execute(INSERT, [-1]).fails(ErrorKind::UniqueViolation);
    drop(transaction);
    other.execute(INSERT, [-1]).done();

    let sets = (0..3000).map(|id| vec![id; 1 + id / 2999]);
    one.execute_many(INSERT, sets).fails(ErrorKind::Misuse);
    other.execute(INSERT, [0]).done();
    assert_eq!(ids(&mut one), [-1, 0]);
}

fn a_rollback_undoes_what_followed_ddl(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    for (id, keeps) in [(1, false), (2, true)] {
        let mut transaction = conn.transaction().done();
        transaction.execute(&format!("CREATE TABLE u{id} (n INT)"), ()).done();
        transaction.execute_batch(&format!("CREATE TABLE v{id} (n INT)")).done();
        transaction.execute(INSERT, [id]).done();
        if keeps {
            transaction.commit().done();
        }
    }
    assert_eq!(ids(conn), [2]);
}

fn a_cached_query_follows_its_columns_new_type(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    for (column, value) in [
        ("INT", Value::Int(7)),
        ("VARCHAR(9)", Value::Text("seven".into())),
        ("FLOAT8", Value::Float(7.5)),
        ("BIGINT", Value::Int(1 << 40)),
    ] {
        conn.execute_batch(&format!("DROP TABLE IF EXISTS u; CREATE TABLE u (n {column})")).done();
        conn.execute(&format!("INSERT INTO u VALUES (?) -- {column}"), [&value]).done();
        for _ in 0..2 {
            let row = conn.query_one("SELECT n FROM u", ()).done();
            assert_eq!(row.get::<Value<'_>>(0).unwrap(), value);
        }
    }
}

fn a_value_beyond_its_column_is_kept_whole_or_refused(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let date = |year, month, day| Value::Date(Date { year, month, day });
    for (column, value) in [
        ("TEXT", Value::Text("a\0b".into())),
        ("VARCHAR(2)", Value::Text("abc".into())),
        ("BIGINT", Value::BigInt(u64::MAX.to_string().into())),
        ("DECIMAL(30)", Value::BigInt(u64::MAX.to_string().into())),
        ("DECIMAL(3)", Value::Int(1000)),
        ("FLOAT4", Value::Float(1e300)),
        ("DATE", date(10_000, 1, 1)),
        ("DATE", date(-44, 3, 15)),
        ("DATE", date(2023, 2, 30)),
        ("DATE", date(0, 0, 0)),
    ] {
        conn.execute_batch(&format!("DROP TABLE IF EXISTS u; CREATE TABLE u (x {column})")).done();
        let stored = conn.execute(&format!("INSERT INTO u VALUES (?) -- {column}"), [&value]).outcome();
        let row = conn.query_opt("SELECT x FROM u", ()).done();
        assert_eq!(stored.is_ok(), row.is_some());
        let Some(row) = row else { continue };
        let read = match value {
            Value::Date(_) => Value::Date(row.get(0).unwrap()),
            Value::BigInt(_) => Value::BigInt(row.get::<u64>(0).unwrap().to_string().into()),
            _ => row.get(0).unwrap(),
        };
        assert_eq!(read, value, "{column}");
    }
}

fn the_last_instant_of_a_day_stays_in_it(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch("CREATE TABLE u (x TIME(6))").done();
    let last = |nanos| NaiveTime::from_hms_nano_opt(23, 59, 59, nanos).unwrap();
    conn.execute("INSERT INTO u VALUES (?)", [last(999_999_999)]).done();
    let read: NaiveTime = conn.query_one("SELECT x FROM u", ()).done().get(0).unwrap();
    assert_eq!(read, last(fixture.pick(999_999_999, 999_999_000, 999_999_000)));
}

fn floats_in_json_round_trip(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch("CREATE TABLE u (x TEXT)").done();
    let mut rng = fastrand::Rng::with_seed(1);
    let floats = Json((0..200).map(|_| rng.f64() * 360.0).collect::<Vec<_>>());
    conn.execute("INSERT INTO u VALUES (?)", [&floats]).done();
    let read: Json<Vec<f64>> = conn.query_one("SELECT x FROM u", ()).done().get(0).unwrap();
    assert_eq!(read.0.iter().zip(&floats.0).filter(|(read, written)| read == written).count(), 200);
}

fn a_document_that_does_not_fit_is_not_quoted(fixture: &Fixture) {
    let row = connect(fixture).query_one(r#"SELECT '["hunter2"]' AS doc"#, ()).done();
    let error = row.get::<Json<Vec<u8>>>(0).unwrap_err();
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("line 1 column 10") && !shown.contains("hunter2"), "{shown}");
}

fn decimal_arithmetic_is_exact(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    // SQLite computes with integers and floats only.
    let [start, step, end] = match fixture.kind {
        Kind::Sqlite => ["12345678901234567", "1", "12345678901234571"],
        _ => ["12345678901234567.01", "0.01", "12345678901234567.05"],
    }
    .map(|digits| rust_decimal::Decimal::from_str_exact(digits).unwrap());
    conn.execute_batch("CREATE TABLE u (id INT, x DECIMAL(30, 2))").done();
    conn.execute("INSERT INTO u VALUES (1, ?)", [start]).done();
    let add = "UPDATE u SET x = x + ? WHERE id = ?";
    conn.execute(add, (0, 1)).done();
    conn.execute(add, (step, 1)).done();
    conn.execute_many(add, [(step, 1); 2]).done();
    let row = conn.query_one("SELECT x + ? FROM u WHERE x <> ?", [step, start]).done();
    assert_eq!(row.get::<rust_decimal::Decimal>(0).unwrap(), end);
}

fn a_stream_that_stalls_times_out(fixture: &Fixture) {
    let db = source(fixture.config().query_timeout(Duration::from_secs(1))).unwrap();
    let sql = fixture.pick(
        "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 1e8) \
         SELECT n FROM s WHERE n < 900",
        "SELECT repeat('x', 1000), pg_sleep(n / 900 * 20) FROM generate_series(1, 900) n",
        "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 900) \
         SELECT repeat('x', 1000), sleep(n DIV 900 * 20) FROM s",
    );
    let mut conn = db.get_connection().done();
    let mut rows = conn.query_stream(sql, ()).done();
    let error = std::iter::from_fn(|| next(&mut rows)).find_map(Result::err);
    let expected = match fixture.kind {
        // There the client can only give up a connection that has gone silent.
        Kind::PgBouncer => ErrorKind::ConnectionLost,
        _ => ErrorKind::Timeout,
    };
    assert_eq!(error.map(|error| error.kind()), Some(expected));
    drop(rows);
    drop(conn);
    assert_eq!(number(&mut db.get_connection().done(), "SELECT 7"), 7);
}

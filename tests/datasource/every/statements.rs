//! Running statements, and reading what they return.

use pool_jdbc_like::Value;

use super::harness::*;

cases!(
    execute_counts_the_rows_that_it_matched,
    queries_return_as_many_rows_as_they_promise,
    columns_are_found_by_position_and_name,
    question_marks_in_text_are_left_alone,
    values_are_bound_and_never_spliced,
    a_wrong_number_of_parameters_is_refused,
    a_script_runs_to_its_first_failure,
    a_prepared_statement_works_on_any_connection,
    insert_returns_the_generated_key,
    many_sets_take_effect_together_or_not_at_all,
    many_sets_may_differ_in_their_types,
    a_stream_yields_every_row_in_order,
    a_stream_that_is_dropped_leaves_the_connection_usable,
    a_stream_reports_a_late_error_after_its_rows,
);

fn execute_counts_the_rows_that_it_matched(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let insert = "INSERT INTO t VALUES (?, ?), (?, ?)";
    assert_eq!(conn.execute(insert, params![1, "a", 2, "b"]).done(), 2);
    assert_eq!(conn.execute("CREATE TABLE u (n INT)", ()).done(), 0);
    assert_eq!(conn.execute("UPDATE t SET name = ?", ["a"]).done(), 2);
    assert_eq!(conn.execute("DELETE FROM t WHERE id = ?", [9]).done(), 0);
    assert_eq!(conn.execute("DELETE FROM t", params![]).done(), 2);
}

fn queries_return_as_many_rows_as_they_promise(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_many(INSERT, [[1], [2]]).done();
    let over = "SELECT id FROM t WHERE id > ?";
    assert_eq!(conn.query(over, [0]).done().len(), 2);
    assert!(conn.query(over, [2]).done().is_empty());
    assert_eq!(conn.query_one(over, [1]).done().get::<i64>(0).unwrap(), 2);
    assert!(conn.query_opt(over, [1]).done().is_some());
    assert!(conn.query_opt(over, [2]).done().is_none());
    conn.query_one(over, [2]).fails(ErrorKind::NoRows);
    conn.query_one(over, [0]).fails(ErrorKind::TooManyRows);
    conn.query_opt(over, [0]).fails(ErrorKind::TooManyRows);
    assert_eq!(conn.query(fixture.series(), [1000]).done().len(), 1000);
}

fn columns_are_found_by_position_and_name(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute("INSERT INTO t VALUES (?, ?)", (7, "pen")).done();
    let row = conn.query_one("SELECT id, name AS label FROM t", ()).done();
    assert_eq!(row.get::<&str>("label").unwrap(), "pen");
    assert_eq!(row.get::<u8>("ID").unwrap(), 7);
    assert_eq!(<(i64, &str)>::try_from(&row).unwrap(), (7, "pen"));
    let column = &row.columns()[0];
    let expected = ("id", fixture.pick("BIGINT", "int8", "BIGINT"));
    assert_eq!((column.name(), column.type_name()), expected);
    assert_eq!(row.get::<i64>(2).unwrap_err().kind(), ErrorKind::Misuse);
    let missing = row.get::<i64>("name").unwrap_err().to_string();
    assert_eq!(missing, r#"there is no column "name": the row has ["id", "label"]"#);

    let wide: Vec<_> = (0..60).map(|n| format!("{n} AS c{}", n % 50)).collect();
    let row = conn.query_one(&format!("SELECT {}", wide.join(", ")), ()).done();
    assert_eq!(row.get::<i64>("c3").unwrap(), 3);
    assert_eq!(row.get::<i64>("C49").unwrap(), 49);
}

fn question_marks_in_text_are_left_alone(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute(INSERT, [1]).done();
    let name = fixture.pick("\"a?\"", "\"a?\"", "`a?`");
    let sql = format!("SELECT 'it''s ?' AS {name} /* ? :x */ FROM t -- it's ?\n WHERE id=? LIMIT ?");
    let row = conn.query_one(&sql, (1, 5)).done();
    assert_eq!(row.get::<&str>("a?").unwrap(), "it's ?");
}

fn values_are_bound_and_never_spliced(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let awkward = "O'Neil \\' ? $1 %s; -- /* \u{1f980}";
    conn.execute("INSERT INTO t VALUES (?, ?)", (1, awkward)).done();
    let find = "SELECT name FROM t WHERE name = ?";
    let row = conn.query_one(find, vec![Value::Text(awkward.into())]).done();
    assert_eq!(row.get::<&str>(0).unwrap(), awkward);
    assert_eq!(conn.query_one("SELECT ?", [5]).done().get::<i64>(0).unwrap(), 5);
}

fn a_wrong_number_of_parameters_is_refused(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute("INSERT INTO t VALUES (?, ?)", (1, "a")).done();
    conn.execute("INSERT INTO t VALUES (?, ?)", [2]).fails(ErrorKind::Misuse);
    conn.execute("INSERT INTO t VALUES (?, ?)", (2, "b", 3)).fails(ErrorKind::Misuse);
    let sets = [vec![2], vec![3, 4]];
    conn.execute_many(INSERT, sets).fails(ErrorKind::Misuse);
    conn.execute("DELETE FROM t; DELETE FROM t", ()).fails(ErrorKind::Database);
    assert_eq!(ids(conn), [1]);
}

fn a_script_runs_to_its_first_failure(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch(" \n").done();
    let script = "INSERT INTO t VALUES (1, ';'); SELECT * FROM t; INSERT INTO t VALUES (2, '?');\n";
    conn.execute_batch(script).done();
    let script = "SELECT 1; INSERT INTO t (id) VALUES (1); INSERT INTO t (id) VALUES (3)";
    conn.execute_batch(script).fails(ErrorKind::UniqueViolation);
    assert_eq!(ids(conn), [1, 2]);
}

fn a_prepared_statement_works_on_any_connection(fixture: &Fixture) {
    let db = open_with(fixture.config().pool(pool_of(2)));
    let (mut one, mut other) = (db.get_connection().done(), db.get_connection().done());
    let insert = one.prepare(INSERT).done();
    let find = one.prepare("SELECT id, name FROM t WHERE id = ?").done();
    assert_eq!(ids(&mut one), NONE);
    one.execute(&insert, [1]).done();
    other.execute(&insert, [2]).done();
    assert_eq!(other.query(&find, [1]).done().len(), 1);
    if fixture.kind != Kind::PgBouncer {
        assert_eq!(find.columns()[1].name(), "name");
        one.prepare("SELECT nothing FROM t").fails(ErrorKind::Database);
    }
}

fn insert_returns_the_generated_key(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let key = fixture.pick("INTEGER", "BIGSERIAL", "BIGINT AUTO_INCREMENT");
    let create = format!("CREATE TABLE item (name VARCHAR(9) UNIQUE, id {key} PRIMARY KEY)");
    conn.execute_batch(&create).done();
    let insert = "INSERT INTO item (name) VALUES (?);\n";
    assert_eq!(conn.insert::<i64>(insert, ["a"], "id").done(), 1);
    let two = "INSERT INTO item (name) VALUES (?), (?) -- both";
    assert_eq!(conn.insert::<u32>(two, ["b", "c"], "id").done(), 2);
    let ignored = match fixture.kind {
        Kind::Mysql => "INSERT IGNORE INTO item (name) VALUES (?)",
        _ => "INSERT INTO item (name) VALUES (?) ON CONFLICT DO NOTHING",
    };
    conn.insert::<i64>(ignored, ["a"], "id").fails(ErrorKind::NoRows);
}

fn many_sets_take_effect_together_or_not_at_all(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let insert = "INSERT INTO t VALUES (?, ?)";
    let sets = (0..5000).map(|id| (id, (id % 2 == 1).then(|| format!("n{id}"))));
    assert_eq!(conn.execute_many(insert, sets).done(), 5000);
    assert_eq!(number(conn, "SELECT count(name) FROM t"), 2500);
    assert_eq!(conn.execute_many(INSERT, Vec::<[i64; 1]>::new()).done(), 0);

    let clash = || (5000..6000).chain([7]).chain(6000..6100).map(|id| [id]);
    conn.execute_many(INSERT, clash()).fails(ErrorKind::UniqueViolation);
    let mut transaction = conn.transaction().done();
    let delete = "DELETE FROM t WHERE id = ?";
    assert_eq!(transaction.execute_many(delete, [[1], [2], [-1]]).done(), 2);
    transaction.execute_many(INSERT, clash()).fails(ErrorKind::UniqueViolation);
    transaction.commit().done();
    assert_eq!(number(conn, "SELECT count(*) FROM t"), 4998);

    let rename = "UPDATE t SET name = ? WHERE id < ?";
    assert_eq!(conn.execute_many(rename, [("x", 5), ("x", 6)]).done(), 3 + 4);
}

fn many_sets_may_differ_in_their_types(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let text = |text: &'static str| Value::Text(text.into());
    let names = [Value::Null, Value::Int(-1), text("abcdefgh"), Value::Float(0.5), Value::Int(2)];
    conn.execute_many("INSERT INTO t VALUES (?, ?)", (0..).zip(names)).done();
    let rows = conn.query("SELECT name FROM t ORDER BY id", ()).done();
    let names: Vec<Option<&str>> = rows.iter().map(|row| row.get(0).unwrap()).collect();
    assert_eq!(names, [None, Some("-1"), Some("abcdefgh"), Some("0.5"), Some("2")]);
}

fn a_stream_yields_every_row_in_order(fixture: &Fixture) {
    let db = open(fixture);
    let conn = &mut db.get_connection().done();
    conn.execute_many(INSERT, (1..=3000).map(|id| [id])).done();
    for count in [0, 1, 256, 3000] {
        let sql = "SELECT id FROM t WHERE id <= ? ORDER BY id";
        let mut rows = conn.query_stream(sql, [count]).done();
        for id in 1..=count {
            assert_eq!(next(&mut rows).unwrap().unwrap().get::<i64>("id").unwrap(), id);
        }
        assert!(next(&mut rows).is_none() && next(&mut rows).is_none());
    }
}

fn a_stream_that_is_dropped_leaves_the_connection_usable(fixture: &Fixture) {
    let db = open(fixture);
    let mut conn = db.get_connection().done();
    next(&mut conn.query_stream(fixture.series(), [5000]).done()).unwrap().unwrap();
    conn.execute(INSERT, [1]).done();
    assert_eq!(conn.query(fixture.series(), [3]).done().len(), 3);

    // Far more than could be held in memory or read in time.
    let mut rows = conn.query_stream(fixture.series(), [1_000_000_000]).done();
    for _ in 0..1000 {
        next(&mut rows).unwrap().unwrap();
    }
    drop(rows);
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), [1]);
}

fn a_stream_reports_a_late_error_after_its_rows(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_many(INSERT, (1..=1000).map(|id| [id])).done();
    let overflow = fixture.pick(
        "abs(-9223372036854775208 - id)",
        "9223372036854775208 + id",
        "9223372036854775208 + id",
    );
    let sql = format!("SELECT {overflow} FROM t");
    let mut rows = conn.query_stream(&sql, ()).done();
    for _ in 1..600 {
        next(&mut rows).unwrap().unwrap();
    }
    assert_eq!(next(&mut rows).unwrap().unwrap_err().kind(), ErrorKind::Database);
    assert!(next(&mut rows).is_none());
    drop(rows);

    // Nor is the error of rows that nobody read blamed on the next statement.
    next(&mut conn.query_stream(&sql, ()).done()).unwrap().unwrap();
    assert_eq!(number(conn, "SELECT count(*) FROM t"), 1000);
}

//! A cached PostgreSQL statement answers as a fresh one.

use pool_jdbc_like::Value;

use super::{expect, expect_alone};
use crate::client::{Db, End, within};

crate::on!(postgres: a_literal_is_not_read_with_an_earlier_borrowers_settings);
fn a_literal_is_not_read_with_an_earlier_borrowers_settings(db: &Db) {
    let source = db.open();
    let create = "CREATE TABLE ev AS SELECT timestamptz '2024-01-01 20:00+00' AS at";
    source.borrow().run(create);
    for (setting, date) in [
        ("TIME ZONE 'Asia/Tokyo'", "2024-01-02"),
        ("DateStyle = 'ISO, DMY'", "01/02/2023"),
    ] {
        for (set, end) in [("SET", None), ("SET LOCAL", Some(End::Commit))] {
            let sql = format!("SELECT at >= '{date}', date '{date}' FROM ev -- {set}");
            let theirs = within(&mut *source.borrow(), end, |conn| {
                conn.run(&format!("{set} {setting}"));
                conn.query(&sql, &[])
            });
            let fresh = db.connect().read(&sql);
            assert_ne!(theirs.unwrap(), fresh);
            assert_eq!(source.borrow().read(&sql), fresh, "after {set} {setting}");
        }
    }
}

crate::on!(postgres: now_is_the_time_of_each_run);
fn now_is_the_time_of_each_run(db: &Db) {
    let table = "
        -p- CREATE TABLE t (id int, at timestamptz)
        -p- INSERT INTO t VALUES (?, 'now') <- 1 => 1
        -p- INSERT INTO t VALUES (?, 'now') <- 2 => 1
        -p- SELECT count(DISTINCT at) FROM t => 2";
    expect_alone(db, table);
}

crate::on!(postgres: text_is_read_as_its_columns_new_type);
fn text_is_read_as_its_columns_new_type(db: &Db) {
    for (old, new, text, right) in [
        ("int", "text", "01234", "'01234'"),
        (
            "date",
            "timestamp",
            "2024-01-01 10:30",
            "timestamp'2024-01-01 10:30:00'",
        ),
        (
            "timestamp",
            "timestamptz",
            "2024-01-01 10:30+09",
            "utc'2024-01-01 01:30:00'",
        ),
    ] {
        let (mut conn, mut other) = (db.connect(), db.connect());
        let mut insert = || conn.execute("INSERT INTO t VALUES (?)", &[Value::Text(text.into())]);
        other.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (v {old})"));
        insert().unwrap();
        other.run(&format!("DELETE FROM t; ALTER TABLE t ALTER v TYPE {new}"));
        insert().unwrap();
        assert_eq!(other.read("SELECT v FROM t"), right);
    }
}

crate::on!(postgres: an_enum_may_be_made_anew);
fn an_enum_may_be_made_anew(db: &Db) {
    let (source, insert) = (db.open(), "-p- INSERT INTO t VALUES (?) <- 'ok' => 1");
    for _ in 0..3 {
        db.connect().run(
            "DROP TABLE IF EXISTS t; DROP TYPE IF EXISTS mood;
             CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (v mood)",
        );
        expect(db, &mut *source.borrow(), None, insert);
    }
}

crate::on!(postgres, pgbouncer: transactions_may_alternate_between_schemas);
fn transactions_may_alternate_between_schemas(db: &Db) {
    let source = db.open();
    for name in ["a", "b"] {
        source.borrow().run(&format!(
            "CREATE SCHEMA {name}; CREATE TYPE {name}.state AS ENUM ('{name}');
             CREATE TABLE {name}.job AS SELECT '{name}'::{name}.state"
        ));
    }
    for name in ["a", "b"].repeat(3) {
        let state = within(&mut *source.borrow(), Some(End::Commit), |conn| {
            conn.run(&format!("SET LOCAL search_path = {name}"));
            conn.query("SELECT state FROM job", &[])
        });
        assert_eq!(state.unwrap(), format!("'{name}'"));
    }
}

crate::on!(postgres: a_literal_follows_its_label_and_a_parameter_its_oddly_named_column);
fn a_literal_follows_its_label_and_a_parameter_its_oddly_named_column(db: &Db) {
    let (mut conn, mut other, long) = (db.connect(), db.connect(), "n".repeat(70));
    other.run(&format!(
        r#"CREATE TYPE state AS ENUM ('new'); CREATE TABLE job (s state);
           CREATE TABLE a ({long} int); CREATE TABLE b ("x""y" int)"#
    ));
    let mut insert = || {
        conn.read("INSERT INTO job VALUES ('new')");
        for sql in [
            &format!("INSERT INTO a ({long}) VALUES (?)"),
            r#"INSERT INTO b ("x""y") VALUES (?)"#,
        ] {
            conn.execute(sql, &[Value::Text("01".into())]).unwrap();
        }
    };
    insert();
    other.run(&format!(
        r#"ALTER TYPE state RENAME VALUE 'new' TO 'old'; ALTER TYPE state ADD VALUE 'new';
           ALTER TABLE a ALTER {long} TYPE text; ALTER TABLE b ALTER "x""y" TYPE text;
           TRUNCATE job, a, b"#
    ));
    insert();
    assert_eq!(other.read("SELECT * FROM job, a, b"), "'new', '01', '01'");
}

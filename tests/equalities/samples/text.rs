//! The text that runs and the result that returns are the user's.

use pool_jdbc_like::{Date, FromValue, Value};

use super::expect_alone;
use crate::client::Db;

crate::on!(sqlite, postgres, pgbouncer: numbered_placeholders_go_by_their_numbers);
fn numbered_placeholders_go_by_their_numbers(db: &Db) {
    let table = "
        sp- CREATE TABLE t (id INT, qty INT); INSERT INTO t VALUES (1, 0), (2, 0)
        sp- UPDATE t SET qty = $2 WHERE id = $1 <- 1 | 2 => 1
        sp- SELECT id, qty FROM t ORDER BY id => 1, 2; 2, 0";
    expect_alone(db, table);
}

crate::on!(sqlite, postgres, pgbouncer, mysql: insert_gives_the_first_new_key);
fn insert_gives_the_first_new_key(db: &Db) {
    let table = "
        spm INSERT INTO t (n) VALUES (7); -- note => 1
        sp- INSERT INTO t (n) VALUES (7) RETURNING n => 2
        sp- INSERT INTO t (n) VALUES (7) RETURNING n, id; => 3
        spm INSERT INTO t (id) VALUES (200), (201) => 200
        s-- INSERT INTO words (word) VALUES ('a') => 1";
    let (mut conn, mut wrong) = (db.connect(), Vec::new());
    let key = db.pick("INTEGER", "SERIAL", "INT AUTO_INCREMENT");
    conn.run(&format!("CREATE TABLE t (id {key} PRIMARY KEY, n INT)"));
    conn.run(db.pick("CREATE VIRTUAL TABLE words USING fts5(word)", "", ""));
    for line in db.lines(table) {
        let (sql, right) = line.split_once(" => ").unwrap();
        let key = conn.insert(sql, if sql.contains("words") { "rowid" } else { "id" });
        if key.as_ref().ok() != right.parse().ok().as_ref() {
            wrong.push(format!("{line}, but it gave {key:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

crate::on!(mysql: a_call_gives_the_rows_of_all_its_results);
fn a_call_gives_the_rows_of_all_its_results(db: &Db) {
    let table = "
        --m CREATE PROCEDURE p() BEGIN SELECT 1 UNION SELECT 2; SELECT 'a', 3; END
        --m CALL p() => 1; 2; 'a', 3";
    expect_alone(db, table);
}

crate::on!(mysql: a_colon_is_not_a_placeholder);
fn a_colon_is_not_a_placeholder(db: &Db) {
    let table = "
        --m CREATE PROCEDURE p() body:begin SELECT 1; end =>
        --m CALL p() => 1
        --m SET @kept = 7
        --m SELECT 1 WHERE 1 = :n => error
        --m SELECT @kept => 7";
    expect_alone(db, table);
}

crate::on!(mysql: what_cannot_be_prepared_still_runs);
fn what_cannot_be_prepared_still_runs(db: &Db) {
    let mut conn = db.connect();
    conn.run("CREATE TABLE t (id INT); DO 1 / 0");
    assert!(conn.read("SHOW WARNINGS").contains("Division by 0"));
    assert!(conn.read("CHECK TABLE t").ends_with("'OK'"));
    conn.read("CREATE TRIGGER doubles BEFORE INSERT ON t FOR EACH ROW SET NEW.id = NEW.id * 2");
    conn.run("BEGIN; INSERT INTO t VALUES (1)");
    conn.read("SAVEPOINT mine");
    conn.run("INSERT INTO t VALUES (2)");
    conn.read("ROLLBACK TO SAVEPOINT mine");
    assert_eq!(conn.read("SELECT id FROM t"), "2");
}

crate::on!(postgres, pgbouncer: a_type_without_a_binary_form_is_read);
fn a_type_without_a_binary_form_is_read(db: &Db) {
    let schemas = db.connect().read("SELECT * FROM pg_namespace");
    assert!(schemas.contains("'public'"), "{schemas}");
}

#[test]
fn a_day_that_does_not_exist_is_not_a_date() {
    let read = |text: &str| Date::from_value(Value::Text(text.into())).is_ok();
    let days = ["2024-02-29", "2023-02-29", "2024-13-45"];
    assert_eq!(days.map(read), [true, false, false]);
}

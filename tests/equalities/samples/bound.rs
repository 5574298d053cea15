//! A bound value acts as a literal of its type.

use pool_jdbc_like::{DataSource, Value};
use pool_tests::Mysql;
use uuid::Uuid;

use super::expect;
use crate::client::{Db, End};

const KEEP_THEIR_TYPES: &str = r#"
    spm DROP TABLE IF EXISTS acct; CREATE TABLE acct (id INT, bal DECIMAL(9, 2), total TEXT)
    spm INSERT INTO acct VALUES (1, 100, NULL), (2, 250, NULL)
    spm SELECT id FROM acct GROUP BY id HAVING sum(bal) > ? ORDER BY id <- 10.00 => 1; 2
    spm UPDATE acct SET bal = bal + 1 WHERE id = ? AND ? <= ? <- 1 | 1000 | 900 => 0
    -pm SELECT GREATEST(?, ?) <- 9 | 10 => 10
    spm SELECT id FROM acct ORDER BY CASE id WHEN 1 THEN ? ELSE ? END <- 10 | 9 => 2; 1
    spm SELECT 7 / ? <- 2e0 => 3.5
    -pm SELECT substring('abcdef' from ? for ?) <- 2 | 3 => 'bcd'
    -p- SELECT '[10,20]'::jsonb ->> ? <- 1 => '20'
    spm SELECT id FROM acct WHERE ? IS NULL OR id = ? <- 2 | 2 => 2
    spm SELECT count(*) FROM acct WHERE ? IS NULL OR id = ? <- NULL | NULL => 2
    spm SELECT 1 WHERE 'abc' LIKE concat('%', ?, '%') <- 'b' => 1
    -p- SELECT timestamp '2024-01-02' > ? - interval '1 day' <- timestamp'2024-01-02 10:00:00' => true
    -p- SELECT jsonb_build_object('a', ?) ->> 'a' <- 1 => '1'
    -p- SELECT jsonb_build_object('a', ?) ->> 'a' <- 'b' => 'b'
    s-m SELECT ? > ? <- 10.00 | 9.00 => 1
    -pm SELECT floor(? * ?) <- 4.35 | 100. => 435
    --m SELECT id FROM acct ORDER BY id LIMIT ? <- 18446744073709551615 => 1; 2
    -pm DROP TABLE IF EXISTS shift; CREATE TABLE shift (id BIGINT, at TIME(6))
    -pm INSERT INTO shift VALUES (9007199254740992, '10:30'), (9007199254740993, '08:00')
    -pm SELECT id FROM shift WHERE id = ? <- '9007199254740993' => 9007199254740993
    -pm SELECT id FROM shift WHERE at BETWEEN ? AND ? <- '9:00' | '10:30' => 9007199254740992
    -pm SELECT id FROM acct ORDER BY ? DESC <- 1 => 2; 1 or error
    spm SELECT sum(id) OVER (ORDER BY id ROWS ? PRECEDING) FROM acct <- 1 => 1; 3
    -p- SELECT '{5}'::bigint[] @> ARRAY[?] <- 5 => true
    -p- SELECT '{"a": 1}'::jsonb ?? 'a' => true
    -p- UPDATE acct SET id = ? WHERE id = 2 <- 2.00 => 1
    s-- DROP TABLE IF EXISTS loose; CREATE TABLE loose (n)
    s-- INSERT INTO loose VALUES (?), (?) <- 100.00 | 9.50 => 2
    s-- SELECT max(n) FROM loose => 100
    s-- UPDATE acct SET total = ? WHERE id = 1 <- 9.00 => 1
    s-- UPDATE acct SET total = ? WHERE id = 2 <- 100.00 => 1
    s-- SELECT total FROM acct WHERE total > ? <- 50. => '100.00'"#;

const FIT_WHERE_THEY_DID: &str = r"
    -p- DROP TABLE IF EXISTS t; CREATE TABLE t (u uuid, j jsonb, a int[], n smallint)
    -p- CREATE OR REPLACE FUNCTION twice(smallint) RETURNS int RETURN $1 * 2
    -p- SELECT twice(?) <- 21 => 42
    -p- SELECT repeat('a', ?), round(1.25, ?) <- 2 | 1 => 'aa', 1.3
    -p- SELECT twice(?), repeat(?, ?), ? <- NULL | NULL | NULL | NULL => NULL, NULL, NULL
    -p- INSERT INTO t VALUES (?, ?, ?, ?) <- '0a0b0c0d-0000-4000-8000-00000000000f' | '[1]' | '{1,2}' | 3 => 1
    -p- INSERT INTO t VALUES (?, ?, ?, ?) <- NULL | NULL | NULL | NULL => 1
    -p- SELECT j, a[2], n FROM t WHERE u = ? <- '0a0b0c0d-0000-4000-8000-00000000000f' => '[1]', 2, 3";

/// A pooler changes none of these.
const ARE_NOT_ALTERED: &str = r"
    -p- CREATE EXTENSION IF NOT EXISTS ltree
    -p- DROP TABLE IF EXISTS t; CREATE TABLE t (d date, n int, r real, b bytea)
    -p- INSERT INTO t (d) VALUES (?) <- timestamp'2024-01-01 10:30:00' => error
    -p- INSERT INTO t (n) VALUES (?) <- 2.5 => error
    -p- INSERT INTO t (r) VALUES (?) <- 16777217 => error
    -p- INSERT INTO t (b) VALUES (?) <- '\x41' => 1
    -p- SELECT b FROM t WHERE b IS NOT NULL => x'5c783431'
    -p- SELECT 'a.b'::ltree => Encoded([1, 97, 46, 98]) or 'a.b'";

fn in_and_outside_transactions(db: &Db, table: &'static str) {
    for end in [None, Some(End::Commit)] {
        expect(db, &mut *db.connect(), end, table);
    }
}

crate::on!(sqlite, postgres, pgbouncer, mysql: values_keep_their_types);
fn values_keep_their_types(db: &Db) {
    in_and_outside_transactions(db, KEEP_THEIR_TYPES);
}

crate::on!(postgres, pgbouncer: integers_text_and_null_fit_what_the_server_expects);
fn integers_text_and_null_fit_what_the_server_expects(db: &Db) {
    in_and_outside_transactions(db, FIT_WHERE_THEY_DID);
}

crate::on!(postgres, pgbouncer: no_value_is_altered_silently);
fn no_value_is_altered_silently(db: &Db) {
    in_and_outside_transactions(db, ARE_NOT_ALTERED);
}

crate::on!(sqlite, mysql: a_uuid_that_is_read_from_bytes_finds_its_row_or_fails);
fn a_uuid_that_is_read_from_bytes_finds_its_row_or_fails(db: &Db) {
    let (mut conn, bytes) = (db.connect(), db.pick("BLOB", "", "BINARY(16)"));
    conn.run(&format!("CREATE TABLE t (id {bytes})"));
    conn.run("INSERT INTO t VALUES (X'0a0b0c0d00004000800000000000000f')");
    let mut reader = DataSource::new(db.config())
        .unwrap()
        .get_connection()
        .unwrap();
    let read = reader
        .query_one("SELECT id FROM t", ())
        .unwrap()
        .get::<Uuid>(0);
    let sql = "SELECT count(*) FROM t WHERE id = ?";
    match read.and_then(|id| conn.query(sql, &[Value::Uuid(id.into_bytes())])) {
        Ok(count) => assert_eq!(count, "1"),
        Err(error) => assert!(error.to_string().contains("bytes"), "{error}"),
    }
}

crate::on!(postgres, pgbouncer: one_parameter_does_not_change_anothers_type);
fn one_parameter_does_not_change_anothers_type(db: &Db) {
    let table = r#"
        -p- DROP TABLE IF EXISTS t; CREATE TABLE t (r real, u text, n smallint, d date, at timestamp, j json, b jsonb)
        -p- INSERT INTO t VALUES (0.1, '0a0b0c0d-0000-4000-8000-00000000000f', 200, '2024-01-01', '2024-01-01 10:00')
        -p- SELECT n * ? FROM t WHERE r > ? AND u = ? <- 200 | 1e-1 | uuid'0a0b0c0d-0000-4000-8000-00000000000f' => 40000
        -p- SELECT count(*) FROM t WHERE d <= $1 AND at <= $1 <- '2024-01-01 12:00' => 1
        -p- SELECT count(*) FROM t WHERE $1 IS NULL OR d = $1 <- '2024-01-01' => 1
        -p- SELECT n / $1 FROM t GROUP BY n / $1 <- 2 => 100
        -p- UPDATE t SET j = ?::json, b = jsonb_strip_nulls(?) <- json'{"b":1,  "a":2}' | json'[]' => 1
        -p- SELECT j FROM t => '{"b":1,  "a":2}'"#;
    in_and_outside_transactions(db, table);
}

crate::on!(mysql: a_function_or_a_procedure_takes_what_its_syntax_needs);
fn a_function_or_a_procedure_takes_what_its_syntax_needs(db: &Db) {
    let table = "
        --m CREATE PROCEDURE doubles(INOUT n INT, s TEXT) SET n = n * 2 + length(s)
        --m CALL doubles(?, concat(?, ?)) <- 5 | 'a' | NULL => NULL
        --m CALL doubles(?, ?) <- 5 | 'a' => 11
        --m SELECT lag(1, ?) OVER (ORDER BY 1 + 1), STR_TO_DATE(?, ?) <- 1440 | '10:00' | '%H:%i' => NULL, time'10:00:00'
        --m CREATE TABLE t (at TIME, n INT); INSERT INTO t VALUES ('10:00', 1)
        --m SELECT n FROM t WHERE (at, n) = (?, ?) AND at > (?) <- '10:00' | 1 | '9:30' => 1";
    expect(db, &mut *db.connect(), None, table);
}

crate::on!(mysql: a_temporary_table_has_room_for_a_long_value);
fn a_temporary_table_has_room_for_a_long_value(db: &Db) {
    let mut conn = db.connect();
    let mut sources = vec!["SELECT ? AS v", "SELECT ? AS v UNION ALL SELECT NULL"];
    sources.extend(Mysql::is_mariadb().then_some("SELECT NULL AS v UNION ALL VALUES (?), ('b')"));
    for length in [5, 65_536, 3_000_000] {
        let text = Value::Text("x".repeat(length).into());
        for (column, value) in [
            ("LONGTEXT", text),
            ("LONGBLOB", Value::Bytes(vec![0xff; length].into())),
        ] {
            for source in &sources {
                conn.run(&format!(
                    "DROP TABLE IF EXISTS t; CREATE TABLE t (v {column})"
                ));
                let insert = format!("INSERT INTO t SELECT * FROM ({source}) AS s");
                conn.execute(&insert, std::slice::from_ref(&value)).unwrap();
                assert_eq!(
                    conn.read("SELECT max(length(v)) FROM t"),
                    length.to_string(),
                    "{insert}"
                );
            }
        }
    }
}

crate::on!(sqlite, mysql: a_uuid_is_refused_only_where_it_may_meet_bytes);
fn a_uuid_is_refused_only_where_it_may_meet_bytes(db: &Db) {
    let table = "
        s-m CREATE TABLE a (id BINARY(16)); CREATE TABLE b (id CHAR(36))
        s-m INSERT INTO a VALUES (X'ffffffffffffffffffffffffffffffff'); INSERT INTO b VALUES ('ffffffff-ffff-ffff-ffff-ffffffffffff')
        s-m SELECT count(*) FROM a JOIN b AS x WHERE x.id = ? <- uuid'ffffffff-ffff-ffff-ffff-ffffffffffff' => 1
        s-m SELECT count(*) FROM a JOIN b AS x WHERE a.id = ? <- uuid'ffffffff-ffff-ffff-ffff-ffffffffffff' => error
        s-m SELECT k FROM (SELECT id AS k FROM a) q WHERE k = ? <- uuid'ffffffff-ffff-ffff-ffff-ffffffffffff' => error";
    expect(db, &mut *db.connect(), None, table);
}

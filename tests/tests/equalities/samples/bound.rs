//! A bound value acts as a literal of its type.

use pool_jdbc_like::{DataSource, Value};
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

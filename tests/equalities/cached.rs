//! A cached statement gives what a new connection gives, whatever changed in between.

use fastrand::Rng;
use pool_jdbc_like::{Result, Value};

use crate::client::{Conn, Db, End, within};
use crate::fixture::Kind;
use crate::property::{Choose, Verdict, check, tell};
use crate::values::parse;

/// `$home` is the schema of `t`, and `$other` has another `t`. On PostgreSQL a role looks first in the
/// schema of its own name, so what is made in `admin` shadows `$home`.
const CREATE: &str = r"
    -p- CREATE EXTENSION citext; CREATE SCHEMA admin; CREATE TABLE public.clock AS SELECT now() AS at
    -p- CREATE ROLE $other SUPERUSER; CREATE SCHEMA $other; CREATE TYPE $other.mood AS ENUM ('ok', 'sad')
    -p- CREATE TABLE $other.t (id INT, v $other.mood); INSERT INTO $other.t VALUES (1, 'ok')
    -p- CREATE FUNCTION $other.f(text) RETURNS text RETURN 'other'
    --m CREATE DATABASE $other CHARSET utf8mb4; CREATE TABLE $other.t AS SELECT 1 AS id, 'other' AS v";

const RESET: &str = "
    spm DROP TABLE IF EXISTS $home.t
    -p- DROP TABLE IF EXISTS admin.t; DROP TYPE IF EXISTS mood; CREATE TYPE public.mood AS ENUM ('sad', 'ok')
    -p- DROP FUNCTION IF EXISTS f(text), f(int), public.f(numeric), admin.f(numeric)
    -p- CREATE FUNCTION public.f(numeric) RETURNS text RETURN 'numeric'
    spm CREATE TABLE $home.t (id INT, v $type); INSERT INTO t VALUES (1, $text)";

/// Each type with text that it takes, and that another would read differently.
const TYPES: &str = r#"
    spm INT = '01234'
    spm BIGINT = '3000000000'
    spm TEXT = '01234'
    spm VARCHAR(30) = '2024-01-01 10:30:00'
    spm CHAR(8) = 'Ab '
    spm DECIMAL(12, 3) = '1.255'
    spm REAL = '16777217'
    spm DOUBLE PRECISION = '0.1'
    spm DATE = '2024-01-01'
    spm TIMESTAMP = '2024-01-01 10:30:00'
    spm JSON = '{"b":1,  "a":2}'
    -p- JSONB = '{"b":1,  "a":2}'
    -p- TIMESTAMPTZ = '2024-01-01 03:30:00+09'
    -p- UUID = '0A0B0C0D-0000-4000-8000-00000000000F'
    -p- public.citext = 'Ab'
    -p- public.mood = 'sad'
    --m ENUM('sad', 'ok') = 'sad'"#;

const VALUES: &str = "1234 | 1.5e0 | 1.255 | 'ab' | 'sad' | NULL | date'2024-01-01' \
    | timestamp'2024-01-01 10:30:00' | utc'2023-12-31 18:30:00'";

const STATEMENTS: &str = r#"
    spm SELECT * FROM t
    spm SELECT id FROM t WHERE v = ?
    spm SELECT COALESCE(?, v) FROM t
    spm INSERT INTO t (id, v) VALUES (2, ?)
    spm INSERT INTO t (v, id) VALUES (?, 2)
    spm INSERT INTO t (id, v) VALUES (2, '2024-01-02')
    spm SELECT count(*) FROM t WHERE v >= '2024-01-01'
    -p- INSERT INTO t (id, v) VALUES (2, 'sad')
    -p- SELECT f(?)
    -p- SELECT f(1)
    -p- SELECT 'sad'::mood < 'ok', current_user
    -p- SELECT '2024-01-01'::timestamptz, '01/02/2024'::date
    -p- SELECT 'now'::timestamptz >= at FROM public.clock
    --m SELECT 'a' || 'b', "v", 'a\\b' FROM t
    --m SELECT char_length('é'), 'a' = 'A', database()
    --m SELECT unix_timestamp('2024-01-01 00:00:00'), from_unixtime(0)"#;

/// They run with the default search path. `$type` and `$text` come from a line of `TYPES`.
const SCHEMA_CHANGES: &str = "
    -p- ALTER TABLE t ALTER v TYPE $type USING $text
    -p- ALTER TABLE t ALTER v TYPE $type USING $text
    --m DELETE FROM t; ALTER TABLE t MODIFY v $type; INSERT INTO t (id, v) VALUES (1, $text)
    spm ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD v $type; UPDATE t SET v = $text
    spm DROP TABLE $home.t; CREATE TABLE $home.t (v $type, id INT, w INT); INSERT INTO $home.t VALUES ($text, 1, 7)
    -p- DROP TABLE IF EXISTS admin.t, public.t; DROP TYPE mood; CREATE TYPE public.mood AS ENUM ('ok', 'sad'); CREATE TABLE public.t AS SELECT 1 AS id, 'ok'::mood AS v
    -p- DROP TABLE IF EXISTS admin.t; CREATE TABLE admin.t AS SELECT 1 AS id, $text::$type AS v
    -p- ALTER TYPE public.mood RENAME VALUE 'sad' TO 'was'; ALTER TYPE public.mood RENAME VALUE 'ok' TO 'sad'; ALTER TYPE public.mood RENAME VALUE 'was' TO 'ok'
    -p- DROP FUNCTION public.f(numeric); CREATE FUNCTION public.f(numeric) RETURNS int RETURN 7
    -p- CREATE OR REPLACE FUNCTION public.f(int) RETURNS text RETURN 'int'
    -p- CREATE OR REPLACE FUNCTION public.f(text) RETURNS text RETURN 'text'
    -p- CREATE OR REPLACE FUNCTION admin.f(numeric) RETURNS text RETURN 'nearer'";

const SESSION_CHANGES: &str = "
    spm CREATE TEMPORARY TABLE IF NOT EXISTS t AS SELECT 1 AS id, 'temporary' AS v
    -p- SET search_path = $other, public
    -p- SELECT set_config('search_path', '$other', false)
    -p- SET TIME ZONE 'Asia/Tokyo'
    -p- SELECT set_config('TimeZone', 'America/Lima', false)
    -p- SET DateStyle = 'ISO, DMY'
    -p- SET ROLE $other
    -p- RESET ALL
    --m USE $other
    --m SET sql_mode = 'ANSI'
    --m SET sql_mode = 'NO_BACKSLASH_ESCAPES'
    --m SET time_zone = '+09:00'
    --m SET NAMES latin1
    --m SET NAMES utf8mb4 COLLATE utf8mb4_bin";

/// They end with the transaction, which is rolled back.
const LOCAL_CHANGES: &str = "
    -p- SET LOCAL search_path = $other, public
    -p- SET LOCAL TIME ZONE 'Asia/Tokyo'
    -p- SELECT set_config('DateStyle', 'ISO, DMY', true)
    -p- SET LOCAL ROLE $other
    sp- ALTER TABLE t DROP COLUMN v; ALTER TABLE t ADD v $type
    s-m SELECT 1";

crate::on!(sqlite, postgres, pgbouncer, mysql: a_cached_statement_answers_as_a_fresh_one);
fn a_cached_statement_answers_as_a_fresh_one(db: &Db) {
    let (other_client, other_schema) = (&mut *db.connect(), format!("{}_other", db.name));
    other_client.run(&db.lines(CREATE).join("; ").replace("$other", &other_schema));
    check(db, 20, |rng| story(db, rng, other_client, &other_schema));
}

fn story(db: &Db, rng: &mut Rng, other_client: &mut dyn Conn, other_schema: &str) -> Verdict {
    let types = db.lines(TYPES);
    let column = |rng: &mut Rng| rng.pick(&types).split_once(" = ").unwrap();
    let fill = |sql: &str, (name, text): (&str, &str)| {
        let home = db.pick("main", "public", &db.name);
        let sql = sql.replace("$home", home).replace("$other", other_schema);
        sql.replace("$type", name).replace("$text", text)
    };
    let mut current = column(rng);
    other_client.run(&fill(&db.lines(RESET).join("; "), current));
    let mut log = vec![format!("v is {}", current.0)];

    let source = db.open();
    let (mut conn, mut session) = (source.borrow(), Vec::<String>::new());
    // Each statement may fail once in a transaction for each change by the other client.
    let statements = rng.choose_multiple(db.lines(STATEMENTS), 5);
    let mut excuses = vec![0; statements.len()];
    let (mut runs, mut answered) = (0, 0);
    for step in 0..6 {
        let (mut local, next) = (String::new(), column(rng));
        match rng.u32(..6) {
            _ if step == 0 => {}
            0 | 1 if db.kind != Kind::PgBouncer => {
                let change = fill(rng.pick(&db.lines(SESSION_CHANGES)), next);
                match rng.bool() {
                    true => conn.run(&change),
                    false => drop(conn.execute(&change, &[]).expect(&change)),
                }
                log.push(change.clone());
                session.push(change);
            }
            0..=2 => local = fill(rng.pick(&db.lines(LOCAL_CHANGES)), next),
            _ => {
                let change = fill(rng.pick(&db.lines(SCHEMA_CHANGES)), next);
                if change.contains(next.1) {
                    current = next;
                }
                if session.is_empty() && rng.bool() {
                    conn.run(&change);
                    log.push(change);
                } else {
                    other_client.run(&change);
                    log.push(format!("another client: {change}"));
                    excuses.iter_mut().for_each(|count| *count += 1);
                }
            }
        }
        if rng.one_in(3) {
            drop(conn);
            (conn, session) = (source.borrow(), Vec::new());
            log.push("the next borrower".into());
        }
        other_client.run(db.pick("", "UPDATE clock SET at = clock_timestamp()", ""));
        let mut fresh = db.connect();
        session.iter().for_each(|change| fresh.run(change));

        let end = (rng.bool() || !local.is_empty()).then_some(End::Rollback);
        log.push(format!("each statement, ended by {end:?} {local}"));
        for (sql, excuses) in statements.iter().zip(&mut excuses) {
            let mut values = parse(if rng.one_in(3) { VALUES } else { current.1 });
            rng.shuffle(&mut values);
            let values = &values[..sql.matches('?').count()];
            let run = |conn: &mut dyn Conn| within(conn, end, |it| run(it, &local, sql, values));
            let (mut cached, right) = (run(&mut *conn), run(&mut *fresh));
            if cached.is_err() && right.is_ok() && end.is_some() && *excuses > 0 {
                (cached, *excuses) = (run(&mut *conn), *excuses - 1);
            }
            // Which of two errors comes first may differ.
            if cached.as_ref().ok() != right.as_ref().ok() {
                let (log, cached, right) = (log.join("\n"), tell(&cached), tell(&right));
                return Verdict::Unequal(format!(
                    "{log}\n{sql} with {values:?}\n  cached: {cached}\n  fresh: {right}"
                ));
            }
            (runs, answered) = (runs + 1, answered + u32::from(right.is_ok()));
        }
    }
    match answered * 2 > runs {
        true => Verdict::Equal,
        false => Verdict::Inconclusive,
    }
}

/// A query's rows, or the row that an `INSERT` made, which is then removed.
fn run(conn: &mut dyn Conn, local: &str, sql: &str, values: &[Value<'_>]) -> Result<String> {
    conn.script(local)?;
    if sql.starts_with("SELECT") {
        return conn.query(sql, values);
    }
    conn.execute(sql, values)?;
    // No two are alike, so this one is never cached.
    let read = format!("SELECT v FROM t WHERE id = 2 -- {}", fastrand::u64(..));
    let stored = conn.query(&read, &[]);
    conn.script("DELETE FROM t WHERE id = 2").and(stored)
}

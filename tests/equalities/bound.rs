//! A bound value gives what its literal gives, or is refused.

use std::collections::HashMap;

use pool_jdbc_like::{Result, Value};
use pool_tests::Mysql;

use crate::client::{Conn, Db, End, within};
use crate::expressions::Generator;
use crate::property::{Choose, Verdict, check, tell};
use crate::values::with_literals;

pub const QUERIES: &str = "
    spm SELECT #v
    spm SELECT #= FROM t ORDER BY id
    spm SELECT id FROM t WHERE #c ORDER BY id
    spm SELECT id FROM t WHERE t.COLUMN = #p ORDER BY id
    spm SELECT id FROM t WHERE t.COLUMN > #p ORDER BY id
    spm SELECT id FROM t ORDER BY CASE WHEN id = 1 THEN #= ELSE #= END, id
    spm SELECT id FROM t ORDER BY id LIMIT #i OFFSET #i
    spm SELECT sum(#n) FROM t
    spm SELECT id FROM t GROUP BY id HAVING max(t.COLUMN) > #p ORDER BY id
    sp- SELECT #v UNION ALL SELECT #v";

pub const WRITES: &str = "
    spm INSERT INTO t (id, COLUMN) VALUES (4, #v)
    spm INSERT INTO t (id, COLUMN) VALUES (4, #v), (5, #v)
    spm INSERT INTO t (id, COLUMN) SELECT 4, #v
    spm UPDATE t SET COLUMN = #= WHERE id = #k";

crate::on!(sqlite, postgres, pgbouncer, mysql: a_query_answers_as_with_literals);
fn a_query_answers_as_with_literals(db: &Db) {
    compare(db, 600, QUERIES, |conn, sql, values| {
        conn.query(sql, values)
    });
}

crate::on!(sqlite, postgres, pgbouncer, mysql: a_write_stores_as_with_literals);
fn a_write_stores_as_with_literals(db: &Db) {
    let refill = Generator::new(db).refill_table();
    compare(db, 200, WRITES, |conn, sql, values| {
        conn.run(&refill);
        let count = conn.execute(sql, values)?;
        let column = sql
            .split([' ', ')'])
            .nth(if sql.starts_with('U') { 3 } else { 4 });
        let stored = conn.read(&format!("SELECT {} FROM t ORDER BY id", column.unwrap()));
        Ok(format!("{count} changed, leaving {stored}"))
    });
}

fn compare(
    db: &Db,
    cases: u64,
    templates: &'static str,
    run: impl Fn(&mut dyn Conn, &str, &[Value<'_>]) -> Result<String>,
) {
    let (generator, templates, source) = (Generator::new(db), db.lines(templates), db.open());
    source.borrow().run(&generator.create_table("", ""));
    // A prepared statement may keep the types of the values that it had before.
    let mut history = HashMap::<_, Vec<_>>::new();
    check(db, cases, |rng| {
        let (template, depth) = (rng.pick(&templates), rng.u32(..3));
        let statement = generator.statement(rng, template, depth);
        let (sql, end) = (&statement.sql, rng.bool().then_some(End::Commit));
        let mut conn = source.borrow();
        let mut run = |sql: &str, values: &[_]| within(&mut *conn, end, |it| run(it, sql, values));
        let mut verdict = Verdict::Inconclusive;
        let earlier = history.entry(sql.clone()).or_default();
        for values in [(); 2].map(|()| generator.values(rng, &statement)) {
            let (bound, literal) = (run(sql, &values), with_literals(db, sql, &values));
            let mut spellings = vec![literal.replace("::jsonb", "::json"), literal.clone()];
            spellings.dedup();
            let answers = Vec::from_iter(spellings.iter().filter_map(|it| run(it, &[]).ok()));
            match &bound {
                Ok(answer) if answers.contains(answer) => verdict = Verdict::Equal,
                Ok(_) if !answers.is_empty() && !is_exception(db, &literal, &values) => {
                    let (bound, right) = (tell(&bound), &answers[0]);
                    return Verdict::Unequal(format!(
                        "{sql} with {values:?} after {earlier:?}, ended by {end:?}\n  {bound}\n\
                         {literal}\n  {right:?}"
                    ));
                }
                _ => {}
            }
            earlier.push(values);
        }
        verdict
    });
}

/// Where a bound value rightly keeps more than its literal, or the server treats a literal unlike
/// any other expression of its type.
fn is_exception(db: &Db, literal: &str, values: &[Value<'_>]) -> bool {
    let words = Vec::from_iter(literal.split(|c: char| !c.is_alphabetic()));
    let mentions = |word| words.contains(&word);
    let is_mysql = db.pick(false, false, !Mysql::is_mariadb());
    values.iter().any(|value| match value {
        // Text bound to a `bytea` is its own bytes.
        Value::Text(text) if text.contains('\\') => {
            db.pick(false, mentions("bytea") || mentions("bin"), false)
        }
        // A `TEXT` column keeps a decimal's digits, and is compared with one as a number.
        Value::Decimal(_) => db.pick(mentions("s"), false, false),
        // A text column keeps a document's spaces.
        Value::Json(text) if text.contains("  ") && !literal.starts_with("SELECT") => is_mysql,
        // MySQL makes a time or an unsigned number of any literal beside such a column.
        Value::Json(_) => is_mysql && (mentions("huge") || mentions("clock")),
        Value::Text(text) => is_mysql && mentions("clock") && !text.contains(':'),
        Value::Date(_) | Value::Timestamp(..) | Value::TimestampUtc(..) => {
            is_mysql && mentions("clock")
        }
        _ => false,
    })
}

//! Inputs that once gave a wrong answer, each with the right one.

mod bound;
mod cached;
mod defaults;
mod fresh;
mod guard;
mod many;
mod text;

use crate::client::{Conn, Db, End, within};
use crate::values::parse;

/// Runs a table's lines in order, and reports every wrong answer.
///
/// `SQL <- values => answer` is a query, or the count of a write. ` or ` separates answers that are
/// equally right, and `error` is any error. A line without an answer is a script that must succeed.
#[track_caller]
fn expect(db: &Db, conn: &mut dyn Conn, end: Option<End>, table: &'static str) {
    let mut wrong = Vec::new();
    for line in db.lines(table) {
        let Some((statement, right)) = line.split_once(" =>") else {
            conn.run(line);
            continue;
        };
        let (sql, values) = statement.split_once(" <- ").unwrap_or((statement, ""));
        let is_write = sql.starts_with("INSERT") || sql.starts_with("UPDATE");
        let outcome = within(conn, end, |conn| match is_write {
            true => conn.execute(sql, &parse(values)).map(|n| n.to_string()),
            false => conn.query(sql, &parse(values)),
        });
        let answer = outcome.as_deref().unwrap_or("error");
        if !right.trim().split(" or ").any(|right| right == answer) {
            wrong.push(format!("{line}\n  gave {outcome:?}"));
        }
    }
    assert!(wrong.is_empty(), "ended by {end:?}:\n{}", wrong.join("\n"));
}

/// The same on a new connection, outside a transaction.
#[track_caller]
fn expect_alone(db: &Db, table: &'static str) {
    expect(db, &mut *db.connect(), None, table);
}

//! A blocking batch job: it loads orders in bulk, has several threads bill them, a transaction for
//! each batch, and streams both tables back to check the totals.
//!
//! `cargo run --example batch_job [URL]` uses a temporary SQLite file unless it is given a URL. It
//! makes two tables and drops them at the end.

use std::{env, thread};

use pool_core::BoxError;
use pool_jdbc_like::{DataSource, Result, params};

const ORDERS: i64 = 20_000;
const CUSTOMERS: i64 = 400;
const WORKERS: i64 = 4;
/// The customers billed in one transaction.
const BATCH: i64 = 25;

fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let temporary = format!("sqlite:{}", folder.path().join("shop.db").display());
    let db = DataSource::open(&env::args().nth(1).unwrap_or(temporary))?;
    load_orders(&db)?;

    thread::scope(|scope| {
        let db = &db;
        let spawn = |worker| scope.spawn(move || bill_share(db, worker));
        let workers: Vec<_> = (0..WORKERS).map(spawn).collect();
        (workers.into_iter()).try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;

    let (ordered, billed) = (total(&db, "example_order")?, total(&db, "example_invoice")?);
    assert_eq!(ordered, billed);
    println!("billed {billed} cents\n\n{}", db.sql_stats());

    let drop_tables = "DROP TABLE example_order; DROP TABLE example_invoice";
    Ok(db.get_connection()?.execute_batch(drop_tables)?)
}

fn load_orders(db: &DataSource) -> Result<()> {
    let mut connection = db.get_connection()?;
    connection.execute_batch(
        "CREATE TABLE example_order (id BIGINT PRIMARY KEY, customer BIGINT, cents BIGINT);
         CREATE TABLE example_invoice (customer BIGINT PRIMARY KEY, cents BIGINT)",
    )?;
    let orders = (0..ORDERS).map(|id| (id, id % CUSTOMERS, 100 + id % 900));
    connection.execute_many("INSERT INTO example_order VALUES (?, ?, ?)", orders)?;
    Ok(())
}

/// Bills every `WORKERS`th batch. An error rolls back only the batch at hand.
fn bill_share(db: &DataSource, worker: i64) -> Result<()> {
    for first in (worker * BATCH..CUSTOMERS).step_by((WORKERS * BATCH) as usize) {
        let mut connection = db.get_connection()?;
        let mut transaction = connection.transaction()?;
        transaction.execute(
            "INSERT INTO example_invoice SELECT customer, sum(cents) FROM example_order
             WHERE customer >= ? AND customer < ? GROUP BY customer",
            params![first, first + BATCH],
        )?;
        transaction.commit()?;
    }
    Ok(())
}

fn total(db: &DataSource, table: &'static str) -> Result<i64> {
    let mut connection = db.get_connection()?;
    let sql = format!("SELECT cents FROM {table}");
    let rows = connection.query_stream(&sql, ())?;
    rows.map(|row| row?.get::<i64>(0)).sum()
}

//! Eight threads move money between accounts, through a pool of four connections.
//!
//! It uses a temporary SQLite file, or the database of a URL, in which it makes one table and drops
//! it again: `cargo run --example quickstart -- postgres://app:secret@localhost/shop`

use std::{env, thread};

use pool_core::{BoxError, PoolConfig};
use pool_jdbc_like::{DataSource, DataSourceConfig, Result, params};

const ACCOUNTS: i64 = 10;

fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let config = match env::args().nth(1) {
        Some(url) => DataSourceConfig::new(url),
        None => DataSourceConfig::new(format!("sqlite:{}/bank.db", folder.path().display()))
            .init_sql("PRAGMA synchronous = NORMAL"),
    };
    let db = DataSource::new(config.pool(PoolConfig::default().name("bank").max_active(4)))?;

    let create = "CREATE TABLE quickstart_account (id BIGINT PRIMARY KEY, balance BIGINT)";
    db.get_connection()?.execute_batch(create)?;
    let outcome = run_bank(&db);
    db.get_connection()?
        .execute_batch("DROP TABLE quickstart_account")?;
    outcome?;

    println!("\n{}\n\n{}", db.stats(), db.sql_stats());
    Ok(())
}

fn run_bank(db: &DataSource) -> Result<()> {
    let accounts = (0..ACCOUNTS).map(|id| (id, 100));
    db.get_connection()?
        .execute_many("INSERT INTO quickstart_account VALUES (?, ?)", accounts)?;
    println!("The bank opens with {}.", total(db)?);

    db.get_connection()?
        .execute_batch("BEGIN; UPDATE quickstart_account SET balance = 0")?;
    println!("A borrower empties every account and leaves its transaction open.");
    println!("The next borrower still sees {}.", total(db)?);

    thread::scope(|scope| {
        let teller = |first| move || (first..first + 250).try_for_each(|n| transfer(db, n));
        let tellers: Vec<_> = (0..8).map(|n| scope.spawn(teller(n))).collect();
        tellers.into_iter().try_for_each(|t| t.join().unwrap())
    })?;
    let closing = total(db)?;
    println!("After 2000 transfers on 8 threads it holds {closing}.");
    assert_eq!(closing, 100 * ACCOUNTS);
    Ok(())
}

fn transfer(db: &DataSource, n: i64) -> Result<()> {
    // In the order of their ids, so that two transfers cannot deadlock.
    let mut changes = [(n % ACCOUNTS, -5), (n * 7 % ACCOUNTS, 5)];
    changes.sort_unstable();

    let mut connection = db.get_connection()?;
    let mut transaction = connection.transaction()?;
    for (id, amount) in changes {
        let change = "UPDATE quickstart_account SET balance = balance + ? WHERE id = ?";
        transaction.execute(change, params![amount, id])?;
    }
    transaction.commit()
}

fn total(db: &DataSource) -> Result<i64> {
    let sum = "SELECT sum(balance) FROM quickstart_account";
    db.get_connection()?.query_one(sum, ())?.get(0)
}

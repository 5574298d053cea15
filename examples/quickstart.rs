//! Eight threads move money between accounts in a SQLite file, through a pool of four connections.

use std::thread;

use pool_core::{BoxError, Pool, PoolConfig};
use pool_jdbc_like::SqliteFactory;

const ACCOUNTS: u32 = 10;

fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let factory =
        SqliteFactory::new(folder.path().join("bank.db")).init_sql("PRAGMA synchronous = NORMAL");
    let pool = Pool::new(factory, PoolConfig::default().name("bank").max_active(4))?;

    pool.get()?
        .execute_batch("CREATE TABLE account (id INTEGER PRIMARY KEY, balance INTEGER)")?;
    for id in 0..ACCOUNTS {
        pool.get()?
            .execute("INSERT INTO account VALUES (?, 100)", [id])?;
    }
    println!("The bank opens with {}.", total(&pool)?);

    pool.get()?
        .execute_batch("BEGIN; UPDATE account SET balance = 0")?;
    println!("A borrower empties every account and leaves its transaction open.");
    println!("The next borrower still sees {}.", total(&pool)?);

    thread::scope(|scope| {
        let pool = &pool;
        let teller = |first| move || (first..first + 250).try_for_each(|n| transfer(pool, n));
        let tellers: Vec<_> = (0..8).map(|n| scope.spawn(teller(n))).collect();
        tellers.into_iter().try_for_each(|t| t.join().unwrap())
    })?;
    let closing = total(&pool)?;
    println!("After 2000 transfers on 8 threads it holds {closing}.\n");
    assert_eq!(closing, 100 * ACCOUNTS);

    println!("{}", pool.stats());
    Ok(())
}

fn transfer(pool: &Pool<SqliteFactory>, n: u32) -> Result<(), BoxError> {
    let mut connection = pool.get()?;
    let transaction = connection.transaction()?;
    let change = "UPDATE account SET balance = balance + ? WHERE id = ?";
    transaction.execute(change, (-5, n % ACCOUNTS))?;
    transaction.execute(change, (5, n * 7 % ACCOUNTS))?;
    Ok(transaction.commit()?)
}

fn total(pool: &Pool<SqliteFactory>) -> Result<u32, BoxError> {
    let sql = "SELECT sum(balance) FROM account";
    Ok(pool.get()?.query_one(sql, [], |row| row.get(0))?)
}

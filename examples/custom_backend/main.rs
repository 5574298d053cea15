//! Gives a data source a back end of its own, from outside the crate. `lite.rs` is that back end.

mod convert;
mod lite;

use pool_jdbc_like::{DataSource, DataSourceConfig};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let config = DataSourceConfig::new(format!("lite:{}/shop.db", folder.path().display()));
    let db = DataSource::with_backend::<lite::Lite>(config)?;

    db.get_connection()?
        .execute_batch("CREATE TABLE item (name TEXT)")?;
    db.get_connection()?
        .execute("INSERT INTO item VALUES (?)", ["pen"])?;
    // This borrower leaves a transaction open, and a temporary table that hides the real one.
    db.get_connection()?
        .execute_batch("BEGIN; DELETE FROM item; CREATE TEMP TABLE item (name)")?;
    let row = db
        .get_connection()?
        .query_one("SELECT name FROM item", ())?;
    println!("{row:?}\n{}", db.sql_stats());
    Ok(())
}

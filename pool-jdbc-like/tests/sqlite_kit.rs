//! `SqliteFactory` under the property-test kit.

use std::time::Duration;

use pool_core::testing::Check;
use pool_jdbc_like::{SqliteConnection, SqliteFactory};

fn check(factory: impl Fn() -> SqliteFactory + 'static) {
    // One thread holds all the loans, so waiting for a lock could only end in a timeout.
    let factory = move || factory().busy_timeout(Duration::ZERO);
    let run = |sql| move |connection: &mut SqliteConnection| Ok(connection.execute_batch(sql)?);
    Check::blocking(factory)
        .dirty("begin", run("BEGIN"))
        .dirty("savepoint", run("SAVEPOINT s"))
        .clean(|connection| match connection.is_autocommit() {
            true => Ok(()),
            false => Err("a transaction is open".into()),
        })
        .run();
}

#[test]
fn a_file_keeps_the_invariants() {
    let folder = tempfile::tempdir().unwrap();
    check(move || SqliteFactory::new(folder.path().join("test.db")));
}

#[test]
fn an_in_memory_database_keeps_the_invariants() {
    check(|| SqliteFactory::new(":memory:"));
}

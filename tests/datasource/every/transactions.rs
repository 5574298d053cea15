//! Transactions and savepoints.

use std::sync::Barrier;
use std::thread;

use pool_jdbc_like::{Isolation, TransactionOptions};

use super::harness::*;

cases!(
    only_a_commit_keeps_the_work,
    a_dropped_transaction_frees_its_locks_while_the_connection_is_held,
    savepoints_nest,
    a_savepoint_contains_a_failure,
    a_commit_never_claims_what_was_rolled_back,
    a_transaction_left_open_does_not_reach_the_next_borrower,
    a_guard_inside_a_raw_begin_is_a_savepoint,
    read_only_lasts_for_one_transaction,
    repeatable_read_keeps_its_snapshot,
    concurrent_read_then_write_transactions_lose_no_update,
);

fn only_a_commit_keeps_the_work(fixture: &Fixture) {
    let db = open(fixture);
    let mut conn = db.get_connection().done();
    for id in 0..3 {
        let mut transaction = conn.transaction().done();
        transaction.execute(INSERT, [id]).done();
        match id {
            0 => drop(transaction),
            1 => transaction.commit().done(),
            _ => transaction.rollback().done(),
        }
    }
    conn.execute(INSERT, [3]).done();
    drop(conn);
    assert_eq!(ids(&mut db.get_connection().done()), [1, 3]);
    assert_eq!(db.stats().resets, 0);
}

fn a_dropped_transaction_frees_its_locks_while_the_connection_is_held(fixture: &Fixture) {
    let db = open_with(fixture.config().pool(pool_of(2)).query_timeout(pool_tests::PATIENCE));
    let (mut one, mut other) = (db.get_connection().done(), db.get_connection().done());
    one.transaction().done().execute(INSERT, [1]).done();
    other.execute(INSERT, [1]).done();
    assert_eq!(ids(&mut one), [1]);
}

fn savepoints_nest(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let mut outer = conn.transaction().done();
    outer.execute(INSERT, [1]).done();
    let mut kept = outer.transaction().done();
    kept.execute(INSERT, [2]).done();
    kept.transaction().done().execute(INSERT, [3]).done();
    kept.commit().done();
    let mut dropped = outer.transaction().done();
    let mut inner = dropped.transaction().done();
    inner.execute(INSERT, [4]).done();
    inner.commit().done();
    drop(dropped);
    let read_only = TransactionOptions::default().read_only(true);
    outer.transaction_with(read_only).fails(ErrorKind::Misuse);
    outer.transaction().done().execute(INSERT, [5]).done();
    outer.commit().done();
    assert_eq!(ids(conn), [1, 2]);
}

fn a_savepoint_contains_a_failure(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let mut transaction = conn.transaction().done();
    transaction.execute(INSERT, [1]).done();
    let mut attempt = transaction.transaction().done();
    attempt.execute(INSERT, [1]).fails(ErrorKind::UniqueViolation);
    drop(attempt);
    transaction.execute(INSERT, [2]).done();
    transaction.commit().done();
    assert_eq!(ids(conn), [1, 2]);
}

fn a_commit_never_claims_what_was_rolled_back(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let mut transaction = conn.transaction().done();
    transaction.execute(INSERT, [1]).done();
    let spoil = fixture.pick(
        "INSERT OR ROLLBACK INTO t (id) VALUES (1)",
        "INSERT INTO t (id) VALUES (1)",
        // What the server does to a deadlock's victim.
        "ROLLBACK; INSERT INTO t (id) VALUES (1), (1)",
    );
    transaction.execute_batch(spoil).fails(ErrorKind::UniqueViolation);
    transaction.execute(INSERT, [2]).fails(ErrorKind::TransactionAborted);
    transaction.commit().fails(ErrorKind::TransactionAborted);
    conn.execute(INSERT, [3]).done();
    assert_eq!(ids(conn), [3]);
}

fn a_transaction_left_open_does_not_reach_the_next_borrower(fixture: &Fixture) {
    let db = open(fixture);
    let mut conn = db.get_connection().done();
    let mut transaction = conn.transaction().done();
    transaction.execute(INSERT, [1]).done();
    std::mem::forget(transaction);
    drop(conn);
    db.get_connection().done().execute_batch("BEGIN; INSERT INTO t (id) VALUES (2)").done();
    let panicked = thread::scope(|scope| {
        let borrower = scope.spawn(|| {
            let mut conn = db.get_connection().done();
            let mut transaction = conn.transaction().done();
            transaction.execute(INSERT, [3]).done();
            std::panic::resume_unwind(Box::new(()))
        });
        borrower.join()
    });
    panicked.unwrap_err();

    let mut conn = db.get_connection().done();
    let mut transaction = conn.transaction().done();
    transaction.execute(INSERT, [4]).done();
    transaction.commit().done();
    conn.discard();
    assert_eq!(ids(&mut db.get_connection().done()), [4]);
}

fn a_guard_inside_a_raw_begin_is_a_savepoint(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    conn.execute_batch("BEGIN; INSERT INTO t (id) VALUES (1)").done();
    conn.transaction().done().execute(INSERT, [2]).done();
    conn.execute_many(INSERT, [[3]]).done();
    assert_eq!(ids(conn), [1, 3]);
    conn.execute_batch("ROLLBACK").done();
    assert_eq!(ids(conn), NONE);
}

fn read_only_lasts_for_one_transaction(fixture: &Fixture) {
    let db = open(fixture);
    let mut conn = db.get_connection().done();
    let read_only = TransactionOptions::default().read_only(true);
    let mut transaction = conn.transaction_with(read_only).done();
    assert_eq!(ids(&mut transaction), NONE);
    transaction.execute(INSERT, [1]).fails(ErrorKind::ReadOnly);
    drop(transaction);
    conn.execute(INSERT, [2]).done();

    let mut transaction = conn.transaction_with(read_only).done();
    transaction.execute_batch("DELETE FROM t").fails(ErrorKind::ReadOnly);
    std::mem::forget(transaction);
    drop(conn);
    let conn = &mut db.get_connection().done();
    conn.execute(INSERT, [3]).done();
    assert_eq!(ids(conn), [2, 3]);
}

fn repeatable_read_keeps_its_snapshot(fixture: &Fixture) {
    let db = open_with(fixture.config().pool(pool_of(2)));
    let (mut reader, mut writer) = (db.get_connection().done(), db.get_connection().done());
    let levels = [(Isolation::RepeatableRead, 0), (Isolation::ReadCommitted, fixture.pick(0, 1, 1))];
    for (id, (level, newcomers)) in (0..).zip(levels) {
        let options = TransactionOptions::default().isolation(level).read_only(true);
        let mut transaction = reader.transaction_with(options).done();
        let before = ids(&mut transaction).len();
        writer.execute(INSERT, [id]).done();
        assert_eq!(ids(&mut transaction).len(), before + newcomers, "{level:?}");
        transaction.commit().done();
    }
}

/// On the servers they conflict, say so, and are tried again. On SQLite they queue.
fn concurrent_read_then_write_transactions_lose_no_update(fixture: &Fixture) {
    const THREADS: usize = 4;
    const EACH: usize = 15;

    let db = open_with(fixture.config().pool(pool_of(THREADS)));
    db.get_connection().done().execute(INSERT, [0]).done();
    let increment = || {
        let serializable = TransactionOptions::default().isolation(Isolation::Serializable);
        let mut conn = db.get_connection().outcome()?;
        let mut transaction = conn.transaction_with(serializable).outcome()?;
        let row = transaction.query_one("SELECT id FROM t", ()).outcome()?;
        let next = row.get::<i64>(0)? + 1;
        transaction.execute("UPDATE t SET id = ?", [next]).outcome()?;
        transaction.commit().outcome()
    };
    let start = Barrier::new(THREADS);
    let work = || {
        let _runtime = crate::RUNTIME.enter();
        start.wait();
        let attempts = std::iter::repeat_with(increment).take(1000 * EACH);
        let conflicts = |error: &pool_jdbc_like::Error| {
            error.kind() == ErrorKind::TransactionConflict && fixture.kind != Kind::Sqlite
        };
        let settled = attempts.filter(|outcome| !outcome.as_ref().is_err_and(conflicts));
        settled.take(EACH).for_each(Result::unwrap);
    };
    thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(ids(&mut db.get_connection().done()), [(THREADS * EACH) as i64]);
}

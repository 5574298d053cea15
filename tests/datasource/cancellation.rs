//! Futures that are dropped halfway, and what else only async code can do.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::TryStreamExt;
use pool_jdbc_like::{AsyncConnection, Result};
use pool_tests::PATIENCE;
use tokio::time::timeout;

use crate::RUNTIME;
use crate::asynchronous::harness::*;
use crate::custom_backend::lite::Lite;

crate::cases!(
    a_transaction_cancelled_anywhere_is_all_or_nothing,
    a_savepoint_cancelled_anywhere_never_loses_work_in_silence,
    a_stream_or_many_sets_cancelled_anywhere_leave_nothing_behind,
    an_abandoned_query_does_not_hold_up_the_next_borrower,
    every_call_can_be_spawned,
);

/// Drops the future when it has waited this often. `None` if it had not finished by then.
async fn cancel_after<F: Future>(mut waits: usize, work: F) -> Option<F::Output> {
    let mut work = pin!(work);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if waits == 0 => Poll::Ready(None),
        Poll::Pending => {
            waits -= 1;
            Poll::Pending
        }
    })
    .await
}

async fn insert_pair(conn: &mut AsyncConnection) -> Result<()> {
    let mut transaction = conn.transaction().await?;
    transaction.execute(INSERT, [1]).await?;
    transaction.execute_many(INSERT, [[2]]).await?;
    transaction.commit().await
}

fn a_transaction_cancelled_anywhere_is_all_or_nothing(fixture: &Fixture) {
    let db = open(fixture);
    let observer = &mut source(fixture.config()).unwrap().get_connection().done();
    for returns_it in [false, true] {
        let finished = (0..200).any(|waits| {
            let mut conn = db.get_connection().done();
            let outcome = RUNTIME.block_on(cancel_after(waits, insert_pair(&mut conn)));
            if returns_it {
                drop(conn);
                conn = db.get_connection().done();
            }
            conn.execute(INSERT, [3]).done();
            let seen = ids(observer);
            assert!(
                seen == [1, 2, 3] || outcome.is_none() && seen == [3],
                "{waits}: {seen:?}"
            );
            observer.execute("DELETE FROM t", ()).done();
            outcome.map(Result::unwrap).is_some()
        });
        assert!(finished);
    }
}

fn a_savepoint_cancelled_anywhere_never_loses_work_in_silence(fixture: &Fixture) {
    let conn = &mut connect(fixture);
    let finished = (0..200).any(|waits| {
        let mut outer = conn.transaction().done();
        outer.execute(INSERT, [0]).done();
        let outcome = RUNTIME.block_on(cancel_after(waits, insert_pair(&mut outer)));
        let inserted = outer.execute(INSERT, [3]).outcome();
        let committed = outer.commit().outcome();
        let expected: &[i64] = match (&outcome, inserted.and(committed)) {
            (Some(_), ended) => ended.map(|()| &[0, 1, 2, 3]).unwrap(),
            (None, Ok(())) => &[0, 3],
            // It was cancelled while it was being released.
            (None, Err(error)) => {
                assert_eq!(error.kind(), ErrorKind::TransactionAborted, "{error}");
                &[]
            }
        };
        assert_eq!(ids(conn), expected, "after {waits} waits");
        conn.execute("DELETE FROM t", ()).done();
        outcome.map(Result::unwrap).is_some()
    });
    assert!(finished);
}

fn a_stream_or_many_sets_cancelled_anywhere_leave_nothing_behind(fixture: &Fixture) {
    const COUNT: i64 = 300;

    let conn = &mut connect(fixture);
    for waits in (0..12).chain([usize::MAX]) {
        let read = async {
            let rows = conn.query_stream(fixture.series(), [3000]).await?;
            rows.try_collect::<Vec<_>>().await
        };
        if let Some(rows) = RUNTIME.block_on(cancel_after(waits, read)) {
            assert_eq!(rows.unwrap().len(), 3000);
        }
        let write = conn.execute_many(INSERT, (0..COUNT).map(|id| [id]));
        let outcome = RUNTIME.block_on(cancel_after(waits, write));
        let kept = conn.execute("DELETE FROM t", ()).done();
        let is_cancelled = outcome.map(Result::unwrap).is_none();
        assert!(
            kept == COUNT as u64 || is_cancelled && kept == 0,
            "{waits}: {kept}"
        );
    }
}

/// On one thread, so the timer could not fire if the query blocked the runtime.
fn an_abandoned_query_does_not_hold_up_the_next_borrower(fixture: &Fixture) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(async {
        let db = match fixture.scheme {
            "lite" => DataSource::with_backend::<Lite>(fixture.config()).await,
            _ => DataSource::new(fixture.config()).await,
        };
        let db = db.unwrap();
        let mut conn = db.get_connection().await.unwrap();
        let endless = conn.query(fixture.endless(), ());
        timeout(Duration::from_millis(50), endless)
            .await
            .unwrap_err();
        drop(conn);
        let next = async { db.get_connection().await?.query_one("SELECT 7", ()).await };
        let row = timeout(PATIENCE, next).await.unwrap().unwrap();
        assert_eq!(row.get::<i64>(0).unwrap(), 7);
        db.close_gracefully(PATIENCE).await.unwrap();
    });
}

#[test]
fn sqlite_write_that_is_abandoned_while_it_waits_for_the_lock_never_runs() {
    let fixture = Fixture::new(Kind::Sqlite);
    let config = fixture.config().pool(pool_of(2)).busy_timeout(2 * PATIENCE);
    let db = open_with(config.abandoned_query_grace(Duration::ZERO));
    let (mut holder, mut conn) = (db.get_connection().done(), db.get_connection().done());
    let lock = holder.transaction().done();
    let write = async { timeout(Duration::from_millis(50), conn.execute(INSERT, [1])).await };
    RUNTIME.block_on(write).unwrap_err();
    drop(conn);

    let conn = &mut db.get_connection().done();
    lock.commit().done();
    conn.execute(INSERT, [2]).done();
    assert_eq!(ids(conn), [2]);
}

fn every_call_can_be_spawned(fixture: &Fixture) {
    let db = open(fixture);
    let task = RUNTIME.spawn(async move {
        let items = [(1, "a".to_owned()), (2, "b".to_owned())];
        let mut conn = db.get_connection().await?;
        let mut transaction = conn.transaction().await?;
        let insert = transaction.prepare("INSERT INTO t VALUES (?, ?)").await?;
        let sets = items.iter().map(|item| (item.0, &item.1));
        transaction.execute_many(&insert, sets).await?;
        transaction.execute(&insert, params![3, items[0].1]).await?;
        transaction.commit().await?;
        let rows = conn
            .query_stream("SELECT * FROM t WHERE name = ?", ["a"])
            .await?;
        rows.try_collect::<Vec<_>>().await
    });
    assert_eq!(RUNTIME.block_on(task).unwrap().unwrap().len(), 2);
}

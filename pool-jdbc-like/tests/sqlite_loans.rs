//! SQLite loans that last long, and borrowers that cannot get one.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use pool_core::PoolConfig;
use pool_core::testing::{Fault, Faults, ManualClock, Method, Sandbox};
use pool_jdbc_like::{Error, ErrorKind, SqliteConnection, SqliteFactory};
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, Result};

const PATIENCE: Duration = Duration::from_secs(60);
const OVERDUE: Duration = Duration::from_secs(600);
const EVICTION_RUN: Duration = Duration::from_secs(1);

/// Counts for a while, and then calls `pause()`.
const LONG_QUERY: &str =
    "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 1000)
    SELECT sum(n) + pause() FROM c";

/// A factory whose `pause()` says that it has been reached, and waits to be told to go on.
fn pausing() -> (SqliteFactory, Receiver<Sender<i64>>) {
    let (reached, pauses) = channel();
    let factory = SqliteFactory::new(":memory:").after_connect(move |native| {
        let reached = reached.clone();
        native.create_scalar_function("pause", 0, FunctionFlags::SQLITE_UTF8, move |_| {
            let (go_on, answer) = channel();
            reached.send(go_on).unwrap();
            Ok(answer.recv_timeout(PATIENCE).unwrap())
        })
    });
    (factory, pauses)
}

#[test]
fn a_loan_is_reclaimed_only_once_its_query_has_stopped() {
    let queries: [fn(&SqliteConnection) -> Result<i64>; 3] = [
        |c| c.query_one("SELECT 500500 + pause()", [], |row| row.get(0)),
        |c| {
            c.prepare_cached(LONG_QUERY)?
                .query_one([], |row| row.get(0))
        },
        |c| Connection::query_one(c, LONG_QUERY, [], |row| row.get(0)),
    ];
    for query in queries {
        let (clock, (factory, pauses)) = (ManualClock::new(), pausing());
        let config = PoolConfig::default().max_active(1).remove_abandoned(true);
        let pool = clock.pool(factory, config).unwrap();
        // The query runs on a connection that has been reopened.
        pool.get().unwrap().mark_dirty();
        let loan = pool.get().unwrap();
        let running = thread::spawn(move || (query(&loan), loan));
        let go_on = pauses.recv_timeout(PATIENCE).unwrap();
        clock.advance(OVERDUE);
        assert_eq!((pool.stats().active, pool.stats().abandoned), (1, 0));

        go_on.send(1).unwrap();
        let (answer, _loan) = running.join().unwrap();
        assert_eq!(answer, Ok(500_501));
        clock.advance(EVICTION_RUN);
        assert_eq!((pool.stats().active, pool.stats().abandoned), (0, 1));
    }
}

#[test]
fn a_result_that_was_left_half_read_is_not_a_running_query() {
    let clock = ManualClock::new();
    let config = PoolConfig::default().remove_abandoned(true);
    let pool = clock.pool(SqliteFactory::new(":memory:"), config).unwrap();
    let loan = pool.get().unwrap();
    let mut statement = loan.prepare("VALUES (1), (2)").unwrap();
    let mut rows = statement.query([]).unwrap();
    rows.next().unwrap();
    clock.advance(OVERDUE);
    assert_eq!((pool.stats().active, pool.stats().abandoned), (0, 1));
}

#[test]
fn a_timeout_behind_a_reset_is_exhaustion_and_one_in_an_outage_is_not() {
    let (sandbox, faults) = (Sandbox::new(), Faults::new());
    let config = PoolConfig::default()
        .max_active(1)
        .max_wait(Duration::ZERO)
        .initial_size(1);
    let factory = faults.wrap(SqliteFactory::new(":memory:"));
    let pool = sandbox.pool(factory, config).unwrap();
    let borrow = || sandbox.block_on(pool.get_async()).map_err(Error::from);
    borrow().unwrap().execute_batch("BEGIN").unwrap();
    assert_eq!(borrow().unwrap_err().kind(), ErrorKind::PoolExhausted);

    faults.always(Method::Reset, Fault::Fail);
    faults.always(Method::Create, Fault::Fail);
    for _ in 0..2 {
        sandbox.run_jobs();
        assert_eq!(borrow().unwrap_err().kind(), ErrorKind::Unavailable);
    }
}

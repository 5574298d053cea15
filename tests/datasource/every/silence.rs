//! Without a timeout, a silent connection is given up and a slow statement is not.
//!
//! The waits are the product's own, of several seconds, so each test has its cases side by side.

use std::thread;
use std::time::Duration;

use pool_jdbc_like::Result;
use pool_tests::Proxy;

use super::harness::*;

type Case = fn(&Fixture, &Proxy, &mut Connection) -> Result<()>;

/// Gives each case's outcome, on a connection and a proxy of its own.
fn side_by_side(cases: &[(Kind, Case)]) -> Vec<Result<()>> {
    let run = |&(kind, case): &(Kind, Case)| {
        let (_runtime, fixture) = (crate::RUNTIME.enter(), Fixture::new(kind));
        let (proxy, config) = fixture.proxied().unwrap();
        case(&fixture, &proxy, &mut open_with(config).get_connection().done())
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter(cases.iter().map(|case| scope.spawn(move || run(case))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

fn sleep(fixture: &Fixture, conn: &mut Connection) -> Result<()> {
    let sql = fixture.pick("", "SELECT pg_sleep(9)", "SELECT sleep(9)");
    conn.query(sql, ()).outcome().map(drop)
}

fn raise_limit_and_sleep(fixture: &Fixture, refuses_spare: bool) -> Result<()> {
    let (proxy, config) = fixture.proxied().unwrap();
    let db = source(config.query_timeout(Duration::from_millis(300))).unwrap();
    let mut conn = db.get_connection().done();
    conn.execute_batch("SET statement_timeout = '1min'").done();
    proxy.refuse(refuses_spare);
    sleep(fixture, &mut conn)
}

#[test]
#[ignore = "needs a server"]
fn a_statement_on_a_silent_connection_ends_and_a_slow_one_does_not() {
    let swallowed: Case = |_, proxy, conn| {
        proxy.black_hole();
        conn.execute(INSERT, [1]).outcome().map(drop)
    };
    let unreachable: Case = |_, proxy, conn| {
        proxy.black_hole();
        proxy.hold(true);
        conn.execute_batch("SELECT 1").outcome()
    };
    let mid_stream: Case = |fixture, proxy, conn| {
        let mut rows = conn.query_stream(fixture.series(), [3_000_000]).done();
        proxy.black_hole();
        let error = std::iter::from_fn(|| next(&mut rows)).find_map(Result::err);
        error.map_or(Ok(()), Err)
    };
    let slow: Case = |fixture, _, conn| sleep(fixture, conn);
    let without_a_spare: Case = |fixture, proxy, conn| {
        proxy.refuse(true);
        sleep(fixture, conn)
    };
    let with_a_raised_limit: Case = |fixture, _, _| raise_limit_and_sleep(fixture, false);
    let with_both: Case = |fixture, _, _| raise_limit_and_sleep(fixture, true);

    let on_both = |case| [(Kind::Postgres, case), (Kind::Mysql, case)];
    let mut silent = [swallowed, unreachable, mid_stream].map(on_both).concat();
    silent.push((Kind::PgBouncer, unreachable));
    let mut healthy = [slow, without_a_spare].map(on_both).concat();
    healthy.push((Kind::PgBouncer, slow));
    healthy.extend([(Kind::Postgres, with_a_raised_limit), (Kind::Postgres, with_both)]);

    let mut outcomes = side_by_side(&[&*silent, &healthy].concat()).into_iter();
    for (at, outcome) in outcomes.by_ref().take(silent.len()).enumerate() {
        let error = outcome.expect_err("it is silent");
        assert_eq!(error.kind(), ErrorKind::ConnectionLost, "{at}: {error}");
        assert!(error.to_string().contains("gone silent"), "{at}: {error}");
    }
    outcomes.for_each(Result::unwrap);
}

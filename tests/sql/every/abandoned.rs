//! Queries that are dropped, cancelled or timed out.

use std::thread;
use std::time::Duration;

use pool_core::Pooled;
use pool_jdbc_like::ResetCause;
use pool_tests::wait_until;

use super::db;
use super::flavour::drive;
use super::harness::*;

#[test]
#[ignore = "needs a server"]
fn a_transaction_dropped_at_any_poll_is_all_or_nothing_and_not_inherited() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut has_dropped = false;
    for polls in 1..100 {
        let insert = format!("INSERT INTO t VALUES (-{polls})");
        let work = async |c: &mut _| drop_after(polls, db::transact(c, &insert, true)).await;
        let finished = drive(&mut get(&pool), work);
        ask(&pool, &format!("INSERT INTO t VALUES ({polls})"));
        let committed = tenant.outsider("SELECT count(*) FROM t WHERE n > 0");
        assert_eq!(committed, polls.to_string());
        // On a busy machine every reply may be there before it is first looked for.
        if finished && has_dropped {
            return assert_eq!(pool.stats().created, 1);
        }
        has_dropped |= !finished;
    }
    panic!("the transaction never finished");
}

#[test]
#[ignore = "needs a server"]
fn a_statement_dropped_after_one_poll_leaves_nothing() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    for _ in 0..100 {
        abandon(&mut get(&pool), &set_variable("left"));
        assert_eq!(ask(&pool, db::VARIABLE), "");
        abandon(&mut get(&pool), "BEGIN; INSERT INTO t VALUES (1)");
        assert_eq!(ask(&pool, "SELECT count(*) FROM t"), "0");
    }
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn the_same_borrower_can_go_on_after_dropping_a_query() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut connection = get(&pool);
    abandon(&mut connection, "SELECT 'old'");
    assert_eq!(try_ask(&mut connection, "SELECT 'new'").unwrap(), "new");
}

#[test]
#[ignore = "needs a server"]
fn a_thousand_abandoned_short_queries_cause_no_reconnect() {
    let tenant = Tenant::new();
    let pool = pool_of(8, tenant.factory());
    for _ in 0..1000 {
        abandon(&mut get(&pool), &sleep(0.005));
    }
    assert_eq!([(); 8].map(|()| get(&pool)).len(), 8);
    assert_eq!(tenant.proxy.connections(), 8);
    assert!(pool.factory().reset_counts().get(ResetCause::RunningQuery) > 0);
}

#[test]
#[ignore = "needs a server"]
fn a_long_abandoned_query_is_cancelled_and_its_connection_retired() {
    let tenant = Tenant::new();
    let grace = Duration::from_millis(100);
    let pool = pool_of(1, tenant.factory().abandoned_query_grace(grace));
    for end_loan in [drop, Pooled::discard] {
        let mut connection = get(&pool);
        let id = try_ask(&mut connection, db::SESSION_ID).unwrap();
        drive(&mut connection, async |inner| {
            let patience = Duration::from_millis(50);
            tokio::time::timeout(patience, db::ask(inner, &sleep(600.)))
                .await
                .unwrap_err();
        });
        tenant.wait_for_sleepers("1");
        end_loan(connection);
        assert_ne!(ask(&pool, db::SESSION_ID), id);
        tenant.wait_for_sleepers("0");
    }
}

#[test]
#[ignore = "needs a server"]
fn cancel_stops_the_query_and_retires_the_connection() {
    let tenant = Tenant::new();
    let pool = pool_of(1, patient(&format!("{}?{}", tenant.url(), db::REQUIRE_TLS)));
    let mut connection = get(&pool);
    let token = connection.cancel_token();
    thread::scope(|scope| {
        let query = scope.spawn(|| try_ask(&mut connection, &sleep(600.)));
        tenant.wait_for_sleepers("1");
        token.cancel_blocking().unwrap();
        let error = query.join().unwrap().unwrap_err();
        assert!(
            error.contains("cancel") || error.contains("interrupted"),
            "{error}"
        );
    });
    drop(connection);
    ask(&pool, "SELECT 1");
    assert_eq!(pool.stats().created, 2);
}

#[test]
#[ignore = "needs a server"]
fn a_late_cancel_never_reaches_the_next_borrower() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let stale_token = get(&pool).cancel_token();
    stale_token.cancel_blocking().unwrap();
    assert_eq!(tenant.proxy.connections(), 1);

    let mut connection = get(&pool);
    let id = try_ask(&mut connection, db::SESSION_ID).unwrap();
    let token = connection.cancel_token();
    tenant.proxy.hold(true);
    thread::scope(|scope| {
        scope.spawn(|| token.cancel_blocking());
        wait_until("the cancel is on its way", || {
            tenant.proxy.connections() == 2
        });
        drop(connection);
        tenant.proxy.hold(false);
        ask(&pool, &sleep(0.1));
    });
    assert_ne!(ask(&pool, db::SESSION_ID), id);
}

#[test]
#[ignore = "needs a server"]
fn query_timeout_stops_a_slow_query_and_ends_the_wait_on_a_dead_network() {
    let tenant = Tenant::new();
    let factory = tenant.factory().query_timeout(Duration::from_secs(1));
    let pool = pool_of(1, factory);
    let error = try_ask(&mut get(&pool), &sleep(600.)).unwrap_err();
    assert!(error.contains("timeout"), "{error}");
    tenant.wait_for_sleepers("0");

    let mut connection = get(&pool);
    tenant.proxy.black_hole();
    try_ask(&mut connection, "SELECT 1").unwrap_err();
    drop(connection);
    assert_eq!(ask(&pool, "SELECT 1"), "1");
}

#[test]
#[ignore = "needs a server"]
fn remove_abandoned_takes_a_loan_only_once_its_query_has_ended() {
    let tenant = Tenant::new();
    let period = Duration::from_millis(100);
    let config = config(1).remove_abandoned(true).remove_abandoned_timeout(5 * period);
    let pool = super::flavour::pool(tenant.factory(), config.time_between_eviction_runs(period)).unwrap();
    let mut connection = get(&pool);
    try_ask(&mut connection, &sleep(1.5)).unwrap();
    wait_until("the idle loan is taken", || pool.stats().abandoned == 1);
    assert_eq!(ask(&pool, "SELECT 1"), "1");
}

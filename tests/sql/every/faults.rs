//! Dead networks, restarts and failover.

use std::thread;
use std::time::Duration;

use pool_tests::{PATIENCE, SqlServer, wait_until};

use super::db;
use super::flavour;
use super::harness::*;
use crate::RUNTIME;

#[test]
#[ignore = "needs a server"]
fn a_restart_fails_no_request() {
    let tenant = Tenant::alone();
    let url = tenant.url_at(tenant.fixture.server().port());
    let pool = pool_of(20, patient(&url));
    tenant.fixture.restart();
    for _ in 0..40 {
        assert_eq!(ask(&pool, "SELECT 1"), "1");
    }
    wait_until("the dead are gone", || pool.stats().destroyed.total() == 20);
}

#[test]
#[ignore = "needs a server"]
fn a_connection_that_the_server_has_closed_is_not_lent() {
    let tenant = Tenant::new();
    let tcp = tenant.url_at(tenant.fixture.server().port());
    let urls = [db::NO_TLS, db::REQUIRE_TLS].map(|mode| format!("{tcp}?{mode}"));
    for url in urls
        .into_iter()
        .chain([db::unix_url(&tenant.fixture, &tenant.name)])
    {
        let pool = pool_of(1, patient(&url));
        let id = ask(&pool, db::SESSION_ID);
        tenant.admin(&db::KILL.replace("ID", &id));
        let sessions = db::SESSIONS.replace("ID", &id);
        wait_until("the session is gone", || tenant.admin(&sessions) == "0");
        assert_ne!(ask(&pool, db::SESSION_ID), id);
        assert_eq!(pool.stats().validations, 0);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_statement_that_may_have_run_is_not_repeated_and_the_siblings_are_checked() {
    let tenant = Tenant::new();
    let pool = pool_of(3, tenant.factory());
    tenant.outsider("INSERT INTO t VALUES (0)");
    let mut connection = get(&pool);
    tenant.proxy.cut_at_next_reply();
    try_ask(&mut connection, "UPDATE t SET n = n + 1").unwrap_err();
    drop(connection);
    assert_eq!(ask(&pool, "SELECT n FROM t"), "1");
    assert_eq!(pool.stats().fatal_errors, 1);
    wait_until("both siblings are validated", || {
        pool.stats().validations == 2
    });
}

#[test]
#[ignore = "needs a server"]
fn silent_idle_connections_are_replaced() {
    let tenant = Tenant::new();
    let config = config(5).initial_size(5).test_on_borrow(true);
    let config = config.validation_timeout(Duration::from_millis(500));
    for factory in [
        tenant.factory(),
        tenant.factory().validation_query("SELECT 1"),
    ] {
        let pool = flavour::pool(factory, config.clone()).unwrap();
        tenant.proxy.black_hole();
        assert_eq!(ask(&pool, "SELECT 1"), "1");
        assert!(pool.stats().overdue_calls > 0);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_reset_that_hangs_gives_its_slot_back() {
    let tenant = Tenant::new();
    let config = config(1).validation_timeout(Duration::from_millis(500));
    let pool = flavour::pool(tenant.factory(), config).unwrap();
    let mut connection = get(&pool);
    try_ask(&mut connection, "BEGIN").unwrap();
    tenant.proxy.black_hole();
    drop(connection);
    assert_eq!(ask(&pool, "SELECT 1"), "1");
    wait_until("no call is stuck", || pool.stats().written_off == 0);
}

#[test]
#[ignore = "needs a server"]
fn a_request_waits_out_an_outage() {
    let tenant = Tenant::new();
    let pool = flavour::pool(tenant.factory(), config(2)).unwrap();
    tenant.proxy.refuse(true);
    thread::scope(|scope| {
        let request = scope.spawn(|| ask(&pool, "SELECT 1"));
        wait_until("connects have failed", || pool.stats().create_errors >= 3);
        tenant.proxy.refuse(false);
        assert_eq!(request.join().unwrap(), "1");
    });
}

#[test]
#[ignore = "needs a server"]
fn a_server_that_never_answers_meets_the_connect_timeout() {
    let tenant = Tenant::new();
    tenant.proxy.hold(true);
    let factory = tenant.factory().connect_timeout(Duration::from_millis(50));
    let error = flavour::pool(factory, config(1).initial_size(1)).unwrap_err();
    assert!(error.to_string().contains("connect_timeout"), "{error}");
}

#[test]
#[ignore = "needs a server"]
fn a_demoted_primary_is_left_but_a_deliberate_replica_is_not() {
    let (old, new) = (Tenant::alone(), Tenant::alone());
    let pool = pool_of(4, old.factory());
    let insert = "INSERT INTO t VALUES (1)";

    let read_only_transaction = format!("START TRANSACTION READ ONLY; {insert}");
    for _ in 0..10 {
        try_ask(&mut get(&pool), &read_only_transaction).unwrap_err();
    }
    let mut connections = [(); 4].map(|()| get(&pool));
    assert_eq!(pool.stats().created, 4);

    db::DEMOTE.iter().for_each(|sql| _ = old.admin(sql));
    for connection in &mut connections {
        wait_until("it is demoted", || {
            try_ask(connection, db::IS_DEMOTED).unwrap() == "1"
        });
    }
    drop(connections);
    let replica = pool_of(1, old.factory());
    for _ in 0..10 {
        try_ask(&mut get(&replica), insert).unwrap_err();
    }
    drop(get(&replica));
    assert_eq!(replica.stats().created, 1);

    old.proxy.retarget(new.fixture.server().address());
    try_ask(&mut get(&pool), insert).unwrap_err();
    wait_until("all have left", || pool.stats().destroyed.total() == 4);
    ask(&pool, insert);
    assert_eq!(new.outsider("SELECT n FROM t"), "1");

    // The address leads to the replica for a while, and then to the primary again.
    old.proxy.retarget(old.fixture.server().address());
    pool.retire_all();
    try_ask(&mut get(&pool), "DELETE FROM t").unwrap_err();
    old.proxy.retarget(new.fixture.server().address());
    wait_until("a write works", || {
        try_ask(&mut get(&pool), "DELETE FROM t").is_ok()
    });
}

#[test]
#[ignore = "needs a server"]
fn guards_and_pools_can_be_dropped_inside_a_task() {
    let tenant = Tenant::new();
    let pool = pool_of(2, tenant.factory());
    let (returned, detached) = (get(&pool), pool_core::Pooled::detach(get(&pool)));
    let task = RUNTIME.spawn(async move { drop((returned, detached, pool)) });
    let ended = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, task).await });
    ended.unwrap().unwrap();
    wait_until("the sessions are gone", || {
        tenant.admin(db::USERS_SESSIONS) == "0"
    });
}

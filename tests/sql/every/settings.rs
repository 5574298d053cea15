//! The factory's settings, and logins that fail.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pool_core::PoolError;
use pool_jdbc_like::{Credentials, FactoryError, Isolation};
use pool_tests::SqlServer;

use super::db;
use super::flavour;
use super::harness::*;
use crate::report;

#[test]
#[ignore = "needs a server"]
fn the_configured_state_holds_again_after_a_reset() {
    let tenant = Tenant::new();
    let schema = tenant.sql("NAME_other");
    let factory = (tenant
        .factory()
        .schema(&schema)
        .isolation(Isolation::Serializable))
    .read_only(true)
    .init_sql(set_variable("init"));
    let pool = pool_of(1, factory);
    for _ in 0..2 {
        assert_eq!(ask(&pool, db::SCHEMA), schema);
        assert_eq!(ask(&pool, db::VARIABLE), "init");
        let error = try_ask(&mut get(&pool), "CREATE TABLE w (n int)").unwrap_err();
        assert!(error.contains("25006"), "{error}");
        assert_eq!(ask(&pool, db::IS_SERIALIZABLE), "1");
        ask(&pool, &tenant.sql(db::UNDO_DEFAULTS));
        ask(&pool, &set_variable("changed"));
    }
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn after_connect_runs_after_the_init_sql_and_again_after_a_reset() {
    let tenant = Tenant::new();
    let factory = tenant.factory().init_sql(set_variable("init"));
    let factory =
        factory.after_connect(|native| db::run_natively(native, set_variable("callback")));
    let pool = pool_of(1, factory);
    assert_eq!(ask(&pool, db::VARIABLE), "callback");
    ask(&pool, &set_variable("changed"));
    assert_eq!(ask(&pool, db::VARIABLE), "callback");
    assert_eq!((pool.stats().created, pool.stats().resets), (1, 1));
}

#[test]
#[ignore = "needs a server"]
fn rows_in_a_temporary_table_of_the_init_sql_do_not_carry_over() {
    let tenant = Tenant::new();
    let pool = pool_of(
        1,
        tenant
            .factory()
            .init_sql("CREATE TEMPORARY TABLE x (n int)"),
    );
    ask(&pool, "INSERT INTO x VALUES (1)");
    assert_eq!(ask(&pool, "SELECT count(*) FROM x"), "0");
}

#[test]
#[ignore = "needs a server"]
fn a_schema_name_stays_a_name() {
    let tenant = Tenant::new();
    let name = tenant.sql("NAME\"`'; x");
    tenant.admin(&format!("CREATE SCHEMA {}", db::quote(&name)));
    let pool = pool_of(1, patient(&tenant.fixture.url()).schema(&name));
    get(&pool).mark_dirty();
    assert_eq!(ask(&pool, db::SCHEMA), name);
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn the_validation_query_decides() {
    let tenant = Tenant::new();
    let factory = tenant.factory().validation_query("SELECT * FROM t");
    let pool = flavour::pool(factory, config(1).test_on_return(true)).unwrap();
    let id = ask(&pool, db::SESSION_ID);
    assert_eq!(ask(&pool, db::SESSION_ID), id);
    ask(&pool, "DROP TABLE t");
    assert_ne!(ask(&pool, db::SESSION_ID), id);
}

#[test]
#[ignore = "needs a server"]
fn each_new_connection_gets_fresh_credentials() {
    let tenant = Tenant::new();
    let (user, password) = (tenant.name.clone(), Arc::new(Mutex::new("hunter2")));
    let current = Arc::clone(&password);
    let factory = tenant.factory().credentials(move || {
        let credentials = Credentials::new(&user, *current.lock());
        async { Ok(credentials) }
    });
    let pool = flavour::pool(factory, config(2)).unwrap();
    let mut lent = get(&pool);
    tenant.admin(db::SET_PASSWORD);
    *password.lock() = "rotated";
    assert_eq!(ask(&pool, "SELECT 1"), "1");
    assert_eq!(try_ask(&mut lent, "SELECT 1").unwrap(), "1");
    lent.cancel_token().cancel_blocking().unwrap();
    assert_eq!(pool.stats().create_errors, 0);
}

#[test]
#[ignore = "needs a server"]
fn a_wrong_password_or_database_fails_in_one_attempt_with_the_servers_words() {
    let tenant = Tenant::new();
    let wrong_password = tenant.url().replace("hunter2", "hunter3");
    let wrong_database = db::Fixture::url_at(tenant.proxy.port()) + "_missing";
    let cases = [
        (wrong_password, db::WRONG_PASSWORD),
        (wrong_database, db::UNKNOWN_DATABASE),
    ];
    for (attempts, (url, words)) in (1..).zip(cases) {
        let error = refusal(patient(&url));
        assert!(matches!(error, PoolError::Create { .. }), "{error}");
        assert!(error.to_string().contains(words), "{error}");
        let cause: &FactoryError = error.source().unwrap().downcast_ref().unwrap();
        assert!(cause.source().is_none());
        assert!(report(cause.driver_error().unwrap()).contains(words));
        assert!(!report(&error).contains("hunter"), "{error}");
        assert_eq!(tenant.proxy.connections(), attempts);
    }
}

#[test]
#[ignore = "needs a server"]
fn bad_settings_are_named() {
    let tenant = Tenant::new();
    for (factory, words) in [
        (
            tenant.factory().init_sql("BEGIN"),
            "leaves a transaction open",
        ),
        (tenant.factory().init_sql("NONSENSE"), "the init SQL failed"),
        (
            tenant.factory().connect_timeout(Duration::ZERO),
            "connect_timeout",
        ),
        (
            tenant.factory().query_timeout(Duration::ZERO),
            "query_timeout",
        ),
        (
            tenant.factory().statement_cache_size(0),
            "statement_cache_size",
        ),
    ] {
        let error = refusal(factory).to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
#[ignore = "needs a server"]
fn the_largest_settings_work() {
    let tenant = Tenant::new();
    let factory = (tenant
        .factory()
        .connect_timeout(Duration::MAX)
        .query_timeout(Duration::MAX))
    .abandoned_query_grace(Duration::MAX)
    .tcp_keepalive(Duration::MAX)
    .statement_cache_size(usize::MAX);
    let pool = pool_of(1, factory);
    abandon(&mut get(&pool), &sleep(0.01));
    assert_eq!(run_cached(&mut get(&pool), "SELECT 1"), 1);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs a server"]
fn tcp_keepalive_is_on_unless_turned_off() {
    let tenant = Tenant::new();
    // In the kernel's table: the peer's port, the state "established", and timer 2 for keep-alive.
    let peer = format!(":{:04X}", tenant.proxy.port());
    let timers = || {
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let rows = table
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        let ours = rows.filter(|row| row[2].ends_with(&peer) && row[3] == "01");
        ours.map(|row| row[5][..2].to_owned()).collect::<Vec<_>>()
    };
    for (factory, timer) in [
        (tenant.factory(), "02"),
        (tenant.factory().tcp_keepalive(None), "00"),
    ] {
        let _pool = pool_of(1, factory);
        pool_tests::wait_until("the socket has that timer", || timers() == [timer]);
    }
}

#[test]
#[ignore = "needs a server"]
fn no_password_is_printed() {
    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().init_sql("SELECT 'hunter2'"));
    let (factory, connection) = (pool.factory(), get(&pool));
    let credentials = Credentials::new("user", "hunter2");
    let (inner, token, stats) = (&*connection, connection.cancel_token(), pool.stats());
    let output = format!("{factory:?} {pool:?} {inner:?} {token:?} {stats:?} {credentials:?}");
    assert!(
        output.contains("127.0.0.1") && !output.contains("hunter2"),
        "{output}"
    );
}

//! What only MySQL and its driver have.

use std::time::Duration;

use pool_jdbc_like::ResetCause;
use pool_jdbc_like::mysql_async::prelude::Queryable;
use pool_jdbc_like::mysql_async::{ChangeUserOpts, DriverError, Error, IsolationLevel, TxOpts};
use pool_jdbc_like::session::Session;
use pool_tests::{Proxy, SqlServer};

use crate::RUNTIME;
use crate::mysql_async::db;
use crate::mysql_async::harness::*;

#[test]
#[ignore = "needs a server"]
fn the_blocking_api_runs_statements_and_transactions() {
    use crate::mysql_blocking::harness::{Tenant, get};

    let tenant = Tenant::new();
    let pool = tenant.pool();
    let insert = get(&pool)
        .prepare_cached("INSERT INTO t VALUES (?)")
        .unwrap();
    get(&pool).mark_dirty();
    let mut connection = get(&pool);
    connection.exec_batch(&insert, [(1,), (2,)]).unwrap();

    let mut options = TxOpts::new();
    options.with_isolation_level(IsolationLevel::RepeatableRead);
    options.with_consistent_snapshot(true).with_readonly(false);
    let mut transaction = connection.start_transaction(options.clone()).unwrap();
    transaction.exec_drop(&insert, (100,)).unwrap();
    drop(transaction);
    let mut transaction = connection.start_transaction(options).unwrap();
    transaction.exec_drop(&insert, (4,)).unwrap();
    assert_eq!(transaction.affected_rows(), 1);
    transaction.commit().unwrap();

    let numbers: Vec<i32> = connection.query("SELECT n FROM t ORDER BY n").unwrap();
    assert_eq!(numbers, [1, 2, 4]);
    let mismatch = connection.query_first::<i32>("SELECT 'text'");
    assert!(matches!(
        mismatch,
        Err(Error::Driver(DriverError::FromRow { .. }))
    ));
    connection.ping().unwrap();
}

#[test]
#[ignore = "needs a server"]
fn an_unused_set_transaction_does_not_reach_the_next_borrower() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    ask(&pool, "SET TRANSACTION READ ONLY");
    ask(&pool, "INSERT INTO t VALUES (1)");
    assert_eq!(causes(&pool), [(ResetCause::Transaction, 1)]);
}

#[test]
#[ignore = "needs a server"]
fn with_autocommit_off_by_default_every_transaction_is_still_rolled_back() {
    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().init_sql("SET autocommit = 0"));
    ask(&pool, "INSERT INTO t VALUES (100)");
    try_ask(
        &mut get(&pool),
        "INSERT INTO t VALUES (200); SELECT nonsense",
    )
    .unwrap_err();
    ask(&pool, "INSERT INTO t VALUES (1); COMMIT");
    assert_eq!(tenant.outsider("SELECT sum(n) FROM t"), "1");
    assert_eq!(causes(&pool), [(ResetCause::Transaction, 2)]);
}

#[test]
#[ignore = "needs a server"]
fn whatever_is_done_natively_is_undone() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    RUNTIME.block_on(async {
        let mut connection = pool.get().await.unwrap();
        let native = connection.native().await.unwrap();
        let sql = "SET @v = 1; BEGIN; INSERT INTO t VALUES (100); SELECT 1; SELECT nonsense";
        native.query_iter(sql).await.map(drop).unwrap();
    });
    assert_eq!(
        ask(&pool, "SELECT CONCAT(count(*), COALESCE(@v, '')) FROM t"),
        "0"
    );
    assert_eq!(pool.stats().created, 1);

    let user = ask(&pool, "SELECT CURRENT_USER()");
    RUNTIME.block_on(async {
        let admin = ChangeUserOpts::new().with_user(Some("admin".into()));
        let admin = admin.with_pass(Some("admin-password".into()));
        let mut connection = pool.get().await.unwrap();
        connection
            .native()
            .await
            .unwrap()
            .change_user(admin)
            .await
            .unwrap();
    });
    assert_eq!(ask(&pool, "SELECT CURRENT_USER()"), user);
}

#[test]
#[ignore = "needs a server"]
fn a_native_query_that_is_dropped_is_cancelled() {
    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().abandoned_query_grace(Duration::ZERO));
    let mut connection = get(&pool);
    RUNTIME.block_on(async {
        drop_after(
            1,
            connection.native().await.unwrap().query_drop(sleep(600.)),
        )
        .await;
    });
    tenant.wait_for_sleepers("1");
    drop(connection);
    assert_eq!(ask(&pool, "SELECT 1"), "1");
    tenant.wait_for_sleepers("0");
}

#[test]
#[ignore = "needs a server"]
fn a_session_without_a_database_does_not_inherit_one() {
    let tenant = Tenant::new();
    let url = tenant.url();
    let pool = pool_of(1, patient(url.rsplit_once('/').unwrap().0));
    ask(&pool, &set_variable("left"));
    ask(&pool, &tenant.sql("USE NAME"));
    assert_eq!(ask(&pool, db::SCHEMA), "");
    assert_eq!(pool.stats().created, 2);
}

#[test]
#[ignore = "needs a server"]
fn the_servers_init_connect_holds_after_a_reset() {
    let tenant = Tenant::alone();
    tenant.admin("SET GLOBAL init_connect = 'SET @v = 5'");
    let pool = tenant.pool();
    ask(&pool, &set_variable("changed"));
    assert_eq!(ask(&pool, db::VARIABLE), "5");
}

#[test]
#[ignore = "needs a server"]
fn a_cancel_spares_the_session_that_has_the_same_id_after_a_restart() {
    let tenant = Tenant::alone();
    let session = |pool| {
        let mut connection = get(pool);
        let id: u32 = try_ask(&mut connection, db::SESSION_ID)
            .unwrap()
            .parse()
            .unwrap();
        (id, connection)
    };
    let (before, after) = (tenant.pool(), pool_of(1, tenant.factory()));
    let (old_id, old) = session(&before);
    tenant.fixture.restart();
    let mut heir = loop {
        after.retire_all();
        let (id, connection) = session(&after);
        assert!(id <= old_id);
        if id == old_id {
            break connection;
        }
    };
    abandon(&mut heir, &sleep(600.));
    tenant.wait_for_sleepers("1");
    old.cancel_token().cancel_blocking().unwrap();
    assert_eq!(tenant.admin(db::SLEEPERS), "1");
    heir.cancel_token().cancel_blocking().unwrap();
    tenant.wait_for_sleepers("0");
}

#[test]
#[ignore = "needs a server"]
fn statements_make_way_at_the_servers_limit() {
    let tenant = Tenant::alone();
    tenant.admin("SET GLOBAL max_prepared_stmt_count = 10");
    let pool = tenant.pool();
    let source = pool_jdbc_like::DataSource::open(&tenant.url()).unwrap();
    for n in (0..30).chain(0..30) {
        let mut connection = source.get_connection().unwrap();
        let row = connection
            .query_one(&format!("SELECT {n} + ?"), [1])
            .unwrap();
        assert_eq!(row.get::<i32>(0).unwrap(), n + 1);
    }
    for n in 0..30 {
        assert_eq!(run_cached(&mut get(&pool), &format!("SELECT {n}")), 1);
    }
}

/// This fails if mysql_async changes the `Debug` text that names its socket.
#[test]
#[ignore = "needs a server"]
fn the_socket_is_found_on_every_transport() {
    let tenant = Tenant::new();
    let server = tenant.fixture.server();
    let proxy = Proxy::new(server.address());
    let (url, folder) = (tenant.url(), server.folder().display());
    for url in [
        format!("{url}?{}", db::NO_TLS),
        format!("{url}?{}", db::REQUIRE_TLS),
        format!("{url}?compression=true"),
        format!("{url}?socket={folder}/mysql.sock"),
        tenant.url_at(proxy.port()),
    ] {
        let pool = pool_of(1, patient(&url));
        for _ in 0..10 {
            let mut connection = get(&pool);
            connection.interrupter().expect(&url).interrupt();
            try_ask(&mut connection, "SELECT 1").unwrap_err();
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn a_columns_type_has_its_sql_name() {
    let tenant = Tenant::new();
    let source = pool_jdbc_like::DataSource::open(&tenant.url()).unwrap();
    let mut connection = source.get_connection().unwrap();
    for name in "DECIMAL FLOAT DOUBLE BIT YEAR DATE TIME DATETIME TIMESTAMP GEOMETRY".split(' ') {
        let script = format!("CREATE TABLE a_{name} (a {name} NULL); INSERT a_{name} VALUES ()");
        connection.execute_batch(&script).unwrap();
        let row = connection.query_one(&format!("SELECT a FROM a_{name}"), ());
        assert_eq!(row.unwrap().columns()[0].type_name(), name);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_blocking_transaction_can_be_read_in_the_arguments_of_its_own_call() {
    use crate::mysql_blocking::harness::{Tenant, get};

    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut connection = get(&pool);
    let mut tx = connection.start_transaction(TxOpts::new()).unwrap();
    tx.query_drop("INSERT INTO t VALUES (1), (2)").unwrap();
    let echo = tx.exec_first("SELECT ?", (tx.affected_rows(),));
    assert_eq!(echo.unwrap(), Some(2));
}

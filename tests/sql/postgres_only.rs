//! What only PostgreSQL and its driver have.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use pool_core::AsyncPool;
use pool_jdbc_like::tokio_postgres::types::Type;
use pool_jdbc_like::{DataSource, DataSourceConfig, ResetCause, params};
use pool_tests::{Proxy, SqlServer};

use crate::RUNTIME;
use crate::postgres_async::db;
use crate::postgres_async::harness::*;

#[test]
#[ignore = "needs a server"]
fn the_blocking_api_runs_statements_transactions_and_savepoints() {
    use crate::postgres_blocking::harness::{Tenant, get};

    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut connection = get(&pool);
    let insert = connection
        .prepare_cached("INSERT INTO t VALUES ($1)")
        .unwrap();
    assert_eq!(connection.execute(&insert, &[&1]).unwrap(), 1);

    let mut transaction = connection.transaction().unwrap();
    transaction.execute(&insert, &[&2]).unwrap();
    transaction
        .transaction()
        .unwrap()
        .execute(&insert, &[&100])
        .unwrap();
    transaction.commit().unwrap();

    // A dropped transaction frees its locks although the connection is neither used nor returned.
    connection
        .transaction()
        .unwrap()
        .execute(&insert, &[&4])
        .unwrap();
    tenant.outsider("INSERT INTO t VALUES (4)");

    let sum = "SELECT sum(n) FROM t WHERE n > $1";
    assert_eq!(
        connection.query_one(sum, &[&0]).unwrap().get::<_, i64>(0),
        7
    );
    let rows = connection.query_typed(sum, &[(&1, Type::INT4)]).unwrap();
    assert_eq!(rows[0].get::<_, i64>(0), 6);
}

#[test]
#[ignore = "needs a server"]
fn statements_given_as_text_are_clean() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    RUNTIME.block_on(async {
        for _ in 0..200 {
            pool.get()
                .await
                .unwrap()
                .query("SELECT 1", &[])
                .await
                .unwrap();
        }
    });
    assert_eq!(pool.stats().resets, 0);
}

#[test]
#[ignore = "needs a server"]
fn a_statement_queued_by_a_task_with_no_budget_left_is_seen() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut connection = get(&pool);
    let task = RUNTIME.spawn(async move {
        while drop_after(1, tokio::task::consume_budget()).await {}
        drop_after(1, db::ask(&mut connection, &set_variable("left"))).await;
    });
    RUNTIME.block_on(task).unwrap();
    assert_eq!(ask(&pool, db::VARIABLE), "");
}

#[test]
#[ignore = "needs a server"]
fn copy_is_clean_when_finished_and_undone_when_not() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    RUNTIME.block_on(async {
        for (row, finish) in [("1\n", true), ("100\n", false), ("2\n", true)] {
            let connection = pool.get().await.unwrap();
            let mut sink = Box::pin(connection.copy_in("COPY t FROM STDIN").await.unwrap());
            sink.send(Bytes::from(row)).await.unwrap();
            if finish {
                sink.as_mut().finish().await.unwrap();
            }
        }
        for polls in 1..4 {
            let connection = pool.get().await.unwrap();
            drop_after(polls, connection.copy_in::<_, Bytes>("COPY t FROM STDIN")).await;
        }
    });
    assert_eq!(ask(&pool, "SELECT sum(n) FROM t"), "3");
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn a_stream_that_outlives_its_loan_does_not_block_the_next_borrower() {
    let tenant = Tenant::new();
    let grace = Duration::from_millis(100);
    let pool = pool_of(1, tenant.factory().abandoned_query_grace(grace));
    RUNTIME.block_on(async {
        let connection = pool.get().await.unwrap();
        let many = "SELECT generate_series(1, 1000000)";
        let mut rows = pin!(connection.query_raw(many, [0; 0]).await.unwrap());
        rows.next().await.unwrap().unwrap();
        drop(connection);
        let mut next = pool.get().await.unwrap();
        assert_eq!(db::ask(&mut next, "SELECT 1").await.unwrap(), "1");
    });
}

#[test]
#[ignore = "needs a server"]
fn several_abandoned_queries_are_all_cancelled() {
    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().abandoned_query_grace(Duration::ZERO));
    let mut connection = get(&pool);
    (0..2).for_each(|_| abandon(&mut connection, &sleep(600.)));
    tenant.wait_for_sleepers("1");
    drop(connection);
    ask(&pool, "SELECT 1");
    tenant.wait_for_sleepers("0");
}

#[test]
#[ignore = "needs a server"]
fn a_setting_that_the_server_reports_is_seen_even_from_a_function() {
    let tenant = Tenant::new();
    tenant.outsider(
        "CREATE FUNCTION travel() RETURNS text LANGUAGE sql \
         AS $$ SELECT set_config('TimeZone', 'Asia/Tokyo', false) $$",
    );
    let pool = tenant.pool();
    let home = ask(&pool, "SHOW TimeZone");
    ask(&pool, "SELECT travel()");
    assert_eq!(ask(&pool, "SHOW TimeZone"), home);
    assert_eq!(
        causes(&pool),
        [(ResetCause::Variable, 1), (ResetCause::StoredCode, 1)]
    );
}

#[test]
#[ignore = "needs a server"]
fn discard_all_costs_the_connection_but_no_cached_statement() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut connection = get(&pool);
    run_cached(&mut connection, "SELECT 1");
    try_ask(&mut connection, "DISCARD ALL").unwrap();
    run_cached(&mut connection, "SELECT 1");
    drop(connection);
    run_cached(&mut get(&pool), "SELECT 1");
    assert_eq!(causes(&pool), [(ResetCause::Irreversible, 1)]);
    assert_eq!(pool.stats().created, 2);
}

#[test]
#[ignore = "needs a server"]
fn inside_a_transaction_a_migration_fails_a_cached_statement_once() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let read =
        || RUNTIME.block_on(async { db::transact(&mut *pool.get().await?, "TABLE t", true).await });
    read().unwrap();
    tenant.outsider("ALTER TABLE t ADD m int");
    assert!(crate::report(&*read().unwrap_err()).contains("cached plan"));
    read().unwrap();
}

#[test]
#[ignore = "needs a server"]
fn notifications_reach_only_the_loan_that_listens() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let mut connection = get(&pool);
    let mut notifications = connection.notifications();
    try_ask(&mut connection, "LISTEN news").unwrap();
    tenant.outsider("NOTIFY news, 'first'");
    assert_eq!(notifications.blocking_recv().unwrap().payload(), "first");
    drop(connection);
    ask(&pool, "LISTEN news; NOTIFY news, 'second'");
    assert!(notifications.blocking_recv().is_none());
}

#[test]
#[ignore = "needs a server"]
fn hosts_are_tried_in_turn_until_one_matches() {
    let (primary, standby) = (Tenant::alone(), Tenant::alone());
    standby.fixture.server().write("data/standby.signal", "");
    standby.fixture.restart();
    let dead = Proxy::new(primary.proxy.address());
    dead.refuse(true);
    let url = |hosts: [&Proxy; 3], wanted| {
        let hosts = hosts.map(|proxy| proxy.address().to_string()).join(",");
        format!("postgres://alone:hunter2@{hosts}/alone?target_session_attrs={wanted}")
    };
    let (primary, standby) = (&primary.proxy, &standby.proxy);
    for (hosts, wanted, is_standby) in [
        ([&dead, standby, primary], "any", "t"),
        ([&dead, standby, primary], "read-write", "f"),
        ([&dead, standby, primary], "primary", "f"),
        ([primary, &dead, standby], "read-only", "t"),
        ([primary, &dead, standby], "standby", "t"),
        ([primary, &dead, standby], "prefer-standby", "t"),
        ([&dead, &dead, primary], "prefer-standby", "f"),
    ] {
        let pool = pool_of(1, patient(&url(hosts, wanted)));
        get(&pool).mark_dirty();
        assert_eq!(
            ask(&pool, "SELECT pg_is_in_recovery()"),
            is_standby,
            "{wanted}"
        );
        assert_eq!(pool.stats().created, 1);
    }
    let factory = patient(&url([&dead, standby, standby], "primary"));
    let error = RUNTIME.block_on(AsyncPool::new(factory, config(1).initial_size(1)));
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("target_session_attrs")
    );
}

#[test]
#[ignore = "needs a server"]
fn prefer_and_allow_take_whichever_way_the_server_permits() {
    let tenant = Tenant::new();
    tenant.admin("CREATE USER plain_only PASSWORD 'hunter2'");
    tenant.admin(db::CREATE_CERT_ONLY);
    let folder = pool_tests::Server::new();
    let [_, certificate, key] = crate::CERTIFICATES.install(&folder);
    for (user, parameters, is_encrypted) in [
        ("plain_only", "sslmode=prefer".to_owned(), "0"),
        (&tenant.name, "sslmode=allow".to_owned(), "0"),
        (&tenant.name, "channel_binding=require".to_owned(), "1"),
        (
            "cert_only",
            format!("sslmode=allow&sslcert={certificate}&sslkey={key}"),
            "1",
        ),
    ] {
        let url = format!(
            "postgres://{user}:hunter2@{}/postgres?{parameters}",
            tenant.proxy.address()
        );
        assert_eq!(
            ask(&pool_of(1, patient(&url)), db::IS_ENCRYPTED),
            is_encrypted,
            "{parameters}"
        );
    }
}

#[test]
#[ignore = "needs a server"]
fn a_pool_outlives_the_runtime_that_made_its_connections() {
    let tenant = Tenant::new();
    let pool = AsyncPool::new_lazy(tenant.factory(), config(1)).unwrap();
    for _ in 0..3 {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let answer = async { db::ask(&mut *pool.get().await?, "SELECT 1").await };
        assert_eq!(runtime.unwrap().block_on(answer).unwrap(), "1");
    }
}

#[test]
#[ignore = "needs a server"]
fn cancelled_prepares_do_not_pile_up_and_refused_ones_cost_nothing() {
    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().statement_cache_size(5));
    for _ in 0..100 {
        let connection = get(&pool);
        RUNTIME
            .block_on(connection.prepare("SELECT nonsense"))
            .unwrap_err();
    }
    assert_eq!(pool.stats().created, 1);
    for n in 0..200 {
        let connection = get(&pool);
        RUNTIME.block_on(drop_after(
            1,
            connection.prepare_cached(&format!("SELECT {n}")),
        ));
    }
    let count = ask(&pool, "SELECT count(*) FROM pg_prepared_statements");
    assert!(count.parse::<u32>().unwrap() < 40, "{count}");
}

#[test]
#[ignore = "needs a server"]
fn a_wipe_keeps_what_a_login_trigger_sets_and_survives_a_short_time_limit() {
    let tenant = Tenant::new();
    let has_login_triggers = tenant.admin("SHOW server_version_num").as_str() >= "170000";
    let expected = if has_login_triggers { "login" } else { "" };
    if has_login_triggers {
        tenant.admin("ALTER USER NAME SUPERUSER");
        tenant.outsider(
            "CREATE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql \
             AS $$ BEGIN SET a.b = 'login'; END $$; \
             CREATE EVENT TRIGGER greet ON login EXECUTE FUNCTION greet()",
        );
    }
    let pool = tenant.pool();
    for sql in ["SELECT sneak()", "SET statement_timeout = 1"].repeat(5) {
        ask(&pool, sql);
        assert_eq!(ask(&pool, db::VARIABLE), expected, "{sql}");
    }
}

#[test]
#[ignore = "needs a server"]
fn clearing_a_sequence_hides_no_notification() {
    use crate::postgres_blocking::harness::{Tenant, ask, get, pool_of, try_ask};

    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().init_sql("LISTEN news"));
    for n in 0..5 {
        ask(&pool, &format!("INSERT INTO t VALUES ({n})"));
        let mut connection = get(&pool);
        let mut notifications = connection.block_on(async |inner| inner.notifications());
        // A blocking connection does not read it until it has sent its next request.
        tenant.outsider("NOTIFY news");
        try_ask(&mut connection, "SELECT 1").unwrap();
        try_ask(&mut connection, "SELECT 2").unwrap();
        assert_eq!(notifications.try_recv().unwrap().channel(), "news");
    }
}

#[test]
#[ignore = "needs a server"]
fn a_statement_that_dynamic_sql_prepares_is_dropped() {
    let tenant = Tenant::new();
    tenant.outsider(
        "CREATE FUNCTION run(s text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE s; END'",
    );
    let pool = tenant.pool();
    for _ in 0..3 {
        ask(&pool, "SELECT run('PREPARE x AS SELECT 1')");
        try_ask(&mut get(&pool), "EXECUTE x").unwrap_err();
    }
}

/// Only the server's message says which parameter it is, so this fails if that is reworded.
#[test]
#[ignore = "needs a server"]
fn a_parameter_whose_type_the_server_cannot_infer_is_declared_as_text() {
    let tenant = Tenant::new();
    let source = DataSource::new(DataSourceConfig::new(tenant.url())).unwrap();
    let mut connection = source.get_connection().unwrap();
    let sql = "SELECT ? || ' ' || pg_typeof(?)::text";
    let row = connection.query_one(sql, params!["a", "b"]).unwrap();
    assert_eq!(row.get::<String>(0).unwrap(), "a text");
}

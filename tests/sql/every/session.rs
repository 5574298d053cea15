//! What one borrower leaves behind does not reach the next, and a clean borrow is free.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pool_jdbc_like::{ResetCause, SessionReset};

use super::db;
use super::flavour::{self, drive};
use super::harness::*;

const SUM: &str = "SELECT sum(n) FROM t";

#[test]
#[ignore = "needs a server"]
fn open_and_failed_transactions_are_rolled_back() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    let ways: [fn(&mut flavour::Connection); 4] = [
        |c| _ = try_ask(c, "BEGIN; INSERT INTO t VALUES (100)").unwrap(),
        |c| {
            _ = try_ask(
                c,
                "start transaction; INSERT INTO t VALUES (100); SELECT nonsense",
            )
            .unwrap_err()
        },
        |c| _ = [db::PREPARABLE_BEGIN, "INSERT INTO t VALUES (100)"].map(|sql| run_cached(c, sql)),
        |c| {
            drive(c, async |c| {
                db::transact(c, "INSERT INTO t VALUES (100)", false).await
            })
            .unwrap()
        },
    ];
    for (number, leave_open) in ways.iter().enumerate() {
        leave_open(&mut get(&pool));
        ask(&pool, &format!("INSERT INTO t VALUES ({})", 1 << number));
    }
    assert_eq!(tenant.outsider(SUM), "15");
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn locks_are_released_without_another_borrow_even_after_a_panic() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    ask(&pool, "BEGIN; INSERT INTO t VALUES (1), (100)");
    tenant.outsider("INSERT INTO t VALUES (1)");
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut connection = get(&pool);
        try_ask(&mut connection, "BEGIN; INSERT INTO t VALUES (2), (100)").unwrap();
        panic!("the request fails");
    }));
    assert!(outcome.is_err());
    tenant.outsider("INSERT INTO t VALUES (2)");
    assert_eq!(ask(&pool, SUM), "3");
}

#[test]
#[ignore = "needs a server"]
fn session_state_is_reset_and_counted_by_cause() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    for leftover in db::LEFTOVERS {
        let (sql, probe) = (tenant.sql(leftover.sql), tenant.sql(leftover.probe));
        let look = |connection: &mut _| try_ask(connection, &probe).ok();
        let count = || pool.factory().reset_counts().get(leftover.cause);
        let clean = look(&mut get(&pool));

        let mut connection = get(&pool);
        let before = count();
        try_ask(&mut connection, &sql).unwrap();
        assert_ne!(look(&mut connection), clean, "{sql}");
        drop(connection);

        let mut connection = get(&pool);
        assert_eq!(count(), before + 1, "{sql}");
        assert_eq!(look(&mut connection), clean, "{sql}");
        assert_eq!(run_cached(&mut connection, "SELECT 1, 2"), 2);
    }
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs a server"]
fn a_cached_statement_dirties_every_loan_that_runs_it() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    for _ in 0..3 {
        run_cached(&mut get(&pool), &set_variable("left"));
        assert_eq!(ask(&pool, db::VARIABLE), "");
    }
    assert_eq!(causes(&pool), [(ResetCause::Variable, 3)]);
}

#[test]
#[ignore = "needs a server"]
fn a_clean_borrow_adds_no_round_trip_and_no_reset() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    run_cached(&mut get(&pool), "SELECT 1");
    let before = tenant.proxy.round_trips();
    for _ in 0..50 {
        drop(get(&pool));
        run_cached(&mut get(&pool), "SELECT 1");
    }
    assert_eq!(tenant.proxy.round_trips() - before, 50);

    for sql in db::CLEAN {
        ask(&pool, &tenant.sql(sql));
    }
    let insert = "INSERT INTO t VALUES (1)";
    drive(&mut get(&pool), async |c| {
        db::transact(c, insert, true).await
    })
    .unwrap();
    assert_eq!(ask(&pool, SUM), "1");
    assert_eq!((pool.stats().resets, causes(&pool)), (0, vec![]));
}

#[test]
#[ignore = "needs a server"]
fn permission_and_constraint_errors_cost_nothing() {
    let tenant = Tenant::new();
    let pool = tenant.pool();
    for _ in 0..100 {
        for sql in [db::FORBIDDEN, "INSERT INTO t VALUES (1), (1)"] {
            try_ask(&mut get(&pool), sql).unwrap_err();
        }
    }
    drop(get(&pool));
    assert_eq!((pool.stats().created, pool.stats().resets), (1, 0));
}

#[test]
#[ignore = "needs a server"]
fn a_stored_function_a_mark_or_the_policy_causes_a_reset() {
    use ResetCause::{Always, Marked, StoredCode, Variable};

    let tenant = Tenant::new();
    let pool = tenant.pool();
    assert_eq!(ask(&pool, "SELECT sneak()"), "7");
    assert_eq!(ask(&pool, db::VARIABLE), "");
    get(&pool).mark_dirty();
    drop(get(&pool));
    assert_eq!(causes(&pool), [(Variable, 1), (StoredCode, 1), (Marked, 1)]);

    let pool = pool_of(1, tenant.factory().session_reset(SessionReset::Always));
    ask(&pool, "SELECT 1");
    let _next = get(&pool);
    assert_eq!(causes(&pool), [(Always, 1)]);
}

#[test]
#[ignore = "needs a server"]
fn never_keeps_the_session_but_still_rolls_back() {
    let tenant = Tenant::new();
    let pool = pool_of(1, tenant.factory().session_reset(SessionReset::Never));
    ask(&pool, &set_variable("kept"));
    ask(&pool, "BEGIN; INSERT INTO t VALUES (100)");
    assert_eq!(ask(&pool, db::VARIABLE), "kept");
    assert_eq!(ask(&pool, "SELECT count(*) FROM t"), "0");
    assert_eq!(causes(&pool), [(ResetCause::Transaction, 1)]);
}

#[test]
#[ignore = "needs a server"]
fn the_statement_cache_is_bounded_and_survives_a_migration() {
    let tenant = Tenant::new();
    let pool = pool_of(5, tenant.factory().statement_cache_size(3));
    tenant.outsider("INSERT INTO t VALUES (1)");
    let widths = || {
        [(); 5]
            .map(|()| get(&pool))
            .map(|mut c| run_cached(&mut c, "SELECT * FROM t"))
    };
    assert_eq!(widths(), [1; 5]);
    tenant.outsider("ALTER TABLE t ADD m int");
    assert_eq!(widths(), [2; 5]);

    let pool = pool_of(1, tenant.factory().statement_cache_size(3));
    let mut connection = get(&pool);
    for n in 0..20 {
        run_cached(&mut connection, &format!("SELECT {n}"));
    }
    assert_eq!(drive(&mut connection, db::count_prepared).unwrap(), "3");
}

#[test]
#[ignore = "needs a server"]
fn the_factory_passes_the_property_test() {
    let tenant = Tenant::new();
    let url = db::unix_url(&tenant.fixture, &tenant.name);
    // To MySQL, a second `BEGIN` would mean commit.
    let dirt = [
        "ROLLBACK; BEGIN; INSERT INTO t VALUES (floor(1e9 * RANDOM))".replace("RANDOM", db::RANDOM),
        set_variable("left"),
        tenant.sql(db::LEFTOVERS[0].sql),
    ];
    let identity = tenant.outsider(db::LEFTOVERS[0].probe);
    let kill = async |inner: &mut db::Connection| {
        db::ask(inner, "ROLLBACK").await.ok();
        db::ask(inner, db::KILL_SELF).await.ok();
        match db::ask(inner, "SELECT 1").await {
            Ok(_) => Err("it survived".into()),
            Err(_) => Ok(()),
        }
    };
    let clean = async move |inner: &mut db::Connection| {
        let probes = [
            db::VARIABLE,
            "SELECT count(*) FROM t",
            db::LEFTOVERS[0].probe,
        ];
        for (probe, expected) in probes.into_iter().zip(["", "0", &identity]) {
            let found = db::ask(inner, probe).await?;
            if found != expected {
                return Err(format!("{probe} gives {found}").into());
            }
        }
        Ok(())
    };
    flavour::kit(move || patient(&url), &dirt, kill, clean)
        .cases(48)
        .run();
}

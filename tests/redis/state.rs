//! Nothing that one borrower did reaches the next, and a clean borrow pays nothing for that.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pool_tests::{Proxy, Redis};
use redis::{ConnectionLike, Value};

use crate::harness::{Flavour, Loan, PROTOCOLS, config, fingerprint, pipeline, through};

for_each_flavour!(
    what_can_be_undone_is_undone_on_the_same_connection,
    what_cannot_be_undone_costs_the_connection,
    an_unfinished_transaction_never_runs,
    a_stale_watch_does_not_abort_a_strangers_transaction,
    a_connection_is_closed_if_the_server_refuses_to_undo,
    a_clean_borrow_adds_no_round_trip,
);

const SETTINGS: &str = "user other on nopass ~* &* +@all";

const UNDONE: &[&str] = &[
    "MULTI",
    "MULTI; SET k v",
    "MULTI; NO-SUCH-COMMAND",
    "MULTI; EXEC; MULTI",
    "WATCH k; MULTI; UNWATCH",
    "WATCH k; EXEC",
    "SELECT 5",
    "SELECT 5; MULTI; SELECT 2; DISCARD",
    "MULTI; SELECT 5; EXEC",
];

const CLOSED: &[&str] = &[
    "SUBSCRIBE a b",
    "PSUBSCRIBE a*",
    "SSUBSCRIBE a",
    "MONITOR",
    "AUTH other any",
    "HELLO 2",
    "HELLO 3 SETNAME me",
    "RESET",
    "QUIT",
    "CLIENT SETNAME me",
    "CLIENT NO-EVICT ON",
    "CLIENT TRACKING ON",
    "MULTI; CLIENT SETNAME me; EXEC",
];

/// Has `abuse` send each script, in three spellings and on both protocols. Checks that the next
/// borrower sees a new connection's state, and whether the connection itself is kept.
fn assert_restored(flavour: Flavour, scripts: &[&str], is_kept: bool, abuse: fn(&mut Loan, &str)) {
    let redis = Redis::with_settings(SETTINGS);
    for protocol in PROTOCOLS {
        let pool = flavour.pool(config(format!("{}/2?{protocol}", redis.url())));
        let fresh = fingerprint(&pool.ask::<String>("CLIENT INFO"));
        assert!(fresh.contains("db=2"), "{fresh}");
        for script in scripts {
            let mixed = script.replace('T', "t").replace('E', "e");
            for script in [script.to_string(), script.to_lowercase(), mixed] {
                let mut loan = pool.borrow();
                let id: u64 = loan.ask("CLIENT ID");
                abuse(&mut loan, &script);
                drop(loan);
                let mut loan = pool.borrow();
                let state = fingerprint(&loan.ask::<String>("CLIENT INFO"));
                assert_eq!(state, fresh, "after {script}");
                assert_eq!(
                    loan.ask::<u64>("CLIENT ID") == id,
                    is_kept,
                    "after {script}"
                );
            }
        }
    }
}

fn one_by_one(loan: &mut Loan, script: &str) {
    for command in script.split("; ") {
        loan.try_ask::<Value>(command).ok();
    }
}

fn in_a_pipeline(loan: &mut Loan, script: &str) {
    loan.pipeline::<Value>(&pipeline(script)).ok();
}

fn without_reading(loan: &mut Loan, script: &str) {
    script.split("; ").for_each(|command| loan.fire(command));
}

fn send_bytes(loan: &mut Loan, bytes: &[u8]) {
    let Loan::Blocking(connection) = loan else {
        panic!("only a blocking connection takes bytes");
    };
    connection.req_packed_command(bytes).unwrap();
}

fn what_can_be_undone_is_undone_on_the_same_connection(flavour: Flavour) {
    for abuse in [one_by_one, in_a_pipeline, without_reading] {
        assert_restored(flavour, UNDONE, true, abuse);
    }
}

fn what_cannot_be_undone_costs_the_connection(flavour: Flavour) {
    for abuse in [one_by_one, in_a_pipeline, without_reading] {
        assert_restored(flavour, CLOSED, false, abuse);
    }
    let silencers = ["CLIENT REPLY OFF", "CLIENT REPLY SKIP"];
    assert_restored(flavour, &silencers, false, without_reading);
}

#[test]
#[ignore = "needs redis-server"]
fn packed_bytes_are_read_too() {
    for (scripts, is_kept) in [(UNDONE, true), (CLOSED, false)] {
        assert_restored(Flavour::Blocking, scripts, is_kept, |loan, script| {
            send_bytes(
                loan,
                &pipeline(&format!("PING; {script}")).get_packed_pipeline(),
            );
        });
    }
    let odd = [
        "SELECT 5\r\n",
        "MULTI\n",
        "*1\r\n$4\r\nPING\r\n*2\r\n$6\r\nSEL",
    ];
    assert_restored(Flavour::Blocking, &odd, false, |loan, bytes| {
        send_bytes(loan, bytes.as_bytes());
    });
}

fn an_unfinished_transaction_never_runs(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    one_by_one(&mut pool.borrow(), "MULTI; SET dropped 1");
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        let mut loan = pool.borrow();
        one_by_one(&mut loan, "MULTI; SET panicked 1");
        panic!("on purpose");
    }));
    assert!(panicked.is_err());

    let finished = pool.borrow().pipeline(pipeline("SET next 1").atomic());
    assert_eq!(finished, Ok(()));
    assert_eq!(redis.ask::<Vec<String>>("KEYS *"), ["next"]);
}

fn a_stale_watch_does_not_abort_a_strangers_transaction(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    for script in [
        "watch k",
        "WATCH k; EXEC",
        "WATCH k; DISCARD",
        "WATCH k; UNWATCH k",
    ] {
        one_by_one(&mut pool.borrow(), script);
        redis.ask::<()>("INCR k");
        let outcome = pool.borrow().pipeline(pipeline("SET mine 1").atomic());
        assert_eq!(outcome, Ok(Some(())), "after {script}");
    }
    assert_eq!(pool.stats().created, 1);
}

fn a_connection_is_closed_if_the_server_refuses_to_undo(flavour: Flavour) {
    let redis = Redis::with_settings("user default on nopass ~* &* +@all -discard");
    let pool = flavour.pool(config(redis.url()));
    pool.ask::<()>("MULTI");
    assert_eq!(pool.ask::<String>("ECHO ran"), "ran");
    assert_eq!(pool.stats().created, 2);
}

fn a_clean_borrow_adds_no_round_trip(flavour: Flavour) {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = flavour.pool(through(&proxy));
    drop(pool.borrow());
    assert_eq!(proxy.round_trips(), 1, "connecting takes one");

    let mut sent = 1;
    for script in [
        "SET MULTI SELECT",
        "INCR MULTI",
        "WATCH k; GET k; MULTI; SET k v; EXEC",
        "WATCH k; UNWATCH",
        "MULTI; DISCARD",
        "SELECT 1; SELECT 0",
        "RPUSH list a; BLPOP list 0",
        "CLIENT ID; HELLO",
    ] {
        one_by_one(&mut pool.borrow(), script);
        sent += script.split("; ").count();
    }
    drop(pool.borrow());
    assert_eq!(proxy.round_trips(), sent);

    one_by_one(&mut pool.borrow(), "SELECT 1; WATCH k; MULTI");
    drop(pool.borrow());
    assert_eq!(proxy.round_trips(), sent + 3 + 1, "a reset takes one");
}

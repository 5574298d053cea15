//! Restarts and dead links.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use pool_core::{AsyncPool, PoolConfig};
use pool_redis::AsyncRedisFactory;
use pool_tests::{PATIENCE, Proxy, Redis, wait_until};
use redis::AsyncTypedCommands;

use crate::harness::{Flavour, Loan, TestPool, config, full, full_text, pipeline, through};

for_each_flavour!(
    a_restart_costs_no_request,
    a_connection_that_the_server_drops_while_idle_costs_no_request,
    black_holed_connections_are_replaced_after_the_validation_timeout,
    a_reset_that_hangs_gives_its_slot_back,
    a_command_whose_reply_is_lost_is_not_sent_again,
    a_borrower_waits_out_an_outage,
    a_server_that_never_answers_fails_the_connect,
    a_reclaimed_loan_is_cut_off,
    a_loan_is_not_reclaimed_while_its_command_runs,
);

pub const IDLE_CHECK: Duration = Duration::from_secs(1);
const VALIDATION_TIMEOUT: Duration = Duration::from_secs(2);

fn a_restart_costs_no_request(flavour: Flavour) {
    let redis = Redis::start();
    for url in [redis.url(), redis.socket_url()] {
        let pool = flavour.pool_with(config(url), full(20));
        redis.restart();
        let mut loans = Vec::from_iter((0..20).map(|_| pool.borrow()));
        for (count, loan) in (1..).zip(&mut loans) {
            assert_eq!(loan.ask::<u32>("INCR n"), count);
        }
    }
}

fn a_connection_that_the_server_drops_while_idle_costs_no_request(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    let id: u64 = pool.ask("CLIENT ID");
    redis.ask::<()>(&format!("CLIENT KILL ID {id}"));
    assert_ne!(pool.ask::<u64>("CLIENT ID"), id);
}

fn black_holed_connections_are_replaced_after_the_validation_timeout(flavour: Flavour) {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = flavour.pool_with(through(&proxy), full(5));
    proxy.black_hole();
    pool.advance(IDLE_CHECK);
    thread::scope(|scope| {
        let borrower = scope.spawn(|| pool.ask::<String>("ECHO served"));
        wait_until("one is checked", || pool.stats().validating == 1);
        pool.advance(Duration::from_millis(200));
        wait_until("all are checked", || pool.stats().validating == 5);
        pool.advance(VALIDATION_TIMEOUT);
        assert_eq!(borrower.join().unwrap(), "served");
    });
    wait_until("no call is left hanging", || {
        let stats = pool.stats();
        (stats.written_off, stats.validating) == (0, 0)
    });
}

fn a_reset_that_hangs_gives_its_slot_back(flavour: Flavour) {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = flavour.pool(through(&proxy));
    let mut loan = pool.borrow();
    loan.ask::<()>("MULTI");
    proxy.black_hole();
    drop(loan);
    assert_eq!(pool.stats().resetting, 1);
    pool.advance(VALIDATION_TIMEOUT);
    assert_eq!(pool.ask::<String>("ECHO served"), "served");
}

fn a_command_whose_reply_is_lost_is_not_sent_again(flavour: Flavour) {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = flavour.pool_with(through(&proxy), full(3));
    proxy.cut_at_next_reply();
    let error = pool.borrow().try_ask::<u32>("INCR n").unwrap_err();
    assert!(error.is_connection_dropped(), "{error}");
    assert_eq!(pool.ask::<u32>("GET n"), 1);
    pool.wait_until_quiet();
    assert_eq!(pool.stats().validations, 2, "the siblings are checked");
}

fn a_borrower_waits_out_an_outage(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.live_pool(config(redis.url()), full(2));
    redis.stop();
    thread::scope(|scope| {
        let borrower = scope.spawn(|| pool.ask::<String>("ECHO served"));
        wait_until("connects fail", || pool.stats().create_errors >= 3);
        let cause = pool.stats().last_create_error.unwrap();
        assert!(cause.contains("refused"), "{cause}");
        redis.start();
        assert_eq!(borrower.join().unwrap(), "served");
    });
}

fn a_server_that_never_answers_fails_the_connect(flavour: Flavour) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = config(format!("redis://{}", silent.local_addr().unwrap()));
    let config = config.connect_timeout(Duration::from_millis(50));
    let pool = flavour.pool_with(config, PoolConfig::default());
    assert!(first_create_error(&pool).contains("within 50ms"));
}

pub fn first_create_error(pool: &TestPool) -> String {
    thread::scope(|scope| {
        let borrower = scope.spawn(|| pool.try_borrow().err().expect("no connection"));
        wait_until("a connect fails", || pool.stats().create_errors > 0);
        pool.advance(PATIENCE);
        full_text(&borrower.join().unwrap())
    })
}

fn a_reclaimed_loan_is_cut_off(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool_with(config(redis.url()), full(1).remove_abandoned(true));
    let mut loan = pool.borrow();
    loan.fire("BLPOP jobs 0");
    redis.wait_for_blocked(1);
    pool.advance(Duration::from_secs(600));
    redis.wait_for_blocked(0);
    assert!(loan.try_ask::<()>("PING").is_err());
}

fn a_loan_is_not_reclaimed_while_its_command_runs(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool_with(config(redis.url()), full(1).remove_abandoned(true));
    assert_reclaimed_only_after_its_command(&pool, &redis, "jobs");
}

/// The key lives on this server.
pub fn assert_reclaimed_only_after_its_command(pool: &TestPool, redis: &Redis, key: &str) {
    let blpop = format!("BLPOP {key} 0");
    for is_pipeline in [false, true] {
        let (mut loan, before) = (pool.borrow(), pool.stats().abandoned);
        // A blocking cluster connection takes only transactions, in which nothing blocks.
        let is_pipeline = is_pipeline && !matches!(loan, Loan::Cluster(_));
        thread::scope(|scope| {
            let popped = scope.spawn(|| match is_pipeline {
                true => {
                    loan.pipeline::<([String; 2],)>(&pipeline(&blpop))
                        .unwrap()
                        .0
                }
                false => loan.ask(&blpop),
            });
            redis.wait_for_blocked(1);
            pool.advance(Duration::from_secs(600));
            redis.ask::<()>(&format!("RPUSH {key} job"));
            assert_eq!(popped.join().unwrap(), [key, "job"]);
        });
        assert_eq!((pool.stats().active, pool.stats().abandoned), (1, before));
        pool.advance(Duration::from_secs(1));
        assert_eq!(
            (pool.stats().active, pool.stats().abandoned),
            (0, before + 1)
        );
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_pool_outlives_the_runtime_that_made_its_connections() {
    let redis = Redis::start();
    let factory = AsyncRedisFactory::new(redis.url()).unwrap();
    let pool = AsyncPool::new_lazy(factory, PoolConfig::default()).unwrap();
    for count in 1..=3 {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let reply = runtime.block_on(async { pool.get().await.unwrap().incr("n", 1).await });
        assert_eq!(reply, Ok(count));
    }
}

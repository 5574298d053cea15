//! Commands that nobody waits for any more.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use pool_tests::{Proxy, Redis, redis_command};

use crate::harness::{Flavour, Loan, TestPool, config, finish, full, pipeline, through};

for_each_flavour!(
    a_late_reply_never_reaches_the_next_borrower,
    an_unread_reply_is_skipped,
    an_abandoned_blocking_command_swallows_nothing,
    reusing_an_abandoned_connection_casts_no_doubt_on_the_others,
    a_blocking_command_outlasts_the_response_timeout,
);

pub async fn poll_once<F: Future>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await
}

/// Polls a command so many times, and drops it.
pub fn abandon(loan: &mut Loan, command: &redis::Cmd, polls: usize) {
    finish(async {
        let mut request = pin!(async {
            match loan {
                Loan::Async(connection) => command.exec_async(&mut **connection).await,
                Loan::AsyncCluster(connection) => command.exec_async(&mut **connection).await,
                _ => panic!("only a future can be dropped"),
            }
        });
        for _ in 0..polls {
            if poll_once(request.as_mut()).await.is_ready() {
                break;
            }
            tokio::task::yield_now().await;
        }
    });
}

fn a_late_reply_never_reaches_the_next_borrower(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()).response_timeout(Duration::from_secs(2)));
    redis.ask::<()>("SET b bee");
    redis.ask::<()>("CLIENT PAUSE 60000 WRITE");

    let mut loan = pool.borrow();
    let error = loan.try_ask::<String>("GETSET b late").unwrap_err();
    assert!(error.is_timeout(), "{error}");
    assert!(error.to_string().contains("within 2s"), "{error}");
    assert!(loan.try_ask::<String>("GET b").is_err());
    drop(loan);

    redis.ask::<()>("CLIENT UNPAUSE");
    assert_eq!(pool.ask::<String>("ECHO mine"), "mine");
}

fn an_unread_reply_is_skipped(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    let mut loan = pool.borrow();
    loan.fire("INCR n");
    assert_eq!(loan.ask::<String>("ECHO same"), "same");
    loan.fire("INCR n");
    loan.fire("PING");
    drop(loan);
    assert_eq!(pool.ask::<String>("GET n"), "2");
    assert_eq!(pool.stats().created, 1);
}

fn an_abandoned_blocking_command_swallows_nothing(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    for command in [
        "BLPOP jobs 0",
        "brpop jobs 600",
        "BLMOVE jobs taken LEFT RIGHT 0",
        "BLMPOP 0 1 jobs LEFT",
        "BZPOPMIN scores 0",
        "XREAD block 0 STREAMS events $",
    ] {
        let mut loan = pool.borrow();
        match flavour {
            Flavour::Blocking => loan.fire(command),
            Flavour::Async => abandon(&mut loan, &redis_command(command), 1),
        }
        redis.wait_for_blocked(1);
        drop(loan);
        redis.wait_for_blocked(0);
        redis.ask::<()>("RPUSH jobs job");
        assert_eq!(pool.ask::<String>("LPOP jobs"), "job", "after {command}");
    }

    let mut loan = pool.borrow();
    loan.fire("BLPOP jobs 0");
    redis.wait_for_blocked(1);
    let error = loan.try_ask::<()>("PING").unwrap_err();
    assert!(error.to_string().contains("abandoned"), "{error}");
    redis.wait_for_blocked(0);
}

fn reusing_an_abandoned_connection_casts_no_doubt_on_the_others(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool_with(config(redis.url()), full(3));
    let mut loan = pool.borrow();
    match flavour {
        Flavour::Blocking => loan.fire("BLPOP jobs 0"),
        Flavour::Async => abandon(&mut loan, &redis_command("BLPOP jobs 0"), 1),
    }
    assert_only_this_loan_is_lost(&pool, loan);
}

pub fn assert_only_this_loan_is_lost(pool: &TestPool, mut loan: Loan) {
    for _ in 0..2 {
        let error = loan.try_ask::<()>("GET k").unwrap_err();
        assert!(error.to_string().contains("abandoned"), "{error}");
    }
    drop(loan);
    assert_eq!(pool.ask::<Option<String>>("GET k"), None);
    pool.wait_until_quiet();
    let stats = pool.stats();
    assert_eq!((stats.fatal_errors, stats.validations), (0, 0));
    assert_eq!(stats.destroyed.broken, 1);
}

fn a_blocking_command_outlasts_the_response_timeout(flavour: Flavour) {
    let redis = Redis::start();
    let timeout = Duration::from_secs(2);
    let config = config(redis.url()).response_timeout(timeout);
    let pool = flavour.pool_with(config, full(3));
    thread::scope(|scope| {
        let for_ever = scope.spawn(|| pool.ask::<[String; 2]>("BLPOP jobs 0"));
        let in_pipeline = scope.spawn(|| pool.borrow().pipeline(&pipeline("PING; BRPOP none 2.5")));
        assert_eq!(pool.ask::<Option<()>>("XREAD BLOCK 2500 STREAMS s $"), None);
        assert_eq!(in_pipeline.join().unwrap(), Ok(((), None::<()>)));
        redis.ask::<()>("RPUSH jobs job");
        assert_eq!(for_ever.join().unwrap(), ["jobs", "job"]);
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_future_dropped_at_any_poll_leaves_nothing_and_costs_no_reconnect() {
    let redis = Redis::start();
    let pool = Flavour::Async.pool(config(redis.url()));
    for round in 0..1000 {
        let command = ["ECHO theirs", "MULTI", "SELECT 1"][round % 3];
        abandon(&mut pool.borrow(), &redis_command(command), round % 5);
        assert_eq!(pool.ask::<usize>("INCR n"), round + 1);
    }
    assert_eq!(pool.stats().created, 1);
}

#[test]
#[ignore = "needs redis-server"]
fn half_a_command_costs_the_connection() {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = Flavour::Async.pool(through(&proxy));
    let mut huge = redis_command("SET huge");
    abandon(&mut pool.borrow(), huge.arg(vec![0_u8; 64 << 20]), 1);
    assert_eq!(pool.ask::<String>("ECHO mine"), "mine");
    assert_eq!(proxy.connections(), 2);
    assert_eq!((pool.stats().resets, pool.stats().fatal_errors), (0, 0));
    assert!(!redis.ask::<bool>("EXISTS huge"));
}

#[test]
#[ignore = "needs redis-server"]
fn reusing_a_connection_after_half_a_command_casts_no_doubt_on_the_others() {
    let redis = Redis::start();
    let pool = Flavour::Async.pool_with(config(redis.url()), full(3));
    let (mut loan, mut huge) = (pool.borrow(), redis_command("SET huge"));
    abandon(&mut loan, huge.arg(vec![0_u8; 64 << 20]), 1);
    assert_only_this_loan_is_lost(&pool, loan);
}

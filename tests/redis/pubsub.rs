//! Subscribing on a borrowed connection.

use std::time::Duration;

use pool_tests::{PATIENCE, Redis, wait_until};

use crate::harness::{Flavour, Loan, PROTOCOLS, config};

for_each_flavour!(
    a_subscriber_gets_its_messages_in_order,
    a_subscription_ends_with_the_loan,
    misuse_is_explained,
    a_push_is_not_taken_for_a_reply,
);

fn next(loan: &mut Loan) -> String {
    let message = loan.next_message(PATIENCE).unwrap().expect("a message");
    let payload: String = message.get_payload().unwrap();
    format!("{} {payload}", message.get_channel_name())
}

fn a_subscriber_gets_its_messages_in_order(flavour: Flavour) {
    let redis = Redis::start();
    for protocol in PROTOCOLS {
        let pool = flavour.pool(config(format!("{}?{protocol}", redis.url())));
        let mut loan = pool.borrow();
        loan.fire("PING");
        loan.subscribe(&["a", "b"]).unwrap();
        for timeout in [Duration::ZERO, Duration::from_millis(10)] {
            assert!(loan.next_message(timeout).unwrap().is_none());
        }

        redis.ask::<()>("PUBLISH b 1");
        loan.psubscribe(&["news.*"]).unwrap();
        redis.ask::<()>("PUBLISH news.x 2");
        loan.unsubscribe(&["b"]).unwrap();
        loan.punsubscribe(&["news.*"]).unwrap();
        for command in ["PUBLISH b unseen", "PUBLISH news.x unseen", "PUBLISH a 3"] {
            redis.ask::<()>(command);
        }
        assert_eq!(
            [(); 3].map(|()| next(&mut loan)),
            ["b 1", "news.x 2", "a 3"]
        );
    }
}

fn a_subscription_ends_with_the_loan(flavour: Flavour) {
    let redis = Redis::start();
    redis.ask::<()>("SET k v");
    for protocol in PROTOCOLS {
        let pool = flavour.pool(config(format!("{}?{protocol}", redis.url())));
        pool.borrow().subscribe(&["a"]).unwrap();
        wait_until("nobody listens", || redis.ask::<u32>("PUBLISH a x") == 0);
        assert_eq!(pool.ask::<String>("GET k"), "v");
    }
}

fn misuse_is_explained(flavour: Flavour) {
    let redis = Redis::with_settings("user default on nopass ~* resetchannels &open +@all");
    let pool = flavour.pool(config(redis.url()));
    let mut loan = pool.borrow();
    for (error, words) in [
        (loan.next_message(PATIENCE).unwrap_err(), "subscribe before"),
        (loan.subscribe(&[]).unwrap_err(), "at least one"),
        (loan.subscribe(&["open", "shut"]).unwrap_err(), "NoPerm"),
        (loan.try_ask::<()>("GET k").unwrap_err(), "borrow another"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
    loan.subscribe(&["open"]).unwrap();
    redis.stop();
    assert!(loan.next_message(PATIENCE).unwrap_err().is_io_error());
}

fn a_push_is_not_taken_for_a_reply(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(format!("{}?protocol=resp3", redis.url())));
    let mut loan = pool.borrow();
    loan.ask::<()>("CLIENT TRACKING ON");
    loan.ask::<()>("GET k");
    redis.ask::<()>("SET k changed");
    assert_eq!(loan.ask::<String>("GET k"), "changed");
}

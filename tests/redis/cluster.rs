//! Pooled connections to a three-node cluster.

use std::time::Duration;

use pool_redis::RedisConfig;
use pool_tests::{Proxy, RedisCluster, Server, redis_command};
use redis::AsyncTypedCommands;

use crate::abandoned::{abandon, assert_only_this_loan_is_lost, poll_once};
use crate::connecting::SECRET;
use crate::harness::{
    Flavour, Loan, PROTOCOLS, config, fingerprint, finish, full, full_text, pipeline,
};
use crate::network::assert_reclaimed_only_after_its_command;

for_each_flavour!(
    commands_are_routed_and_state_does_not_leak,
    a_moving_slot_is_followed_and_nothing_runs_twice,
    a_failed_node_costs_at_most_one_request_and_no_repeat,
    a_loan_is_not_reclaimed_while_its_command_runs,
);

const KEYS: [&str; 3] = RedisCluster::KEYS;

fn start() -> RedisCluster {
    RedisCluster::start(|_| format!("requirepass {SECRET}"))
}

fn seed(cluster: &RedisCluster, query: &str) -> RedisConfig {
    config(format!(
        "redis://:{SECRET}@{}?{query}",
        cluster.nodes[0].address()
    ))
}

fn a_loan_is_not_reclaimed_while_its_command_runs(flavour: Flavour) {
    let cluster = start();
    let pool = flavour.cluster_pool(seed(&cluster, ""), full(1).remove_abandoned(true));
    assert_reclaimed_only_after_its_command(&pool, &cluster.nodes[0], KEYS[0]);
}

fn commands_are_routed_and_state_does_not_leak(flavour: Flavour) {
    let cluster = start();
    for protocol in PROTOCOLS {
        let pool = flavour.cluster_pool(seed(&cluster, protocol), full(1));
        for (key, node) in KEYS.iter().zip(&cluster.nodes) {
            pool.ask::<()>(&format!("SET {key} {key}"));
            assert_eq!(node.ask::<String>(&format!("GET {key}")), *key);
        }
        assert_eq!(pool.ask::<[String; 3]>("MGET b c a"), KEYS);
        assert_eq!(pool.ask::<Option<()>>("BLPOP none 1.1"), None);

        pool.borrow().fire("BLPOP none 0.1");
        assert!(
            cluster
                .nodes
                .iter()
                .all(|node| node.info::<u32>("blocked_clients") == 0)
        );

        pool.ask::<()>("WATCH a");
        cluster.nodes[2].ask::<()>("SET a changed");
        let outcome = pool.borrow().pipeline(pipeline("SET a 1; INCR a").atomic());
        assert_eq!(outcome, Ok(Some(((), 2))));
        assert_eq!((pool.stats().resets, pool.stats().created), (1, 1));

        let fresh = fingerprint(&pool.ask::<String>("CLIENT INFO"));
        for (created, command) in (2..).zip(["multi", "CLIENT SETNAME me", "READONLY", "RESET"]) {
            pool.ask::<()>(command);
            assert_eq!(pool.ask::<[String; 2]>("MGET b c"), ["b", "c"]);
            assert_eq!(fingerprint(&pool.ask::<String>("CLIENT INFO")), fresh);
            assert_eq!(pool.stats().created, created, "after {command}");
        }

        if flavour == Flavour::Async {
            let mut loan = pool.borrow();
            let Loan::AsyncCluster(connection) = &mut loan else {
                unreachable!()
            };
            let mut request = Box::pin(connection.blpop("{a}jobs", 0.0));
            assert!(finish(poll_once(request.as_mut())).is_pending());
            cluster.nodes[2].wait_for_blocked(1);
            drop(request);
            drop(loan);
            cluster.nodes[2].wait_for_blocked(0);
            abandon(&mut pool.borrow(), &redis_command("GET b"), 1);
            assert_eq!(pool.ask::<String>("GET c"), "c");
        }

        for login in [":s3cr3t-not@", ""] {
            let url = format!("redis://{login}{}?{protocol}", cluster.nodes[0].address());
            let pool = flavour.cluster_pool(config(url), full(1).initial_size(0));
            let text = full_text(&pool.try_borrow().err().unwrap());
            assert!(
                text.contains("user name or password") && !text.contains(SECRET),
                "{text}"
            );
        }
    }

    let absent = Server::new();
    let config = config(format!("redis://:{SECRET}@{}", absent.address()));
    let pool = flavour.cluster_pool(config.seeds([cluster.nodes[1].url()]).unwrap(), full(1));
    assert_eq!(pool.ask::<String>("GET b"), "b");
}

fn a_moving_slot_is_followed_and_nothing_runs_twice(flavour: Flavour) {
    let cluster = start();
    let pool = flavour.cluster_pool(seed(&cluster, ""), full(1));
    let [from, to, _] = &cluster.nodes;
    let slot: u16 = from.ask("CLUSTER KEYSLOT b");
    let [from_id, to_id] = [from, to].map(|node| node.ask::<String>("CLUSTER MYID"));
    pool.ask::<()>("SET {b}old 0");
    to.ask::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.ask::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));

    assert_eq!(pool.ask::<u32>("INCR {b}new"), 1);
    let split = pool
        .borrow()
        .pipeline::<()>(&pipeline("INCR {b}old; INCR {b}new"));
    let (words, runs) = match flavour {
        Flavour::Blocking => ("must be atomic", 0),
        Flavour::Async => ("only part of the pipeline ran", 1),
    };
    assert!(split.unwrap_err().to_string().contains(words));
    assert_eq!(pool.ask::<u32>("GETDEL {b}old"), runs);

    for node in [to, from] {
        node.ask::<()>(&format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
    }
    assert_eq!(pool.ask::<u32>("INCR {b}new"), 2);
    assert_eq!(pool.stats().created, 1);
}

fn a_failed_node_costs_at_most_one_request_and_no_repeat(flavour: Flavour) {
    let proxies = parking_lot::Mutex::new(Vec::new());
    let cluster = RedisCluster::start(|server| {
        let proxy = Proxy::new(server.address());
        let settings = format!(
            "requirepass {SECRET}\ncluster-announce-port {}",
            proxy.port()
        );
        proxies.lock().push(proxy);
        settings
    });
    let (node, proxy) = (&cluster.nodes[2], &proxies.lock()[2]);
    let pool = flavour.cluster_pool(seed(&cluster, ""), full(4));

    proxy.cut_at_next_reply();
    let error = pool.borrow().try_ask::<u32>("INCR a").unwrap_err();
    assert!(error.is_connection_dropped(), "{error}");
    assert_eq!(pool.ask::<u32>("GET a"), 1);

    for (idleness, allowed) in [(Duration::ZERO, 1), (Duration::from_secs(1), 0)] {
        drop([(); 4].map(|()| pool.borrow()));
        node.restart();
        cluster.wait_until_ok();
        pool.advance(idleness);
        let mut failures = usize::from(pool.borrow().try_ask::<()>("GET a").is_err());
        for mut loan in [(); 4].map(|()| pool.borrow()) {
            failures += usize::from(loan.try_ask::<()>("GET a").is_err());
        }
        assert!(failures <= allowed, "{failures} failed after {idleness:?}");
    }

    let config = seed(&cluster, "").response_timeout(Duration::from_secs(1));
    let pool = flavour.cluster_pool(config, full(1));
    proxy.black_hole();
    let error = pool.borrow().try_ask::<()>("GET a").unwrap_err();
    assert!(error.is_timeout(), "{error}");
}

#[test]
#[ignore = "needs redis-server"]
fn reusing_an_abandoned_connection_casts_no_doubt_on_the_others() {
    let cluster = start();
    let pool = Flavour::Async.cluster_pool(seed(&cluster, ""), full(3));
    let mut loan = pool.borrow();
    abandon(&mut loan, &redis_command("BLPOP jobs 0"), 1);
    assert_only_this_loan_is_lost(&pool, loan);
}

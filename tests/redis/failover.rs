//! Following the primary, by Sentinel or by an address that moves.

use std::time::Duration;

use pool_core::PoolConfig;
use pool_redis::RedisConfig;
use pool_tests::{Proxy, Redis, RedisSentinels, Server, wait_until};
use redis::ServerErrorKind;

use crate::harness::{Flavour, TestPool, config, full, full_text, pipeline, through};

for_each_flavour!(
    readonly_retires_every_connection_to_the_old_primary,
    a_pool_on_a_replica_does_not_reconnect_for_each_refusal,
);

const PASSWORD: &str = "hunter2";
const FLAVOURS: [Flavour; 2] = [Flavour::Blocking, Flavour::Async];

/// Makes the server a replica of one that is not there.
fn demote(redis: &Redis, absent: &Server) {
    redis.ask(&format!("REPLICAOF 127.0.0.1 {}", absent.port()))
}

fn port_of(pool: &TestPool) -> Option<u16> {
    let info: redis::InfoDict = pool.borrow().try_ask("INFO server").ok()?;
    info.get("tcp_port")
}

fn watched(url: &str, sentinels: impl IntoIterator<Item = String>) -> RedisConfig {
    config(url).sentinels(sentinels).unwrap()
}

fn service_url() -> String {
    format!("redis://:{PASSWORD}@{}/2", RedisSentinels::SERVICE)
}

fn readonly_retires_every_connection_to_the_old_primary(flavour: Flavour) {
    let mut transaction = pipeline("SET k v");
    transaction.atomic();
    let script = pipeline("EVAL return(redis.call('SET','k','v')) 0");
    for write in [pipeline("SET k v"), transaction, script] {
        let (old, new, absent) = (Redis::start(), Redis::start(), Server::new());
        let proxy = Proxy::new(old.address());
        let pool = flavour.pool_with(through(&proxy), full(4));
        let mut lent = pool.borrow();
        demote(&old, &absent);
        proxy.retarget(new.address());

        assert!(pool.borrow().pipeline::<()>(&write).is_err());
        assert_eq!(lent.ask::<String>("ECHO undisturbed"), "undisturbed");
        drop(lent);
        for mut loan in [(); 4].map(|()| pool.borrow()) {
            loan.ask::<()>("INCR n");
        }
        assert_eq!(new.ask::<u32>("GET n"), 4);
    }
}

fn a_pool_on_a_replica_does_not_reconnect_for_each_refusal(flavour: Flavour) {
    let (redis, absent) = (Redis::start(), Server::new());
    demote(&redis, &absent);
    let pool = flavour.pool(config(redis.url()));
    for _ in 0..200 {
        let error = pool.borrow().try_ask::<()>("SET k v").unwrap_err();
        assert_eq!(error.kind(), ServerErrorKind::ReadOnly.into());
    }
    // The pauses double from a second, so seven reconnects would take a minute.
    assert!(pool.stats().created <= 7, "{}", pool.stats());
}

#[test]
#[ignore = "needs redis-server"]
fn the_pool_leaves_a_deposed_primary_that_still_accepts_writes() {
    let set = RedisSentinels::start(PASSWORD);
    let config = watched(&service_url(), set.sentinels.iter().map(Redis::url));
    // The old primary cannot be told that it is deposed, so only the sentinels can say so.
    set.primary
        .ask::<()>("ACL SETUSER default -slaveof -replicaof");
    let pools = FLAVOURS.map(|flavour| flavour.live_pool(config.clone(), full(3)));
    for pool in &pools {
        assert_eq!(port_of(pool), Some(set.primary.port()));
    }

    set.sentinels[0].stop();
    set.force_failover();
    for pool in &pools {
        wait_until("the pool has moved", || {
            port_of(pool).expect("no request fails") == set.replica.port()
        });
        for mut loan in [(); 3].map(|()| pool.borrow()) {
            loan.ask::<()>("INCR n");
        }
    }
    assert_eq!(set.primary.info::<String>("role"), "master");
    let count = pipeline("SELECT 2; GET n").query(&mut set.replica.connect().unwrap());
    assert_eq!(count, Ok(((), 6)));

    let is_watched = || {
        let mut clients = set.sentinels[1..]
            .iter()
            .map(|it| it.ask::<String>("CLIENT LIST"));
        clients.any(|list| list.contains("get-master-addr-by-name"))
    };
    wait_until("a watcher is seen", is_watched);
    drop(pools);
    wait_until("the watchers end with their pools", || !is_watched());
}

#[test]
#[ignore = "needs redis-server"]
fn borrowers_wait_out_the_election_after_a_crash() {
    let set = RedisSentinels::start(PASSWORD);
    let config = watched(&service_url(), set.sentinels.iter().map(Redis::url));
    let pools = FLAVOURS.map(|flavour| flavour.live_pool(config.clone(), full(3)));
    set.crash_primary();
    for (count, pool) in (1..).zip(&pools) {
        assert_eq!(pool.ask::<u32>("INCR n"), count);
        assert_eq!(port_of(pool), Some(set.replica.port()));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn sentinel_trouble_is_passed_over_or_explained() {
    let set = RedisSentinels::start(PASSWORD);
    let urls = || set.sentinels.iter().map(Redis::url);
    let silent = Proxy::new(set.sentinels[0].address());
    silent.hold(true);
    for flavour in FLAVOURS {
        let silent_first = [
            format!("redis://{}", silent.address()),
            set.sentinels[1].url(),
        ];
        let config = watched(&service_url(), silent_first).connect_timeout(Duration::from_secs(1));
        let pool = flavour.live_pool(config, PoolConfig::default());
        assert_eq!(port_of(&pool), Some(set.primary.port()));

        for (url, words) in [
            ("redis://Other", "unknown service"),
            ("redis://:s3cret@Main", "WRONGPASS"),
        ] {
            let pool = flavour.pool(watched(url, urls()));
            let text = full_text(&pool.try_borrow().err().unwrap());
            assert!(text.contains(words) && !text.contains("s3cret"), "{text}");
            assert_eq!(pool.stats().create_errors, 1);
        }
    }

    // The sentinels go on naming the primary, which has stopped being one.
    let absent = Server::new();
    let config = watched(&service_url(), urls());
    let pool = Flavour::Blocking.live_pool(config, full(2).fail_fast(true));
    demote(&set.primary, &absent);
    let refusal = pool.borrow().try_ask::<()>("SET k v").unwrap_err();
    assert_eq!(refusal.kind(), ServerErrorKind::ReadOnly.into());
    let text = full_text(&pool.try_borrow().err().unwrap());
    assert!(text.contains("is not a primary"), "{text}");
}

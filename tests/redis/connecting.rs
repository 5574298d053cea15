//! URLs, logins and settings.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pool_core::{PoolConfig, PoolError};
use pool_redis::{Credentials, RedisClusterFactory, RedisConfig, RedisFactory};
use pool_tests::{Proxy, Redis};
use redis::{ErrorKind, RedisError};

use crate::harness::{Flavour, config, fingerprint, full_text};

for_each_flavour!(
    each_form_of_url_gives_the_user_database_and_protocol_it_names,
    a_login_or_setting_that_is_refused_fails_in_one_attempt,
    a_server_that_quotes_the_login_does_not_get_it_printed,
    each_new_connection_asks_the_callback,
    a_user_who_may_only_read_can_be_pooled,
    the_longest_timeouts_work,
);

pub const SECRET: &str = "s3cr3t";
const USERS: &str = "requirepass s3cr3t\nuser app on >s3cr3t/@ ~* +@all\nuser open on nopass +@all";

fn each_form_of_url_gives_the_user_database_and_protocol_it_names(flavour: Flavour) {
    let redis = Redis::with_settings(USERS);
    let (address, port, socket) = (redis.address(), redis.port(), redis.socket_url());
    for (url, expected) in [
        (
            format!("redis://:{SECRET}@{address}"),
            "db=0 user=default resp=2",
        ),
        (
            format!("redis://open@localhost:{port}/1"),
            "db=1 user=open resp=2",
        ),
        (
            format!("valkey://app:{SECRET}%2F%40@{address}/3?protocol=resp3"),
            "db=3 user=app resp=3",
        ),
        (
            format!("{socket}?db=4&user=app&pass={SECRET}%2F%40&protocol=3"),
            "db=4 user=app resp=3 flags=U",
        ),
    ] {
        let state = fingerprint(&flavour.pool(config(&url)).ask::<String>("CLIENT INFO"));
        assert!(
            expected.split(' ').all(|pair| state.contains(pair)),
            "{url}: {state}"
        );
    }
}

fn a_login_or_setting_that_is_refused_fails_in_one_attempt(flavour: Flavour) {
    use ErrorKind::{AuthenticationFailed, InvalidClientConfig};

    let redis = Redis::with_settings(USERS);
    for (login, rest, kind, words) in [
        (":s3cr3t-not@", "", AuthenticationFailed, "WRONGPASS"),
        (
            "app:s3cr3t@",
            "?protocol=3",
            AuthenticationFailed,
            "WRONGPASS",
        ),
        ("", "", AuthenticationFailed, "NOAUTH"),
        ("", "?password=s3cr3t", AuthenticationFailed, "NOAUTH"),
        (":s3cr3t@", "/99", InvalidClientConfig, "out of range"),
    ] {
        let proxy = Proxy::new(redis.address());
        let pool = flavour.pool(config(format!("redis://{login}{}{rest}", proxy.address())));
        let error = pool.try_borrow().err().unwrap();
        let PoolError::Create { source, .. } = &error else {
            panic!("{error}");
        };
        assert_eq!(source.downcast_ref().map(RedisError::kind), Some(kind));
        // The message quotes the server, so a source would have a report print that twice.
        assert!(source.source().is_none());
        let text = format!("{}{:?}", full_text(&error), pool.stats());
        assert!(text.contains(words) && !text.contains(SECRET), "{text}");
        assert_eq!(proxy.connections(), 1);
    }
}

fn a_server_that_quotes_the_login_does_not_get_it_printed(flavour: Flavour) {
    let redis = Redis::with_settings("rename-command AUTH \"\"");
    let pool = flavour.pool(config(format!("redis://:{SECRET}@{}", redis.address())));
    let text = full_text(&pool.try_borrow().err().unwrap());
    assert!(
        text.contains("unknown command") && !text.contains(SECRET),
        "{text}"
    );
}

fn each_new_connection_asks_the_callback(flavour: Flavour) {
    let redis = Redis::with_settings("requirepass admin\nuser app on >first ~* +@all");
    let token = Arc::new(Mutex::new(Ok("first")));
    let current = Arc::clone(&token);
    let fetch = move || Ok(Credentials::new("app", (*current.lock())?));
    let config = match flavour {
        Flavour::Blocking => config(redis.url()).credentials(fetch),
        Flavour::Async => config(redis.url()).async_credentials(move || {
            let fetched = fetch();
            async {
                tokio::task::yield_now().await;
                fetched
            }
        }),
    };
    let pool = flavour.live_pool(config, PoolConfig::default().fail_fast(true));
    let mut early = pool.borrow();

    redis.ask::<()>("ACL SETUSER app resetpass >second");
    *token.lock() = Ok("second");
    let mut late = pool.borrow();
    for loan in [&mut early, &mut late] {
        assert_eq!(loan.ask::<String>("ACL WHOAMI"), "app");
    }

    *token.lock() = Err("the vault is sealed");
    let text = full_text(&pool.try_borrow().err().unwrap());
    assert!(text.contains("the vault is sealed"), "{text}");
}

fn a_user_who_may_only_read_can_be_pooled(flavour: Flavour) {
    let redis = Redis::with_settings("user reader on >pw ~* +@read");
    let config = config(format!("redis://reader:pw@{}", redis.address()));
    let pool = flavour.pool_with(config, PoolConfig::default().test_on_borrow(true));
    for _ in 0..3 {
        assert_eq!(pool.ask::<Option<String>>("GET k"), None);
    }
    assert!(pool.stats().created == 1 && pool.stats().validations >= 2);
}

fn the_longest_timeouts_work(flavour: Flavour) {
    let redis = Redis::start();
    for timeout in [Duration::MAX, Duration::MAX / 2, Duration::MAX / 4] {
        let config = config(redis.url()).connect_timeout(timeout);
        let pool = flavour.pool(config.response_timeout(timeout));
        assert_eq!(pool.ask::<Option<()>>("BLPOP none 0.01"), None);
    }
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is_shown() {
    let url = |url: &str| RedisConfig::new(url.replace("PW", SECRET));
    let plain = || url("redis://app:PW@localhost").unwrap();
    let secure = || url("rediss://app:PW@localhost").unwrap();
    let key = format!("-----BEGIN PRIVATE KEY-----\n{SECRET}!\n-----END PRIVATE KEY-----");
    let none: [&str; 0] = [];
    for (config, words) in [
        (url("redis://app:PW/x@localhost"), "did not parse"),
        (url("localhost:6379"), "write redis://"),
        (url("http://app:PW@localhost"), "did not parse"),
        (url("redis://localhost/PW"), "database number"),
        (url("rediss://:PW@localhost#insecure"), "#insecure"),
        (
            Ok(plain().connect_timeout(Duration::ZERO)),
            "connect_timeout",
        ),
        (
            Ok(plain().response_timeout(Duration::ZERO)),
            "response_timeout",
        ),
        (Ok(plain().root_certificates("")), "TLS is off"),
        (Ok(secure().root_certificates(key)), "root_certificates"),
        (plain().sentinels(none), "empty"),
        (plain().seeds(["redis://localhost"]), "cluster factory"),
        (
            url("unix:///s?pass=PW").and_then(|it| it.sentinels(["redis://localhost"])),
            "no host",
        ),
    ] {
        let text = full_text(&config.and_then(RedisFactory::with_config).unwrap_err());
        assert!(text.contains(words) && !text.contains(SECRET), "{text}");
    }
    assert!(RedisClusterFactory::new(none).is_err());
    assert!(RedisClusterFactory::new(["unix:///socket"]).is_err());

    let printed = format!(
        "{:?}{:?}{:?}",
        RedisFactory::with_config(plain()).unwrap(),
        RedisClusterFactory::with_config(plain()).unwrap(),
        Credentials::new("app", SECRET),
    );
    assert!(
        printed.contains("localhost:6379") && !printed.contains(SECRET),
        "{printed}"
    );
}

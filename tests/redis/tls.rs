//! TLS, with a private root and client certificates.

use pool_core::{PoolConfig, PooledObjectFactory};
use pool_redis::{RedisClusterFactory, RedisConfig, RedisFactory};
use pool_tests::{Certificates, Redis, Server, wait_until};

use crate::harness::{Flavour, PROTOCOLS, config, full, full_text};

for_each_flavour!(
    a_tls_connection_is_reset_reused_and_seen_to_close,
    a_certificate_that_is_not_trusted_fails_in_one_attempt,
    a_tls_url_never_falls_back_to_plain_text,
    tls_reaches_a_primary_behind_a_sentinel_and_a_cluster,
);

/// A server that demands a client certificate, as Redis does by default.
struct Secure {
    redis: Redis,
    certificates: Certificates,
    /// Holds the TLS port and the files.
    front: Server,
}

impl Secure {
    fn start(settings: &str) -> Self {
        let (front, certificates) = (Server::new(), Certificates::generate());
        let [root, certificate, key] = certificates.install(&front);
        let redis = Redis::with_settings(&format!(
            "tls-port {}
             tls-ca-cert-file {root}
             tls-cert-file {certificate}
             tls-key-file {key}
             {settings}",
            front.port()
        ));
        Self {
            redis,
            certificates,
            front,
        }
    }

    fn url(&self) -> String {
        format!("rediss://localhost:{}", self.front.port())
    }

    fn config(&self, url: &str) -> RedisConfig {
        let Certificates {
            root,
            certificate,
            key,
        } = &self.certificates;
        config(url)
            .root_certificates(&**root)
            .client_certificate(&**certificate, &**key)
    }
}

fn a_tls_connection_is_reset_reused_and_seen_to_close(flavour: Flavour) {
    let server = Secure::start("");
    for protocol in PROTOCOLS {
        let pool = flavour.pool(server.config(&format!("{}/2?{protocol}", server.url())));
        let value = "x".repeat(1 << 20);
        assert!(pool.ask::<String>(&format!("ECHO {value}")) == value);
        pool.ask::<()>("SELECT 3");
        assert!(pool.ask::<String>("CLIENT INFO").contains("db=2"));
        assert_eq!(pool.stats().created, 1);

        server.redis.restart();
        assert_eq!(pool.ask::<u32>("INCR n"), 1);
    }
}

fn a_certificate_that_is_not_trusted_fails_in_one_attempt(flavour: Flavour) {
    let (server, stranger) = (Secure::start(""), Certificates::generate());
    let url = server.url();
    for (config, words) in [
        (
            server.config(&url).root_certificates(stranger.root),
            "invalid peer certificate",
        ),
        (
            server.config(&url.replace("localhost", "127.0.0.1")),
            "not valid for name",
        ),
    ] {
        let pool = flavour.pool(config);
        let text = full_text(&pool.try_borrow().err().unwrap());
        assert!(text.contains(words), "{text}");
        assert_eq!(pool.stats().create_errors, 1);
    }

    // The server's alert races with its reset, so the first attempt may not learn the reason.
    let anonymous = config(&url).root_certificates(&*server.certificates.root);
    let pool = flavour.live_pool(anonymous, PoolConfig::default());
    let text = full_text(&pool.try_borrow().err().unwrap());
    assert!(text.contains("CertificateRequired"), "{text}");

    for key in [&stranger.key, "not a key"] {
        let config = server
            .config(&url)
            .client_certificate(&*server.certificates.certificate, key);
        let text = full_text(&RedisFactory::with_config(config).unwrap_err());
        assert!(text.contains("invalid client_certificate"), "{text}");
    }
}

fn a_tls_url_never_falls_back_to_plain_text(flavour: Flavour) {
    let server = Secure::start("");
    let config = server.config(&format!("rediss://{}", server.redis.address()));
    let config = config.connect_timeout(std::time::Duration::from_millis(200));
    let pool = flavour.live_pool(config, PoolConfig::default().fail_fast(true));
    assert!(pool.try_borrow().is_err());
    assert_eq!(pool.stats().created, 0);
}

fn tls_reaches_a_primary_behind_a_sentinel_and_a_cluster(flavour: Flavour) {
    let server = Secure::start("");
    let port = server.front.port();
    let sentinel = Redis::sentinel(&format!(
        "sentinel resolve-hostnames yes
         sentinel announce-hostnames yes
         sentinel monitor main localhost {port} 2"
    ));
    let config = server.config("rediss://main").sentinels([sentinel.url()]);
    assert_eq!(flavour.pool(config.unwrap()).ask::<u32>("INCR n"), 1);
    assert_eq!(server.redis.ask::<u32>("GET n"), 1);

    let bus = Server::new();
    let settings = format!(
        "cluster-enabled yes\ntls-cluster yes\ncluster-port {}",
        bus.port()
    );
    let node = Secure::start(&settings);
    node.redis.ask::<()>("CLUSTER ADDSLOTSRANGE 0 16383");
    wait_until("the node serves", || {
        node.redis.try_ask::<()>("GET n").is_ok()
    });
    let pool = flavour.cluster_pool(node.config(&node.url()), full(1));
    assert_eq!(pool.ask::<u32>("INCR n"), 1);
}

/// The cluster client keeps only the text of a failure, so the factories go by these words.
#[test]
#[ignore = "needs redis-server"]
fn refusals_that_a_dependency_words_are_permanent() {
    fn assert_permanent(
        factory: &impl PooledObjectFactory<Error = redis::RedisError>,
        words: &str,
    ) {
        // The server's alert races with its reset, so an attempt may not learn the reason.
        wait_until(words, || {
            let error = factory.create().err().expect("a refusal");
            factory.is_permanent(&error) && error.to_string().contains(words)
        });
    }

    let server = Secure::start("user nobody on >pw -@all");
    let (url, root) = (server.url(), &*server.certificates.root);
    let stranger = Certificates::self_signed("rsa:2048");
    // A single server may refuse PING, but not SELECT. The cluster client needs its PING.
    let forbidden = format!("redis://nobody:pw@{}", server.redis.address());
    assert_permanent(
        &RedisFactory::new(format!("{forbidden}/1")).unwrap(),
        "NoPerm",
    );
    assert_permanent(&RedisClusterFactory::new([forbidden]).unwrap(), "NoPerm");

    let trusted = || server.config(&url);
    for (config, words) in [
        (
            trusted().root_certificates(stranger.root),
            "invalid peer certificate",
        ),
        (config(&url).root_certificates(root), "CertificateRequired"),
        (
            trusted().client_certificate(stranger.certificate, stranger.key),
            "UnknownCA",
        ),
    ] {
        assert_permanent(&RedisFactory::with_config(config.clone()).unwrap(), words);
        assert_permanent(&RedisClusterFactory::with_config(config).unwrap(), words);
    }
}

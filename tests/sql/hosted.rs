//! The URLs that hosted services and other clients hand out.

use std::time::Duration;

use pool_jdbc_like::{DataSource, DataSourceConfig, PostgresFactory};
use pool_tests::{Mysql, PgBouncer, Postgres, Server, SqlServer};

use crate::CERTIFICATES;
use crate::jdbc::{ask, is_encrypted, secure};

/// Fills in `ROOT`, and gives the folder that holds it.
fn url<S: SqlServer>(host: &str, parameters: &str) -> (String, Server) {
    let folder = Server::new();
    let [root, ..] = CERTIFICATES.install(&folder);
    let base = S::url_at(secure::<S>()).replace("127.0.0.1", host);
    (
        format!("{base}?{}", parameters.replace("ROOT", &root)),
        folder,
    )
}

#[test]
#[ignore = "needs a server"]
fn they_connect_with_the_tls_that_they_ask_for() {
    let postgres = [
        "sslmode=require&supa=base-pooler.x",
        "sslmode=require&workaround=supabase-pooler.vercel",
        "sslmode=require&channel_binding=require&connect_timeout=15",
        "schema=public&connection_limit=5&pool_timeout=10&sslaccept=accept_invalid_certs",
        "sslmode=require&sslaccept=strict&sslcert=ROOT",
        "sslmode=no-verify&uselibpqcompat=true",
        "sslsni=0&sslmode=verify-full&sslrootcert=ROOT",
        "requiressl=1&sslcompression=0&gssencmode=disable&gssdelegation=0&replication=false",
        "targetServerType=preferPrimary&reWriteBatchedInsertsSize=8",
        "ssl-mode=require&statement-cache-capacity=10&pool_max_conns=4",
    ];
    let mysql = [
        "sslaccept=strict&sslcert=ROOT&connection_limit=5&connect_timeout=15",
        "sslaccept=accept_invalid_certs",
        "ssl={\"rejectUnauthorized\":true}&sslca=ROOT",
        "ssl=%7B%22rejectUnauthorized%22:%20false%7D",
        "tls=skip-verify&parseTime=true&interpolateParams=true",
        "ssl_ca=ROOT&ssl_verify_cert=true&ssl_verify_identity=true",
        "ssl_mode=required&reconnect=true&encoding=utf8mb4&pool=5",
        "sslmode=require&useUsageAdvisor=false&enableQueryTimeouts=false&maxRows=-1",
    ];
    let postgres = postgres.map(|parameters| url::<Postgres>("localhost", parameters));
    let mysql = mysql.map(|parameters| url::<Mysql>("localhost", parameters));
    for (url, _folder) in postgres.iter().chain(&mysql) {
        assert_eq!(is_encrypted(url), Ok(true), "{url}");
    }
    let (plain, _folder) = url::<Mysql>("localhost", "tls=false");
    assert_eq!(is_encrypted(&plain), Ok(false));
}

#[test]
#[ignore = "needs a server"]
fn a_strict_url_checks_the_authority_and_the_name() {
    for (url, _folder) in [
        url::<Postgres>("localhost", "sslaccept=strict"),
        url::<Postgres>("127.0.0.1", "sslmode=prefer&sslaccept=strict&sslcert=ROOT"),
        url::<Mysql>("localhost", "sslaccept=strict"),
        url::<Mysql>("localhost", "ssl-mode=REQUIRED&sslaccept=strict"),
        url::<Mysql>("localhost", "ssl={\"rejectUnauthorized\":true}"),
        url::<Mysql>("localhost", "tls=true&ssl=false"),
        url::<Mysql>("127.0.0.1", "sslaccept=strict&sslcert=ROOT"),
        url::<Mysql>("127.0.0.1", "ssl_ca=ROOT&ssl_verify_identity=true"),
    ] {
        let error = is_encrypted(&url).unwrap_err();
        assert!(error.contains("invalid peer certificate"), "{url}: {error}");
    }
}

#[test]
#[ignore = "needs a server"]
fn their_parameters_shape_a_postgres_session() {
    let version = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let name = "SHOW application_name";
    for (parameters, question, expected) in [
        ("schema=Books", "SHOW search_path", "\"Books\""),
        (
            "queryTimeout=20&socketTimeout=30",
            "SHOW statement_timeout",
            "20s",
        ),
        ("socket_timeout=9", "SHOW statement_timeout", "9s"),
        ("fallback_application_name=a", name, "a"),
        ("ApplicationName=b&fallback_application_name=a", name, "b"),
        ("ssl_max_protocol_version=TLSv1.2", version, "TLSv1.2"),
        ("ssl_min_protocol_version=TLSv1.3", version, "TLSv1.3"),
    ] {
        let (url, _folder) = url::<Postgres>("127.0.0.1", parameters);
        assert_eq!(ask(&url, question).as_deref(), Ok(expected), "{parameters}");
    }
}

#[test]
#[ignore = "needs a server"]
fn prefer_primary_settles_for_a_replica_only_when_there_is_no_other() {
    let replica = Postgres::start(None);
    let demote = "ALTER ROLE admin SET default_transaction_read_only = on";
    let source = DataSource::open(&replica.url()).unwrap();
    source
        .get_connection()
        .unwrap()
        .execute(demote, ())
        .unwrap();
    let (replica, primary) = (replica.server().port(), secure::<Postgres>());
    for (hosts, port) in [
        (format!("127.0.0.1:{replica},127.0.0.1:{primary}"), primary),
        (format!("127.0.0.1:{replica}"), replica),
    ] {
        let url = format!(
            "postgres://admin:admin-password@{hosts}/postgres?targetServerType=preferPrimary"
        );
        assert_eq!(ask(&url, "SHOW port"), Ok(port.to_string()));
    }
}

#[test]
#[ignore = "needs a server"]
fn prismas_pgbouncer_url_works_through_a_transaction_pooler() {
    let postgres = Postgres::start(None);
    let pooler = PgBouncer::start(&postgres);
    let url = Postgres::url_at(pooler.server().port()) + "?schema=public&pgbouncer=true";
    let source = DataSource::open(&url).unwrap();
    let mut connection = source.get_connection().unwrap();
    for _ in 0..4 {
        let row = connection.query_one("SELECT count(*) FROM pg_prepared_statements", ());
        assert_eq!(row.unwrap().get::<i64>(0).unwrap(), 0);
    }
    let error = PostgresFactory::new(&url).unwrap_err().to_string();
    assert!(error.contains("use a data source"), "{error}");
}

#[test]
fn prismas_limits_become_settings() {
    let url = "mysql://db/app?connect_timeout=4&socket_timeout=30&statement_cache_size=7";
    let config = DataSourceConfig::new(url).effective().unwrap();
    assert_eq!(config.connect_timeout, Duration::from_secs(4));
    assert_eq!(config.query_timeout, Some(Duration::from_secs(30)));
    assert_eq!(config.statement_cache_size, 7);
}

#[test]
fn a_safeguard_that_cannot_be_had_is_refused() {
    for (url, words) in [
        ("postgres://db?sslcrl=a.crl", "revocation"),
        ("postgres://db?requirepeer=postgres", "`requirepeer`"),
        ("postgres://db?passfile=a", "no such file is read"),
        ("postgres://db?sslcertmode=require", "`sslcertmode`"),
        ("postgres://db?gssdelegation=1", "Kerberos"),
        ("postgres://db?oauth_client_secret=hunter2", "a password or"),
        ("postgres://db?min_protocol_version=3.2", "protocol 3.0"),
        (
            "postgres://db?ssl_max_protocol_version=TLSv1.1",
            "must allow",
        ),
        ("postgres://db?require_auth=md5,!none", "`require_auth`"),
        ("postgres://db?require_auth=!md5,none", "`require_auth`"),
        ("postgres://db?require_auth=!pasword", "`require_auth`"),
        ("postgres://db?requiressl=1&sslmode=prefer", "contradicts"),
        (
            "postgres://db?sslaccept=strict&sslmode=disable",
            "contradicts",
        ),
        ("postgres://db?sslaccept=strict&sslmode=sure", "`sslmode`"),
        ("postgres://db?sslidentity=a.p12", "as PEM"),
        ("postgres://db?supa=x;sslmode=require", "put `&` between"),
        (
            "postgres://db?pgbouncer=true&schema=books",
            "transaction_pooler",
        ),
        ("mysql://db?sslaccept=lax", "`sslaccept`"),
        (
            "mysql://db?sslaccept=strict&useSSL=false",
            "both off and on",
        ),
        ("mysql://db?ssl={\"minVersion\":\"TLSv1.3\"}", "`ssl`"),
        ("mysql://db?tls=custom", "`tls`"),
        ("mysql://db?ssl_verify_cert=true", "needs ssl-ca"),
        ("mysql://db?sslpassword=hunter2", "as PEM"),
        ("mysql://db?password2=hunter2", "unknown parameter"),
        ("mysql://db?paranoid=true", "`paranoid`"),
        ("mysql://db?socksProxyHost=a", "directly"),
        ("mysql://db?allowLoadLocalInfileInPath=/a", "local file"),
    ] {
        let config = DataSourceConfig::new(url);
        let error = config.effective().unwrap_err().to_string();
        assert!(error.contains(words), "{url}: {error}");
        assert!(!format!("{error} {config:?}").contains("hunter2"), "{url}");
    }
}

//! HikariCP's meanings and defaults, and which pool a file is for.

use std::time::Duration;

use pool_core::PoolConfig;
use pool_jdbc_like::ConfigFormat::{Properties, Yaml};
use pool_jdbc_like::DataSourceConfig;
use serde_json::{Value, json};

use crate::{error, json, load, loader, setting, sources};

const POSTGRES: &str = "jdbc:postgresql://db/app";

/// A Spring file with these lines under `hikari`, from its second line on.
fn spring(url: &str, lines: &str) -> String {
    let keys = lines.lines();
    let keys = keys.map(|line| format!("\nspring.datasource.hikari.{line}"));
    format!("spring.datasource.url={url}{}", String::from_iter(keys))
}

#[track_caller]
fn warnings(text: &str) -> String {
    let sources = sources(Properties, text).unwrap();
    sources.main().unwrap();
    sources.warnings().join("\n")
}

#[test]
fn every_place_and_spelling_means_the_same_with_hikaris_defaults() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let pool = PoolConfig::default()
        .name("main")
        .max_active(20)
        .min_idle(20)
        .validation_timeout(Duration::from_secs(5))
        .min_evictable_idle_time(minutes(10))
        .max_lifetime(minutes(15))
        .keep_alive(true);
    let url = format!("{POSTGRES}?sslmode=require");
    let expected = json(&DataSourceConfig::new(url).username("u").pool(pool));

    let kebab = "username: u, maximum-pool-size: 20, max-lifetime: 900000, pool-name: main, \
        data-source-properties.sslmode: require";
    for text in [
        "spring.datasource: {url: URL, hikari: {KEYS}}",
        "spring.datasource.hikari: {jdbc-url: URL, KEYS}",
        "spring.datasource: {url: 'mysql://other', hikari: {jdbc-url: URL, KEYS}}",
        "spring.datasource: {url: URL, type: com.zaxxer.hikari.HikariDataSource, KEYS}",
        "spring.datasource.one: {jdbc-url: URL, KEYS}",
        "spring.datasource.one: {url: URL, hikari: {KEYS}}",
        "spring.datasource.hikari.one: {jdbc-url: URL, KEYS}",
        "spring.datasource.dynamic.datasource.one: {url: URL, hikari: {KEYS}}",
        "app.db: {jdbc-url: URL, KEYS}",
        "hikari: {jdbcUrl: URL, KEYS}",
        "{url: URL, hikari: {KEYS}}",
    ] {
        let text = text.replace("URL", POSTGRES).replace("KEYS", kebab);
        assert_eq!(json(&load(Yaml, &text)), expected, "{text}");
    }
    for start in [
        "jdbcUrl=URL\nusername=u",
        "jdbcUrl=URL\ndataSource.user=u",
        "dataSourceClassName=org.postgresql.ds.PGSimpleDataSource\ndataSource.url=URL\nusername=u",
    ] {
        let rest =
            "maximumPoolSize=20\nmaxLifetime=900000\npoolName=main\ndataSource.sslmode=require";
        let text = format!("{}\n{rest}", start.replace("URL", POSTGRES));
        assert_eq!(json(&load(Properties, &text)), expected, "{text}");
    }
    for property in ["DATA_SOURCE_PROPERTIES", "DATASOURCEPROPERTIES"] {
        let variables = [
            ("JDBC_URL", POSTGRES),
            ("USERNAME", "u"),
            ("MAXIMUMPOOLSIZE", "20"),
            ("MAX_LIFETIME", "900000"),
            ("POOL_NAME", "main"),
            (&format!("{property}_SSLMODE"), "require"),
        ];
        let variables =
            variables.map(|(name, it)| (format!("SPRING_DATASOURCE_HIKARI_{name}"), it));
        let loader = loader(&[]).variables(variables);
        let loader = loader.text(Yaml, "spring.datasource.url: mysql://other");
        assert_eq!(json(&loader.load().unwrap().main().unwrap()), expected);
    }
}

#[test]
fn each_setting_is_read_as_hikari_reads_it() {
    #[rustfmt::skip]
    let rows = [
        ("pool-name=a", json!({"max_active": 10, "min_idle": 10, "max_lifetime": "30m", "max_wait": "30s"})),
        ("minimum-idle=0", json!({"max_active": 10, "min_idle": 0})),
        ("maximum-pool-size=3\nminimum-idle=5", json!({"min_idle": 3})),
        ("connection-timeout=2500", json!({"max_wait": "2s 500ms", "connect_timeout": "5s"})),
        ("connection-timeout=0", json!({"max_wait": "none"})),
        ("validation-timeout=3000", json!({"validation_timeout": "3s"})),
        ("max-lifetime=0", json!({"max_lifetime": "none"})),
        ("max-lifetime=-1", json!({"max_lifetime": "30m"})),
        ("max-lifetime=29999", json!({"max_lifetime": "30m"})),
        ("max-lifetime=60000", json!({"max_lifetime": "1m", "keep_alive": false})),
        ("max-lifetime=36000000", json!({"max_evictable_idle_time": "10h"})),
        ("idle-timeout=10000", json!({"min_evictable_idle_time": "10s"})),
        ("idle-timeout=9999", json!({"min_evictable_idle_time": "10m"})),
        ("idle-timeout=0", json!({"min_evictable_idle_time": "7h"})),
        ("keepalive-time=30000", json!({"keep_alive": true, "keep_alive_between_time": "30s"})),
        ("keepalive-time=0", json!({"keep_alive": false})),
        ("keepalive-time=29999", json!({"keep_alive": false})),
        ("leak-detection-threshold=2000",
            json!({"log_abandoned": true, "remove_abandoned": false, "remove_abandoned_timeout": "2s"})),
        ("leak-detection-threshold=0", json!({"log_abandoned": false})),
        ("leak-detection-threshold=1999", json!({"log_abandoned": false})),
        ("leak-detection-threshold=1800001", json!({"log_abandoned": false})),
        ("initialization-fail-timeout=1", json!({"lazy_start": false})),
        ("initialization-fail-timeout=0", json!({"lazy_start": true})),
        ("initialization-fail-timeout=-1", json!({"lazy_start": true})),
        ("connection-test-query=SELECT 1", json!({"validation_query": "SELECT 1"})),
        ("connection-init-sql=SET a = 1", json!({"init_sql": ["SET a = 1"]})),
        ("transaction-isolation=TRANSACTION_REPEATABLE_READ", json!({"isolation": "repeatable_read"})),
        ("read-only=true", json!({"read_only": true})),
        ("schema=Books", json!({"schema": "Books"})),
        ("data-source-properties.socketTimeout=30", json!({"query_timeout": "30s"})),
        ("data-source-properties.socketTimeout=\"30\" # s", json!({"query_timeout": "30s"})),
        ("data-source-properties.password=\"a\" # b", json!({"password": "\"a\" # b"})),
        ("data-source-properties=connectTimeout=4;currentSchema=a", json!({"connect_timeout": "4s", "schema": "a"})),
    ];
    for (lines, expected) in rows {
        let config = load(Properties, &spring(POSTGRES, lines));
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(&setting(&config, name), value, "{lines}: {name}");
        }
    }
    let unlimited = spring(POSTGRES, "idle-timeout=0\nmax-lifetime=0");
    let pool = load(Properties, &unlimited).pool;
    assert_eq!(pool.min_evictable_idle_time, Duration::MAX);
}

#[test]
fn schema_and_catalog_count_where_the_java_driver_has_them() {
    for (url, expected) in [
        (POSTGRES, json!("a")),
        ("jdbc:mysql://db/app", json!("b")),
        ("jdbc:mysql://db/app?databaseTerm=SCHEMA", json!("a")),
        ("jdbc:sqlite:a.db", Value::Null),
    ] {
        let config = load(Properties, &spring(url, "schema=a\ncatalog=b"));
        assert_eq!(setting(&config, "schema"), expected, "{url}");
    }
}

#[test]
fn what_we_lack_or_correct_is_reported_until_it_is_acknowledged() {
    for (line, words) in [
        ("register-mbeans=true", "statistics"),
        ("allow-pool-suspension=true", "suspended"),
        ("max-active=5", "HikariCP has no such setting"),
        ("url=mysql://other", "HikariCP has no such setting"),
        ("maximun-pool-size=5", "did you mean `maximumPoolSize`"),
        ("pool-name=@artifactId@", "Maven"),
        ("maximum-pool-size=${SIZE}", "`SIZE` is not set"),
        ("max-lifetime=1000", "under 30s"),
        ("minimum-idle=11", "the pool's size"),
        ("data-source-properties.cachePrepStmts=true", "unknown"),
        ("data-source-properties.elideSetAutoCommits=true", "unknown"),
        ("data-source-properties.prepareThreshold=0", "PgBouncer"),
    ] {
        let (key, _) = line.split_once('=').unwrap();
        let reported = warnings(&spring(POSTGRES, line));
        let start = format!("<text>:2: `spring.datasource.hikari.{key}`");
        assert!(
            reported.starts_with(&start) && reported.contains(words),
            "{reported}"
        );
        for name in [key, "hikari"] {
            let lines = format!("{line}\nignore-unsupported={name}");
            assert_eq!(warnings(&spring(POSTGRES, &lines)), "");
        }
    }
}

#[test]
fn what_is_unsafe_to_lose_is_an_error_until_it_is_acknowledged() {
    for (line, words) in [
        ("auto-commit=false", "autocommit"),
        (
            "credentials-provider-class-name=a.B",
            "credentials callback",
        ),
        ("data-source-properties.sslfactory=a.B", "no Java class"),
        ("data-source-properties.sslmode=verify", "`sslmode`"),
        ("data-source-properties.sslpassword=hunter2", "PEM"),
    ] {
        let error = error(Properties, &spring(POSTGRES, line));
        assert!(
            error.contains(words) && !error.contains("hunter2"),
            "{error}"
        );
        let (key, _) = line.split_once('=').unwrap();
        let lines = format!("{line}\nignore-unsupported=hikari.{key}");
        assert_eq!(warnings(&spring(POSTGRES, &lines)), "");
    }
}

#[test]
fn the_file_shows_which_pool_it_is_for() {
    let both = "druid.max-active: 5, hikari.maximum-pool-size: 6";
    for (keys, size, unread) in [
        ("", 8, ""),
        ("type: com.zaxxer.hikari.HikariDataSource", 10, ""),
        ("hikari: , max-active: 5", 5, ""),
        ("BOTH", 5, "hikari"),
        (
            "BOTH, type: com.alibaba.druid.pool.DruidDataSource",
            5,
            "hikari",
        ),
        ("BOTH, type: com.zaxxer.hikari.HikariDataSource", 6, "druid"),
        (
            "hikari.maximum-pool-size: 6, type: org.apache.tomcat.jdbc.pool.DataSource",
            8,
            "hikari",
        ),
        (
            "hikari.maximum-pool-size: 6, druid.ignore-unsupported: a",
            6,
            "",
        ),
        (
            "hikari.maximum-pool-size: 6, max-active: 5",
            6,
            "max-active",
        ),
        ("hikari.maximum-pool-size: 3, initial-size: 5", 3, "initial"),
        ("hikari.pool-name: a, maximum-pool-size: 6", 10, "maximum"),
        ("hikari.pool-name: a, pool.max_active: 5", 5, ""),
    ] {
        let keys = keys.replace("BOTH", both);
        let text = format!("spring.datasource: {{url: 'mysql://db', {keys}}}");
        let sources = sources(Yaml, &text).unwrap();
        assert_eq!(sources.main().unwrap().pool.max_active, size, "{keys}");
        let reported = sources.warnings().concat();
        match unread {
            "" => assert_eq!(reported, "", "{keys}"),
            _ => assert!(reported.starts_with(&format!("<text>:1: `spring.datasource.{unread}"))),
        }
    }
    let only_url =
        "spring.datasource:\n  type: com.zaxxer.hikari.HikariDataSource\n  druid.url: mysql://db";
    assert_eq!(load(Yaml, only_url).pool.max_active, 8);
    let druids = "jdbcUrl=mysql://db\nmaxActive=5";
    assert_eq!(load(Properties, druids).pool.min_idle, 0);
}

#[test]
fn a_section_reaches_the_sources_that_it_does_in_java() {
    let text = "spring.datasource:
        url: mysql://a
        hikari: {maximum-pool-size: 3, read-only: true}
        other.url: mysql://b";
    let other = sources(Yaml, text).unwrap().get("other").unwrap();
    assert_eq!((other.pool.max_active, other.read_only), (8, false));

    let dynamic = "spring.datasource.dynamic:
        hikari: {max-pool-size: 3, min-idle: 1}
        datasource.one.url: mysql://a";
    let pool = load(Yaml, dynamic).pool;
    assert_eq!((pool.max_active, pool.min_idle), (3, 1));
}

#[test]
fn a_value_that_hikari_could_not_read_is_an_error() {
    for (line, words) in [
        ("maximum-pool-size=many", "expected a whole number"),
        ("maximum-pool-size=0", "greater than zero"),
        ("minimum-idle=-1", "must not be negative"),
        ("read-only=ture", "expected true or false"),
        ("schema=${SCHEMA}", "`SCHEMA` is not set"),
    ] {
        let error = error(Properties, &spring(POSTGRES, line));
        assert!(
            error.starts_with("<text>:2: ") && error.contains(words),
            "{error}"
        );
    }
}

//! `DataSourceConfig` itself.

use std::time::Duration;

use pool_core::PoolConfig;
use pool_jdbc_like::ConfigFormat::{Json, Toml, Yaml};
use pool_jdbc_like::{DataSourceConfig, Isolation, SessionReset};

use crate::{json, load};

#[test]
fn our_own_output_loads_back_as_the_same_settings() {
    let pool = PoolConfig::default()
        .name("007")
        .max_active(3)
        .max_uses(9)
        .max_waiters(0);
    let config = DataSourceConfig::new("jdbc:postgresql://db/app?currentSchema=a&connectTimeout=4");
    for config in [
        DataSourceConfig::new("sqlite::memory:"),
        DataSourceConfig::new("postgres://db/app?connect_timeout=0"),
        config
            .clone()
            .username("1e3")
            .pool(pool.clone().max_wait(None)),
        config
            .pool(pool.max_wait(Duration::ZERO).max_lifetime(Duration::MAX))
            .init_sql("SET a = 1; SET b = ';'")
            .isolation(Isolation::RepeatableRead)
            .session_reset(SessionReset::Always)
            .query_timeout(Duration::from_micros(90_000_500))
            .tcp_keepalive(None)
            .slow_sql_threshold(None),
    ] {
        let text = serde_json::to_string(&config.effective().unwrap()).unwrap();
        for loaded in [
            load(Json, &text),
            load(Yaml, &text),
            serde_json::from_str(&text).unwrap(),
        ] {
            assert_eq!(json(&loaded), json(&config));
        }
    }
}

#[test]
fn no_output_holds_a_secret() {
    let config = DataSourceConfig::new("mysql://app:hunter2@db/app?password=hunter2")
        .password("hunter2")
        .init_sql("SET @encryption_key = 'hunter2'")
        .init_sql("SET NAMES utf8mb4");
    let output = format!("{config:?} {}", serde_json::to_string(&config).unwrap());
    assert!(!output.contains("hunter2"), "{output}");
    assert_eq!(output.matches("SET NAMES utf8mb4").count(), 2);
}

#[test]
fn a_setting_that_cannot_work_is_refused_by_name() {
    let config = || DataSourceConfig::new("postgres://db/app");
    let pooled = |url| DataSourceConfig::new(url).transaction_pooler(true);
    for (config, words) in [
        (config().statement_cache_size(0), "statement_cache_size"),
        (config().sql_stats_max_size(0), "sql_stats_max_size"),
        (config().query_timeout(Duration::ZERO), "query_timeout"),
        (config().pool(PoolConfig::default().min_idle(9)), "min_idle"),
        (
            config().transaction_pooler(true).init_sql("SET a = 1"),
            "init_sql",
        ),
        (pooled("postgres://db?currentSchema=a"), "schema cannot"),
        (
            pooled("mysql://db?sessionVariables=a=1"),
            "sessionVariables",
        ),
        (DataSourceConfig::new(""), "url is not set"),
        (DataSourceConfig::new("notes.db"), "must start with sqlite:"),
        (DataSourceConfig::new("jdbc:sqlite:"), "names no file"),
        (
            DataSourceConfig::new("sqlite:a.db?foreign_keys=ture"),
            "`foreign_keys`",
        ),
        (
            DataSourceConfig::new("sqlite:a.db?key=hunter2"),
            "encryption",
        ),
        (DataSourceConfig::new("sqlite:a.db").schema("b"), "schema"),
    ] {
        let error = config.effective().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    pooled("mysql://db").effective().unwrap();
}

#[test]
fn a_setting_wins_over_the_url_even_at_its_default() {
    let url = "jdbc:postgresql://a@db?connectTimeout=9&socketTimeout=9&readOnly=true";
    let file = |lines| load(Toml, &format!("url = '{url}'\n{lines}"));
    let in_code = DataSourceConfig::new(url).connect_timeout(Duration::from_secs(5));
    for config in [
        in_code.query_timeout(None).read_only(false),
        file("connect_timeout = '5s'\nquery_timeout = 'none'\nread_only = false"),
    ] {
        assert_eq!(json(&config)["connect_timeout"], "5s");
        assert_eq!(json(&config)["query_timeout"], "none");
        assert_eq!(json(&config)["read_only"], false);
    }
    let unset = json(&file("queryTimeout = 0\nusername = ''"));
    assert_eq!(
        (&unset["query_timeout"], &unset["username"]),
        (&"9s".into(), &"a".into())
    );
    let sqlite = DataSourceConfig::new("sqlite:a.db?busy_timeout=1");
    assert_eq!(
        json(&sqlite.busy_timeout(Duration::from_secs(5)))["busy_timeout"],
        "5s"
    );
}

#[test]
fn a_method_serde_and_the_loader_agree_on_what_wins_over_the_url() {
    let url = "jdbc:postgresql://app:pw@db/app?connectTimeout=9&readOnly=true&socketTimeout=8";
    let json = format!(r#"{{"url": "{url}", "connect_timeout": "5s", "read_only": false}}"#);
    let by_method = DataSourceConfig::new(url)
        .connect_timeout(Duration::from_secs(5))
        .read_only(false);
    let round_trip = serde_json::from_value(serde_json::to_value(&by_method).unwrap()).unwrap();
    let by_serde = serde_json::from_str(&json).unwrap();
    for config in [by_method, by_serde, load(Json, &json), round_trip] {
        let it = config.effective().unwrap();
        assert_eq!((it.connect_timeout.as_secs(), it.read_only), (5, false));
        assert_eq!(it.query_timeout, Some(Duration::from_secs(8)));
        assert_eq!(it.username.as_deref(), Some("app"));
    }
}

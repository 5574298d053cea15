//! Druid's meanings, and what we lack.

use pool_jdbc_like::ConfigFormat::{Properties, Yaml};
use serde_json::{Value, json};

use crate::{error, load, setting, warnings, with_url};

#[test]
fn each_setting_is_read_as_druid_reads_it() {
    for (lines, name, expected) in [
        ("maxWait=2500", "max_wait", json!("2s 500ms")),
        ("maxWait=0", "max_wait", json!("none")),
        ("maxWait=-1", "max_wait", json!("none")),
        ("maxWait=0s", "max_wait", json!("0s")),
        ("maxWait=5M", "max_wait", json!("5m")),
        ("maxWait=", "max_wait", json!("30s")),
        ("maxWaitThreadCount=0", "max_waiters", Value::Null),
        ("maxWaitThreadCount=7", "max_waiters", json!(7)),
        (
            "validationQueryTimeout=3",
            "validation_timeout",
            json!("3s"),
        ),
        (
            "validationQueryTimeout=-1",
            "validation_timeout",
            json!("2s"),
        ),
        (
            "timeBetweenEvictionRunsMillis=60000",
            "time_between_eviction_runs",
            json!("1m"),
        ),
        (
            "minEvictableIdleTimeMillis=300000",
            "min_evictable_idle_time",
            json!("5m"),
        ),
        (
            "maxEvictableIdleTimeMillis=3600000",
            "max_evictable_idle_time",
            json!("1h"),
        ),
        (
            "keepAlive=TRUE\ntimeBetweenEvictionRunsMillis=300000",
            "time_between_eviction_runs",
            json!("1m"),
        ),
        ("phyTimeoutMillis=-1", "max_lifetime", json!("none")),
        ("phyTimeoutMillis=60000", "max_lifetime", json!("1m")),
        ("phyMaxUseCount=-1", "max_uses", Value::Null),
        ("maxCreateTaskCount=5", "max_create_tasks", json!(5)),
        (
            "timeBetweenConnectErrorMillis=0",
            "time_between_connect_error",
            json!("500ms"),
        ),
        (
            "removeAbandonedTimeout=180",
            "remove_abandoned_timeout",
            json!("3m"),
        ),
        (
            "removeAbandonedTimeoutMillis=180",
            "remove_abandoned_timeout",
            json!("180ms"),
        ),
        ("removeabandoned=yes", "remove_abandoned", json!(true)),
        (
            "timeBetweenLogStatsMillis=0",
            "time_between_log_stats",
            json!("none"),
        ),
        (
            "queryTimeout=5\nsocketTimeout=9000",
            "query_timeout",
            json!("5s"),
        ),
        (
            "queryTimeout=0\nsocketTimeout=9000",
            "query_timeout",
            json!("9s"),
        ),
        ("connectTimeout=0", "connect_timeout", json!("5s")),
        ("connectTimeout=700", "connect_timeout", json!("700ms")),
        (
            "connectTimeout=700\nconnectionProperties=connectTimeout=800",
            "connect_timeout",
            json!("800ms"),
        ),
        (
            "druid.connect-properties.socketTimeout=800",
            "query_timeout",
            json!("800ms"),
        ),
        (
            "initConnectionSqls=SET a = ';';;SET b = 2;",
            "init_sql",
            json!(["SET a = ';'", "SET b = 2"]),
        ),
        (
            "connectionInitSqls[1]=b\nconnectionInitSqls[0]=a",
            "init_sql",
            json!(["a", "b"]),
        ),
        (
            "defaultTransactionIsolation=2",
            "isolation",
            json!("read_committed"),
        ),
        (
            "defaultTransactionIsolation=TRANSACTION_Serializable",
            "isolation",
            json!("serializable"),
        ),
        ("defaultTransactionIsolation=-1", "isolation", Value::Null),
        ("defaultTransactionIsolation=NONE", "isolation", Value::Null),
        ("defaultReadOnly=true", "read_only", json!(true)),
        ("defaultCatalog=other", "schema", json!("other")),
        ("initExceptionThrow=false", "lazy_start", json!(true)),
        (
            "maxOpenPreparedStatements=20",
            "statement_cache_size",
            json!(20),
        ),
        (
            "maxOpenPreparedStatements=20\nmaxPoolPreparedStatementPerConnectionSize=50",
            "statement_cache_size",
            json!(50),
        ),
        (
            "maxPoolPreparedStatementPerConnectionSize=-1",
            "statement_cache_size",
            json!(100),
        ),
        ("druid.filter.stat.enabled=false", "sql_stats", json!(false)),
        ("druid.stat.sql.MaxSize=50", "sql_stats_max_size", json!(50)),
        (
            "druid.connectProperties=druid.stat.mergeSql\\=true;druid.stat.slowSqlMillis\\=5000",
            "slow_sql_threshold",
            json!("5s"),
        ),
        (
            "druid.connect-properties[druid.stat.slowSqlMillis]=5000",
            "slow_sql_threshold",
            json!("5s"),
        ),
        (
            "druid.stat.slowSqlMillis=1\ndruid.stat.logSlowSql=false",
            "slow_sql_threshold",
            json!("none"),
        ),
    ] {
        assert_eq!(
            setting(&load(Properties, &with_url(lines)), name),
            expected,
            "{lines}"
        );
    }
}

#[test]
fn what_we_lack_or_adjust_is_reported_by_name_until_it_is_acknowledged() {
    for (line, name) in [
        ("maxIdle=8", "maxIdle"),
        ("druid.useUnfairLock=true", "use-unfair-lock"),
        (
            "druid.stat-view-servlet.login-password=hunter2",
            "stat-view-servlet",
        ),
        ("druid.filter.slf4j.enabled=true", "filter.slf4j"),
        ("druid.filter.log4j.enabled=true", "filter"),
        ("filters=stat,slf4j", "slf4j"),
        ("poolPreparedStatements=false", "poolPreparedStatements"),
        ("validationQueryTimeout=-1", "validationQueryTimeout"),
        ("spring.datasource.tomcat.max-active=5", "tomcat"),
        (
            "druid.filter.wall.config.multi-statement-allow=true",
            "filter.wall",
        ),
        ("druid.filter.wall.config.delete-allow=false", "wall"),
        ("druid.wall.selectWhereAlwayTrueCheck=false", "wall"),
        ("maxTotal=5", "maxTotal"),
        ("druid.somethingNew=1", "druid.somethingNew"),
    ] {
        let (key, _) = line.split_once('=').unwrap();
        let reported = warnings(line);
        assert!(
            reported.starts_with(&format!("<text>:2: `{key}`: no effect")),
            "{reported}"
        );
        assert!(!reported.contains("hunter2"));
        assert_eq!(
            warnings(&format!("{line}\nignore_unsupported=other, {name}")),
            ""
        );
    }
}

#[test]
fn what_is_unsafe_to_lose_is_an_error_until_it_is_acknowledged() {
    for (line, name) in [
        ("filters=stat, Wall", "wall"),
        ("filters=com.alibaba.druid.wall.WallFilter", "wall"),
        ("druid.filter.wall.enabled=true", "wall"),
        ("filters=wall\ndruid.wall.deleteAllow=false", "wall"),
        ("filters=com.example.Tenancy", "filters"),
        ("filters=encoding", "encoding"),
        (
            "connectionProperties=config.decrypt=true;config.decrypt.key=hunter2==",
            "config.decrypt",
        ),
        (
            "druid.connect-properties.config.decrypt=true",
            "config.decrypt",
        ),
        ("password=ENC(hunter2)", "config.decrypt"),
        (
            "connectionProperties=config.file=http://app:hunter2@host/db",
            "config.file",
        ),
        ("passwordCallbackClassName=a.B", "passwordCallback"),
        (
            "spring.datasource.hikari.auto-commit=false",
            "defaultAutoCommit",
        ),
        ("defaultAutoCommit=false", "defaultAutoCommit"),
    ] {
        let error = error(
            Properties,
            &with_url(&format!("{line}\nignore_unsupported=other")),
        );
        assert!(
            error.ends_with(&format!("add `{name}` to `ignore_unsupported`")),
            "{error}"
        );
        assert!(!error.contains("hunter2"));
        load(
            Properties,
            &with_url(&format!(
                "{line}\nspring.datasource.druid.ignore-unsupported={name}"
            )),
        );
    }
    let off = "defaultAutoCommit=true\ndruid.filter.wall.enabled=false\ndruid.filter.wall.config.delete-allow=false\n\
        filters=config,mergeStat\ndruid.filter.config.enabled=true\nconnectionProperties=config.decrypt=false";
    assert_eq!(warnings(off), "");
    load(
        Yaml,
        "url: mysql://db\nfilters: [stat, wall]\ndefaultAutoCommit: no\nignore_unsupported:\n- wall\n- default-auto-commit",
    );
}

#[test]
fn errors_name_the_line_the_key_and_the_cause_all_at_once() {
    let all = error(
        Properties,
        &with_url("maxActive=many\nminIdle=-1\nmaxWait=60,000\nlifo=perhaps"),
    );
    for line in [
        "<text>:2: `maxActive`: expected a whole number",
        "<text>:3: `minIdle`: it must not be negative",
        "<text>:4: `maxWait`: expected a whole number",
        "<text>:5: `lifo`: expected true or false",
    ] {
        assert!(all.contains(line), "{all}");
    }
    for (line, start, cause) in [
        ("minIdle=9", "<text>:2: `minIdle`", "max_active (8)"),
        ("maxActive=0", "<text>:2: `maxActive`", "greater than zero"),
        (
            "maxActive=99999999999999999999",
            "<text>:2: `maxActive`",
            "too large",
        ),
        (
            "connectionProperties=useSSL=perhaps",
            "<text>:1: `url`",
            "connection properties",
        ),
        (
            "username=${DB_USER}",
            "<text>:2: `username`",
            "`DB_USER` is not set",
        ),
    ] {
        let error = error(Properties, &with_url(line));
        assert!(error.starts_with(start) && error.contains(cause), "{error}");
    }
}

#[test]
fn the_habits_of_other_java_projects_are_understood_or_reported() {
    let config = load(
        Properties,
        "jdbc_url=mysql://db\njdbc_username=a\njdbc_password=b\nlazy=true",
    );
    assert_eq!(setting(&config, "username"), "a");
    assert_eq!(setting(&config, "password"), "b");
    assert!(config.lazy_start);
    let scripts = "spring.datasource:\n  url: mysql://db\n  schema: [a.sql, 'classpath:b']";
    assert_eq!(load(Yaml, scripts).schema, None);
    for key in [
        "spring.second-datasource.url",
        "pool.init",
        "removeAbandonedOnBorrow",
    ] {
        assert!(warnings(&format!("{key}=1")).contains(key), "{key}");
    }
    assert_eq!(warnings("spring.datasource.dynamic.mp-enabled=true"), "");
    assert!(error(Properties, "url=jdbc:p6spy:mysql://db").contains("remove `p6spy:`"));
}

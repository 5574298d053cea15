//! Every way to write the same settings, and the slips.

use std::time::Duration;

use pool_core::PoolConfig;
use pool_jdbc_like::ConfigFormat::{Json, Properties, Toml, Yaml};
use pool_jdbc_like::DataSourceConfig;

use crate::{error, json, load, loader, setting, warnings, with_url};

fn expected() -> serde_json::Value {
    let pool = PoolConfig::default()
        .max_active(20)
        .max_wait(Duration::from_secs(3));
    json(
        &DataSourceConfig::new("mysql://db/app")
            .password("007")
            .pool(pool),
    )
}

#[test]
fn every_prefix_and_letter_case_means_the_same() {
    let prefixes = [
        "",
        "druid.",
        "spring.datasource.",
        "spring.datasource.druid.",
        "SPRING.DataSource.Druid.",
        "jdbc.",
        "app.db.",
    ];
    for prefix in prefixes {
        for [cap, wait] in [
            ["maxActive", "maxWait"],
            ["max-active", "max-wait"],
            ["max_active", "MAX_WAIT"],
            ["maxactive", "MaxWait"],
        ] {
            let text = format!(
                "{prefix}url=mysql://db/app\n{prefix}password=007\n{prefix}{cap}=20\n{prefix}{wait}=3000"
            );
            assert_eq!(json(&load(Properties, &text)), expected(), "{text}");
        }
    }
}

#[test]
fn every_format_means_the_same() {
    for (format, text) in [
        (
            Toml,
            "url = 'mysql://db/app'\npassword = '007'\n[pool]\nmax_active = 20\nmax_wait = '3s'",
        ),
        (
            Toml,
            "[database]\nurl = 'mysql://db/app'\npassword = '007'\npool.max_active = 2_0\npool.max_wait = '3 s'",
        ),
        (
            Toml,
            "[spring.datasource]\nurl = 'mysql://db/app'\npassword = '007'\ndruid = { max-active = '20', max-wait = 3_000 }",
        ),
        (
            Json,
            r#"{"url": "mysql://db/app", "password": "007", "maxActive": 20.0, "maxWait": "3000"}"#,
        ),
        (
            Json,
            r#"{"spring.datasource": {"url": "mysql://db/app", "password": "007", "druid.maxActive": 20, "druid": {"max-wait": "3s", "min-idle": null}}}"#,
        ),
        (
            Yaml,
            "spring.datasource:\n  url: mysql://db/app\n  password: 007\n  druid.max-active: 20\nspring:\n  datasource.druid:\n    max-wait: 3000\n    min-idle:\n    filter:",
        ),
        (
            Yaml,
            "x: &a {max-active: 5, max-wait: 3000}\ny: &u mysql://db/app\nspring:\n  datasource:\n    url: *u\n    password: !!str 007\n    druid:\n      <<: *a\n      maxActive: 20",
        ),
        (
            Properties,
            "url : mysql://db/\\\n    app  \npassword 00\\u0037\t\n\tmaxActive = \"20\"\nmaxWait=3000 # ms\\",
        ),
        (
            Properties,
            "jdbc.url=mysql://db/app\njdbc.pass=007\nspring.datasource.url=${jdbc.url}\nspring.datasource.password=${jdbc.pass}\nmaxActive=20\ndruid.maxWait=3000",
        ),
    ] {
        assert_eq!(json(&load(format, text)), expected(), "{text}");
    }
}

#[test]
fn variables_are_settings_too() {
    for [prefix, cap, wait, time] in [
        ["DATABASE", "POOL_MAX_ACTIVE", "POOL_MAX_WAIT", "3s"],
        ["DRUID", "MAX_ACTIVE", "MAX_WAIT", "3000"],
        [
            "SPRING_DATASOURCE",
            "DRUID_MAXACTIVE",
            "DRUID_MAX_WAIT",
            "3000",
        ],
    ] {
        let variables = [
            ("URL", "mysql://db/app"),
            ("PASSWORD", "007"),
            (cap, "20"),
            (wait, time),
        ];
        let variables = variables.map(|(name, value)| (format!("{prefix}_{name}"), value));
        let sources = loader(&[]).variables(variables).env(prefix).load().unwrap();
        assert_eq!(json(&sources.main().unwrap()), expected(), "{prefix}");
        assert_eq!(sources.warnings(), [""; 0]);
    }
}

#[test]
fn springs_variables_override_springs_files_only() {
    let variables = [
        ("SPRING_DATASOURCE_PASSWORD", " ${a} "),
        ("SPRING_DATASOURCE_DRUID_FILTER_STAT_SLOW_SQL_MILLIS", "5"),
        ("SPRING_DATASOURCE_DRUID_CONNECTIONINITSQLS_0_", "SELECT 1"),
    ];
    let read = |text| {
        loader(&variables)
            .text(Properties, text)
            .load()
            .unwrap()
            .main()
            .unwrap()
    };
    let config = read("spring.datasource.url=mysql://db\nspring.datasource.password=${UNSET}");
    assert_eq!(setting(&config, "password"), " ${a} ");
    assert_eq!(setting(&config, "slow_sql_threshold"), "5ms");
    assert_eq!(config.init_sql, ["SELECT 1"]);
    assert_eq!(
        setting(&read("url=mysql://db\npassword=own"), "password"),
        "own"
    );
}

#[test]
fn placeholders_take_a_variable_then_a_key_then_their_default() {
    let variables = [
        ("A", "one"),
        ("DB_USER", "two"),
        ("EMPTY", ""),
        ("RAW", "${A}"),
    ];
    for (text, expected) in [
        ("${A}-${A:x}", "one-one"),
        ("${db.user}", "two"),
        ("${my.other-key}", "three"),
        ("${PASSWORD:p@ss:/w#rd}", "p@ss:/w#rd"),
        ("${B:${C:${A}}}", "one"),
        ("${B:-1}", "-1"),
        ("${B:{a}}", "{a}"),
        ("a${EMPTY:x}${B:}", "a"),
        ("${RAW}", "${A}"),
        ("$a${b", "$a${b"),
        ("\\\\${A}", "${A}"),
    ] {
        let text = with_url(&format!(
            "my.otherKey=three\nunrelated=${{UNSET}}\npassword={text}"
        ));
        let sources = loader(&variables).text(Properties, &text).load().unwrap();
        assert_eq!(
            setting(&sources.main().unwrap(), "password"),
            expected,
            "{text}"
        );
    }
}

#[test]
fn a_password_that_looks_like_something_else_stays_text() {
    for password in [
        "1e3",
        "1.10",
        "0x1F",
        "1_000",
        "+1",
        "true",
        "2024-01-02",
        "123456789012345678901234567890.0",
    ] {
        let read = |format, text: String| setting(&load(format, &text), "password");
        assert_eq!(
            read(Yaml, format!("url: mysql://db\npassword: {password}")),
            password
        );
        assert_eq!(
            read(Toml, format!("url = 'mysql://db'\npassword = {password}")),
            password
        );
        if serde_json::from_str::<serde_json::Value>(password).is_ok() {
            assert_eq!(
                read(
                    Json,
                    format!(r#"{{"url": "mysql://db", "password": {password}}}"#)
                ),
                password
            );
        }
    }
    assert_eq!(
        setting(&load(Properties, &with_url("password=none")), "password"),
        "none"
    );
}

#[test]
fn a_misspelt_setting_is_an_error_with_the_right_name() {
    for (line, name) in [
        ("maxActve=1", "max_active"),
        ("druid.minIdel=1", "min_idle"),
        ("spring.datasource.druid.max-wiat=1", "maxWait"),
        ("spring.datasource.pasword=1", "password"),
        ("spring.datasource.driud.max-active=1", "druid"),
        (
            "timeBetweenEvictionRunMilis=1",
            "timeBetweenEvictionRunsMillis",
        ),
        (
            "druid.filter.stat.slow-sql-milis=1",
            "filter.stat.slow-sql-millis",
        ),
        ("druid.filter.wall.enable=true", "filter.wall.enabled"),
        (
            "connectionProperties=druid.stat.slowSqlMilis=1",
            "stat.slowSqlMillis",
        ),
        ("pool.max_size=1", "max_active"),
    ] {
        let error = error(Properties, &with_url(line));
        assert!(
            error.starts_with("<text>:2: `") && error.contains(&format!("`{name}`")),
            "{error}"
        );
    }
    assert!(error(Toml, "url = 'mysql://db'\n[pool]\ncolour = 1").contains("no such setting"));
}

#[test]
fn other_softwares_keys_are_left_alone() {
    let others = "server.port=1\nport=1\nlog.level=info\nspring.redis.password=x\nspring.redis.pool.max-active=99\n\
        spring.flyway.url=jdbc:h2:mem:a\nmail.username=${UNSET}\nbanner=\\ud83d\\ude00\n";
    assert_eq!(warnings(others), "");
    let spring =
        "spring.datasource.url=mysql://db/app\nspring.datasource.schema=classpath:schema.sql";
    let text = format!("{others}name=shop\nurl=https://shop\npassword=x\npool.size=1\n{spring}");
    assert_eq!(
        json(&load(Properties, &text)),
        json(&DataSourceConfig::new("mysql://db/app"))
    );
}

#[test]
fn a_pool_setting_in_the_wrong_place_is_reported() {
    for key in [
        "spring.druid.max-active",
        "spring.datasourse.druid.max-active",
        "driud.maxActive",
        "poool.max_active",
        "spring.druid.filters",
        "spring.hikari.maximum-pool-size",
    ] {
        assert!(
            warnings(&format!("{key}=5")).contains("is not under"),
            "{key}"
        );
    }
    assert_eq!(
        load(Properties, &with_url("//maxActive=5\n;maxActive=6"))
            .pool
            .max_active,
        8
    );
}

#[test]
fn a_bare_key_beside_a_prefixed_url_is_not_lost_if_it_is_plainly_ours() {
    for (line, words) in [
        ("filters=stat,wall", "wall filter"),
        ("maxActve=1", "`max_active`"),
    ] {
        let error = error(
            Properties,
            &format!("spring.datasource.url=mysql://db\n{line}"),
        );
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn in_our_own_spelling_a_duration_carries_its_unit() {
    for lines in [
        "[pool]\nmax_wait = 30",
        "max_lifetime = 30",
        "connect_timeout = 5\n[pool]\nmax_active = 1",
    ] {
        let error = error(Toml, &format!("url = 'mysql://db'\n{lines}"));
        assert!(error.contains("needs its unit"), "{error}");
    }
    assert!(warnings("max_wait=30").contains("as \"30ms\""));
}

#[test]
fn two_values_for_one_setting_are_never_chosen_between_silently() {
    for lines in [
        "maxActive=1\nmax-active=2",
        "maxActive=1\ndruid.maxActive=2",
        "removeAbandonedTimeout=1\nremoveAbandonedTimeoutMillis=1",
    ] {
        let error = error(Properties, &with_url(lines));
        assert!(error.contains(":2: ") && error.contains(":3: "), "{error}");
    }
    assert!(error(Yaml, "url: mysql://db\nmaxActive: 1\nmaxActive: 2").contains("another value"));
    assert!(error(Json, r#"{"url": "mysql://a", "url": "mysql://b"}"#).contains("another value"));
    assert_eq!(
        warnings("removeAbandonedTimeout=1\nremoveAbandonedTimeoutMillis=1000"),
        ""
    );

    // Java and Spring have a rule for these.
    for lines in [
        "maxActive=1\nmaxActive=2",
        "spring.datasource.druid.max-active=2\nspring.datasource.max-active=1",
    ] {
        assert_eq!(load(Properties, &with_url(lines)).pool.max_active, 2);
        assert!(warnings(lines).contains("no effect"));
    }
}

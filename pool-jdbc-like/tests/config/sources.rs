//! Several sources in one file, and Spring's profiles.

use std::fs;

use pool_jdbc_like::ConfigFormat::{Json, Properties, Toml, Yaml};
use pool_jdbc_like::ConfigSources;

use crate::{error, loader, sources};

/// Each source as `name url user max_active`.
fn summary(sources: &ConfigSources) -> Vec<String> {
    let summary = |name| {
        let config = sources.get(name).unwrap();
        let (user, cap) = (
            config.username.as_deref().unwrap_or("-"),
            config.pool.max_active,
        );
        format!("{name} {} {user} {cap}", config.url.expose())
    };
    sources.names().map(summary).collect()
}

#[test]
fn named_sources_share_the_keys_above_them() {
    for (format, text) in [
        (
            Yaml,
            "spring.datasource.druid:\n  username: u\n  maxActive: 5\n  one: {url: 'mysql://a'}\n  log: {url: 'mysql://b', max-active: 6}\n  off: {enabled: false, url: 'mysql://c'}\n  blank: {url: , username: }",
        ),
        (
            Yaml,
            "spring.datasource.dynamic:\n  druid: {max-active: 5}\n  datasource:\n    one: {url: 'mysql://a', username: u}\n    log: {url: 'mysql://b', username: u, druid: {max-active: 6}}",
        ),
        (
            Properties,
            "spring.datasource.one.jdbc-url=mysql://a\nspring.datasource.log.url=mysql://b\nspring.datasource.username=u\nspring.datasource.druid.max-active=5\nspring.datasource.log.maxActive=6",
        ),
        (
            Properties,
            "ha.one.url=mysql://a\nha.log.url=mysql://b\nha.username=u\nha.one.maxActive=5\nha.log.maxActive=6",
        ),
        (
            Toml,
            "username = 'u'\n[one]\nurl = 'mysql://a'\npool.max_active = 5\n[log]\nurl = 'mysql://b'\npool.max_active = 6\n[site]\nurl = 'https://c'",
        ),
        (
            Toml,
            "[[datasources]]\nname = 'one'\nurl = 'mysql://a'\nuser = 'u'\nmax_active = 5\n[[datasources]]\nname = 'log'\nurl = 'mysql://b'\nuser = 'u'\nmax_active = 6",
        ),
        (
            Json,
            r#"{"datasources": {"username": "u", "one": {"url": "mysql://a", "pool": {"max_active": 5}}, "log": {"url": "mysql://b", "pool": {"max_active": 6}}}}"#,
        ),
    ] {
        let sources = sources(format, text).unwrap();
        assert_eq!(
            summary(&sources),
            ["one mysql://a u 5", "log mysql://b u 6"],
            "{text}"
        );
        assert_eq!(sources.warnings(), [""; 0], "{text}");
        assert_eq!(sources.get("ONE").unwrap().pool.name, "one");
        assert!(
            sources
                .main()
                .unwrap_err()
                .to_string()
                .ends_with("ask for one of one, log")
        );
    }
}

#[test]
fn a_login_goes_only_to_the_database_that_it_is_for() {
    let text = "spring.datasource.url=mysql://a\nspring.datasource.username=u\n\
        spring.datasource.druid.small.max-active=2\nspring.datasource.other.url=mysql://b";
    let expected = [
        "default mysql://a u 8",
        "small mysql://a u 2",
        "other mysql://b - 8",
    ];
    assert_eq!(summary(&sources(Properties, text).unwrap()), expected);
}

#[test]
fn the_main_source_loads_whatever_is_wrong_with_the_others() {
    let text = "spring.datasource.dynamic:\n  primary: orders_db\n  datasource:\n    old: {url: 'jdbc:oracle:thin:@db'}\n    orders_db: {url: 'mysql://a'}";
    let variables = [(
        "SPRING_DATASOURCE_DYNAMIC_DATASOURCE_ORDERS_DB_USERNAME",
        "u",
    )];
    let sources = loader(&variables).text(Yaml, text).load().unwrap();
    assert_eq!(sources.main().unwrap().username.as_deref(), Some("u"));
    assert!(
        sources
            .get("old")
            .unwrap_err()
            .to_string()
            .contains("no driver for oracle")
    );
}

const PROFILES: &str = "
spring.profiles: {active: '${STAGE:dev}', group.live: [prod, big]}
spring.datasource.username: u
---
spring.profiles: dev
spring.datasource.url: mysql://dev
---
spring.config.activate.on-profile: [prod, staging]
spring.datasource: {url: 'mysql://prod', username: }
---
spring.config.activate.on-profile: big & !dev
spring.datasource.druid.max-active: 50
---
";

#[test]
fn only_the_documents_of_active_profiles_count() {
    let (dev, prod) = ("default mysql://dev u 8", "default mysql://prod - 8");
    for (loader, expected) in [
        (loader(&[]), dev),
        (loader(&[("STAGE", "staging")]), prod),
        (loader(&[("SPRING_PROFILES_ACTIVE", "dev, big")]), dev),
        (
            loader(&[("SPRING_PROFILES_ACTIVE", "dev")]).profile("prod"),
            prod,
        ),
        (loader(&[]).profile("live"), "default mysql://prod - 50"),
    ] {
        assert_eq!(
            summary(&loader.text(Yaml, PROFILES).load().unwrap()),
            [expected]
        );
    }
    let text = "a=b\n#---\nspring.config.activate.on-profile=prod\nspring.datasource.url=mysql://a";
    assert!(error(Properties, text).contains("the documents for prod were skipped"));
}

#[test]
fn a_profiles_own_file_is_read_and_a_later_file_wins() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let main = write(
        "application.yml",
        "spring.profiles.active: druid\nspring.datasource.username: u",
    );
    write(
        "application-druid.properties",
        "spring.datasource.url=mysql://a",
    );
    write("application-test.yml", "spring.datasource.url: mysql://b");
    let local = write("local.TOML", "[pool]\nmax_active = 3");
    let sources = loader(&[]).file(main).file(local).load().unwrap();
    assert_eq!(summary(&sources), ["default mysql://a u 3"]);
}

/// The profiles whose files were read, in the order of their stacking.
fn active_profiles(base: &str, variables: &[(&str, &str)]) -> Vec<&'static str> {
    let folder = tempfile::tempdir().unwrap();
    let main = folder.path().join("application.yml");
    fs::write(&main, format!("url: mysql://db\n{base}")).unwrap();
    let profiles = ["a", "b", "c", "default", "old"];
    for profile in profiles {
        // Each file shows itself by a warning.
        let mut text = "spring.config.import: x".to_owned();
        text.extend((profile == "old").then_some("\nspring.profiles.include: b"));
        let file = main.with_file_name(format!("application-{profile}.yml"));
        fs::write(file, text).unwrap();
    }
    let sources = loader(variables).file(main).load().unwrap();
    let profile = |warning: &String| {
        let is_named = |name: &&str| warning.contains(&format!("application-{name}.yml"));
        profiles.into_iter().find(is_named).unwrap()
    };
    sources.warnings().iter().map(profile).collect()
}

#[test]
fn files_activate_profiles_in_springs_order() {
    for (keys, expected) in [
        ("{}", "default"),
        ("{default: a}", "a"),
        ("{default: a, include: b}", "b"),
        ("{active: [b, a], include: c}", "c b a"),
        ("{active: 'a, b', include: b}", "b a"),
        ("{active: [a, b, c], group.a: c}", "a c b"),
        ("{active: a, group: {a: b, b: [a, c]}}", "a b c"),
        ("{default: a, group: {a: b, a2: c}}", "a b"),
        ("{active: a}\n---\nspring.profiles.active: b", "b"),
        ("{include: a}\n---\nspring.profiles.include: b", "b a"),
        ("{active: '${stage}'}\n---\nstage: c", "c"),
        ("{active: [old, a]}", "old b a"),
        (
            "{active: a}\n---\nspring.profiles: a\nspring.profiles.include: c",
            "a c",
        ),
    ] {
        let active = active_profiles(&format!("spring.profiles: {keys}"), &[]);
        assert_eq!(active.join(" "), expected, "{keys}");
    }
}

#[test]
fn variables_activate_profiles_too() {
    for (keys, name, value, expected) in [
        ("{active: a}", "SPRING_PROFILES_ACTIVE", "b,c", "b c"),
        ("{active: a}", "SPRING_PROFILES_ACTIVE", "", "a"),
        ("{active: a}", "SPRING_PROFILES_ACTIVE_0", "b", "b"),
        ("{active: a}", "spring.profiles.active", "b", "b"),
        ("{active: a}", "SPRING_PROFILES_INCLUDE", "b", "b a"),
        ("{include: a}", "SPRING_PROFILES_INCLUDE", "b", "b a"),
        ("{default: a}", "SPRING_PROFILES_DEFAULT", "b", "b"),
        ("{active: a}", "SPRING_PROFILES_DEFAULT", "b", "a"),
        (
            "{active: a, group.a: b}",
            "SPRING_PROFILES_GROUP_A",
            "c",
            "a c",
        ),
        ("{active: x-y}", "SPRING_PROFILES_GROUP_X_Y", "c", "c"),
    ] {
        let active = active_profiles(&format!("spring.profiles: {keys}"), &[(name, value)]);
        assert_eq!(active.join(" "), expected, "{keys} {name}");
    }
}

#[test]
fn a_profile_that_maven_has_not_filled_in_is_named() {
    let cause = "<text>:1: `spring.profiles.active`: it is a Maven placeholder";
    for value in ["'@profile.name@'", "\"a,@env@\"", "${STAGE:@env@}"] {
        let text = format!("spring.profiles.active: {value}");
        assert!(error(Yaml, &text).contains(cause), "{value}");
        let loaded = sources(Yaml, &format!("{text}\nurl: mysql://db")).unwrap();
        assert!(loaded.warnings()[0].starts_with(cause), "{value}");
    }
}

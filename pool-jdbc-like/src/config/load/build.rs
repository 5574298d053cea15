//! From a source's keys to its checked configuration.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::connection_properties::ConnectionProperties;
use super::convert::{Converted, convert, texts};
use super::placeholders::Placeholders;
use super::report::{Report, Warnings};
use super::select::{Choices, Chosen, select};
use super::setting::{Setting, java_class};
use super::sources::Source;
use super::vocabulary::{Kind, Meaning};
use super::{ConfigError, Result, driver_url, druid, hazards, hikari, java_pool};
use crate::DataSourceConfig;

pub fn build(
    source: &Source<'_>,
    shared: &[Setting<'_>],
    placeholders: &Placeholders<'_>,
    warnings: &mut Warnings,
) -> Result<DataSourceConfig> {
    let is_inherited = |setting: &&Setting<'_>| {
        let is_login = setting.sets("username") || setting.sets("password");
        // Spring gives `spring.datasource.hikari` only to the pool of the unnamed URL.
        let is_for_default = is_login || setting.is_hikaris() && !setting.entry.is_dynamic();
        source.is_default() || !(setting.sets("name") || is_for_default && source.has_own_login)
    };
    let (mut settings, mut report) = (Vec::new(), Report::new(warnings));
    for setting in shared.iter().filter(is_inherited).chain(&source.settings) {
        placeholders.charge(&setting.entry)?;
        if let Meaning::Sets(field, _) = setting.meaning
            && setting.sets("ignore_unsupported")
            && let Ok(Converted::Value(names)) =
                convert(&placeholders.text(&setting.entry)?, field, None)
        {
            report.acknowledge(texts(&names));
        }
        settings.push(setting);
    }
    let is_hikari = java_pool::is_hikari(&settings, placeholders);
    let keys = java_pool::keys_of(is_hikari, &settings, &mut report);
    let mut settings: Vec<_> = keys.iter().collect();
    let properties = ConnectionProperties::read(&settings, placeholders)?;
    settings.extend(&properties.settings);

    let mut choices = select(&settings, placeholders, &mut report);
    hazards::refuse(&choices, &mut report);
    let driver = java_class(&settings, "driverclassname", placeholders);
    driver_url::add_properties(&properties.for_driver, &driver, &mut choices, &mut report);
    follow_java(&mut choices, &mut report);
    report.verdict()?;

    let blame = |error: ConfigError| {
        // A message starts with the setting that it is about.
        let message = error.to_string().to_ascii_lowercase();
        let mut words = message.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
        let chosen = words
            .find_map(|word| choices.get(word))
            .map(|chosen| chosen.setting);
        let url = settings
            .iter()
            .copied()
            .rfind(|setting| setting.sets("url"));
        let setting = chosen.or(url).expect("a source has a URL");
        match setting.sets("url") && !properties.for_driver.is_empty() {
            true => setting
                .entry
                .error(format!("with the connection properties: {error}")),
            false => setting.entry.error(error),
        }
    };
    let mut config = model(&choices).map_err(blame)?;
    if config.pool.name.is_empty() && !source.is_default() {
        config.pool.name.clone_from(&source.name);
    }
    if is_hikari {
        hikari::complete(&mut config.pool, &choices, &mut report);
    }
    make_room_for_keep_alive(&mut config, &choices, &mut report);
    config.effective().map_err(blame)?;
    Ok(config)
}

fn model(choices: &Choices<'_>) -> Result<DataSourceConfig> {
    let mut model = json!({ "pool": {} });
    for (name, chosen) in choices
        .iter()
        .filter(|(name, _)| !name.starts_with(druid::HIDDEN))
    {
        let level = if chosen.field.in_pool {
            &mut model["pool"]
        } else {
            &mut model
        };
        level[name] = chosen.value.clone();
    }
    let mut config: DataSourceConfig = serde_json::from_value(model).map_err(ConfigError::new)?;
    // Only our own `none` says anything against the URL: Druid's zero and a null just leave it unset.
    let is_stated =
        |it: &Chosen<'_>| !it.value.is_null() || it.field.kind == Kind::Time && !it.is_druids;
    let stated = choices.iter().filter(|(_, chosen)| is_stated(chosen));
    config.stated.extend(stated.map(|(name, _)| *name));
    Ok(config)
}

/// Java's settings that act through another, or depend on one.
fn follow_java(choices: &mut Choices<'_>, report: &mut Report<'_>) {
    let url = choices.get("url").and_then(|url| url.value.as_str());
    let url = url.unwrap_or_default().to_ascii_lowercase();
    let driver = url.trim_start_matches("jdbc:");

    let is = |name, value: bool| choices.get(name).is_some_and(|it| it.value == value);
    // In Druid the URL's timeouts win over the settings.
    let is_in_url = |name, parameter| {
        url.contains(parameter)
            && choices
                .get(name)
                .is_some_and(|it| it.is_druids && it.setting.name != name)
    };
    let has_password = choices
        .get("password")
        .is_some_and(|it| it.value.is_string());
    // Java's other drivers have no schemas, while ours would change the database on MySQL.
    let lacks_schemas = !driver.starts_with("postgres") && !url.contains("databaseterm=schema");
    let has_hikaris_schema = choices
        .get("schema")
        .is_some_and(|it| it.setting.is_hikaris());
    let overridden = "the URL's parameter overrides it";
    #[rustfmt::skip]
    let without_effect = [
        ("connect_timeout", is_in_url("connect_timeout", "connecttimeout="), overridden),
        ("~socket_timeout", is_in_url("~socket_timeout", "sockettimeout="), overridden),
        ("password", has_password && driver.starts_with("sqlite:"),
            "SQLite has no login, and does not encrypt the file"),
        ("~catalog", !driver.starts_with('m'), "name the database in the URL"),
        ("schema", has_hikaris_schema && lacks_schemas, "as in Java, the URL names the database"),
        ("~cache", is("~cache", false),
            "statements are always cached; behind PgBouncer, set transaction_pooler"),
        ("~merge", is("~merge", false),
            "statistics always merge statements that differ in their literals"),
    ];
    for (name, applies, reason) in without_effect {
        if applies && let Some(chosen) = choices.remove(name) {
            report.no_effect(chosen.setting, reason);
        }
    }

    for (name, ours) in [
        ("~socket_timeout", "query_timeout"),
        ("~open_statements", "statement_cache_size"),
        ("~catalog", "schema"),
    ] {
        if choices
            .get(ours)
            .is_none_or(|chosen| chosen.value.is_null())
        {
            choices
                .remove(name)
                .map(|chosen| choices.insert(ours, chosen));
        }
    }
    for (name, off, ours, value) in [
        (
            "~log_slow_sql",
            json!(false),
            "slow_sql_threshold",
            Json::Null,
        ),
        ("~throws", json!(false), "lazy_start", json!(true)),
        ("~fail_timeout", Json::Null, "lazy_start", json!(true)),
    ] {
        if let Some(mut chosen) = choices.remove(name).filter(|chosen| chosen.value == off) {
            chosen.value = value;
            choices.insert(ours, chosen);
        }
    }
}

/// Older versions of Druid take a keep-alive period that is within the eviction period.
fn make_room_for_keep_alive(
    config: &mut DataSourceConfig,
    choices: &Choices<'_>,
    report: &mut Report<'_>,
) {
    let pool = &mut config.pool;
    let period = pool.keep_alive_between_time / 2;
    let mut chosen = ["time_between_eviction_runs", "keep_alive_between_time"]
        .into_iter()
        .filter_map(|name| choices.get(name));
    if pool.keep_alive
        && pool.keep_alive_between_time <= pool.time_between_eviction_runs
        && period >= Duration::from_millis(1)
        && let Some(chosen) = chosen.find(|chosen| chosen.is_druids)
    {
        pool.time_between_eviction_runs = period;
        let message = format!(
            "time_between_eviction_runs is shortened to {period:?}, to be under keep_alive_between_time"
        );
        report.warn(chosen.setting, message);
    }
}

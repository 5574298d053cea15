//! Builds and checks one source's `DataSourceConfig`.

use std::time::Duration;

use pool_core::PoolConfig;
use serde_json::json;

use super::connection_properties::ConnectionProperties;
use super::convert::{Converted, convert, texts};
use super::field::{JAVA_ONLY, Kind};
use super::placeholders::Placeholders;
use super::report::Report;
use super::resolve::{ResolvedValue, ResolvedValues, is_set_to, resolve, text_of};
use super::setting::{Setting, java_class};
use super::sources::Source;
use super::{ConfigError, Result, driver_url, hikari_defaults, java_pool, unsafe_to_ignore};
use crate::datasource::DataSourceConfig;

pub fn build(
    source: &Source,
    shared: &[Setting],
    placeholders: &Placeholders<'_>,
    report: &mut Report,
) -> Result<DataSourceConfig> {
    report.start_source();
    let mut settings = Vec::new();
    let inherited = shared.iter().filter(|it| source.inherits(it));
    for setting in inherited.chain(&source.settings) {
        placeholders.count_entry(&setting.entry)?;
        if let Some(field) = setting.field().filter(|it| it.name == "ignore_unsupported")
            && let Ok(Converted::Value(names)) =
                convert(&placeholders.text(&setting.entry)?, field, None)
        {
            report.ignore(texts(&names));
        }
        settings.push(setting.clone());
    }
    let is_hikari = java_pool::is_hikari(&settings, placeholders);
    let mut settings = java_pool::settings_for_pool(is_hikari, &settings, report);
    let properties = ConnectionProperties::read(&settings, placeholders)?;
    settings.extend(properties.settings);

    let mut values = resolve(&settings, placeholders, report);
    unsafe_to_ignore::refuse(&values, report);
    let driver = java_class(&settings, "driverclassname", placeholders);
    driver_url::add_properties(&properties.for_driver, &driver, &mut values, report);
    apply_java_settings(&mut values, report);
    report.fail_if_errors()?;

    let with_location = |error: ConfigError| {
        // A check's message names its setting first. If it names none, the URL's line is given.
        let message = error.to_string().to_ascii_lowercase();
        let mut words = message.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
        let named = words.find_map(|word| Some(&values.get(word)?.setting));
        let url = settings.iter().rfind(|it| it.sets("url"));
        let setting = named.or(url).expect("a source has a URL");
        let entry = &setting.entry;
        match setting.sets("url") && !properties.for_driver.is_empty() {
            true => entry.error(format!("with the connection properties: {error}")),
            false => entry.error(error),
        }
    };
    let mut config = deserialize(&values).map_err(with_location)?;
    if config.pool.name.is_empty() && !source.is_default() {
        config.pool.name.clone_from(&source.name);
    }
    if is_hikari {
        hikari_defaults::apply(&mut config.pool, &values, report);
    }
    shorten_eviction_period(&mut config.pool, &values, report);
    config.effective().map_err(with_location)?;
    Ok(config)
}

fn deserialize(values: &ResolvedValues) -> Result<DataSourceConfig> {
    let mut model = json!({ "pool": {} });
    for (name, resolved) in values {
        match resolved.field.in_pool {
            _ if name.starts_with(JAVA_ONLY) => {}
            true => model["pool"][name] = resolved.value.clone(),
            false => model[name] = resolved.value.clone(),
        }
    }
    let mut config: DataSourceConfig = serde_json::from_value(model).map_err(ConfigError::new)?;
    // Our `none` overrides a timeout in the URL. Druid's 0 and a null let the URL's value stand.
    let is_stated = |it: &ResolvedValue| {
        !it.value.is_null() || it.field.kind == Kind::Duration && !it.has_java_rule
    };
    let stated = values.iter().filter(|(_, resolved)| is_stated(resolved));
    config.extras.given = stated.map(|(name, _)| name.to_string()).collect();
    Ok(config)
}

/// Drops the Java settings that have no effect for this URL, and maps the others to our fields.
fn apply_java_settings(values: &mut ResolvedValues, report: &mut Report) {
    let url = text_of(values, "url").unwrap_or_default();
    let url = url.to_ascii_lowercase();
    let driver = url.trim_start_matches("jdbc:");

    // In Druid the URL's timeouts win over the settings.
    let is_in_url = |name, parameter| {
        let is_java = |it: &ResolvedValue| it.has_java_rule && it.setting.name != name;
        url.contains(parameter) && values.get(name).is_some_and(is_java)
    };
    let has_password = text_of(values, "password").is_some();
    // Java ignores `schema` except on PostgreSQL, while on MySQL ours would change the database.
    let lacks_schemas = !driver.starts_with("postgres") && !url.contains("databaseterm=schema");
    let schema = values.get("schema");
    let has_hikari_schema = schema.is_some_and(|it| it.setting.in_hikari_section());
    let overridden = "the URL's parameter overrides it";
    #[rustfmt::skip]
    let without_effect = [
        ("connect_timeout", is_in_url("connect_timeout", "connecttimeout="), overridden),
        ("~socket_timeout", is_in_url("~socket_timeout", "sockettimeout="), overridden),
        ("password", has_password && driver.starts_with("sqlite:"),
            "SQLite has no login, and does not encrypt the file"),
        ("~catalog", !driver.starts_with('m'), "name the database in the URL"),
        ("schema", has_hikari_schema && lacks_schemas, "as in Java, the URL names the database"),
        ("~cache_statements", is_set_to(values, "~cache_statements", false),
            "statements are always cached; behind PgBouncer, set transaction_pooler"),
        ("~merge_sql", is_set_to(values, "~merge_sql", false),
            "statistics always merge statements that differ in their literals"),
    ];
    for (name, applies, reason) in without_effect {
        if applies && let Some(resolved) = values.remove(name) {
            report.no_effect(&resolved.setting, reason);
        }
    }

    // These stand in for our field if that is not set.
    for (name, ours) in [
        ("~socket_timeout", "query_timeout"),
        ("~open_statements", "statement_cache_size"),
        ("~catalog", "schema"),
    ] {
        let is_unset = values.get(ours).is_none_or(|it| it.value.is_null());
        if is_unset && let Some(resolved) = values.remove(name) {
            values.insert(ours, resolved);
        }
    }
    // Turning one of these off sets our field: `initExceptionThrow=false` is `lazy_start=true`.
    for (name, off, ours, value) in [
        ("~log_slow_sql", Some(false), "slow_sql_threshold", None),
        ("~throws_on_init", Some(false), "lazy_start", Some(true)),
        ("~fail_timeout", None, "lazy_start", Some(true)),
    ] {
        if let Some(mut resolved) = values.remove(name).filter(|it| it.value == json!(off)) {
            resolved.value = json!(value);
            values.insert(ours, resolved);
        }
    }
}

/// Older Druid accepts a keep-alive period within the eviction period, which our check refuses.
fn shorten_eviction_period(pool: &mut PoolConfig, values: &ResolvedValues, report: &mut Report) {
    let period = pool.keep_alive_between_time / 2;
    let names = ["time_between_eviction_runs", "keep_alive_between_time"];
    let mut given = names.iter().filter_map(|name| values.get(name));
    if pool.keep_alive
        && pool.keep_alive_between_time <= pool.time_between_eviction_runs
        && period >= Duration::from_millis(1)
        && let Some(resolved) = given.find(|it| it.has_java_rule)
    {
        pool.time_between_eviction_runs = period;
        let message = format!(
            "time_between_eviction_runs is shortened to {period:?}, to be under keep_alive_between_time"
        );
        report.warn(&resolved.setting, message);
    }
}

//! From a source's keys to its checked configuration.

use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value as Json, json};

use super::convert::{Converted, convert};
use super::druid::{self, FilterFate};
use super::placeholders::Placeholders;
use super::report::{Report, Warnings};
use super::select::{Choices, connection_properties, select};
use super::sources::{Setting, Source};
use super::vocabulary::Meaning;
use super::{ConfigError, Result};
use crate::DataSourceConfig;
use crate::config::secret::MASK;

const QUERY_SYNTAX: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'&').add(b'+').add(b'=');

pub fn build(
    source: &Source<'_>,
    shared: &[Setting<'_>],
    placeholders: &Placeholders<'_>,
    warnings: &mut Warnings,
) -> Result<DataSourceConfig> {
    let is_inherited = |setting: &&Setting<'_>| {
        let is_login = setting.sets("username") || setting.sets("password");
        source.is_default() || !(setting.sets("name") || is_login && source.has_own_login)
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
    let properties = connection_properties(&settings, placeholders)?;
    settings.extend(&properties.settings);

    let mut choices = select(&settings, placeholders, &mut report);
    refuse_hazards(&choices, &mut report);
    if let Some(url) = choices.get_mut("url") {
        url.value = with_parameters(
            url.value.as_str().unwrap_or_default(),
            &properties.parameters,
        )
        .into();
    }
    follow_druid(&mut choices, &mut report);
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
        match setting.sets("url") && !properties.parameters.is_empty() {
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
    serde_json::from_value(model).map_err(ConfigError::new)
}

fn texts(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Json::as_str)
}

fn with_parameters(url: &str, parameters: &[(String, String)]) -> String {
    let mut separator = if url.contains('?') { '&' } else { '?' };
    let mut url = url.to_owned();
    for (name, value) in parameters {
        let [name, value] = [name, value].map(|text| utf8_percent_encode(text, QUERY_SYNTAX));
        url += &format!("{separator}{name}={value}");
        separator = '&';
    }
    url
}

fn refuse_hazards(choices: &Choices<'_>, report: &mut Report<'_>) {
    let is = |name, value: bool| {
        choices
            .get(name)
            .is_some_and(|chosen| chosen.value == value)
    };
    let hazards = [
        ("~wall", is("~wall", true), &druid::WALL),
        ("~wall_rule", !choices.contains_key("~wall"), &druid::WALL),
        ("~encoding", is("~encoding", true), &druid::ENCODING),
        ("~decrypt", is("~decrypt", true), &druid::ENCRYPTED),
        (
            "~public_key",
            !choices.contains_key("~decrypt"),
            &druid::ENCRYPTED,
        ),
        ("~remote", true, &druid::REMOTE),
        ("~callback", true, &druid::CALLBACK),
        (
            "~auto_commit",
            is("~auto_commit", false),
            &druid::AUTO_COMMIT,
        ),
    ];
    for (name, applies, hazard) in hazards {
        if let Some(chosen) = choices.get(name).filter(|_| applies) {
            report.hazard(chosen.setting, hazard);
        }
    }
    if let Some(password) = choices.get("password") {
        let text = password.value.as_str().unwrap_or_default();
        // The marks of Jasypt and of Spring Cloud Config.
        if text.starts_with("ENC(") && text.ends_with(')') || text.starts_with("{cipher}") {
            report.hazard(password.setting, &druid::ENCRYPTED);
        } else if text == MASK {
            report.warn(
                password.setting,
                "it is the mask that stands for a password in output",
            );
        }
    }
    if let Some(filters) = choices.get("~filters") {
        for name in texts(&filters.value) {
            match druid::filter_fate(name) {
                _ if report.has_acknowledged(name) => {}
                FilterFate::BuiltIn => {}
                FilterFate::Lacking(name) => {
                    report.warn(
                        filters.setting,
                        format!("no effect: there is no `{name}` filter"),
                    );
                }
                FilterFate::Unsafe(hazard) => report.hazard(filters.setting, hazard),
            }
        }
    }
}

/// Druid's settings that act through another, or depend on one.
fn follow_druid(choices: &mut Choices<'_>, report: &mut Report<'_>) {
    let url = choices.get("url").and_then(|url| url.value.as_str());
    let url = url.unwrap_or_default().to_ascii_lowercase();
    let driver = url.trim_start_matches("jdbc:");

    // In Druid the URL's timeouts win over the settings.
    for (name, parameter) in [
        ("connect_timeout", "connecttimeout="),
        ("~socket_timeout", "sockettimeout="),
    ] {
        let is_druids = choices
            .get(name)
            .is_some_and(|it| it.is_druids && it.setting.name != name);
        if is_druids
            && url.contains(parameter)
            && let Some(chosen) = choices.remove(name)
        {
            report.warn(
                chosen.setting,
                "no effect: the URL's parameter overrides it",
            );
        }
    }
    if driver.starts_with("sqlite:")
        && let Some(chosen) = choices.get("password")
    {
        report.warn(
            chosen.setting,
            "no effect: SQLite has no login, and does not encrypt the file",
        );
    }
    if !driver.starts_with('m')
        && let Some(chosen) = choices.remove("~catalog")
    {
        report.warn(chosen.setting, "no effect: name the database in the URL");
    }
    // Spring's `schema` names scripts that make tables.
    let is_script = |text: &str| text.contains(".sql") || text.starts_with("classpath");
    if choices
        .get("schema")
        .is_some_and(|it| it.value.as_str().is_some_and(is_script))
    {
        choices.remove("schema");
    }
    for (name, message) in [
        (
            "~cache",
            "no effect: statements are always cached; behind PgBouncer, set transaction_pooler",
        ),
        (
            "~merge",
            "no effect: statistics always merge statements that differ in their literals",
        ),
    ] {
        if let Some(chosen) = choices.get(name).filter(|chosen| chosen.value == false) {
            report.warn(chosen.setting, message);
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
    for (name, ours, value) in [
        ("~log_slow_sql", "slow_sql_threshold", Json::Null),
        ("~throws", "lazy_start", Json::Bool(true)),
    ] {
        if let Some(mut chosen) = choices.remove(name).filter(|chosen| chosen.value == false) {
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

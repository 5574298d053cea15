//! One URL out of a source's URL and its driver's properties, each winning where it does in Java.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::connection_properties::Property;
use super::entry::normal;
use super::report::Report;
use super::select::Choices;
use crate::DataSourceConfig;

const QUERY_SYNTAX: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'&').add(b'+').add(b'=');
/// A property with one of these in its name guards the connection or the data.
const SAFEGUARDS: &str = "ssl tls cert key store cipher channelbinding gss kerberos auth password \
    credential socketfactory";

pub fn add_properties(
    properties: &[Property<'_>],
    driver_class: &str,
    choices: &mut Choices<'_>,
    report: &mut Report<'_>,
) {
    let Some(url) = choices.get("url").and_then(|url| url.value.as_str()) else {
        return;
    };
    let mut url = url.to_owned();
    let in_url = parameters(&url);
    // In Connector/J and SQLite's driver the properties win.
    let scheme = url.trim_start_matches("jdbc:");
    let url_wins = scheme.starts_with("postgres")
        || scheme.starts_with("mariadb")
        || driver_class.starts_with("org.mariadb.");

    // Java's pools hand the login to the driver as two more properties.
    for (name, parameter) in [("username", "user"), ("password", "password")] {
        if let (Some(chosen), Some(value)) = (choices.get(name), in_url.get(parameter))
            && url_wins
            && url.starts_with("jdbc:")
            && chosen.setting.is_javas()
            && chosen.value != **value
        {
            report.no_effect(chosen.setting, "the URL's parameter overrides it");
            choices.remove(name);
        }
    }

    let by_name = properties.iter().map(|it| (normal(&it.name), it));
    let last: BTreeMap<_, _> = by_name.collect();
    let mut optional = Vec::new();
    for property in properties {
        let (name, setting) = (&property.name, property.setting);
        let winner = last[&normal(name)];
        if winner.value != property.value {
            let rival = &winner.setting.entry;
            report.no_effect(setting, format!("`{name}` is set again at {rival}"));
            continue;
        }
        match in_url.get(&normal(name)) {
            Some(value) if *value == property.value => continue,
            Some(_) if url_wins => {
                report.no_effect(setting, format!("the URL's `{name}` overrides it"));
                continue;
            }
            Some(_) => report.warn(setting, format!("it overrides the URL's `{name}`")),
            None => {}
        }
        // HikariCP's files pass one list to any driver, and a Java driver skips what it lacks.
        match setting.is_hikaris() && (!is_safeguard(name) || report.is_acknowledged(setting)) {
            true => optional.push(property),
            false => url = with_property(&url, property),
        }
    }

    let is_pooled = (choices.get("transaction_pooler")).is_some_and(|it| it.value == true);
    let check = |url: &str| {
        DataSourceConfig::new(url)
            .transaction_pooler(is_pooled)
            .effective()
    };
    // A URL that is wrong already gets its error later, and is no fault of these properties.
    if !optional.is_empty() && check(&url).is_ok() {
        for property in optional {
            let longer = with_property(&url, property);
            match check(&longer) {
                Ok(_) => url = longer,
                Err(error) => {
                    let cause = error.to_string().replace("invalid connection URL: ", "");
                    report.no_effect(property.setting, cause);
                }
            }
        }
    }
    choices.entry("url").and_modify(|it| it.value = url.into());
}

/// The values by the normal form of their names, in which `ssl-mode` is `sslMode`.
fn parameters(url: &str) -> BTreeMap<String, String> {
    let (_, query) = url.split_once('?').unwrap_or_default();
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let pairs = query.split('&').map(|pair| {
        let pair = pair.trim_start_matches("amp;");
        let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
        (normal(decode(name).trim()), decode(value).into_owned())
    });
    pairs.collect()
}

fn with_property(url: &str, Property { name, value, .. }: &Property<'_>) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    let [name, value] = [name, value].map(|it| utf8_percent_encode(it, QUERY_SYNTAX));
    format!("{url}{separator}{name}={value}")
}

fn is_safeguard(name: &str) -> bool {
    let name = normal(name);
    name == "autocommit" || (SAFEGUARDS.split_ascii_whitespace()).any(|word| name.contains(word))
}

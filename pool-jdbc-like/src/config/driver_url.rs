//! Adds the driver's properties to the URL. In a conflict, the Java driver's precedence holds.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::connection_properties::Property;
use super::report::Report;
use super::resolve::{ResolvedValues, is_set_to, text_of};
use super::text::relaxed;
use crate::datasource::DataSourceConfig;

const QUERY_SYNTAX: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'&').add(b'+').add(b'=');
/// A property with one of these words in its name is about security, so it is never dropped.
const SECURITY_WORDS: &str = "ssl tls cert key store cipher channelbinding gss kerberos auth \
    password credential socketfactory";

pub fn add_properties(
    properties: &[Property],
    driver_class: &str,
    values: &mut ResolvedValues,
    report: &mut Report,
) {
    let Some(mut url) = text_of(values, "url").map(String::from) else {
        return;
    };
    let in_url = parameters(&url);
    // In Connector/J and SQLite's driver the properties win.
    let scheme = url.trim_start_matches("jdbc:");
    let url_wins = scheme.starts_with("postgres")
        || scheme.starts_with("mariadb")
        || driver_class.starts_with("org.mariadb.");

    // Java's pools hand the login to the driver as two more properties.
    for (name, parameter) in [("username", "user"), ("password", "password")] {
        if let (Some(resolved), Some(value)) = (values.get(name), in_url.get(parameter))
            && url_wins
            && url.starts_with("jdbc:")
            && resolved.setting.is_java_key()
            && resolved.value != **value
        {
            report.no_effect(&resolved.setting, "the URL's parameter overrides it");
            values.remove(name);
        }
    }

    let by_name = properties.iter().map(|it| (relaxed(&it.name), it));
    let last: BTreeMap<_, _> = by_name.collect();
    let mut ignorable = Vec::new();
    for property in properties {
        let (name, setting) = (&property.name, &property.setting);
        let latest = last[&relaxed(name)];
        if latest.value != property.value {
            let place = &latest.setting.entry;
            report.no_effect(setting, format!("`{name}` is set again at {place}"));
            continue;
        }
        match in_url.get(&relaxed(name)) {
            Some(value) if *value == property.value => continue,
            Some(_) if url_wins => {
                report.no_effect(setting, format!("the URL's `{name}` overrides it"));
                continue;
            }
            Some(_) => report.warn(setting, format!("it overrides the URL's `{name}`")),
            None => {}
        }
        // HikariCP's files pass one list to any driver, and a Java driver skips what it lacks.
        match setting.in_hikari_section() && (!is_unsafe_to_ignore(name) || report.ignores(setting))
        {
            true => ignorable.push(property),
            false => url = with_property(&url, property),
        }
    }

    let has_pooler = is_set_to(values, "transaction_pooler", true);
    let config = |url: &str| DataSourceConfig::new(url).transaction_pooler(has_pooler);
    // If the URL is invalid without these properties, `build` reports that later.
    if !ignorable.is_empty() && config(&url).effective().is_ok() {
        for property in ignorable {
            let longer = with_property(&url, property);
            match config(&longer).effective() {
                Ok(_) => url = longer,
                Err(error) => {
                    let cause = error.to_string().replace("invalid connection URL: ", "");
                    report.no_effect(&property.setting, cause);
                }
            }
        }
    }
    values.entry("url").and_modify(|it| it.value = url.into());
}

/// Returns the URL's parameters by relaxed name, so that `ssl-mode` matches `sslMode`.
fn parameters(url: &str) -> BTreeMap<String, String> {
    let (_, query) = url.split_once('?').unwrap_or_default();
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let pairs = query.split('&').map(|pair| {
        let pair = pair.trim_start_matches("amp;");
        let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
        (relaxed(decode(name).trim()), decode(value).into_owned())
    });
    pairs.collect()
}

fn with_property(url: &str, Property { name, value, .. }: &Property) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    let [name, value] = [name, value].map(|it| utf8_percent_encode(it, QUERY_SYNTAX));
    format!("{url}{separator}{name}={value}")
}

fn is_unsafe_to_ignore(name: &str) -> bool {
    let name = relaxed(name);
    name == "autocommit"
        || (SECURITY_WORDS.split_ascii_whitespace()).any(|word| name.contains(word))
}

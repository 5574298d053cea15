//! Converts a value's text to the JSON that the serde model takes. Errors never quote the text,
//! because wrong indentation can put a password in any value.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::field::{Field, JavaRule, Kind, ZeroOrLess};
use super::text::{clean_value, relaxed, unquoted};
use super::unicode_typos;
use crate::datasource::sets_password;
use crate::sql::split_statements;

const PASSWORD_JOINED: &str = "the password's line has run into it: check the indentation, or \
    remove the backslash at the end of the line";

pub enum Converted {
    Value(Json),
    UseDefault,
    /// The file asks for what this pool cannot do, so the default holds with a warning.
    Unsupported,
}

/// Converts one value, or one item of a list.
pub fn convert(text: &str, field: &Field, rule: Option<JavaRule>) -> Result<Converted, String> {
    let trimmed = match field.kind {
        Kind::Password => text,
        // These kinds never contain `#`, so `20#peak` is 20 and a comment.
        Kind::Boolean | Kind::Integer | Kind::Duration | Kind::Enum(_) => {
            clean_value(text.split('#').next().unwrap_or_default())
        }
        _ => unquoted(text),
    };
    reject_typos(trimmed, field)?;
    let value = match field.kind {
        _ if trimmed.is_empty() => return Ok(Converted::UseDefault),
        Kind::Password | Kind::Sql | Kind::Text | Kind::Presence => json!(trimmed),
        // Only a Java pool's value is split at `;`, and not if a dollar quote could hide one.
        Kind::SqlList if rule.is_some() && !trimmed.contains('$') => {
            split_statements(trimmed).collect()
        }
        Kind::SqlList => json!([trimmed]),
        Kind::NameList => {
            let names = trimmed.trim_matches(['[', ']']).split([',', ';', '，']);
            let names = names.map(clean_value);
            names.filter(|name| !name.is_empty()).collect()
        }
        Kind::Boolean => json!(parse_boolean(trimmed).ok_or("expected true or false")?),
        Kind::Enum(variants) => return parse_enum(trimmed, variants),
        _ if field.is_optional && trimmed.eq_ignore_ascii_case("none") => Json::Null,
        Kind::Integer => return parse_count(trimmed, rule),
        Kind::Duration => return parse_duration(trimmed, rule),
    };
    Ok(Converted::Value(value))
}

/// Rejects text that must be a mistake, such as a URL in curly quotes.
fn reject_typos(trimmed: &str, field: &Field) -> Result<(), String> {
    let typo = match field.kind {
        Kind::Password | Kind::Presence => return Ok(()),
        Kind::Sql | Kind::SqlList => unicode_typos::between_words(trimmed),
        Kind::Text if trimmed.contains(char::is_control) => {
            return Err("it holds a line break or a tab; write a backslash as `\\\\`".into());
        }
        Kind::Text if field.name != "url" && sets_password(trimmed) => {
            return Err(PASSWORD_JOINED.into());
        }
        _ => None,
    };
    match typo.or_else(|| unicode_typos::at_either_end(trimmed)) {
        Some(typo) => Err(format!("it has {typo}: type the value again")),
        None => Ok(()),
    }
}

pub fn texts(list: &Json) -> impl Iterator<Item = &str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Json::as_str)
}

pub fn parse_boolean(trimmed: &str) -> Option<bool> {
    match &*trimmed.to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Reads `60000`, `60_000` and `60000.0`, but not `60.000` or `60,000`, which vary by country.
pub fn parse_integer(trimmed: &str) -> Option<i128> {
    let digits = trimmed.strip_suffix(".0").unwrap_or(trimmed);
    digits.replace('_', "").parse().ok()
}

fn parse_enum(trimmed: &str, variants: &[&str]) -> Result<Converted, String> {
    let name = relaxed(trimmed).replace(' ', "");
    let is_isolation = variants.contains(&"serializable");
    // JDBC's constants work by name and by number: `TRANSACTION_READ_COMMITTED` is 2.
    let name = match name.trim_start_matches("transaction") {
        "none" | "0" if is_isolation => return Ok(Converted::UseDefault),
        "1" if is_isolation && trimmed == "-1" => return Ok(Converted::UseDefault),
        "1" => "readuncommitted",
        "2" => "readcommitted",
        "4" => "repeatableread",
        "8" => "serializable",
        name => name,
    };
    match variants.iter().find(|variant| relaxed(variant) == name) {
        Some(variant) => Ok(Converted::Value(json!(variant))),
        None => Err(format!("expected one of {}", variants.join(", "))),
    }
}

fn parse_count(trimmed: &str, rule: Option<JavaRule>) -> Result<Converted, String> {
    let count = parse_integer(trimmed).ok_or("expected a whole number, in plain digits")?;
    let zero_or_less = match rule {
        Some(JavaRule::Count(zero_or_less)) => zero_or_less,
        _ => ZeroOrLess::ZeroIsZero,
    };
    apply_zero_rule(count, zero_or_less, |count| json!(count))
}

fn parse_duration(trimmed: &str, rule: Option<JavaRule>) -> Result<Converted, String> {
    let text = |duration| json!(humantime::format_duration(duration).to_string());
    if let Some(count) = parse_integer(trimmed) {
        let (unit, zero_or_less): (fn(u64) -> Duration, _) = match rule {
            Some(JavaRule::Millis(zero_or_less)) => (Duration::from_millis, zero_or_less),
            Some(JavaRule::Seconds(zero_or_less)) => (Duration::from_secs, zero_or_less),
            _ => return Err("a duration needs its unit, as in \"30s\" or \"500ms\"".into()),
        };
        return match (count, zero_or_less) {
            (0, ZeroOrLess::ZeroIsNever) => Ok(Converted::Value(text(Duration::MAX))),
            _ => apply_zero_rule(count, zero_or_less, |count| text(unit(count))),
        };
    }
    // The text is put in lower case, because humantime reads `5M` as five months.
    match humantime::parse_duration(&trimmed.to_ascii_lowercase()) {
        Ok(duration) => Ok(Converted::Value(text(duration))),
        Err(_) if rule.is_some() => {
            Err("expected a whole number, or a duration such as \"30s\"".into())
        }
        Err(_) => Err("expected a duration such as \"30s\" or \"500ms\"".into()),
    }
}

fn apply_zero_rule(
    count: i128,
    zero_or_less: ZeroOrLess,
    value: impl FnOnce(u64) -> Json,
) -> Result<Converted, String> {
    Ok(match (count, zero_or_less) {
        (1.., _) | (0, ZeroOrLess::ZeroIsZero) => Converted::Value(value(
            count.try_into().map_err(|_| "the number is too large")?,
        )),
        (_, ZeroOrLess::ZeroIsZero) => return Err("it must not be negative".into()),
        (_, ZeroOrLess::NoLimit) => Converted::Value(Json::Null),
        (_, ZeroOrLess::UseDefault | ZeroOrLess::ZeroIsNever) => Converted::UseDefault,
        (_, ZeroOrLess::Unsupported) => Converted::Unsupported,
    })
}

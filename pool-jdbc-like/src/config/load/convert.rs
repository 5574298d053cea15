//! From a value's text to what the serde model takes. Errors do not quote the text, because a slip
//! in the indentation can put a password in any value.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::druid::{NotPositive, Rule};
use super::entry::normal;
use super::lookalikes;
use super::vocabulary::{Field, Kind};
use crate::config::secret::sets_password;
use crate::config::split_statements;

const JOINED: &str = "the password's line has run into it: check the indentation, or remove the \
    backslash at the end of the line";

pub enum Converted {
    Value(Json),
    /// The default holds.
    Unset,
    /// The default holds, though the file asks for something else.
    Unavailable,
}

/// Converts one value, or one item of a list.
pub fn convert(text: &str, field: &Field, rule: Option<Rule>) -> Result<Converted, String> {
    let word = match field.kind {
        Kind::Password => text,
        // A comment needs no space before it where it cannot be part of the value.
        Kind::Flag | Kind::Number | Kind::Time | Kind::Choice(_) => {
            bare(text.split('#').next().unwrap_or_default())
        }
        _ => unquoted(text),
    };
    refuse_slips(word, field)?;
    let value = match field.kind {
        _ if word.is_empty() => return Ok(Converted::Unset),
        Kind::Password | Kind::Text | Kind::Word | Kind::Presence => json!(word),
        // Only Druid's form is split, and not where a dollar quote could hide a semicolon.
        Kind::Statements if rule.is_some() && !word.contains('$') => {
            split_statements(word).collect()
        }
        Kind::Statements => json!([word]),
        Kind::Names => {
            let names = word
                .trim_matches(['[', ']'])
                .split([',', ';', '，'])
                .map(bare);
            names.filter(|name| !name.is_empty()).collect()
        }
        Kind::Flag => json!(flag(word).ok_or("expected true or false")?),
        Kind::Choice(choices) => return choice(word, choices),
        _ if field.is_optional && word.eq_ignore_ascii_case("none") => Json::Null,
        Kind::Number => return number(word, rule),
        Kind::Time => return time(word, rule),
    };
    Ok(Converted::Value(value))
}

/// What a person cannot have meant, though it is valid text.
fn refuse_slips(word: &str, field: &Field) -> Result<(), String> {
    let odd = match field.kind {
        Kind::Password | Kind::Presence => return Ok(()),
        Kind::Text | Kind::Statements => lookalikes::between_words(word),
        Kind::Word if word.contains(char::is_control) => {
            return Err("it holds a line break or a tab; write a backslash as `\\\\`".into());
        }
        Kind::Word if field.name != "url" && sets_password(word) => return Err(JOINED.into()),
        _ => None,
    };
    match odd.or_else(|| lookalikes::at_either_end(word)) {
        Some(odd) => Err(format!("it has {odd}: type the value again")),
        None => Ok(()),
    }
}

pub fn texts(list: &Json) -> impl Iterator<Item = &str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Json::as_str)
}

/// Without the spaces, quotes and trailing comment that `.properties` leaves in a value.
pub fn bare(text: &str) -> &str {
    unquoted(without_comment(text))
}

pub fn without_comment(text: &str) -> &str {
    let starts_comment = |rest: &str| rest.starts_with('#') || rest.starts_with("//");
    let mut spaces = text.match_indices(char::is_whitespace);
    let comment = spaces.find(|(at, space)| starts_comment(&text[at + space.len()..]));
    &text[..comment.map_or(text.len(), |(at, _)| at)]
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text).trim()
}

pub fn flag(word: &str) -> Option<bool> {
    match &*word.to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// `60000`, `60_000` or `60000.0`. Not `60.000` or `60,000`, which depend on the country.
pub fn integer(word: &str) -> Option<i128> {
    word.strip_suffix(".0")
        .unwrap_or(word)
        .replace('_', "")
        .parse()
        .ok()
}

fn choice(word: &str, choices: &[&str]) -> Result<Converted, String> {
    let name = normal(word).replace(' ', "");
    let is_isolation = choices.contains(&"serializable");
    // JDBC's constants, by name and by number.
    let name = match name.trim_start_matches("transaction") {
        "none" | "0" if is_isolation => return Ok(Converted::Unset),
        "1" if is_isolation && word == "-1" => return Ok(Converted::Unset),
        "1" => "readuncommitted",
        "2" => "readcommitted",
        "4" => "repeatableread",
        "8" => "serializable",
        name => name,
    };
    match choices.iter().find(|choice| normal(choice) == name) {
        Some(choice) => Ok(Converted::Value(json!(choice))),
        None => Err(format!("expected one of {}", choices.join(", "))),
    }
}

fn number(word: &str, rule: Option<Rule>) -> Result<Converted, String> {
    let count = integer(word).ok_or("expected a whole number, in plain digits")?;
    let not_positive = match rule {
        Some(Rule::Count(meaning)) => meaning,
        _ => NotPositive::Itself,
    };
    counted(count, not_positive, |count| json!(count))
}

fn time(word: &str, rule: Option<Rule>) -> Result<Converted, String> {
    let text = |duration| json!(humantime::format_duration(duration).to_string());
    let (unit, meaning): (fn(u64) -> Duration, _) = match rule {
        Some(Rule::Millis(meaning)) => (Duration::from_millis, meaning),
        Some(Rule::Seconds(meaning)) => (Duration::from_secs, meaning),
        _ if integer(word).is_some() => {
            return Err("a duration needs its unit, as in \"30s\" or \"500ms\"".into());
        }
        _ => (Duration::from_secs, NotPositive::Itself),
    };
    match integer(word) {
        Some(0) if meaning == NotPositive::ZeroIsNever => {
            return Ok(Converted::Value(text(Duration::MAX)));
        }
        Some(count) => return counted(count, meaning, |count| text(unit(count))),
        None => {}
    }
    // In lower case, or `5M` would be five months.
    match humantime::parse_duration(&word.to_ascii_lowercase()) {
        Ok(duration) => Ok(Converted::Value(text(duration))),
        Err(_) if rule.is_some() => {
            Err("expected a whole number, or a duration such as \"30s\"".into())
        }
        Err(_) => Err("expected a duration such as \"30s\" or \"500ms\"".into()),
    }
}

fn counted(
    count: i128,
    not_positive: NotPositive,
    value: impl FnOnce(u64) -> Json,
) -> Result<Converted, String> {
    Ok(match (count, not_positive) {
        (1.., _) | (0, NotPositive::Itself) => Converted::Value(value(
            count.try_into().map_err(|_| "the number is too large")?,
        )),
        (_, NotPositive::Itself) => return Err("it must not be negative".into()),
        (_, NotPositive::NoLimit) => Converted::Value(Json::Null),
        (_, NotPositive::Unset | NotPositive::ZeroIsNever) => Converted::Unset,
        (_, NotPositive::Unavailable) => Converted::Unavailable,
    })
}

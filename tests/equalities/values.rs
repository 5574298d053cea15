//! Values: how the tables of these tests spell them, their literals, and how answers show them.

use pool_jdbc_like::{Date, FromValue, Time, Value};
use pool_tests::Mysql;
use uuid::Uuid;

use crate::client::Db;

/// Reads values with ` | ` between them.
pub fn parse(list: &'static str) -> Vec<Value<'static>> {
    let words = list.split(" | ").map(str::trim);
    words.filter(|it| !it.is_empty()).map(parse_one).collect()
}

fn parse_one(word: &'static str) -> Value<'static> {
    let date = |text: &str| Date::from_value(Value::Text(text[..10].into())).unwrap();
    let time = |text: &str| Time::from_value(Value::Text(text.into())).unwrap();
    let byte = |hex: &str, at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    match word.strip_suffix('\'').and_then(|it| it.split_once('\'')) {
        Some(("", text)) => Value::Text(text.into()),
        Some(("x", hex)) => Value::Bytes((0..hex.len() / 2).map(|at| byte(hex, at * 2)).collect()),
        Some(("json", text)) => Value::Json(text.into()),
        Some(("uuid", text)) => Value::Uuid(Uuid::parse_str(text).unwrap().into_bytes()),
        Some(("date", text)) => Value::Date(date(text)),
        Some(("time", text)) => Value::Time(time(text)),
        Some(("timestamp", text)) => Value::Timestamp(date(text), time(&text[11..])),
        Some(("utc", text)) => Value::TimestampUtc(date(text), time(&text[11..])),
        Some(_) => panic!("{word} is no value"),
        None if word == "NULL" => Value::Null,
        None if let Ok(flag) = word.parse() => Value::Bool(flag),
        None if let Ok(int) = word.parse() => Value::Int(int),
        None if word.contains('e') => Value::Float(word.parse().unwrap()),
        None if word.contains('.') => Value::Decimal(word.trim_end_matches('.').into()),
        None => Value::BigInt(word.into()),
    }
}

/// Equal numbers show alike whatever their types, as do JSON and text, since they read alike.
pub fn show(value: &Value<'_>) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(int) => int.to_string(),
        Value::Float(float) => (float + 0.0).to_string(),
        Value::Decimal(digits) if digits.contains('.') => {
            digits.trim_end_matches('0').trim_end_matches('.').into()
        }
        Value::Decimal(digits) | Value::BigInt(digits) => digits.to_string(),
        Value::Text(text) | Value::Json(text) => format!("'{text}'"),
        Value::Bytes(bytes) => format!("x'{}'", hex(bytes)),
        Value::Uuid(bytes) => format!("uuid'{}'", Uuid::from_bytes(*bytes)),
        Value::Date(date) => format!("date'{date}'"),
        Value::Time(time) => format!("time'{time}'"),
        Value::Timestamp(date, time) => format!("timestamp'{date} {time}'"),
        Value::TimestampUtc(date, time) => format!("utc'{date} {time}'"),
        other => format!("{other:?}"),
    }
}

/// The statement with a literal in place of each `?`.
pub fn with_literals(db: &Db, sql: &str, values: &[Value<'_>]) -> String {
    let mut literals = values.iter().map(|value| literal(db, value));
    let pieces = sql.split('?').map(str::to_owned);
    (pieces.map(|piece| piece + &literals.next().unwrap_or_default())).collect()
}

pub fn literal(db: &Db, value: &Value<'_>) -> String {
    let number = |digits: String| match digits.starts_with('-') {
        true => format!("({digits})"),
        false => digits,
    };
    let quote = |text: &str| {
        let backslash = db.pick(r"\", r"\", r"\\");
        format!("'{}'", text.replace('\\', backslash).replace('\'', "''"))
    };
    let typed = |name, text| format!("{}'{text}'", db.pick("", name, name));
    let cast = |literal, name| literal + db.pick("", name, "");
    let is_postgres = db.pick(false, true, false);
    match value {
        Value::Null | Value::Bool(_) => show(value),
        Value::Int(_) | Value::BigInt(_) => number(show(value)),
        Value::Float(float) if is_postgres => format!("'{float:e}'::float8"),
        Value::Float(float) => number(format!("{float:e}")),
        Value::Decimal(digits) => cast(number(digits.to_string()), "::numeric"),
        Value::Text(text) => quote(text),
        Value::Bytes(bytes) => {
            let start = db.pick("X'", r"'\x", "_binary X'");
            cast(format!("{start}{}'", hex(bytes)), "::bytea")
        }
        Value::Uuid(bytes) => cast(format!("'{}'", Uuid::from_bytes(*bytes)), "::uuid"),
        Value::Json(text) if db.pick(false, false, !Mysql::is_mariadb()) => {
            format!("CAST({} AS JSON)", quote(text))
        }
        Value::Json(text) => cast(quote(text), "::jsonb"),
        Value::Date(date) => typed("DATE ", date.to_string()),
        Value::Time(time) => typed("TIME ", time.to_string()),
        Value::TimestampUtc(date, time) if is_postgres => format!("TIMESTAMPTZ '{date} {time}+00'"),
        Value::Timestamp(date, time) | Value::TimestampUtc(date, time) => {
            typed("TIMESTAMP ", format!("{date} {time}"))
        }
        other => panic!("{other:?} has no literal"),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

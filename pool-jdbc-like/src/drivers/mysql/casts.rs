//! What is written for each placeholder, so that its value acts as a literal would.
//!
//! mysql_async sends decimals, dates and bytes as strings. MySQL also converts any parameter to a
//! type that it infers from the surrounding SQL, and keeps that type for later runs.

use std::fmt::Write;

use super::connect::LoginState;
use crate::backend::{Time, Value};
use crate::sql::mysql::hex_literal;
use crate::sql::{Lexemes, Placeholder, Role, Token};

const MAX_DIGITS: usize = 65;
const MYSQL_MAX_SCALE: usize = 30;
const MARIADB_MAX_SCALE: usize = 38;
/// An argument of `ROUND` up to this is written as a literal. A larger one is not a number of
/// decimal places, and each value would be another statement to prepare.
const MAX_PLACES: u64 = 65;
/// A temporary table, as for a `UNION`, gives a parameter room for about 64 KiB and cuts the rest.
const MAX_NARROW_BYTES: usize = 8 * 1024;

/// What the server does with the parameters of one statement.
#[derive(Clone, Copy)]
pub struct ParameterTyping {
    is_mariadb: bool,
    /// The server fixes their types before it has seen their values.
    infers: bool,
    /// MariaDB gives a column of `(VALUES (?), (2))` no more room than its literals need.
    has_table_of_values: bool,
    is_call: bool,
}

impl ParameterTyping {
    pub fn of(lexemes: &Lexemes<'_>, server: &LoginState) -> Self {
        let starts_table = |at| {
            let before = lexemes.near(at, -1);
            let is_query =
                at == 0 || before.is_symbol("(") || before.is("union all except intersect");
            // `VALUES(column)` in an upsert is a function.
            is_query && lexemes[at].is("values") && lexemes.near(at, 2).name().is_none()
        };
        let has_table_of_values = server.is_mariadb && (0..lexemes.len()).any(starts_table);
        Self {
            is_mariadb: server.is_mariadb,
            infers: server.infers_types || has_table_of_values,
            has_table_of_values,
            is_call: lexemes.near(0, 0).is("call"),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Cast {
    /// A bare `?`. Its type is noted because all sets of a bulk command must have the same.
    None(WireType),
    /// These four are written as literals, and take no parameter.
    Null,
    Integer(i64),
    Bool(bool),
    Format(String),
    /// This uses `CONCAT`, because `CAST` would add a collation that competes with a column's.
    String {
        is_binary: bool,
        /// The length to reserve, if the server might otherwise cut the value short.
        room: Option<usize>,
    },
    To(&'static str),
    /// A cast to `DECIMAL` with this scale.
    Decimal(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum WireType {
    String,
    Signed,
    Unsigned,
    Double,
    Time,
    Timestamp,
}

impl Cast {
    #[inline]
    pub fn choose(
        sql: &str,
        placeholder: &Placeholder,
        value: &Value<'_>,
        typing: ParameterTyping,
    ) -> Result<Self, &'static str> {
        let role = placeholder.role;
        let is_passed_to = |functions| {
            role == Role::Argument
                && Token::Word(sql[placeholder.partner.clone()].as_bytes()).is(functions)
        };
        // A procedure's parameter is assigned to as a column is, and one that is `OUT` takes no cast.
        let is_called = typing.is_call && role == Role::Argument && placeholder.depth == 1;
        let is_stored = role == Role::Stored || is_called;
        let is_beside_column = matches!(role, Role::Equated | Role::Compared | Role::Listed);
        let force_type = |wire, cast| match typing.infers && role != Role::Count && !is_called {
            true => cast,
            false => Self::None(wire),
        };
        let string = |is_binary, length: usize| {
            let is_wide = typing.has_table_of_values || length > MAX_NARROW_BYTES;
            let room = (is_wide && !is_stored && !is_beside_column)
                .then(|| length.max(256).next_power_of_two());
            let cast = Self::String { is_binary, room };
            match (is_binary || room.is_some()) && !is_called {
                true => cast,
                false => force_type(WireType::String, cast),
            }
        };
        let fraction = |time: &Time, whole, exact| {
            Self::To(if time.nanosecond < 1000 { whole } else { exact })
        };
        Ok(match value {
            Value::Null if is_stored => string(false, 0),
            Value::Null => Self::Null,
            // In these places a literal names a column, decides the result's type, or is required.
            &Value::Int(int)
                if matches!(role, Role::SortKey | Role::FrameBound)
                    || is_passed_to("ntile lag lead nth_value")
                    || int.unsigned_abs() <= MAX_PLACES && is_passed_to("round truncate") =>
            {
                Self::Integer(int)
            }
            Value::Text(format) if is_passed_to("str_to_date") && format.starts_with('%') => {
                Self::Format(format.to_string())
            }
            &Value::Bool(flag) if !is_stored && role != Role::Count => Self::Bool(flag),
            Value::Bool(_) | Value::Int(_) => force_type(WireType::Signed, Self::To("SIGNED")),
            Value::BigInt(digits) if digits.parse::<u64>().is_ok() => {
                force_type(WireType::Unsigned, Self::To("UNSIGNED"))
            }
            Value::Float(_) => force_type(WireType::Double, Self::To("DOUBLE")),
            // A column takes a string as it would the literal, and one statement then serves any scale.
            Value::BigInt(_) | Value::Decimal(_) | Value::Date(_) if is_stored => string(false, 0),
            Value::BigInt(digits) | Value::Decimal(digits) => Self::Decimal(scale(digits, typing)?),
            Value::Json(_) if !typing.is_mariadb && !is_stored => Self::To("JSON"),
            Value::Text(text)
                if !is_stored && !typing.is_mariadb && needs_conversion(text, role) =>
            {
                Self::None(WireType::String)
            }
            Value::Text(text) | Value::Json(text) => string(false, text.len()),
            Value::Uuid(_) => string(false, 0),
            Value::Bytes(bytes) | Value::Encoded(bytes) => string(true, bytes.len()),
            Value::Date(_) => Self::To("DATE"),
            Value::Time(time) => force_type(WireType::Time, fraction(time, "TIME", "TIME(6)")),
            Value::Timestamp(_, time)
            | Value::TimestampUtc(_, time)
            | Value::TimestampLocal(_, time) => force_type(
                WireType::Timestamp,
                fraction(time, "DATETIME", "DATETIME(6)"),
            ),
        })
    }

    #[inline]
    pub fn takes_parameter(&self) -> bool {
        use Cast::{Bool, Format, Integer, Null};
        !matches!(self, Null | Integer(_) | Bool(_) | Format(_))
    }

    pub fn write(&self, text: &mut String) {
        _ = match self {
            Self::None(_) => write!(text, "?"),
            Self::Null => write!(text, "NULL"),
            Self::Integer(int) => write!(text, "{int}"),
            Self::Bool(flag) => write!(text, "{flag}"),
            Self::Format(format) => write!(text, "{}", hex_literal(format)),
            Self::String { is_binary, room } => {
                let empty = if *is_binary { ", _binary''" } else { "" };
                match room {
                    Some(room) => write!(text, "COALESCE(CONCAT(?{empty}), SPACE({room}))"),
                    None => write!(text, "CONCAT(?{empty})"),
                }
            }
            Self::To(ty) => write!(text, "CAST(? AS {ty})"),
            Self::Decimal(scale) => write!(text, "CAST(? AS DECIMAL({MAX_DIGITS}, {scale}))"),
        };
    }
}

/// Beside a `BIGINT` or `TIME` column MySQL converts a literal or a lone parameter to that type, and
/// compares any other string as a float or as text. For a long number or a time, that differs.
fn needs_conversion(text: &str, role: Role) -> bool {
    let is_numeric = text.bytes().all(|it| b"0123456789+-.:".contains(&it));
    let is_long = text.len() > f64::DIGITS as usize;
    match role {
        Role::Equated | Role::Compared | Role::Listed => {
            is_numeric && (is_long || text.contains(':'))
        }
        Role::Argument => false,
        _ => is_numeric && text.contains(':') && !is_long,
    }
}

fn scale(digits: &str, typing: ParameterTyping) -> Result<usize, &'static str> {
    let digits = digits.strip_prefix('-').unwrap_or(digits);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let max_scale = match typing.is_mariadb {
        true => MARIADB_MAX_SCALE,
        false => MYSQL_MAX_SCALE,
    };
    let fits = fraction.len() <= max_scale && whole.len() + fraction.len() <= MAX_DIGITS;
    match is_digits(whole) && is_digits(fraction) && fits {
        true => Ok(fraction.len()),
        false => Err("the value is not a number that a DECIMAL can hold"),
    }
}

//! What is written for each placeholder, so that its value acts as a literal would.
//!
//! The driver sends decimals, dates and bytes as strings. MySQL also converts any parameter to a type
//! that it infers from what stands around it, and keeps that type for later runs.

use std::fmt::Write;

use super::connect::Origin;
use crate::sql::{Placeholder, Role, Token};
use crate::{Time, Value};

const MAX_DIGITS: usize = 65;
const MYSQL_MAX_SCALE: usize = 30;
const MARIADB_MAX_SCALE: usize = 38;
/// A constant among their arguments decides the result's type, or is all that the syntax takes.
const TAKE_CONSTANTS: &str = "round truncate ntile lag lead nth_value";
/// Larger integers are not such constants, and each would be another statement to prepare.
const MAX_CONSTANT: u64 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Cast {
    /// The placeholder alone. A bulk command has one type for all of its values.
    None(Wire),
    /// These three are written as literals, and take no parameter.
    Null,
    Integer(i64),
    Bool(bool),
    /// For these two, `CAST` would give a collation that competes with a column's.
    Text,
    Bytes,
    To(&'static str),
    /// With its scale.
    Decimal(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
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
        server: &Origin,
    ) -> Result<Self, &'static str> {
        let role = placeholder.role;
        let function = || Token::Word(sql[placeholder.partner.clone()].as_bytes());
        // A column takes a string as it would the literal, and one statement then serves any scale.
        let is_stored = role == Role::Stored;
        let is_beside_column = matches!(role, Role::Equated | Role::Compared | Role::Listed);
        let pin = |wire, cast| match server.infers_types && role != Role::Count {
            true => cast,
            false => Self::None(wire),
        };
        let fraction = |time: &Time, whole, exact| {
            Self::To(if time.nanosecond < 1000 { whole } else { exact })
        };
        let string = pin(Wire::String, Self::Text);
        Ok(match value {
            Value::Null if is_stored => string,
            Value::Null => Self::Null,
            // A sort key is then a column's position.
            &Value::Int(int) if matches!(role, Role::SortKey | Role::FrameBound) => {
                Self::Integer(int)
            }
            &Value::Int(int)
                if role == Role::Argument
                    && int.unsigned_abs() <= MAX_CONSTANT
                    && function().is(TAKE_CONSTANTS) =>
            {
                Self::Integer(int)
            }
            &Value::Bool(flag) if !is_stored && role != Role::Count => Self::Bool(flag),
            Value::Bool(_) | Value::Int(_) => pin(Wire::Signed, Self::To("SIGNED")),
            Value::BigInt(digits) if digits.parse::<u64>().is_ok() => {
                pin(Wire::Unsigned, Self::To("UNSIGNED"))
            }
            Value::Float(_) => pin(Wire::Double, Self::To("DOUBLE")),
            Value::BigInt(_) | Value::Decimal(_) | Value::Date(_) if is_stored => string,
            Value::BigInt(digits) | Value::Decimal(digits) => Self::Decimal(scale(digits, server)?),
            Value::Json(_) if !server.is_mariadb && !is_stored => Self::To("JSON"),
            Value::Text(text) if is_beside_column && needs_conversion(text) => {
                Self::None(Wire::String)
            }
            Value::Text(_) | Value::Uuid(_) | Value::Json(_) => string,
            Value::Bytes(_) | Value::Encoded(_) => Self::Bytes,
            Value::Date(_) => Self::To("DATE"),
            Value::Time(time) => pin(Wire::Time, fraction(time, "TIME", "TIME(6)")),
            Value::Timestamp(_, time)
            | Value::TimestampUtc(_, time)
            | Value::TimestampLocal(_, time) => {
                pin(Wire::Timestamp, fraction(time, "DATETIME", "DATETIME(6)"))
            }
        })
    }

    #[inline]
    pub fn takes_parameter(self) -> bool {
        !matches!(self, Self::Null | Self::Integer(_) | Self::Bool(_))
    }

    pub fn write(self, text: &mut String) {
        _ = match self {
            Self::None(_) => write!(text, "?"),
            Self::Null => write!(text, "NULL"),
            Self::Integer(int) => write!(text, "{int}"),
            Self::Bool(flag) => write!(text, "{flag}"),
            Self::Text => write!(text, "CONCAT(?)"),
            Self::Bytes => write!(text, "CONCAT(?, _binary'')"),
            Self::To(ty) => write!(text, "CAST(? AS {ty})"),
            Self::Decimal(scale) => write!(text, "CAST(? AS DECIMAL({MAX_DIGITS}, {scale}))"),
        };
    }
}

/// Beside a `BIGINT` or `TIME` column MySQL converts a literal or a lone parameter to that type, and
/// compares any other string as a float or as text. For a long number or a time, that differs.
fn needs_conversion(text: &str) -> bool {
    let is_numeric = |byte: u8| byte.is_ascii_digit() || b"+-.:".contains(&byte);
    text.bytes().all(is_numeric) && (text.len() > f64::DIGITS as usize || text.contains(':'))
}

fn scale(digits: &str, server: &Origin) -> Result<usize, &'static str> {
    let digits = digits.strip_prefix('-').unwrap_or(digits);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let max_scale = if server.is_mariadb {
        MARIADB_MAX_SCALE
    } else {
        MYSQL_MAX_SCALE
    };
    let fits = fraction.len() <= max_scale && whole.len() + fraction.len() <= MAX_DIGITS;
    match is_digits(whole) && is_digits(fraction) && fits {
        true => Ok(fraction.len()),
        false => Err("the value is not a number that a DECIMAL can hold"),
    }
}

//! Reading values from mysql_async's rows.

use mysql_async::consts::ColumnType;
use mysql_async::{Row, Value as Native};

use super::Columns;
use crate::backend::value::{parse_time, parse_timestamp};
use crate::backend::{Date, Time, Value};

/// The character set of strings that are not text.
pub const BINARY: u16 = 63;

#[inline(always)]
pub fn decode<'a>(row: &'a Row, columns: &Columns, at: usize) -> Value<'a> {
    let column = || &row.columns_ref()[at];
    let time = |hour, minute, second, micros: u32| Time {
        hour,
        minute,
        second,
        nanosecond: micros.saturating_mul(1000),
    };
    match *row.as_ref(at).unwrap_or(&Native::NULL) {
        Native::NULL => Value::Null,
        Native::Int(int) => Value::Int(int),
        Native::UInt(int) => unsigned(int),
        Native::Float(float) => Value::Float(float.into()),
        Native::Double(float) => Value::Float(float),
        Native::Bytes(ref bytes) => string(column(), columns, bytes),
        Native::Date(year, month, day, hour, minute, second, micros) => {
            let year = year.into();
            let date = Date { year, month, day };
            match column().column_type() {
                ColumnType::MYSQL_TYPE_DATE => Value::Date(date),
                _ => date_and_time(columns, date, time(hour, minute, second, micros)),
            }
        }
        Native::Time(false, 0, hour, minute, second, micros) => {
            Value::Time(time(hour, minute, second, micros))
        }
        // A negative `TIME`, or one of a day or more, is a duration and is returned as text.
        Native::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let sign = if is_negative { "-" } else { "" };
            let hours = u64::from(days) * 24 + u64::from(hours);
            let rest = time(0, minutes, seconds, micros).to_string();
            Value::Text(format!("{sign}{hours:02}{}", &rest[2..]).into())
        }
    }
}

fn unsigned(int: u64) -> Value<'static> {
    i64::try_from(int).map_or_else(|_| Value::BigInt(int.to_string().into()), Value::Int)
}

#[inline]
fn string<'a>(column: &mysql_async::Column, columns: &Columns, bytes: &'a [u8]) -> Value<'a> {
    use ColumnType::{MYSQL_TYPE_BIT, MYSQL_TYPE_DECIMAL, MYSQL_TYPE_JSON, MYSQL_TYPE_NEWDECIMAL};

    match column.column_type() {
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            Value::Decimal(String::from_utf8_lossy(bytes))
        }
        MYSQL_TYPE_JSON => Value::Json(String::from_utf8_lossy(bytes)),
        MYSQL_TYPE_BIT => unsigned(bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte))),
        _ if column.character_set() != BINARY => Value::text_or_bytes(bytes),
        ty => parse_text(ty, columns, bytes).unwrap_or(Value::Bytes(bytes.into())),
    }
}

/// Parses a number or a time from an unprepared statement, whose results are all text.
fn parse_text<'a>(ty: ColumnType, columns: &Columns, bytes: &'a [u8]) -> Option<Value<'a>> {
    use ColumnType::*;

    let text = || str::from_utf8(bytes).ok();
    let parsed = match ty {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR => {
            let signed = text()?.parse().map(Value::Int);
            signed.or(text()?.parse().map(unsigned)).ok()
        }
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => text()?.parse().ok().map(Value::Float),
        MYSQL_TYPE_TIME => parse_time(text()?).map(Value::Time),
        MYSQL_TYPE_DATE => parse_timestamp(text()?).map(|(date, ..)| Value::Date(date)),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            parse_timestamp(text()?).map(|(date, time, _)| date_and_time(columns, date, time))
        }
        _ => return None,
    };
    parsed.or_else(|| Some(Value::text_or_bytes(bytes)))
}

#[inline]
fn date_and_time(columns: &Columns, date: Date, time: Time) -> Value<'static> {
    match columns.is_local {
        true => Value::TimestampLocal(date, time),
        false => Value::Timestamp(date, time),
    }
}

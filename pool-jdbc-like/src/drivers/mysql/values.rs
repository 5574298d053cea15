//! Converting parameters to mysql_async's values, and its columns to ours.

use mysql_async::Value as Native;
use mysql_async::consts::{ColumnFlags, ColumnType};

use crate::backend::row::mysql::BINARY;
use crate::backend::{Column, Date, Time, Value};

/// MariaDB would store such a parameter as zero, even in strict mode.
const NO_SUCH_TIME: &str = "MySQL has no such date or time, and no leap seconds";

#[inline]
pub fn encode(value: &Value<'_>) -> Result<Native, &'static str> {
    let timestamp = |date: Date, time: Time| -> Result<Native, &'static str> {
        let Date { year, month, day } = date;
        let year = u16::try_from(year).ok().filter(|&year| year <= 9999);
        let year = year.ok_or("MySQL's years go from 0 to 9999")?;
        // A zero month or day is MySQL's own, and may have been read from a table.
        let has_day = month == 0 || day == 0 || date.exists();
        if !has_day || !time.exists() || time.second > 59 || time.hour > 23 {
            return Err(NO_SUCH_TIME);
        }
        let (hour, minute, second) = (time.hour, time.minute, time.second);
        let micros = time.nanosecond / 1000;
        Ok(Native::Date(year, month, day, hour, minute, second, micros))
    };
    Ok(match value {
        Value::Null => Native::NULL,
        Value::Time(time) if time.second > 59 || time.minute > 59 => return Err(NO_SUCH_TIME),
        Value::Bool(value) => Native::Int((*value).into()),
        Value::Int(int) => Native::Int(*int),
        Value::Float(float) if float.is_finite() => Native::Double(*float),
        Value::Float(_) => return Err("MySQL has no NaN or infinity"),
        Value::BigInt(digits) if let Ok(large) = digits.parse() => Native::UInt(large),
        Value::Text(text) | Value::Json(text) => Native::Bytes(text.as_bytes().into()),
        Value::Bytes(bytes) | Value::Encoded(bytes) => Native::Bytes(bytes.to_vec()),
        // A date goes as text, because mysql_async would send it as a timestamp.
        Value::Date(date) => timestamp(*date, Time::default()).map(|_| date.to_string().into())?,
        Value::Timestamp(date, time)
        | Value::TimestampUtc(date, time)
        | Value::TimestampLocal(date, time) => timestamp(*date, *time)?,
        Value::Time(t) => Native::Time(false, 0, t.hour, t.minute, t.second, t.nanosecond / 1000),
        Value::BigInt(_) | Value::Decimal(_) | Value::Uuid(_) => {
            Native::Bytes(value.spelling().to_string().into())
        }
    })
}

pub fn read_column(column: &mysql_async::Column) -> Column {
    use ColumnType::*;

    let (flags, is_binary) = (column.flags(), column.character_set() == BINARY);
    let either = |text, binary| if is_binary { binary } else { text };
    let integer = |signed, unsigned| match flags.contains(ColumnFlags::UNSIGNED_FLAG) {
        true => unsigned,
        false => signed,
    };
    let type_name = match column.column_type() {
        MYSQL_TYPE_TINY => integer("TINYINT", "TINYINT UNSIGNED"),
        MYSQL_TYPE_SHORT => integer("SMALLINT", "SMALLINT UNSIGNED"),
        MYSQL_TYPE_INT24 => integer("MEDIUMINT", "MEDIUMINT UNSIGNED"),
        MYSQL_TYPE_LONG => integer("INT", "INT UNSIGNED"),
        MYSQL_TYPE_LONGLONG => integer("BIGINT", "BIGINT UNSIGNED"),
        _ if flags.contains(ColumnFlags::ENUM_FLAG) => "ENUM",
        _ if flags.contains(ColumnFlags::SET_FLAG) => "SET",
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => "DECIMAL",
        MYSQL_TYPE_STRING => either("CHAR", "BINARY"),
        MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING => either("VARCHAR", "VARBINARY"),
        MYSQL_TYPE_TINY_BLOB | MYSQL_TYPE_BLOB | MYSQL_TYPE_MEDIUM_BLOB | MYSQL_TYPE_LONG_BLOB => {
            either("TEXT", "BLOB")
        }
        MYSQL_TYPE_FLOAT => "FLOAT",
        MYSQL_TYPE_DOUBLE => "DOUBLE",
        MYSQL_TYPE_BIT => "BIT",
        MYSQL_TYPE_YEAR => "YEAR",
        MYSQL_TYPE_DATE => "DATE",
        MYSQL_TYPE_TIME => "TIME",
        MYSQL_TYPE_DATETIME => "DATETIME",
        MYSQL_TYPE_TIMESTAMP => "TIMESTAMP",
        MYSQL_TYPE_JSON => "JSON",
        MYSQL_TYPE_GEOMETRY => "GEOMETRY",
        MYSQL_TYPE_VECTOR => "VECTOR",
        MYSQL_TYPE_NULL => "NULL",
        // The other types are internal to the server, which does not send them.
        _ => "UNKNOWN",
    };
    Column::new(&column.name_str(), type_name)
}

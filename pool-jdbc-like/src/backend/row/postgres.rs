//! Reading values from PostgreSQL's DataRow messages, in binary format.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use pool_core::BoxError;
use smallvec::SmallVec;
use tokio_postgres::types::Type;

use super::{Cells, Columns, Row};
use crate::backend::{Date, Error, ErrorKind, Result, Time, Value};

/// A DataRow starts with its tag, its length and its number of cells.
const FIRST_CELL: usize = 1 + 4 + 2;

/// What all rows of a result share.
pub struct RowFormat {
    pub columns: Arc<Columns>,
    /// The built-in type that each column is decoded as.
    pub types: Box<[Type]>,
}

#[cold]
pub fn malformed() -> Error {
    Error::new(ErrorKind::Database, "the server sent a malformed message")
}

#[derive(Clone)]
pub struct PostgresRow {
    format: Arc<RowFormat>,
    message: Bytes,
    /// The offset of each cell's length prefix.
    cells: SmallVec<[u32; 4]>,
}

impl PostgresRow {
    /// Reads a DataRow message.
    #[inline]
    pub fn read(format: &Arc<RowFormat>, message: Bytes) -> Result<Row> {
        let mut cells = SmallVec::with_capacity(format.types.len());
        let mut at = FIRST_CELL;
        for _ in 0..format.types.len() {
            cells.push(at as u32);
            at = cell(&message, at).ok_or_else(malformed)?.1;
        }
        let format = Arc::clone(format);
        Ok(Row(Cells::Postgres(Self {
            format,
            message,
            cells,
        })))
    }

    #[inline]
    pub fn columns(&self) -> &Columns {
        &self.format.columns
    }

    #[inline(always)]
    pub fn value(&self, at: usize) -> Result<Value<'_>, BoxError> {
        match cell(&self.message, self.cells[at] as usize) {
            Some((Some(bytes), _)) => decode(&self.format.types[at], bytes),
            _ => Ok(Value::Null),
        }
    }
}

/// Returns the bytes of the cell that starts here, or `None` for NULL, and the offset of its end.
#[inline(always)]
fn cell(message: &[u8], start: usize) -> Option<(Option<&[u8]>, usize)> {
    let (length, rest) = message.get(start..)?.split_first_chunk()?;
    let start = start + length.len();
    match usize::try_from(i32::from_be_bytes(*length)) {
        Ok(length) => Some((Some(rest.get(..length)?), start + length)),
        Err(_) => Some((None, start)),
    }
}

/// The first cells of a DataRow in text format. A NULL is empty.
pub fn texts<const N: usize>(message: &[u8]) -> [&str; N] {
    let mut at = FIRST_CELL;
    [(); N].map(|()| {
        let (bytes, end) = cell(message, at).unwrap_or_default();
        at = end;
        str::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    })
}

#[inline(always)]
fn decode<'a>(ty: &Type, bytes: &'a [u8]) -> Result<Value<'a>, BoxError> {
    Ok(match *ty {
        Type::BOOL => Value::Bool(bytes != [0]),
        Type::INT2 => Value::Int(i16::from_be_bytes(bytes.try_into()?).into()),
        Type::INT4 => Value::Int(i32::from_be_bytes(bytes.try_into()?).into()),
        Type::INT8 => Value::Int(i64::from_be_bytes(bytes.try_into()?)),
        Type::FLOAT4 => Value::Float(f32::from_be_bytes(bytes.try_into()?).into()),
        Type::FLOAT8 => Value::Float(f64::from_be_bytes(bytes.try_into()?)),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => Value::text_or_bytes(bytes),
        Type::BYTEA => Value::Bytes(bytes.into()),
        ref ty => decode_rarer(ty, bytes)?,
    })
}

fn decode_rarer<'a>(ty: &Type, bytes: &'a [u8]) -> Result<Value<'a>, BoxError> {
    const DAY: i64 = 86_400_000_000;
    let endless = |is_late| Value::Text(if is_late { "infinity" } else { "-infinity" }.into());

    Ok(match (ty, bytes) {
        (&Type::OID, _) => Value::Int(u32::from_be_bytes(bytes.try_into()?).into()),
        (&Type::NUMERIC, _) => Value::Decimal(numeric(bytes).ok_or("malformed numeric")?.into()),
        (&Type::UUID, _) => Value::Uuid(bytes.try_into()?),
        (&Type::JSON, text) | (&Type::JSONB, [1, text @ ..]) => {
            Value::Json(str::from_utf8(text)?.into())
        }
        (&Type::DATE, _) => match i32::from_be_bytes(bytes.try_into()?) {
            days @ (i32::MIN | i32::MAX) => endless(days > 0),
            days => Value::Date(date(days.into())),
        },
        (&Type::TIME, _) => Value::Time(time(i64::from_be_bytes(bytes.try_into()?))),
        (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, _) => match i64::from_be_bytes(bytes.try_into()?) {
            micros @ (i64::MIN | i64::MAX) => endless(micros > 0),
            micros => {
                let (date, time) = (date(micros.div_euclid(DAY)), time(micros.rem_euclid(DAY)));
                match *ty {
                    Type::TIMESTAMP => Value::Timestamp(date, time),
                    _ => Value::TimestampUtc(date, time),
                }
            }
        },
        (&Type::VOID, _) => Value::Null,
        (&Type::CHAR | &Type::XML | &Type::UNKNOWN, _) => Value::text_or_bytes(bytes),
        _ => Value::Encoded(bytes.into()),
    })
}

/// The date that is so many days after 2000-01-01.
fn date(days: i64) -> Date {
    const EPOCH: i32 = datealgo::date_to_rd((2000, 1, 1));
    // PostgreSQL's years go beyond `datealgo`'s, but the calendar repeats every 400 years.
    const CYCLE: i64 = 146_097;
    let (year, month, day) = datealgo::rd_to_date(EPOCH + (days % CYCLE) as i32);
    let year = year + 400 * (days / CYCLE) as i32;
    Date { year, month, day }
}

fn time(micros: i64) -> Time {
    let (days, hour, minute, second) = datealgo::secs_to_dhms(micros / 1_000_000);
    Time {
        // A `time` may be 24:00:00.
        hour: if days > 0 { 24 } else { hour },
        minute,
        second,
        nanosecond: (micros % 1_000_000 * 1000) as u32,
    }
}

/// Formats a binary `numeric`: a header, then digits in base 10,000, starting at the header's
/// weight.
fn numeric(bytes: &[u8]) -> Option<String> {
    let ([_, weight, sign, scale], digits) = bytes.as_chunks::<2>().0.split_first_chunk()?;
    let mut text = String::from(match u16::from_be_bytes(*sign) {
        0 => "",
        0x4000 => "-",
        0xd000 => return Some("Infinity".into()),
        0xf000 => return Some("-Infinity".into()),
        _ => return Some("NaN".into()),
    });
    let (weight, scale) = (i16::from_be_bytes(*weight), u16::from_be_bytes(*scale));
    let digit = |power: i32| {
        let at = usize::try_from(i32::from(weight) - power).ok();
        at.and_then(|at| digits.get(at))
            .map_or(0, |digit| u16::from_be_bytes(*digit))
    };
    let top = i32::from(weight).max(0);
    write!(text, "{}", digit(top)).ok()?;
    for power in (0..top).rev() {
        write!(text, "{:04}", digit(power)).ok()?;
    }
    if scale > 0 {
        let end = text.len() + 1 + usize::from(scale);
        text.push('.');
        for place in 1..=i32::from(scale.div_ceil(4)) {
            write!(text, "{:04}", digit(-place)).ok()?;
        }
        text.truncate(end);
    }
    Some(text)
}

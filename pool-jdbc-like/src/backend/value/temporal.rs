//! Dates and times as they pass between a database and a date library.

use std::fmt;

use pool_core::BoxError;

use super::{FromValue, INEXACT, ToValue, Value};

/// A date's fields, in the proleptic Gregorian calendar. To compute with dates, read them as the
/// types of `chrono` or `time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// Year 0 is 1 BC.
    pub year: i32,
    /// From 1.
    pub month: u8,
    /// From 1.
    pub day: u8,
}

/// The fields of a time of day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    /// From 0.
    pub hour: u8,
    /// From 0.
    pub minute: u8,
    /// From 0.
    pub second: u8,
    /// From 0.
    pub nanosecond: u32,
}

impl Date {
    /// Whether the calendar has such a day.
    pub(crate) fn exists(self) -> bool {
        // The calendar repeats every 400 years, and `datealgo` does not take every year.
        (1..=12).contains(&self.month)
            && (1..=datealgo::days_in_month(self.year % 400, self.month)).contains(&self.day)
    }
}

impl Time {
    /// Whether a clock can show it. Databases also take a leap second, and 24:00 as a day's end.
    pub(crate) fn exists(self) -> bool {
        let end = Self {
            hour: 24,
            ..Self::default()
        };
        self <= end && self.minute < 60 && self.second <= 60 && self.nanosecond < 1_000_000_000
    }
}

/// ISO 8601.
impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { year, month, day } = *self;
        let width = 4 + usize::from(year < 0);
        write!(f, "{year:0width$}-{month:02}-{day:02}")
    }
}

/// ISO 8601, with a fraction of 3, 6 or 9 digits if it needs one.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}:{:02}", self.hour, self.minute, self.second)?;
        match self.nanosecond {
            0 => Ok(()),
            nanos if nanos % 1_000_000 == 0 => write!(f, ".{:03}", nanos / 1_000_000),
            nanos if nanos % 1000 == 0 => write!(f, ".{:06}", nanos / 1000),
            nanos => write!(f, ".{nanos:09}"),
        }
    }
}

impl ToValue for Date {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        Ok(Value::Date(*self))
    }
}

impl ToValue for Time {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        Ok(Value::Time(*self))
    }
}

impl FromValue<'_> for Date {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        match timestamp(&value)? {
            (date, time, 0) if time == Time::default() => Ok(date),
            _ => Err(INEXACT.into()),
        }
    }
}

impl FromValue<'_> for Time {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        match value {
            Value::Time(time) => Ok(time),
            Value::Text(text) => parse_time(&text).ok_or_else(|| NOT_ISO.into()),
            other => Err(other.mismatch()),
        }
    }
}

const NOT_ISO: &str = "the text is no real date or time in ISO 8601 form";

/// The date, the time and the offset from UTC in seconds. Only text can have an offset.
fn timestamp(value: &Value<'_>) -> Result<(Date, Time, i32), BoxError> {
    match *value {
        Value::Date(date) => Ok((date, Time::default(), 0)),
        Value::Timestamp(date, time)
        | Value::TimestampUtc(date, time)
        | Value::TimestampLocal(date, time) => Ok((date, time, 0)),
        Value::Text(ref text) => parse_timestamp(text).ok_or_else(|| NOT_ISO.into()),
        ref other => Err(other.mismatch()),
    }
}

/// A [`timestamp`] for a type with a zone. A value without one counts as UTC.
#[cfg(any(feature = "chrono", feature = "time"))]
pub(super) fn instant(value: &Value<'_>) -> Result<(Date, Time, i32), BoxError> {
    match value {
        Value::TimestampLocal(..) => Err(super::NOT_UTC.into()),
        _ => timestamp(value),
    }
}

/// A [`timestamp`] for a type without a zone. A value with one is refused, since as a parameter
/// the result would be read in the session's zone.
#[cfg(any(feature = "chrono", feature = "time"))]
pub(super) fn naive_timestamp(value: &Value<'_>) -> Result<(Date, Time), BoxError> {
    match (value, timestamp(value)?) {
        (Value::TimestampUtc(..), _) | (_, (.., ..=-1 | 1..)) => {
            Err("the value has a time zone".into())
        }
        (_, (date, time, _)) => Ok((date, time)),
    }
}

/// Parses the forms that SQLite's date functions read.
pub fn parse_timestamp(text: &str) -> Option<(Date, Time, i32)> {
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let (time, zone) = rest.split_at(rest.find(['+', '-', 'Z']).unwrap_or(rest.len()));
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z", "")) => 0,
        Some((sign @ ("+" | "-"), size)) => {
            let (hours, minutes) = size.split_once(':').unwrap_or((size, "00"));
            let minutes = two_digits(minutes).filter(|&minutes| minutes < 60)?;
            let minutes = i32::from(two_digits(hours)?) * 60 + i32::from(minutes);
            minutes * if sign == "-" { -60 } else { 60 }
        }
        _ => return None,
    };
    let mut fields = date.rsplitn(3, '-');
    let date = Date {
        day: two_digits(fields.next()?)?,
        month: two_digits(fields.next()?)?,
        year: fields.next().filter(|year| year.len() >= 4)?.parse().ok()?,
    };
    let is_real = date.exists() && offset.abs() < 24 * 3600;
    is_real.then_some((date, parse_time(time.trim_end())?, offset))
}

pub fn parse_time(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let scale = 10_u32.pow(9_usize.checked_sub(fraction.len())? as u32);
    let mut fields = whole.splitn(3, ':');
    let time = Time {
        hour: two_digits(fields.next()?)?,
        minute: two_digits(fields.next()?)?,
        second: fields.next().map_or(Some(0), two_digits)?,
        nanosecond: fraction.parse::<u32>().ok()? * scale,
    };
    let is_digits = fraction.bytes().all(|byte| byte.is_ascii_digit());
    (is_digits && time.exists()).then_some(time)
}

fn two_digits(text: &str) -> Option<u8> {
    match *text.as_bytes() {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => Some((tens - b'0') * 10 + (ones - b'0')),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sqlites_spellings_are_read_and_no_others() {
        let read = |text| parse_timestamp(text).map(|(d, t, offset)| format!("{d} {t} {offset}"));
        for (text, expected) in [
            ("2024-02-29", "2024-02-29 00:00:00 0"),
            ("2024-02-29T01:02Z", "2024-02-29 01:02:00 0"),
            (
                "2024-02-29 01:02:03.5 -05:30",
                "2024-02-29 01:02:03.500 -19800",
            ),
            ("-0044-03-15 12:00:00+01", "-0044-03-15 12:00:00 3600"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
        for text in [
            "",
            "29-02-24",
            "2024-13-45",
            "2023-02-29",
            "2024-02-29 24:01",
            "2024-02-29 01:60",
            "2024-02-29 01:02+05:75",
            "2024-02-29 1:02",
            "2024-02-29 01:02:03.1234567891",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}

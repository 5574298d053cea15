//! `time`'s dates and times.

use pool_core::BoxError;
use time::{OffsetDateTime, PrimitiveDateTime, UtcOffset};

use super::temporal::{instant, naive_timestamp};
use super::{Date, FromValue, INEXACT, Time, ToValue, Value};

type Result<T> = std::result::Result<T, BoxError>;

fn date_fields(date: time::Date) -> Date {
    let (year, month, day) = date.to_calendar_date();
    let month = month.into();
    Date { year, month, day }
}

fn time_fields(time: time::Time) -> Time {
    let (hour, minute, second, nanosecond) = time.as_hms_nano();
    Time {
        hour,
        minute,
        second,
        nanosecond,
    }
}

fn date(Date { year, month, day }: Date) -> Result<time::Date> {
    let month = month.try_into()?;
    Ok(time::Date::from_calendar_date(year, month, day)?)
}

fn time(time: Time) -> Result<time::Time> {
    let time = time::Time::from_hms_nano(time.hour, time.minute, time.second, time.nanosecond);
    Ok(time?)
}

impl ToValue for time::Date {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Date(date_fields(*self)))
    }
}

impl ToValue for time::Time {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Time(time_fields(*self)))
    }
}

impl ToValue for PrimitiveDateTime {
    fn to_value(&self) -> Result<Value<'_>> {
        let (date, time) = (date_fields(self.date()), time_fields(self.time()));
        Ok(Value::Timestamp(date, time))
    }
}

impl ToValue for OffsetDateTime {
    fn to_value(&self) -> Result<Value<'_>> {
        let utc = self.checked_to_offset(UtcOffset::UTC).ok_or(INEXACT)?;
        let (date, time) = (date_fields(utc.date()), time_fields(utc.time()));
        Ok(Value::TimestampUtc(date, time))
    }
}

impl FromValue<'_> for time::Date {
    fn from_value(value: Value<'_>) -> Result<Self> {
        date(Date::from_value(value)?)
    }
}

impl FromValue<'_> for time::Time {
    fn from_value(value: Value<'_>) -> Result<Self> {
        time(Time::from_value(value)?)
    }
}

impl FromValue<'_> for PrimitiveDateTime {
    fn from_value(value: Value<'_>) -> Result<Self> {
        let (day, clock) = naive_timestamp(&value)?;
        Ok(date(day)?.with_time(time(clock)?))
    }
}

impl FromValue<'_> for OffsetDateTime {
    fn from_value(value: Value<'_>) -> Result<Self> {
        let (day, clock, offset) = instant(&value)?;
        let local = date(day)?.with_time(time(clock)?);
        Ok(local.assume_offset(UtcOffset::from_whole_seconds(offset)?))
    }
}

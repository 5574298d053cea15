//! `chrono`'s dates and times.

use chrono::{
    DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Timelike, Utc,
};
use pool_core::BoxError;

use super::temporal::{instant, naive_timestamp};
use super::{Date, FromValue, INEXACT, Time, ToValue, Value};

type Result<T> = std::result::Result<T, BoxError>;

const BILLION: u32 = 1_000_000_000;

fn date_fields(date: impl Datelike) -> Date {
    Date {
        year: date.year(),
        month: date.month() as u8,
        day: date.day() as u8,
    }
}

/// chrono keeps a leap second in the nanoseconds.
fn time_fields(time: impl Timelike) -> Time {
    Time {
        hour: time.hour() as u8,
        minute: time.minute() as u8,
        second: (time.second() + time.nanosecond() / BILLION) as u8,
        nanosecond: time.nanosecond() % BILLION,
    }
}

fn date(Date { year, month, day }: Date) -> Result<NaiveDate> {
    Ok(NaiveDate::from_ymd_opt(year, month.into(), day.into()).ok_or(INEXACT)?)
}

fn time(time: Time) -> Result<NaiveTime> {
    let leap = u32::from(time.second == 60);
    let second = u32::from(time.second) - leap;
    let nanos = time.nanosecond.saturating_add(leap * BILLION);
    let time = NaiveTime::from_hms_nano_opt(time.hour.into(), time.minute.into(), second, nanos);
    Ok(time.ok_or(INEXACT)?)
}

impl ToValue for NaiveDate {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Date(date_fields(*self)))
    }
}

impl ToValue for NaiveTime {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Time(time_fields(*self)))
    }
}

impl ToValue for NaiveDateTime {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Timestamp(date_fields(*self), time_fields(*self)))
    }
}

impl<Zone: TimeZone> ToValue for DateTime<Zone> {
    fn to_value(&self) -> Result<Value<'_>> {
        let utc = self.naive_utc();
        Ok(Value::TimestampUtc(date_fields(utc), time_fields(utc)))
    }
}

impl FromValue<'_> for NaiveDate {
    fn from_value(value: Value<'_>) -> Result<Self> {
        date(Date::from_value(value)?)
    }
}

impl FromValue<'_> for NaiveTime {
    fn from_value(value: Value<'_>) -> Result<Self> {
        time(Time::from_value(value)?)
    }
}

impl FromValue<'_> for NaiveDateTime {
    fn from_value(value: Value<'_>) -> Result<Self> {
        let (day, clock) = naive_timestamp(&value)?;
        Ok(date(day)?.and_time(time(clock)?))
    }
}

impl FromValue<'_> for DateTime<Utc> {
    fn from_value(value: Value<'_>) -> Result<Self> {
        let (day, clock, offset) = instant(&value)?;
        let local = date(day)?.and_time(time(clock)?);
        let utc = local.checked_sub_signed(TimeDelta::seconds(offset.into()));
        Ok(utc.ok_or(INEXACT)?.and_utc())
    }
}

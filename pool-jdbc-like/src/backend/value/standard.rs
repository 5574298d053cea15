//! The standard library's types.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use pool_core::BoxError;

use super::{FromValue, INEXACT, ToValue, Value, without_trailing_zeros};

type Result<T> = std::result::Result<T, BoxError>;

/// Converts between kinds of number through their digits, and only if they come back unchanged.
#[cold]
fn exactly<T: FromStr + Display>(value: &Value<'_>) -> Result<T> {
    let digits = match value {
        // `Display` rounds a large float, so it would print another integer than the float holds.
        Value::Float(float) if float.fract() == 0.0 => format!("{:.0}", float + 0.0),
        Value::Bool(_)
        | Value::Int(_)
        | Value::BigInt(_)
        | Value::Float(_)
        | Value::Decimal(_)
        | Value::Text(_) => value.spelling().to_string(),
        other => return Err(other.mismatch()),
    };
    let digits = without_trailing_zeros(&digits);
    let number = digits.parse().ok().filter(|n: &T| n.to_string() == digits);
    number.ok_or_else(|| match value {
        Value::Text(_) => value.mismatch(),
        _ => INEXACT.into(),
    })
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl ToValue for $type {
            #[inline]
            fn to_value(&self) -> Result<Value<'_>> {
                let big = |_| Value::BigInt(self.to_string().into());
                Ok(i64::try_from(*self).map_or_else(big, Value::Int))
            }
        }

        impl FromValue<'_> for $type {
            #[inline]
            fn from_value(value: Value<'_>) -> Result<Self> {
                match value {
                    Value::Int(int) => Self::try_from(int).map_err(|_| INEXACT.into()),
                    other => exactly(&other),
                }
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl ToValue for $type {
            #[inline]
            fn to_value(&self) -> Result<Value<'_>> {
                Ok(Value::Float((*self).into()))
            }
        }

        impl FromValue<'_> for $type {
            #[inline]
            fn from_value(value: Value<'_>) -> Result<Self> {
                let (float, is_exact) = match value {
                    Value::Float(wide) => {
                        (wide as Self, f64::from(wide as Self) == wide || wide.is_nan())
                    }
                    Value::Int(int) => (int as Self, int as Self as i128 == i128::from(int)),
                    other => return exactly(&other),
                };
                is_exact.then_some(float).ok_or_else(|| INEXACT.into())
            }
        }
    )*};
}

floats!(f32 f64);

impl ToValue for bool {
    #[inline]
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Bool(*self))
    }
}

impl FromValue<'_> for bool {
    #[inline]
    fn from_value(value: Value<'_>) -> Result<Self> {
        match value {
            Value::Bool(value) => Ok(value),
            Value::Int(int @ (0 | 1)) => Ok(int == 1),
            Value::Int(_) => Err(INEXACT.into()),
            other => Err(other.mismatch()),
        }
    }
}

impl ToValue for str {
    #[inline]
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Text(self.into()))
    }
}

impl ToValue for [u8] {
    #[inline]
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Bytes(self.into()))
    }
}

/// Implements `ToValue` for types that dereference to one that has it.
macro_rules! by_deref {
    ($([$($generics:tt)*] $type:ty => $target:ty;)*) => {$(
        impl<$($generics)*> ToValue for $type {
            #[inline]
            fn to_value(&self) -> Result<Value<'_>> {
                <$target>::to_value(self)
            }
        }
    )*};
}

by_deref! {
    [] String => str;
    [] Vec<u8> => [u8];
    [const N: usize] [u8; N] => [u8];
    [T: ToValue + ?Sized] &T => T;
    [T: ToValue + ?Sized] Box<T> => T;
    [T: ToValue + ?Sized] Arc<T> => T;
    [T: ToValue + ToOwned + ?Sized] Cow<'_, T> => T;
}

impl<'a> FromValue<'a> for Cow<'a, str> {
    #[inline]
    fn from_value(value: Value<'a>) -> Result<Self> {
        match value {
            Value::Text(text) | Value::Decimal(text) | Value::Json(text) => Ok(text),
            Value::Date(_)
            | Value::Time(_)
            | Value::Timestamp(..)
            | Value::TimestampLocal(..)
            | Value::Uuid(_) => Ok(value.spelling().to_string().into()),
            Value::TimestampUtc(..) => Ok(format!("{}+00:00", value.spelling()).into()),
            other => Err(other.mismatch()),
        }
    }
}

impl FromValue<'_> for String {
    #[inline]
    fn from_value(value: Value<'_>) -> Result<Self> {
        Cow::<str>::from_value(value).map(Cow::into_owned)
    }
}

impl<'a> FromValue<'a> for &'a str {
    #[inline]
    fn from_value(value: Value<'a>) -> Result<Self> {
        match value {
            Value::Text(Cow::Borrowed(text)) | Value::Json(Cow::Borrowed(text)) => Ok(text),
            other => Err(other.mismatch()),
        }
    }
}

impl<'a> FromValue<'a> for &'a [u8] {
    #[inline]
    fn from_value(value: Value<'a>) -> Result<Self> {
        match value {
            Value::Bytes(Cow::Borrowed(bytes)) => Ok(bytes),
            other => <&str>::from_value(other).map(str::as_bytes),
        }
    }
}

impl FromValue<'_> for Vec<u8> {
    #[inline]
    fn from_value(value: Value<'_>) -> Result<Self> {
        match value {
            Value::Bytes(bytes) => Ok(bytes.into_owned()),
            Value::Text(text) | Value::Json(text) => Ok(text.into_owned().into()),
            other => Err(other.mismatch()),
        }
    }
}

impl<T: ToValue> ToValue for Option<T> {
    #[inline]
    fn to_value(&self) -> Result<Value<'_>> {
        self.as_ref().map_or(Ok(Value::Null), T::to_value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    #[inline]
    fn from_value(value: Value<'a>) -> Result<Self> {
        match value {
            Value::Null => Ok(None),
            value => T::from_value(value).map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_convert_only_if_nothing_is_lost() {
        let decimal = |digits: &'static str| Value::Decimal(digits.into());
        assert_eq!(i64::from_value(decimal("1200.00")).ok(), Some(1200));
        assert_eq!(i64::from_value(decimal("12.01")).ok(), None);
        assert_eq!(u8::from_value(Value::Int(-1)).ok(), None);
        assert_eq!(i32::from_value(Value::Float(-0.0)).ok(), Some(0));
        assert_eq!(i32::from_value(Value::Float(1.5)).ok(), None);
        let large = 1_i64 << 62;
        assert_eq!(
            i64::from_value(Value::Float(large as f64)).ok(),
            Some(large)
        );
        assert_eq!(i64::from_value(Value::Float(f64::NAN)).ok(), None);
        assert_eq!(i64::from_value(Value::Text("007".into())).ok(), None);

        assert_eq!(f64::from_value(decimal("0.10")).ok(), Some(0.1));
        assert_eq!(
            f64::from_value(decimal("0.10000000000000000001")).ok(),
            None
        );
        assert_eq!(f64::from_value(Value::Int(i64::MAX)).ok(), None);
        assert_eq!(f32::from_value(Value::Float(0.1)).ok(), None);
        assert_eq!(f32::from_value(Value::Float(0.5)).ok(), Some(0.5));
    }
}

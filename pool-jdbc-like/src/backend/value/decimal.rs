//! `rust_decimal`'s exact numbers.

use pool_core::BoxError;
use rust_decimal::Decimal;

use super::{FromValue, INEXACT, ToValue, Value, without_trailing_zeros};

impl ToValue for Decimal {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        Ok(Value::Decimal(self.to_string().into()))
    }
}

impl FromValue<'_> for Decimal {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        let digits = match value {
            Value::Int(int) => return Ok(int.into()),
            // SQLite keeps a DECIMAL column's fractions as floats.
            Value::Float(float) => float.to_string().into(),
            Value::BigInt(digits) | Value::Decimal(digits) | Value::Text(digits) => digits,
            other => return Err(other.mismatch()),
        };
        // A column's scale may be more than the type holds, and yet only zeros.
        Self::from_str_exact(&digits)
            .or_else(|_| Self::from_str_exact(without_trailing_zeros(&digits)))
            // SQLite writes a small float into a `TEXT` column with an exponent.
            .or_else(|error| match digits.contains('e') {
                true => Self::from_scientific(&digits),
                false => Err(error),
            })
            .map_err(|_| INEXACT.into())
    }
}

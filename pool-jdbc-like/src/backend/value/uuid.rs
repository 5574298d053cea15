//! `uuid`'s identifiers.

use pool_core::BoxError;
use uuid::Uuid;

use super::{FromValue, ToValue, Value};

impl ToValue for Uuid {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        Ok(Value::Uuid(self.into_bytes()))
    }
}

impl FromValue<'_> for Uuid {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        let uuid = match &value {
            Value::Uuid(bytes) => Some(Self::from_bytes(*bytes)),
            Value::Text(text) => Self::try_parse(text).ok(),
            Value::Bytes(bytes) => Self::from_slice(bytes).ok(),
            other => return Err(other.mismatch()),
        };
        Ok(uuid.ok_or("the value is not a UUID")?)
    }
}

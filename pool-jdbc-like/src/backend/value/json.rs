//! JSON documents, through serde.

use pool_core::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{FromValue, ToValue, Value};

/// Stores any serde type as a JSON document. `serde_json::Value` needs no such wrapper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

fn document(value: &impl Serialize) -> Result<Value<'static>, BoxError> {
    Ok(Value::Json(serde_json::to_string(value)?.into()))
}

impl<T: Serialize> ToValue for Json<T> {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        document(&self.0)
    }
}

impl<T: DeserializeOwned> FromValue<'_> for Json<T> {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        let read = match value {
            Value::Json(text) | Value::Text(text) => serde_json::from_str(&text),
            Value::Bytes(bytes) => serde_json::from_slice(&bytes),
            // SQLite turns a document that is only a number into one.
            Value::Int(int) => T::deserialize(serde_json::Value::from(int)),
            Value::Float(float) => T::deserialize(serde_json::Value::from(float)),
            other => return Err(other.mismatch()),
        };
        read.map(Self).map_err(without_values)
    }
}

/// serde quotes a value that does not fit, which may be a secret.
fn without_values(error: serde_json::Error) -> BoxError {
    if !error.is_data() || error.to_string().starts_with("missing field") {
        return error.into();
    }
    let (line, column) = (error.line(), error.column());
    format!("the document does not fit the type at line {line} column {column}").into()
}

impl ToValue for serde_json::Value {
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        document(self)
    }
}

impl FromValue<'_> for serde_json::Value {
    fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
        Json::from_value(value).map(|Json(document)| document)
    }
}

//! Durations as text with a unit, such as `"30s"`. With `#[serde(with = "pool_core::serde_duration")]`,
//! an adapter's settings spell them as [`PoolConfig`](crate::PoolConfig) does.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserializer, Visitor};
use serde::ser::Serializer;

/// Writes a duration.
pub fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_duration(*value))
}

/// Reads a duration, and refuses a bare number.
pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    from.deserialize_str(Text)?
        .ok_or_else(|| de::Error::custom("this duration is not optional: give one such as \"30s\""))
}

/// The same for an `Option<Duration>`.
pub mod optional {
    use super::{Deserializer, Duration, Serializer, Text};

    /// Writes `"none"` and not null: TOML would leave a null out, and so bring the default back.
    pub fn serialize<S: Serializer>(value: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        match value {
            Some(duration) => to.serialize_some(&humantime::format_duration(*duration).to_string()),
            None => to.serialize_some("none"),
        }
    }

    /// Reads a duration, `"none"` or null.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        from.deserialize_option(Text)
    }
}

struct Text;

impl<'de> Visitor<'de> for Text {
    type Value = Option<Duration>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration with a unit, such as \"30s\" or \"500ms\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        humantime::parse_duration(text.trim())
            .map(Some)
            .map_err(|why| E::custom(format_args!("{text:?} is not a duration: {why}")))
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

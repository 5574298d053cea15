//! Serde for a [`DataSourceConfig`], under the same rule as its methods: a key that is there wins
//! over the URL.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::DataSourceConfig;
use super::model::Fields;

/// It writes the values that the URL gives too, so that reading them back changes nothing.
impl Serialize for DataSourceConfig {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (mut shown, mut settings) = (self.clone(), self.settings());
        if self.url.apply_to(&mut settings) {
            (settings.username, settings.password, settings.schema) = (None, None, None);
            shown.merge(&mut settings);
        }
        Fields::serialize(&shown, to)
    }
}

impl<'de> Deserialize<'de> for DataSourceConfig {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_struct("DataSourceConfig", Fields::NAMES, ConfigVisitor)
    }
}

struct ConfigVisitor;

impl<'de> Visitor<'de> for ConfigVisitor {
    type Value = DataSourceConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("struct DataSourceConfig")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let mut keys = BTreeSet::new();
        let recorder = MapAccessDeserializer::new(KeyRecorder(map, &mut keys));
        let mut config = Fields::deserialize(recorder)?;
        // No method can empty these, so an empty one leaves the URL's.
        keys.retain(|key| !["username", "password", "schema"].contains(&key.as_str()));
        config.extras.given = keys;
        Ok(config)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, values: A) -> Result<Self::Value, A::Error> {
        Fields::deserialize(SeqAccessDeserializer::new(values))
    }
}

struct KeyRecorder<'k, A>(A, &'k mut BTreeSet<String>);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for KeyRecorder<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let Some(Key::Name(key)) = self.0.next_key()? else {
            return Ok(None);
        };
        let field = seed.deserialize(StrDeserializer::new(&key))?;
        self.1.insert(key);
        Ok(Some(field))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

/// Some formats, such as RON, write a field's name otherwise than a string.
#[derive(Deserialize)]
#[serde(field_identifier)]
enum Key {
    Name(String),
}

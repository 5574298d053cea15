//! JSON, read raw so that a number keeps its text: `1e3` may be a password.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::syntax_error::SyntaxError;
use super::tree::{Content, Lines, Node, check_depth};
use crate::config::entry::Value;

pub fn read(text: &str) -> Result<Node, SyntaxError> {
    let root = serde_json::from_str(text).map_err(|error| invalid_json(1, &error))?;
    node(root, &Lines::new(text), 0)
}

/// Parses one level at a time, because only `RawValue` gives a number's own text.
fn node(raw: &RawValue, lines: &Lines<'_>, depth: usize) -> Result<Node, SyntaxError> {
    let text = raw.get();
    let line = lines.at(text.as_ptr().addr() - lines.text.as_ptr().addr());
    check_depth(depth, line)?;
    let invalid = |error| invalid_json(line, &error);
    let child = |raw| node(raw, lines, depth + 1);
    let content = match text.as_bytes()[0] {
        b'{' => {
            let Members(members) = serde_json::from_str(text).map_err(invalid)?;
            let member = |(name, raw)| Ok((name, child(raw)?));
            Content::Map(members.into_iter().map(member).collect::<Result<_, _>>()?)
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            Content::List(items.into_iter().map(child).collect::<Result<_, _>>()?)
        }
        b'"' => Content::Scalar(Value::Text(serde_json::from_str(text).map_err(invalid)?)),
        b'n' => Content::Scalar(Value::Null),
        _ => Content::Scalar(Value::Text(text.into())),
    };
    Ok(Node { line, content })
}

/// serde_json gives the cause only with a position after it, which is relative to a nested value.
fn invalid_json(first_line: usize, error: &serde_json::Error) -> SyntaxError {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let line = first_line + error.line().saturating_sub(1);
    SyntaxError::at(line, format!("invalid JSON: {cause}"))
}

/// An object's members in order. Unlike a map, this keeps a repeated key.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

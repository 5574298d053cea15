//! The formats with levels: their common tree, TOML and JSON.

use std::fmt::{self, Write};
use std::rc::Rc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

use super::{Document, Malformed};
use crate::config::load::entry::{Entry, Origin, Value};

pub const IN_BRACES: &str =
    "expected a value, not `{...}`: put it in quotes, or fill in the template";
const MAX_DEPTH: usize = 64;
/// A long key is repeated for each value under it, so this bounds the flat form.
const MAX_FLAT_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    /// In order, with any key that is given twice.
    Map(Vec<(String, Node)>),
}

pub fn check_depth(depth: usize, line: usize) -> Result<(), Malformed> {
    match depth > MAX_DEPTH {
        true => Err(Malformed::at(
            line,
            format!("it is nested deeper than {MAX_DEPTH} levels"),
        )),
        false => Ok(()),
    }
}

pub fn flatten(trees: &[Node], file: &Rc<str>) -> Result<Vec<Document>, Malformed> {
    let mut flat = Flat {
        file,
        key: String::new(),
        entries: Vec::new(),
        bytes: 0,
    };
    let documents = trees.iter().map(|tree| {
        match &tree.content {
            Content::Map(_) => flat.add(tree, 0)?,
            Content::Scalar(Value::Null) => {}
            Content::Scalar(Value::Text(text)) if text.is_empty() => {}
            _ => return Err(Malformed::at(tree.line, "expected keys, each with a value")),
        }
        Ok(std::mem::take(&mut flat.entries))
    });
    documents.collect()
}

struct Flat<'a> {
    file: &'a Rc<str>,
    key: String,
    entries: Vec<Entry>,
    bytes: usize,
}

impl Flat<'_> {
    fn add(&mut self, node: &Node, depth: usize) -> Result<(), Malformed> {
        check_depth(depth, node.line)?;
        let parent = self.key.len();
        match &node.content {
            // Without a space after its colon, a level's only key reads as the level's value.
            Content::Scalar(Value::Text(text))
                if text.contains(':') && (self.ends_in("druid") || self.ends_in("pool")) =>
            {
                write!(self.key, ".{text}").ok();
                self.push(Value::Text(String::new()), node.line)?;
            }
            Content::Scalar(value) => self.push(value.clone(), node.line)?,
            Content::List(items) if items.is_empty() => {
                self.push(Value::Text(String::new()), node.line)?;
            }
            Content::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    write!(self.key, "[{index}]").ok();
                    self.add(item, depth + 1)?;
                    self.key.truncate(parent);
                }
            }
            // Its keys would be the password, and keys are shown.
            Content::Map(_) if self.ends_in("password") => {
                self.push(Value::Unreadable(IN_BRACES), node.line)?;
            }
            Content::Map(pairs) => {
                for (name, value) in pairs {
                    self.key.extend((parent > 0).then_some('.'));
                    self.key += name.trim();
                    self.add(value, depth + 1)?;
                    self.key.truncate(parent);
                }
            }
        }
        Ok(())
    }

    fn ends_in(&self, word: &str) -> bool {
        let start = self.key.len().saturating_sub(word.len());
        self.key.as_bytes()[start..].eq_ignore_ascii_case(word.as_bytes())
    }

    fn push(&mut self, value: Value, line: usize) -> Result<(), Malformed> {
        self.bytes += self.key.len();
        if self.bytes > MAX_FLAT_BYTES {
            return Err(Malformed::at(
                line,
                "its keys, written out in full, pass 32 MiB",
            ));
        }
        let entry = Entry {
            key: self.key.clone(),
            value,
            origin: Origin::Tree(Rc::clone(self.file)),
            line,
            layer: 0,
        };
        self.entries.push(match entry.is_blank() {
            true => entry.with_separator_checked(),
            false => entry,
        });
        Ok(())
    }
}

/// A text that knows the line of each offset.
struct Lines<'a> {
    text: &'a str,
    breaks: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        let breaks = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { text, breaks }
    }

    fn at(&self, offset: usize) -> usize {
        self.breaks.partition_point(|at| *at < offset) + 1
    }
}

pub fn toml(text: &str) -> Result<Node, Malformed> {
    let lines = Lines::new(text);
    let table = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        Malformed::at(line, format!("invalid TOML: {}", error.message()))
    })?;
    toml_node(&DeValue::Table(table.into_inner()), 0..0, &lines, 0)
}

fn toml_node(
    value: &DeValue<'_>,
    span: std::ops::Range<usize>,
    lines: &Lines<'_>,
    depth: usize,
) -> Result<Node, Malformed> {
    let line = lines.at(span.start);
    check_depth(depth, line)?;
    let child = |value: &toml::Spanned<DeValue<'_>>| {
        toml_node(value.get_ref(), value.span(), lines, depth + 1)
    };
    let content = match value {
        DeValue::Table(table) => {
            let mut pairs: Vec<_> = table.iter().collect();
            pairs.sort_by_key(|(key, _)| key.span().start);
            let pairs = pairs
                .iter()
                .map(|(key, value)| Ok((key.get_ref().to_string(), child(value)?)));
            Content::Map(pairs.collect::<Result<_, _>>()?)
        }
        DeValue::Array(items) => Content::List(items.iter().map(child).collect::<Result<_, _>>()?),
        DeValue::String(text) => Content::Scalar(Value::Text(text.to_string())),
        _ => Content::Scalar(Value::Text(lines.text[span].into())),
    };
    Ok(Node { line, content })
}

pub fn json(text: &str) -> Result<Node, Malformed> {
    let root = serde_json::from_str(text).map_err(|error| invalid_json(1, &error))?;
    json_node(root, &Lines::new(text), 0)
}

/// Goes a level at a time, which is how serde_json gives a number's own text.
fn json_node(raw: &RawValue, lines: &Lines<'_>, depth: usize) -> Result<Node, Malformed> {
    let text = raw.get();
    let line = lines.at(text.as_ptr().addr() - lines.text.as_ptr().addr());
    check_depth(depth, line)?;
    let invalid = |error| invalid_json(line, &error);
    let child = |raw| json_node(raw, lines, depth + 1);
    let content = match text.as_bytes()[0] {
        b'{' => {
            let Members(members) = serde_json::from_str(text).map_err(invalid)?;
            let members = members
                .into_iter()
                .map(|(name, raw)| Ok((name, child(raw)?)));
            Content::Map(members.collect::<Result<_, _>>()?)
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

fn invalid_json(first_line: usize, error: &serde_json::Error) -> Malformed {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let line = first_line + error.line().saturating_sub(1);
    Malformed::at(line, format!("invalid JSON: {cause}"))
}

/// An object's members, with any that a map would merge.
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

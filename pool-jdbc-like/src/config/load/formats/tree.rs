//! The tree that TOML, YAML and JSON share, and its flat form.

use std::fmt::Write;

use super::{Document, Malformed};
use crate::config::load::entry::{Entry, Origin, Value, plain_start};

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

pub fn flatten(trees: &[Node], origin: &Origin) -> Result<Vec<Document>, Malformed> {
    let mut flat = Flat {
        origin,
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
    origin: &'a Origin,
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
                    // To YAML it is part of the key, which has then lost its levels.
                    if name.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()) {
                        return Err(Malformed::at(value.line, "indent it with plain spaces"));
                    }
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
        let entry = Entry::new(&self.key, value, self.origin, line);
        // Other keys may hold odd characters, but these two are signs of a mistyped separator.
        let is_suspect = entry.is_blank() || plain_start(&entry.key).ends_with("password");
        self.entries.push(match is_suspect {
            true => entry.with_separator_checked(),
            false => entry,
        });
        Ok(())
    }
}

/// A text that knows the line of each offset.
pub struct Lines<'a> {
    pub text: &'a str,
    breaks: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let breaks = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { text, breaks }
    }

    pub fn at(&self, offset: usize) -> usize {
        self.breaks.partition_point(|at| *at < offset) + 1
    }
}

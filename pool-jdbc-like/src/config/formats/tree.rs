//! The tree that TOML, YAML and JSON share, and its flat form.

use std::fmt::Write;

use super::syntax_error::SyntaxError;
use crate::config::entry::{Document, Entry, Origin, Value};
use crate::config::text::valid_key_part;

pub const IN_BRACES: &str =
    "expected a value, not `{...}`: put it in quotes, or fill in the template";
const NOT_A_MAP: &str = "expected keys, each with a value";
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
    /// The pairs are in the file's order, and a repeated key is kept.
    Map(Vec<(String, Node)>),
}

pub fn check_depth(depth: usize, line: usize) -> Result<(), SyntaxError> {
    if depth > MAX_DEPTH {
        let cause = format!("it is nested deeper than {MAX_DEPTH} levels");
        return Err(SyntaxError::at(line, cause));
    }
    Ok(())
}

pub fn flatten(trees: &[Node], origin: &Origin) -> Result<Vec<Document>, SyntaxError> {
    let mut flattener = Flattener {
        origin,
        key: String::new(),
        entries: Vec::new(),
        bytes: 0,
    };
    let documents = trees.iter().map(|tree| {
        match &tree.content {
            Content::Map(_) => flattener.add(tree, 0)?,
            Content::Scalar(Value::Null) => {}
            Content::Scalar(Value::Text(text)) if text.is_empty() => {}
            _ => return Err(SyntaxError::at(tree.line, NOT_A_MAP)),
        }
        Ok(std::mem::take(&mut flattener.entries))
    });
    documents.collect()
}

struct Flattener<'a> {
    origin: &'a Origin,
    key: String,
    entries: Vec<Entry>,
    bytes: usize,
}

impl Flattener<'_> {
    fn add(&mut self, node: &Node, depth: usize) -> Result<(), SyntaxError> {
        check_depth(depth, node.line)?;
        let parent = self.key.len();
        match &node.content {
            // YAML reads `max-active:4` under `druid:` as a value. As a key it gets a clear error.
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
            // In `password: {secret}` the password is a key, which messages would show.
            Content::Map(_) if self.ends_in("password") => {
                self.push(Value::Unreadable(IN_BRACES), node.line)?;
            }
            Content::Map(pairs) => {
                for (name, value) in pairs {
                    // YAML takes a non-ASCII space for part of the key, so the key loses its
                    // parents.
                    if name.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()) {
                        return Err(SyntaxError::at(value.line, "indent it with plain spaces"));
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

    fn push(&mut self, value: Value, line: usize) -> Result<(), SyntaxError> {
        self.bytes += self.key.len();
        if self.bytes > MAX_FLAT_BYTES {
            let cause = "its keys, written out in full, pass 32 MiB";
            return Err(SyntaxError::at(line, cause));
        }
        let entry = Entry::new(&self.key, value, self.origin, line);
        // Other programs' keys may have any character, so only these two cases are checked.
        let may_lack_separator =
            entry.is_blank() || valid_key_part(&entry.key).ends_with("password");
        self.entries.push(match may_lack_separator {
            true => entry.with_separator_checked(),
            false => entry,
        });
        Ok(())
    }
}

/// Maps a byte offset in the text to its line number.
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

//! YAML, read as events so that a scalar keeps its text: `007` may be a password.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use granit_parser::ErrorKind::{InvalidSimpleKey, MappingValueNotAllowed, SimpleKeyExpected};
use granit_parser::ScalarStyle::{Folded, Literal, Plain};
use granit_parser::{Event, Parser, ScanError};

use super::syntax_error::SyntaxError;
use super::tree::{Content, IN_BRACES, Node, check_depth};
use crate::config::entry::Value;
use crate::config::text::{MAVEN_TOKEN, is_maven_token, relaxed, without_comment};

/// Anchors and aliases may copy at most this many bytes of memory.
const MAX_COPIED: usize = 16 << 20;
const TOO_MUCH_COPIED: &str = "its aliases expand to more than 16 MiB";
const MISSING_COLON: &str =
    " (here and just above, check the indentation, and that `:` and a space follow each key)";
const TAGGED: &str = "it starts with `!`, which YAML takes for a tag: put it in quotes";
const COMMENTED: &str = "it starts with `#`, which YAML takes for a comment: put it in quotes, or a \
    space after the `#`";
const ANCHORED: &str = "it starts with `&`, which YAML takes for an anchor: put it in quotes";

/// A list or a map that has not ended yet.
struct OpenCollection {
    line: usize,
    anchor: usize,
    is_map: bool,
    /// In a map, keys and values alternate.
    children: Vec<Node>,
}

pub fn read(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let (mut documents, mut open) = (Vec::new(), Vec::<OpenCollection>::new());
    let (mut anchors, mut copied) = (HashMap::new(), 0);
    let text: String = text.split_inclusive('\n').map(tag_invalid_value).collect();
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(invalid_yaml)?;
        let line = span.start.line();
        let mut copy = |node: &Node, depth| {
            copied += memory_size(node, depth)?;
            match copied > MAX_COPIED {
                true => Err(SyntaxError::at(line, TOO_MUCH_COPIED)),
                false => Ok(node.clone()),
            }
        };
        let is_map = matches!(event, Event::MappingStart { .. });
        let (node, anchor) = match event {
            Event::MappingStart { anchor_id, .. } | Event::SequenceStart { anchor_id, .. } => {
                check_depth(open.len(), line)?;
                open.push(OpenCollection {
                    line,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let ended = open.pop().expect("the parser pairs its events");
                let content = match ended.is_map {
                    true => to_map(ended.children),
                    false => Content::List(ended.children),
                };
                let line = ended.line;
                (Node { line, content }, ended.anchor)
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let is_plain = matches!(style, Plain { .. }) && tag.is_none();
                let is_block = matches!(style, Literal { .. } | Folded { .. });
                let is_tagged = tag.as_ref().is_some_and(|tag| !tag.is_yaml_core_schema());
                let is_absent = span.start.index() == span.end.index() || value.is_empty();
                let content = Content::Scalar(match &*value {
                    "@" if is_tagged => Value::Unreadable(MAVEN_TOKEN),
                    "#" if is_tagged => Value::Unreadable(COMMENTED),
                    _ if is_tagged => Value::Unreadable(TAGGED),
                    _ if is_plain && is_absent && anchor_id != 0 => Value::Unreadable(ANCHORED),
                    _ if is_plain && is_absent => Value::Text(String::new()),
                    "~" | "null" | "Null" | "NULL" if is_plain => Value::Null,
                    text if is_block => Value::Text(text.trim_end_matches('\n').into()),
                    text => Value::Text(text.into()),
                });
                (Node { line, content }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let circular = || SyntaxError::at(line, "an alias is inside its own anchor");
                let anchored = anchors.get(&anchor_id).ok_or_else(circular)?;
                (copy(anchored, open.len())?, 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, copy(&node, open.len())?);
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => documents.push(node),
        }
    }
    Ok(documents)
}

fn invalid_yaml(error: ScanError) -> SyntaxError {
    let hint = match error.kind() {
        SimpleKeyExpected | InvalidSimpleKey | MappingValueNotAllowed => MISSING_COLON,
        _ => "",
    };
    let cause = format!("invalid YAML: {}{hint}", error.info());
    SyntaxError::at(error.marker().line(), cause)
}

/// The parser would refuse `key: @token@` and drop the value of `password: #word`. This tags them
/// instead, so that they are errors only if a source uses the key.
fn tag_invalid_value(line: &str) -> Cow<'_, str> {
    let (key, value) = line.split_once(": ").unwrap_or_default();
    let value = without_comment(value.trim()).trim_end();
    let is_word = value.len() > 1 && value.bytes().all(|byte| byte.is_ascii_graphic());
    if is_maven_token(value) {
        format!("{key}: !slip '@'\n").into()
    } else if key.ends_with("password") && value.starts_with('#') && is_word {
        format!("{key}: !slip '#'\n").into()
    } else {
        line.into()
    }
}

fn memory_size(node: &Node, depth: usize) -> Result<usize, SyntaxError> {
    check_depth(depth, node.line)?;
    let inside: Result<usize, _> = match &node.content {
        Content::Scalar(Value::Text(text)) => Ok(text.len()),
        Content::Scalar(_) => Ok(0),
        Content::List(items) => items.iter().map(|item| memory_size(item, depth + 1)).sum(),
        Content::Map(pairs) => (pairs.iter())
            .map(|(key, value)| Ok(key.len() + memory_size(value, depth + 1)?))
            .sum(),
    };
    Ok(size_of::<Node>() + inside?)
}

fn to_map(children: Vec<Node>) -> Content {
    let (mut pairs, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        let name = match key.content {
            Content::Scalar(Value::Text(name)) => name,
            Content::Scalar(_) => continue,
            // A key that is itself a map comes from an unfilled template, `{{ name }}`.
            _ => return Content::Scalar(Value::Unreadable(IN_BRACES)),
        };
        value.line = key.line;
        match value.content {
            Content::List(maps) if name == "<<" => merged.extend(maps),
            Content::Map(_) if name == "<<" => merged.push(value),
            _ => pairs.push((name, value)),
        }
    }
    if merged.is_empty() {
        return Content::Map(pairs);
    }
    // A map's own keys win over those of a `<<`, and an earlier `<<` over a later one.
    let mut taken: HashSet<_> = pairs.iter().map(|(name, _)| relaxed(name)).collect();
    for map in merged {
        if let Content::Map(mut more) = map.content {
            more.retain(|(name, _)| taken.insert(relaxed(name)));
            pairs.extend(more);
        }
    }
    Content::Map(pairs)
}

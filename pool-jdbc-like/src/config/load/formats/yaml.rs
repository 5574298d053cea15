//! YAML, read as events so that a scalar keeps its text: `007` may be a password.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle};

use super::tree::{Content, IN_BRACES, Node, check_depth};
use super::{MAVEN_TOKEN, Malformed, is_maven_token};
use crate::config::load::convert::without_comment;
use crate::config::load::entry::{Value, normal};

/// The most that anchors and aliases may copy, in bytes of memory.
const MAX_COPIED: usize = 16 << 20;
const MISSING_COLON: &str =
    " (here and just above, check the indentation, and that `:` and a space follow each key)";
const TAGGED: &str = "it starts with `!`, which YAML takes for a tag: put it in quotes";
const COMMENTED: &str = "it starts with `#`, which YAML takes for a comment: put it in quotes, or a \
    space after the `#`";
const ANCHORED: &str = "it starts with `&`, which YAML takes for an anchor: put it in quotes";

/// A list or a map that has not ended yet.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    /// Of a map, keys and values in turn.
    children: Vec<Node>,
}

pub fn read(text: &str) -> Result<Vec<Node>, Malformed> {
    let (mut documents, mut open) = (Vec::new(), Vec::<Open>::new());
    let (mut anchors, mut copied) = (HashMap::new(), 0);
    let text: String = text.split_inclusive('\n').map(with_slip_tagged).collect();
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| {
            let cause = error.info().to_string();
            let is_colon = cause.contains("simple key") || cause.contains("mapping values");
            let hint = if is_colon { MISSING_COLON } else { "" };
            Malformed::at(
                error.marker().line(),
                format!("invalid YAML: {cause}{hint}"),
            )
        })?;
        let line = span.start.line();
        let mut copy = |node: &Node, depth| {
            copied += weigh(node, depth)?;
            match copied > MAX_COPIED {
                true => Err(Malformed::at(
                    line,
                    "its aliases expand to more than 16 MiB",
                )),
                false => Ok(node.clone()),
            }
        };
        let is_map = matches!(event, Event::MappingStart { .. });
        let (node, anchor) = match event {
            Event::MappingStart { anchor_id, .. } | Event::SequenceStart { anchor_id, .. } => {
                check_depth(open.len(), line)?;
                open.push(Open {
                    line,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let ended = open.pop().expect("the parser pairs its events");
                let anchor = ended.anchor;
                (close(ended), anchor)
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let is_bare = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                let is_tagged = tag.as_ref().is_some_and(|tag| !tag.is_yaml_core_schema());
                let is_absent = span.start.index() == span.end.index() || value.is_empty();
                let content = Content::Scalar(match &*value {
                    "@" if is_tagged => Value::Unreadable(MAVEN_TOKEN),
                    "#" if is_tagged => Value::Unreadable(COMMENTED),
                    _ if is_tagged => Value::Unreadable(TAGGED),
                    _ if is_bare && is_absent && anchor_id != 0 => Value::Unreadable(ANCHORED),
                    _ if is_bare && is_absent => Value::Text(String::new()),
                    "~" | "null" | "Null" | "NULL" if is_bare => Value::Null,
                    text if matches!(
                        style,
                        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }
                    ) =>
                    {
                        Value::Text(text.trim_end_matches('\n').into())
                    }
                    text => Value::Text(text.into()),
                });
                (Node { line, content }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let circular = || Malformed::at(line, "an alias is inside its own anchor");
                (
                    copy(anchors.get(&anchor_id).ok_or_else(circular)?, open.len())?,
                    0,
                )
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

/// Tags two slips that the parser would refuse or drop, and that matter only if the key is ours.
fn with_slip_tagged(line: &str) -> Cow<'_, str> {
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

fn weigh(node: &Node, depth: usize) -> Result<usize, Malformed> {
    check_depth(depth, node.line)?;
    let inside: Result<usize, _> = match &node.content {
        Content::Scalar(Value::Text(text)) => Ok(text.len()),
        Content::Scalar(_) => Ok(0),
        Content::List(items) => items.iter().map(|item| weigh(item, depth + 1)).sum(),
        Content::Map(pairs) => (pairs.iter())
            .map(|(key, value)| Ok(key.len() + weigh(value, depth + 1)?))
            .sum(),
    };
    Ok(size_of::<Node>() + inside?)
}

fn close(ended: Open) -> Node {
    let (line, children) = (ended.line, ended.children);
    if !ended.is_map {
        let content = Content::List(children);
        return Node { line, content };
    }
    let (mut pairs, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        let name = match key.content {
            Content::Scalar(Value::Text(name)) => name,
            Content::Scalar(_) => continue,
            // A template's `{{ name }}`.
            _ => {
                let content = Content::Scalar(Value::Unreadable(IN_BRACES));
                return Node { line, content };
            }
        };
        value.line = key.line;
        match value.content {
            Content::List(maps) if name == "<<" => merged.extend(maps),
            Content::Map(_) if name == "<<" => merged.push(value),
            _ => pairs.push((name, value)),
        }
    }
    // A map's own keys win over those of a `<<`, and an earlier `<<` over a later one.
    if !merged.is_empty() {
        let mut taken: HashSet<_> = pairs.iter().map(|(name, _)| normal(name)).collect();
        for map in merged {
            if let Content::Map(more) = map.content {
                pairs.extend(
                    more.into_iter()
                        .filter(|(name, _)| taken.insert(normal(name))),
                );
            }
        }
    }
    let content = Content::Map(pairs);
    Node { line, content }
}

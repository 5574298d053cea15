//! TOML, read with spans so that a number keeps its text and a key its line.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::syntax_error::SyntaxError;
use super::tree::{Content, Lines, Node, check_depth};
use crate::config::entry::Value;

pub fn read(text: &str) -> Result<Node, SyntaxError> {
    let lines = Lines::new(text);
    let table = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        SyntaxError::at(line, format!("invalid TOML: {}", error.message()))
    })?;
    let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
    node(&root, &lines, 0)
}

fn node(
    value: &Spanned<DeValue<'_>>,
    lines: &Lines<'_>,
    depth: usize,
) -> Result<Node, SyntaxError> {
    let line = lines.at(value.span().start);
    check_depth(depth, line)?;
    let child = |value| node(value, lines, depth + 1);
    let content = match value.get_ref() {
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
        _ => Content::Scalar(Value::Text(lines.text[value.span()].into())),
    };
    Ok(Node { line, content })
}

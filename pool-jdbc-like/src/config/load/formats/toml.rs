//! TOML, read with spans so that a number keeps its text and a key its line.

use toml::de::{DeTable, DeValue};

use super::Malformed;
use super::tree::{Content, Lines, Node, check_depth};
use crate::config::load::entry::Value;

pub fn read(text: &str) -> Result<Node, Malformed> {
    let lines = Lines::new(text);
    let table = DeTable::parse(text).map_err(|error| {
        let line = lines.at(error.span().map_or(0, |span| span.start));
        Malformed::at(line, format!("invalid TOML: {}", error.message()))
    })?;
    node(&DeValue::Table(table.into_inner()), 0..0, &lines, 0)
}

fn node(
    value: &DeValue<'_>,
    span: std::ops::Range<usize>,
    lines: &Lines<'_>,
    depth: usize,
) -> Result<Node, Malformed> {
    let line = lines.at(span.start);
    check_depth(depth, line)?;
    let child =
        |value: &toml::Spanned<DeValue<'_>>| node(value.get_ref(), value.span(), lines, depth + 1);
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

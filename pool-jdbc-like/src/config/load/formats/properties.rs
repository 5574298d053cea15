//! Java's `.properties`, with Spring's `#---` between documents.

use java_properties::{LineContent, PropertiesIter};

use super::{Document, MAVEN_TOKEN, Malformed, is_maven_token};
use crate::config::load::entry::{Entry, Origin, Value, normal};

const BAD_ESCAPE: &str = "a `\\u` is not followed by the four hex digits of a character; \
    write a backslash as `\\\\`";
const LOST_BACKSLASH: &str = "Java drops a backslash before a letter: write a backslash as `\\\\`";
const SPACE_AFTER_BACKSLASH: &str = "the line ends in a backslash and a space: remove the space to \
    continue on the next line, or write a space that belongs to the value as `\\u0020`";

pub fn read(text: &str, origin: &Origin) -> Result<Vec<Document>, Malformed> {
    let lines: Vec<_> = text.lines().map(without_stray_spaces).collect();
    // The parser drops a last line that asks to be continued.
    let text = lines.join("\n") + "\n\n";
    let mut documents = vec![Document::new()];
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let (line, pair) = match parsed.map(|line| (line.line_number(), line.consume_content())) {
            Ok((line, LineContent::KVPair(key, value))) => (line, Some((key, value))),
            Ok((line, LineContent::Comment(_))) => (line, None),
            Err(error) => (error.line_number().unwrap_or(1), None),
        };
        let rest = lines.get(line - 1..).unwrap_or_default();
        let first = rest.first().copied().unwrap_or_default();
        let (key, value) = match pair {
            Some((key, _)) if ends_in_escaped_space(rest) => {
                (key, Value::Unreadable(SPACE_AFTER_BACKSLASH))
            }
            Some(_) if ["spring:", "datasource:", "druid:", "pool:"].contains(&first) => {
                return Err(Malformed::at(
                    line,
                    "this is YAML, so the name must end in .yml",
                ));
            }
            Some((key, _)) if loses_backslash(first) => (key, Value::Unreadable(LOST_BACKSLASH)),
            // Without a dot, it may well be a password.
            Some((key, value))
                if is_maven_token(&value)
                    && (value.contains('.') || !normal(&key).ends_with("password")) =>
            {
                (key, Value::Unreadable(MAVEN_TOKEN))
            }
            Some((key, value)) => (key, Value::Text(value)),
            None if first.starts_with(['#', '!']) => {
                documents.extend((&first[1..] == "---").then(Document::new));
                continue;
            }
            None => {
                let key = first.split(['=', ':', ' ', '\t']).next();
                (
                    key.unwrap_or_default().into(),
                    Value::Unreadable(BAD_ESCAPE),
                )
            }
        };
        let entry = Entry::new(key.trim(), value, origin, line);
        // To Java `//url` is only another key, which is why it works as a comment.
        if entry.key.starts_with(char::is_alphanumeric) {
            let document = documents.last_mut().expect("there is a first");
            document.push(entry.with_separator_checked());
        }
    }
    Ok(documents)
}

/// Keeps one space after a backslash, which would otherwise become a continuation.
fn without_stray_spaces(line: &str) -> &str {
    // Joined files have byte order marks in the middle.
    let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let trimmed = line.trim_end();
    match line[trimmed.len()..].chars().next() {
        Some(space) if is_continued(trimmed) => &line[..trimmed.len() + space.len_utf8()],
        _ => trimmed,
    }
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

fn ends_in_escaped_space(lines: &[&str]) -> bool {
    let last = lines.iter().find(|line| !is_continued(line));
    last.is_some_and(|line| line.ends_with(char::is_whitespace))
}

/// As in `C:\data`.
fn loses_backslash(line: &str) -> bool {
    let mut escaped = line.split("\\\\").flat_map(|part| part.split('\\').skip(1));
    escaped.any(|rest| rest.starts_with(|c: char| c.is_alphanumeric() && !"fnrtu".contains(c)))
}

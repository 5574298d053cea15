//! Java's `.properties`, with Spring's `#---` between documents.

use java_properties::{LineContent, PropertiesIter};

use super::syntax_error::SyntaxError;
use crate::config::entry::{Document, Entry, Origin, Value};
use crate::config::text::{MAVEN_TOKEN, is_maven_token, relaxed};

const BAD_ESCAPE: &str = "a `\\u` is not followed by the four hex digits of a character; \
    write a backslash as `\\\\`";
const IS_YAML: &str = "this is YAML, so the name must end in .yml";
const LOST_BACKSLASH: &str = "Java drops a backslash before a letter: write a backslash as `\\\\`";
const SPACE_AFTER_BACKSLASH: &str = "the line ends in a backslash and a space: remove the space to \
    continue on the next line, or write a space that belongs to the value as `\\u0020`";

pub fn read(text: &str, origin: &Origin) -> Result<Vec<Document>, SyntaxError> {
    let lines: Vec<_> = text.lines().map(trim_line).collect();
    // Without a blank line at the end, the parser drops a last line that ends in a backslash.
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
                return Err(SyntaxError::at(line, IS_YAML));
            }
            Some((key, _)) if loses_backslash(first) => (key, Value::Unreadable(LOST_BACKSLASH)),
            // A password such as `@secret@` is kept, unless it has a dot as `@db.password@` does.
            Some((key, value))
                if is_maven_token(&value)
                    && (value.contains('.') || !relaxed(&key).ends_with("password")) =>
            {
                (key, Value::Unreadable(MAVEN_TOKEN))
            }
            Some((key, value)) => (key, Value::Text(value)),
            None if first.starts_with(['#', '!']) => {
                documents.extend((&first[1..] == "---").then(Document::new));
                continue;
            }
            None => {
                let key = first.split(['=', ':', ' ', '\t']).next().unwrap_or("");
                (key.into(), Value::Unreadable(BAD_ESCAPE))
            }
        };
        let entry = Entry::new(key.trim(), value, origin, line);
        // Java reads `//url=...` as a key that nobody uses, so people write it as a comment.
        if entry.key.starts_with(char::is_alphanumeric) {
            let document = documents.last_mut().expect("there is a first");
            document.push(entry.with_separator_checked());
        }
    }
    Ok(documents)
}

/// Trims the line, but keeps one space after a backslash, which would otherwise continue the line.
fn trim_line(line: &str) -> &str {
    // Concatenated files have byte order marks in the middle.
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

/// Whether Java would drop a backslash from the line, as it does in `C:\data`.
fn loses_backslash(line: &str) -> bool {
    let mut escaped = line.split("\\\\").flat_map(|part| part.split('\\').skip(1));
    escaped.any(|rest| rest.starts_with(|c: char| c.is_alphanumeric() && !"fnrtu".contains(c)))
}

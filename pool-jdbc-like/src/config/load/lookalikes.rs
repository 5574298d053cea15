//! Characters that come with text from a web page, a word processor or a Chinese keyboard, and
//! that nobody can tell from the plain ones.

use std::borrow::Cow;

/// What to call it in a message, if it is one.
pub fn describe(character: char) -> Option<&'static str> {
    Some(match character {
        _ if character.is_ascii() => return None,
        _ if character.is_whitespace() => "a non-breaking or wide space",
        _ if is_invisible(character) => "an invisible character",
        _ if is_dash(character) => "a typographic dash",
        '‘' | '’' | '“' | '”' | '„' => "a typographic quote",
        '０'..='９' | '：' | '＝' | '＃' => "a full-width character",
        char::REPLACEMENT_CHARACTER => "a byte that is not UTF-8",
        _ => return None,
    })
}

/// Inside a name or a path they may be meant, but not around it.
pub fn at_either_end(text: &str) -> Option<&'static str> {
    let ends = [text.chars().next(), text.chars().next_back()];
    ends.into_iter().flatten().find_map(describe)
}

/// A server would take such a space for part of a name.
pub fn between_words(sql: &str) -> Option<&'static str> {
    let unquoted = sql.split(['\'', '"', '`']).step_by(2).flat_map(str::chars);
    unquoted
        .filter(|it| it.is_whitespace() || is_invisible(*it))
        .find_map(describe)
}

/// In a key they can only mean the plain character, or nothing.
pub fn plain_key(key: &str) -> Cow<'_, str> {
    match key.is_ascii() {
        true => key.into(),
        false => key.replace(is_invisible, "").replace(is_dash, "-").into(),
    }
}

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

fn is_dash(character: char) -> bool {
    matches!(character, '\u{2010}'..='\u{2015}' | '\u{2212}')
}

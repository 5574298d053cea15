//! Finds characters that look like ASCII but are not, such as curly quotes pasted from a web page.

/// Names the character for a message, or returns `None` if it is harmless.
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

/// Checks only the ends, because such a character may be intended inside a name or a path.
pub fn at_either_end(text: &str) -> Option<&'static str> {
    let ends = [text.chars().next(), text.chars().next_back()];
    ends.into_iter().flatten().find_map(describe)
}

/// Finds a non-ASCII space outside quotes, which a server would read as part of a name.
pub fn between_words(sql: &str) -> Option<&'static str> {
    let unquoted = sql.split(['\'', '"', '`']).step_by(2).flat_map(str::chars);
    unquoted
        .filter(|it| it.is_whitespace() || is_invisible(*it))
        .find_map(describe)
}

/// Drops invisible characters and straightens dashes, because no key is meant to have them.
pub fn correct_key(key: &str) -> String {
    match key.is_ascii() {
        true => key.into(),
        false => key.replace(is_invisible, "").replace(is_dash, "-"),
    }
}

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

fn is_dash(character: char) -> bool {
    matches!(character, '\u{2010}'..='\u{2015}' | '\u{2212}')
}

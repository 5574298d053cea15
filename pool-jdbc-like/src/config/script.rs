//! Lists of SQL that Java's settings write as one text.

/// The parts between semicolons outside quotes, without the blank ones. Spring writes a list with
/// commas, so one before `SET` ends a part too.
pub fn split_statements(script: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut is_escaped) = (None, false);
    let mut at = 0;
    let ends_part = move |character: char| {
        at += character.len_utf8();
        let verb = || script[at..].trim_start().get(..4).unwrap_or_default();
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (None, '\'' | '"' | '`') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, ';') => return true,
            (None, ',') => return verb().eq_ignore_ascii_case("set "),
            _ => {}
        }
        false
    };
    let parts = script.split(ends_part).map(str::trim);
    parts.filter(|part| !part.is_empty())
}

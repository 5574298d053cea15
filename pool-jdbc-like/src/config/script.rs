//! Lists of SQL that Java's settings write with semicolons.

/// The parts between semicolons outside quotes, without the blank ones.
pub fn split_statements(script: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut is_escaped) = (None, false);
    let ends_part = move |character| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (None, '\'' | '"' | '`') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, ';') => return true,
            _ => {}
        }
        false
    };
    let parts = script.split(ends_part).map(str::trim);
    parts.filter(|part| !part.is_empty())
}

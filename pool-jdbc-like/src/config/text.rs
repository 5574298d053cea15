//! Helpers for the text of keys and values.

pub const MAVEN_TOKEN: &str = "it is a Maven placeholder, `@...@`: fill it in, or read the file that \
    the build writes";

/// Returns the relaxed name, as in Spring: `maxActive` and `MAX_ACTIVE` both become `maxactive`.
pub fn relaxed(name: &str) -> String {
    relaxed_chars(name).collect()
}

pub fn relaxed_eq(name: &str, relaxed_name: &str) -> bool {
    relaxed_chars(name).eq(relaxed_name.chars())
}

fn relaxed_chars(name: &str) -> impl Iterator<Item = char> {
    let relaxed_chars = name.chars().filter(|c| !matches!(c, '-' | '_' | '.'));
    relaxed_chars.map(|c| c.to_ascii_lowercase())
}

/// Cuts a key at its first invalid character, because the rest may be a secret value.
pub fn valid_key_part(key: &str) -> &str {
    let is_invalid = |c: char| !c.is_alphanumeric() && !"._-[]/".contains(c);
    key.split(is_invalid).next().unwrap_or_default()
}

pub fn strip_prefix_ignore_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Removes the spaces, quotes and trailing comment that `.properties` leaves in a value.
pub fn clean_value(text: &str) -> &str {
    unquoted(without_comment(text))
}

pub fn without_comment(text: &str) -> &str {
    let starts_comment = |rest: &str| rest.starts_with('#') || rest.starts_with("//");
    let mut spaces = text.match_indices(char::is_whitespace);
    let comment = spaces.find(|(at, space)| starts_comment(&text[at + space.len()..]));
    &text[..comment.map_or(text.len(), |(at, _)| at)]
}

pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text).trim()
}

/// Whether the value is like `@db.url@`, which a Maven build should have replaced.
pub fn is_maven_token(value: &str) -> bool {
    let name = value.strip_prefix('@').and_then(|it| it.strip_suffix('@'));
    name.is_some_and(|name| !name.is_empty() && is_property_name(name))
}

pub fn is_property_name(name: &str) -> bool {
    !name.contains(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))
}

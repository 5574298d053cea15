//! Refuses a UUID that would silently match nothing, on a database that has no type for UUIDs.

use super::{Error, Result, Value};
use crate::sql::{Name, Names, Placeholder, Placeholders, Role, Token};

/// The placeholders at which a UUID may be compared with a column.
pub fn compared_uuids<'p>(
    placeholders: &'p Placeholders,
    params: &[Value<'_>],
) -> impl Iterator<Item = &'p Placeholder> {
    let is_uuid = |it: &&Placeholder| matches!(params[it.index], Value::Uuid(_));
    (placeholders.list.iter().filter(is_uuid)).filter(|it| it.role != Role::Stored)
}

/// A column of one of a statement's tables, whose name is in the statement.
pub struct NamedColumn {
    name: String,
    /// The name and the aliases of its table.
    tables: Vec<String>,
    /// It holds UUIDs as 16 bytes.
    is_binary: bool,
}

impl NamedColumn {
    pub fn of(names: &Names<'_>, table: &Name<'_>, name: String, is_binary: bool) -> Option<Self> {
        let aliases = names.aliases.iter().filter(|it| it.0 == *table);
        let tables = aliases.map(|(_, alias)| alias.clone());
        names.words.contains(&name).then(|| Self {
            name,
            tables: tables.chain([Name::unquote(table.name)]).collect(),
            is_binary,
        })
    }
}

/// Fails if a UUID may be compared with a binary column. It is bound as text, so it would never
/// match.
pub fn check_uuids(
    sql: &str,
    placeholders: &Placeholders,
    params: &[Value<'_>],
    columns: &[NamedColumn],
) -> Result<()> {
    let Some(any_binary) = columns.iter().find(|it| it.is_binary) else {
        return Ok(());
    };
    for placeholder in compared_uuids(placeholders, params) {
        let partner = &sql[placeholder.partner.clone()];
        let qualifier = &sql[placeholder.qualifier.clone()];
        let is_partner = |column: &&NamedColumn| {
            let is_table = |table: &String| table.eq_ignore_ascii_case(qualifier);
            column.name.eq_ignore_ascii_case(partner)
                && (qualifier.is_empty() || column.tables.iter().any(is_table))
        };
        let is_choice = Token::Word(partner.as_bytes()).is("coalesce ifnull nullif if iif");
        let mut partners = columns.iter().filter(is_partner).peekable();
        let column = match placeholder.role {
            Role::Equated | Role::Compared | Role::Listed if partners.peek().is_some() => {
                partners.find(|it| it.is_binary)
            }
            // Any other function is assumed to convert the UUID, or the column.
            Role::Argument if !is_choice => None,
            Role::Operand | Role::Listed if follows_conversion(sql, placeholder) => None,
            Role::NullTest => None,
            // The other side is unknown, and may be an alias of a binary column.
            _ => Some(any_binary),
        };
        if let Some(NamedColumn { name, .. }) = column {
            let reason = format_args!(
                "a UUID is bound as text, and column {name:?} holds bytes: bind `uuid.as_bytes()` \
                 for that column, or `uuid.to_string()` for another"
            );
            return Err(Error::parameter(placeholder.index, reason));
        }
    }
    Ok(())
}

/// Whether the last call before the placeholder is of MySQL's `BIN_TO_UUID`.
fn follows_conversion(sql: &str, placeholder: &Placeholder) -> bool {
    let (call, _) = (sql[..placeholder.span.start].rsplit_once(')')).unwrap_or_default();
    let (before, _) = call.rsplit_once('(').unwrap_or_default();
    let function = before.trim_end().rsplit([' ', '(', '\n']).next();
    function.is_some_and(|name| name.eq_ignore_ascii_case("bin_to_uuid"))
}

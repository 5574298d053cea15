//! Parameters that a database would accept, and then answer for wrongly.

use crate::sql::{Placeholder, Placeholders, Role};
use crate::{Error, Result, Value};

/// Checks that there is a value for each placeholder, and that it may stand there.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub fn check_parameters(placeholders: &Placeholders, params: &[Value<'_>]) -> Result<()> {
    Error::check_parameter_count(placeholders.count, params.len())?;
    let is_position =
        |it: &&Placeholder| it.role == Role::SortKey && matches!(params[it.index], Value::Int(_));
    match placeholders.list.iter().find(is_position) {
        Some(it) => Err(Error::parameter(
            it.index,
            "in ORDER BY or GROUP BY a bound integer is a constant, and not a column's position: \
             write the position in the SQL",
        )),
        None => Ok(()),
    }
}

/// The placeholders at which a UUID may be compared with a column.
#[cfg(any(feature = "mysql", feature = "sqlite"))]
pub fn compared_uuids<'p>(
    placeholders: &'p Placeholders,
    params: &[Value<'_>],
) -> impl Iterator<Item = &'p Placeholder> {
    let is_uuid = |it: &&Placeholder| matches!(params[it.index], Value::Uuid(_));
    (placeholders.list.iter().filter(is_uuid)).filter(|it| it.role != Role::Stored)
}

/// A database without a type for UUIDs is sent their text, which equals no 16 bytes. `binary` has
/// the statement's columns that hold such bytes.
#[cfg(any(feature = "mysql", feature = "sqlite"))]
pub fn check_uuids(
    sql: &str,
    placeholders: &Placeholders,
    params: &[Value<'_>],
    binary: &[String],
) -> Result<()> {
    for placeholder in compared_uuids(placeholders, params) {
        let partner = &sql[placeholder.partner.clone()];
        let is_any = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(partner));
        let column = match placeholder.role {
            Role::Equated | Role::Compared | Role::Listed if !partner.is_empty() => binary
                .iter()
                .find(|name| name.eq_ignore_ascii_case(partner)),
            // Any other function is there to convert it.
            Role::Argument if !is_any("coalesce ifnull nullif if iif") => None,
            Role::NullTest => None,
            _ => binary.first(),
        };
        if let Some(column) = column {
            let reason = format_args!(
                "a UUID is bound as text, and column {column:?} holds bytes: bind `uuid.as_bytes()` \
                 for that column, or `uuid.to_string()` for another"
            );
            return Err(Error::parameter(placeholder.index, reason));
        }
    }
    Ok(())
}

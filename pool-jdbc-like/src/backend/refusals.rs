//! Parameters that a database would accept, and then answer for wrongly.

use super::{Error, Result, Value};
use crate::sql::{Placeholder, Placeholders, Role};

/// Checks that there is a value for each placeholder, and that it may stand there.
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

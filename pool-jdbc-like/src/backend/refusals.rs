//! Refuses parameters that a database would accept, but then give a wrong result for.

use super::{Error, Result, Value};
use crate::sql::{Placeholders, Role};

/// Checks that there is a value for each placeholder, and that it may stand there.
pub fn check_parameters(placeholders: &Placeholders, params: &[Value<'_>]) -> Result<()> {
    Error::check_parameter_count(placeholders.count, params.len())?;
    let reason = "in ORDER BY or GROUP BY a bound integer is a constant, and not a column's \
                  position: write the position in the SQL";
    let mut sort_keys = (placeholders.list.iter()).filter(|it| it.role == Role::SortKey);
    let position = sort_keys.find(|it| matches!(params[it.index], Value::Int(_)));
    position.map_or(Ok(()), |it| Err(Error::parameter(it.index, reason)))
}

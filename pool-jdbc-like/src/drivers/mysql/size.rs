//! Estimating a message's length, since mysql_async does not say how far its buffers have grown.

use mysql_async::{Params, Row, Value};

pub fn of_params(params: &Params) -> usize {
    match params {
        Params::Empty => 0,
        Params::Named(values) => of_values(values.values()),
        Params::Positional(values) => of_values(values),
    }
}

#[inline]
pub fn of_row(row: &Row) -> usize {
    of_values((0..row.len()).filter_map(|at| row.as_ref(at)))
}

#[inline]
pub fn of_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> usize {
    let size = |value: &Value| match value {
        Value::Bytes(bytes) => bytes.len(),
        _ => size_of::<u64>(),
    };
    values.into_iter().map(size).sum()
}

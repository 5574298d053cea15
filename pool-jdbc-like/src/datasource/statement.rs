//! A statement that has been checked.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::backend::{Column, Columns};

/// A statement that the database has accepted. Pass `&statement` wherever SQL is wanted, on any
/// connection: one that does not have it prepares it.
#[derive(Clone)]
pub struct Statement {
    pub(super) sql: Arc<str>,
    pub(super) columns: Arc<Columns>,
}

impl Statement {
    /// The columns of its result, as of when it was prepared.
    pub fn columns(&self) -> &[Column] {
        &self.columns.list
    }
}

impl Deref for Statement {
    type Target = str;

    fn deref(&self) -> &str {
        &self.sql
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement")
            .field("columns", &self.columns())
            .finish_non_exhaustive()
    }
}

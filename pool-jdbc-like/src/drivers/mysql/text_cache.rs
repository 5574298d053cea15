//! The texts that a factory's borrowers prepare, each classified once.

use std::sync::Arc;

use super::rewrite::ParseContext;
use super::tracked::TrackedConn;
use crate::backend::lru::Cache;
use crate::session::StatementNames;
use crate::sql::mysql::{Classified, classify};

/// The rewritten text, what running it may do, and the names in it.
type Entry = (Arc<str>, Classified, StatementNames);

/// This saves lexing a text each time that it runs.
pub struct TextCache {
    entries: Cache<Entry>,
    /// The entries hold only for this context, and are dropped when it changes.
    context: ParseContext,
}

impl TextCache {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: Cache::new(capacity),
            context: ParseContext::default(),
        }
    }

    pub fn get(&mut self, sql: &str, tracked: &mut TrackedConn) -> &mut Entry {
        // The caller is about to prepare the text, which may close a data source's statement.
        tracked.generation += 1;
        if std::mem::replace(&mut self.context, tracked.context) != self.context {
            self.entries.remove_all();
        }
        if !self.entries.touch(sql) {
            let text = self.context.rewrite_keeping_names(sql).into();
            let (found, names) = (classify(sql, self.context.syntax()), tracked.names_in(sql));
            self.entries.insert(sql.into(), (text, found, names));
        }
        self.entries.latest()
    }
}

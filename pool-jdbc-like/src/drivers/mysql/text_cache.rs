//! The texts that a factory's borrowers prepare, each classified once.

use std::sync::Arc;

use super::rewrite::Reading;
use super::tracked::Link;
use crate::backend::lru::Cache;
use crate::session::StatementNames;
use crate::sql::Database;
use crate::sql::mysql::{Classified, classify};

/// The text that the driver gets, and what running it may do.
type Entry = (Arc<str>, Classified, StatementNames);

/// It is kept beside the driver's cache of the same statements.
pub struct Texts {
    entries: Cache<Entry>,
    /// What the entries were made for.
    reading: Reading,
}

impl Texts {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: Cache::new(capacity),
            reading: Reading::default(),
        }
    }

    pub fn get(&mut self, sql: &str, link: &mut Link) -> &mut Entry {
        link.epoch += 1;
        if std::mem::replace(&mut self.reading, link.reading) != self.reading {
            self.entries.remove_all();
        }
        if !self.entries.touch(sql) {
            let entry = (
                self.reading.text_with_names(sql).into(),
                classify(sql, self.reading.syntax()),
                StatementNames::new(sql.as_bytes(), Database::Mysql),
            );
            self.entries.insert(sql.into(), entry);
        }
        self.entries.latest()
    }
}

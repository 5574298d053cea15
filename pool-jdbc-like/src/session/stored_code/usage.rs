//! Which stored code one connection's statements may have run.

use std::sync::Arc;

use super::cache::{CatalogCache, Lookup, Lookups};
use crate::sql::{Database, Footprint, Mentions, ResetCause};

/// The names in a statement, and what the catalog last said about them.
#[derive(Clone, Default)]
pub struct StatementNames {
    mentions: Mentions,
    lookup: Option<Lookup>,
}

impl StatementNames {
    pub fn new(sql: &[u8], database: Database) -> Self {
        Self {
            mentions: Mentions::of(sql, database),
            lookup: None,
        }
    }
}

#[derive(Default)]
pub struct CodeUsage {
    /// `None` where sessions are never reset, or stored code cannot change them.
    pub catalog: Option<Arc<CatalogCache>>,
    lookups: Lookups,
    /// A statement that defines something has started, and may not be committed yet.
    is_defining: bool,
}

impl CodeUsage {
    /// What a statement that is about to run may leave through stored code.
    #[inline]
    pub fn look_up(&mut self, statement: &mut StatementNames) -> Footprint {
        let Some(catalog) = &self.catalog else {
            return Footprint::default();
        };
        let mentions = &statement.mentions;
        let known = (statement.lookup).filter(|it| it.revision == catalog.revision());
        let lookup = known.unwrap_or_else(|| catalog.look_up(mentions));
        statement.lookup = Some(lookup);
        self.lookups.revision.get_or_insert(lookup.revision);
        self.lookups.request = self.lookups.request.max(lookup.request);
        self.lookups.has_names |= mentions.defines || !mentions.names.is_empty();
        self.is_defining |= mentions.defines;
        let dirt = lookup.footprint.dirt;
        Footprint {
            dirt: dirt.with(ResetCause::StoredCode, !dirt.is_empty()),
            ..lookup.footprint
        }
    }

    /// The server has answered every statement, and what they defined is committed or undone.
    #[inline]
    pub fn note_idle(&mut self) {
        if std::mem::take(&mut self.is_defining)
            && let Some(catalog) = &self.catalog
        {
            catalog.note_definition();
        }
    }

    pub fn take_lookups(&mut self) -> Lookups {
        std::mem::take(&mut self.lookups)
    }
}

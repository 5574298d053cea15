//! What one connection's statements have reached.

use std::sync::Arc;

use super::{Footprint, StoredCode};
use crate::ResetCause;
use crate::sql::{Dialect, Mentions};

/// A text's mentions, and what the catalog last said about them.
#[derive(Clone, Default)]
pub struct Statement {
    mentions: Mentions,
    verdict: Option<Verdict>,
}

impl Statement {
    pub fn new(sql: &[u8], dialect: Dialect) -> Self {
        Self {
            mentions: Mentions::of(sql, dialect),
            verdict: None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Verdict {
    pub footprint: Footprint,
    /// The catalog's edition.
    pub edition: u64,
    /// The request to read the catalog that the newest of its names has made.
    pub request: u64,
}

/// How far the verdicts on some statements can be relied on.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// The oldest edition that judged one, or `None` if there were no statements.
    pub(super) edition: Option<u64>,
    pub(super) request: u64,
    pub(super) has_names: bool,
}

impl Reach {
    /// Adds a new loan's statements. Earlier loans have been reviewed, but a later edition may still
    /// find fault with them.
    pub fn and_then(self, loan: Self) -> Self {
        Self {
            edition: self.edition.or(loan.edition),
            ..loan
        }
    }

    /// Once this edition is known to find no dirt. Says whether an older one had judged.
    pub fn renew(&mut self, edition: u64) -> bool {
        (self.edition.as_mut()).is_some_and(|it| std::mem::replace(it, edition) != edition)
    }
}

#[derive(Default)]
pub struct Exposure {
    /// `None` where sessions are never reset.
    pub code: Option<Arc<StoredCode>>,
    reach: Reach,
    /// A statement that defines something has started, and may not be committed yet.
    is_defining: bool,
}

impl Exposure {
    /// What a statement that is about to run may leave through stored code.
    #[inline]
    pub fn note(&mut self, statement: &mut Statement) -> Footprint {
        let Some(code) = &self.code else {
            return Footprint::default();
        };
        let mentions = &statement.mentions;
        let known = statement.verdict.filter(|it| it.edition == code.edition());
        let verdict = *statement
            .verdict
            .insert(known.unwrap_or_else(|| code.judge(mentions)));
        self.reach.edition.get_or_insert(verdict.edition);
        self.reach.request = self.reach.request.max(verdict.request);
        self.reach.has_names |= mentions.defines || !mentions.names.is_empty();
        self.is_defining |= mentions.defines;
        let dirt = verdict.footprint.dirt;
        Footprint {
            dirt: dirt.with(ResetCause::StoredCode, !dirt.is_empty()),
            ..verdict.footprint
        }
    }

    /// The server has answered every statement, and what they defined is committed or undone.
    #[inline]
    pub fn note_idle(&mut self) {
        if std::mem::take(&mut self.is_defining)
            && let Some(code) = &self.code
        {
            code.note_definition();
        }
    }

    pub fn take_reach(&mut self) -> Reach {
        std::mem::take(&mut self.reach)
    }
}

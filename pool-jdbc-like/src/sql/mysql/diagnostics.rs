//! What the server remembers of the last statements: a key, row counts and warnings.
//!
//! Clearing them takes a round trip, so it is left until a borrower asks for one. It must then spare
//! what that borrower's own statements have left.

use std::ops::BitOrAssign;

use smallvec::SmallVec;

use crate::sql::Token::{self, Symbol};

/// Only a statement with a table clears MariaDB's warnings.
const CLEAR: &str = "DO (SELECT 1 FROM (SELECT 1) AS one)";

const MAX_IDS: usize = 16;

/// What a statement may ask for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Items {
    pub last_id: bool,
    found_rows: bool,
    row_count: bool,
    warnings: bool,
}

impl Items {
    pub const ALL: Self = Self {
        last_id: true,
        ..Self::OUTCOME
    };
    pub const OUTCOME: Self = Self {
        last_id: false,
        found_rows: true,
        row_count: true,
        warnings: true,
    };

    pub fn of(tokens: &[Token<'_>]) -> Self {
        let has = |words| tokens.iter().any(|token| token.is(words));
        let calls = |name| {
            let mut pairs = tokens.windows(2);
            pairs.any(|pair| pair[0].is(name) && pair[1] == Symbol(b'('))
        };
        let has_variables = tokens.windows(2).any(|pair| pair == [Symbol(b'@'); 2]);
        let shows = |words| tokens[0].is("show") && has(words);
        Self {
            last_id: has("last_insert_id")
                || has_variables && has("identity")
                || shows("variables"),
            found_rows: calls("found_rows"),
            row_count: calls("row_count") || tokens[0].is("get"),
            warnings: has_variables && has("warning_count error_count")
                || shows("warnings errors")
                || tokens[0].is("get"),
        }
    }

    pub fn is_about_last_statement(self) -> bool {
        self.found_rows || self.row_count || self.warnings
    }
}

impl BitOrAssign for Items {
    fn bitor_assign(&mut self, other: Self) {
        self.last_id |= other.last_id;
        self.found_rows |= other.found_rows;
        self.row_count |= other.row_count;
        self.warnings |= other.warnings;
    }
}

#[derive(Default)]
pub struct Diagnostics {
    /// What earlier loans have left that is still there.
    old: Items,
    /// The keys that this loan's statements have generated or supplied. A reply does not say which.
    own_ids: SmallVec<[u64; MAX_IDS]>,
    /// There may be more of those.
    has_unreported_ids: bool,
    /// A statement that failed may have generated one too, but its borrower cannot rely on that.
    has_failed_insert: bool,
    /// Since they were last cleared.
    has_warnings: HasWarnings,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HasWarnings {
    #[default]
    No,
    /// A reply did not tell of every statement.
    Maybe,
    Yes,
}

impl Diagnostics {
    pub fn begin_loan(&mut self) {
        let has_ids = !self.own_ids.is_empty() || self.has_unreported_ids || self.has_failed_insert;
        self.own_ids.clear();
        (self.has_unreported_ids, self.has_failed_insert) = (false, false);
        self.old = Items {
            last_id: self.old.last_id || has_ids,
            warnings: self.has_warnings != HasWarnings::No,
            ..Items::ALL
        };
    }

    /// Whether the last statement was an earlier borrower's.
    pub fn is_last_statement_old(&self) -> bool {
        self.old.row_count
    }

    /// `key` is what the reply reports, or `None` if it may not tell of every key.
    pub fn note_statement(
        &mut self,
        last_id: Option<u64>,
        has_rows: bool,
        has_warnings: HasWarnings,
    ) {
        match last_id {
            Some(0) => {}
            Some(last_id) if !self.is_full() => self.own_ids.push(last_id),
            _ => self.has_unreported_ids = true,
        }
        self.old.row_count = false;
        self.old.found_rows &= !has_rows;
        self.note_warnings(has_warnings);
    }

    pub fn note_failed_insert(&mut self) {
        self.has_failed_insert = true;
    }

    /// Whether an old key could no longer be told from the borrower's after one more insert.
    pub fn is_full(&self) -> bool {
        self.own_ids.len() == MAX_IDS
    }

    /// Whether the key that is there may be an old one, or one that no reply has told of.
    pub fn is_last_id_ambiguous(&self) -> bool {
        self.old.last_id && self.has_unreported_ids
    }

    /// New warnings replace the old.
    pub fn note_warnings(&mut self, has_warnings: HasWarnings) {
        self.old.warnings &= has_warnings == HasWarnings::No;
        self.has_warnings = self.has_warnings.max(has_warnings);
    }

    /// After a script it cannot be told whose the warnings are, so old ones have to go before it.
    pub fn before_script(&self) -> Items {
        Items {
            warnings: self.old.warnings && self.has_warnings == HasWarnings::Yes,
            ..Items::default()
        }
    }

    /// The statement to run before one that asks these, if any.
    pub fn clear_for(&mut self, reads: Items) -> Option<String> {
        let old = self.old;
        let wants_old = reads.found_rows && old.found_rows
            || reads.row_count && old.row_count
            || reads.warnings && old.warnings;
        let wants_own = !old.row_count
            && (reads.row_count
                || reads.found_rows && !old.found_rows
                || reads.warnings && !old.warnings);
        let clears_id = reads.last_id && old.last_id && !self.has_unreported_ids;
        if wants_own || !wants_old && !clears_id {
            return None;
        }
        let own: String = self
            .own_ids
            .iter()
            .map(|last_id| format!(", {last_id}"))
            .collect();
        let last_id = format!("IF(LAST_INSERT_ID() IN (0{own}), LAST_INSERT_ID(), 0)");
        self.old.last_id &= !clears_id;
        if wants_old {
            (self.old.found_rows, self.old.warnings) = (false, false);
            self.has_warnings = HasWarnings::No;
        }
        Some(match (wants_old, clears_id) {
            (true, true) => format!("{CLEAR}, LAST_INSERT_ID({last_id})"),
            (true, false) => CLEAR.into(),
            (false, _) => format!("DO LAST_INSERT_ID({last_id})"),
        })
    }
}

//! What the server remembers of the last statements: the last id, row counts and warnings.
//!
//! Clearing them takes a round trip, so it is put off until a borrower reads one. It must then
//! spare what that borrower's own statements have left. "Old" means left by an earlier loan.

use enumflags2::{BitFlags, bitflags, make_bitflags};
use smallvec::SmallVec;

use self::Item::{FoundRows, LastId, RowCount, Warnings};
use crate::sql::Token::{self, Symbol};

/// Only a statement with a table clears MariaDB's warnings.
const CLEAR: &str = "DO (SELECT 1 FROM (SELECT 1) AS one)";

const MAX_IDS: usize = 16;

/// Something that the server remembers and a later statement can read.
#[bitflags]
#[repr(u8)]
#[derive(Clone, Copy)]
pub enum Item {
    LastId,
    FoundRows,
    RowCount,
    Warnings,
}

pub type Items = BitFlags<Item>;

/// The items that describe the last statement. Any statement may change them, even the pool's.
pub const OUTCOME: Items = make_bitflags!(Item::{FoundRows | RowCount | Warnings});

impl Item {
    #[inline]
    pub fn when(self, condition: bool) -> Items {
        if condition { self.into() } else { Items::EMPTY }
    }
}

pub fn items_read_by(tokens: &[Token<'_>]) -> Items {
    let has = |words| tokens.iter().any(|token| token.is(words));
    let calls = |name| (tokens.windows(2)).any(|it| it[0].is(name) && it[1] == Symbol(b'('));
    let has_variables = tokens.windows(2).any(|pair| pair == [Symbol(b'@'); 2]);
    let reads = |variables| has_variables && has(variables);
    let shows = |words| tokens[0].is("show") && has(words);
    let is_get = tokens[0].is("get");
    LastId.when(has("last_insert_id") || reads("identity") || shows("variables"))
        | FoundRows.when(calls("found_rows"))
        | RowCount.when(calls("row_count") || is_get)
        | Warnings.when(reads("warning_count error_count") || shows("warnings errors") || is_get)
}

#[derive(Default)]
pub struct Diagnostics {
    /// The items that still hold an earlier loan's values.
    old: Items,
    /// The ids in this loan's replies. Only a generated one becomes the last id, but a reply does
    /// not say whether it was generated or supplied.
    own_ids: SmallVec<[u64; MAX_IDS]>,
    /// This loan may have generated ids that are not in `own_ids`.
    has_unreported_ids: bool,
    /// A failed insert may have set the last id, which the next borrower must not see.
    pub has_failed_insert: bool,
    /// Whether any statement has left warnings since they were last cleared.
    has_warnings: HasWarnings,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HasWarnings {
    #[default]
    No,
    /// A reply did not cover every statement that ran.
    Maybe,
    Yes,
}

impl Diagnostics {
    pub fn begin_loan(&mut self) {
        let has_ids = !self.own_ids.is_empty() || self.has_unreported_ids || self.has_failed_insert;
        self.own_ids.clear();
        (self.has_unreported_ids, self.has_failed_insert) = (false, false);
        let warnings = Warnings.when(self.has_warnings != HasWarnings::No);
        self.old = (self.old & LastId) | LastId.when(has_ids) | warnings | FoundRows | RowCount;
    }

    /// Whether the last statement was an earlier borrower's.
    pub fn is_last_statement_old(&self) -> bool {
        self.old.contains(RowCount)
    }

    /// `id` is what the reply reports, or `None` if the statement may have generated others.
    pub fn note_statement(&mut self, id: Option<u64>, has_rows: bool, warnings: HasWarnings) {
        match id {
            Some(0) => {}
            Some(id) if !self.is_full() => self.own_ids.push(id),
            _ => self.has_unreported_ids = true,
        }
        self.old.remove(FoundRows.when(has_rows) | RowCount);
        self.note_warnings(warnings);
    }

    /// Whether one more insert would make an old id impossible to tell from the borrower's.
    pub fn is_full(&self) -> bool {
        self.own_ids.len() == MAX_IDS
    }

    /// Whether the last id may equally be an old one or an unreported one of this loan.
    pub fn is_last_id_ambiguous(&self) -> bool {
        self.old.contains(LastId) && self.has_unreported_ids
    }

    /// New warnings replace the old.
    pub fn note_warnings(&mut self, warnings: HasWarnings) {
        self.old.remove(Warnings.when(warnings != HasWarnings::No));
        self.has_warnings = self.has_warnings.max(warnings);
    }

    /// The items to clear before a script. Afterwards, old warnings could not be told from its own.
    pub fn before_script(&self) -> Items {
        self.old & Warnings.when(self.has_warnings == HasWarnings::Yes)
    }

    /// The SQL, if any, that has to run before a statement that reads these items.
    pub fn clear_for(&mut self, reads: Items) -> Option<String> {
        let (old, own) = (reads & self.old, reads & !self.old);
        let wants_old = old.intersects(OUTCOME);
        let wants_own = own.intersects(OUTCOME) && !self.is_last_statement_old();
        let clears_id = old.contains(LastId) && !self.has_unreported_ids;
        if wants_own || !wants_old && !clears_id {
            return None;
        }
        let ids: String = self.own_ids.iter().map(|id| format!(", {id}")).collect();
        let last_id = format!("IF(LAST_INSERT_ID() IN (0{ids}), LAST_INSERT_ID(), 0)");
        self.old.remove(LastId.when(clears_id));
        if wants_old {
            self.old.remove(FoundRows | Warnings);
            self.has_warnings = HasWarnings::No;
        }
        Some(match (wants_old, clears_id) {
            (true, true) => format!("{CLEAR}, LAST_INSERT_ID({last_id})"),
            (true, false) => CLEAR.into(),
            (false, _) => format!("DO LAST_INSERT_ID({last_id})"),
        })
    }
}

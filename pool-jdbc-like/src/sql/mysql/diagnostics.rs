//! What the server remembers of the last statements: a key, row counts and warnings.
//!
//! Clearing them takes a round trip, so it is left until a borrower asks for one. It must then spare
//! what that borrower's own statements have left.

use std::ops::BitOrAssign;

use smallvec::SmallVec;

use crate::sql::Token::{self, Symbol};

/// Only a statement with a table clears MariaDB's warnings.
const CLEAR: &str = "DO (SELECT 1 FROM (SELECT 1) AS one)";

const MAX_KEYS: usize = 16;

/// What a statement may ask for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Asks {
    pub key: bool,
    found_rows: bool,
    row_count: bool,
    warnings: bool,
}

impl Asks {
    pub const ALL: Self = Self {
        key: true,
        ..Self::OUTCOME
    };
    pub const OUTCOME: Self = Self {
        key: false,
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
            key: has("last_insert_id") || has_variables && has("identity") || shows("variables"),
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

impl BitOrAssign for Asks {
    fn bitor_assign(&mut self, other: Self) {
        self.key |= other.key;
        self.found_rows |= other.found_rows;
        self.row_count |= other.row_count;
        self.warnings |= other.warnings;
    }
}

#[derive(Default)]
pub struct Traces {
    /// What earlier loans have left that is still there.
    old: Asks,
    /// The keys that this loan's statements have generated or supplied. A reply does not say which.
    own_keys: SmallVec<[u64; MAX_KEYS]>,
    /// There may be more of those.
    has_other_keys: bool,
    /// A statement that failed may have generated one too, but its borrower cannot rely on that.
    has_failed_insert: bool,
    /// Since they were last cleared.
    warned: Warned,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Warned {
    #[default]
    No,
    /// A reply did not tell of every statement.
    Maybe,
    Yes,
}

impl Traces {
    pub fn begin_loan(&mut self) {
        let has_keys = !self.own_keys.is_empty() || self.has_other_keys || self.has_failed_insert;
        self.own_keys.clear();
        (self.has_other_keys, self.has_failed_insert) = (false, false);
        self.old = Asks {
            key: self.old.key || has_keys,
            warnings: self.warned != Warned::No,
            ..Asks::ALL
        };
    }

    /// Whether the last statement was an earlier borrower's.
    pub fn is_last_statement_old(&self) -> bool {
        self.old.row_count
    }

    /// `key` is what the reply reports, or `None` if it may not tell of every key.
    pub fn note_statement(&mut self, key: Option<u64>, has_rows: bool, warned: Warned) {
        match key {
            Some(0) => {}
            Some(key) if !self.is_full() => self.own_keys.push(key),
            _ => self.has_other_keys = true,
        }
        self.old.row_count = false;
        self.old.found_rows &= !has_rows;
        self.note_warnings(warned);
    }

    pub fn note_failed_insert(&mut self) {
        self.has_failed_insert = true;
    }

    /// Whether an old key could no longer be told from the borrower's after one more insert.
    pub fn is_full(&self) -> bool {
        self.own_keys.len() == MAX_KEYS
    }

    /// Whether the key that is there may be an old one, or one that no reply has told of.
    pub fn is_key_ambiguous(&self) -> bool {
        self.old.key && self.has_other_keys
    }

    /// New warnings replace the old.
    pub fn note_warnings(&mut self, warned: Warned) {
        self.old.warnings &= warned == Warned::No;
        self.warned = self.warned.max(warned);
    }

    /// After a script it cannot be told whose the warnings are, so old ones have to go before it.
    pub fn before_script(&self) -> Asks {
        Asks {
            warnings: self.old.warnings && self.warned == Warned::Yes,
            ..Asks::default()
        }
    }

    /// The statement to run before one that asks these, if any.
    pub fn clear_for(&mut self, asks: Asks) -> Option<String> {
        let old = self.old;
        let wants_old = asks.found_rows && old.found_rows
            || asks.row_count && old.row_count
            || asks.warnings && old.warnings;
        let wants_own = !old.row_count
            && (asks.row_count
                || asks.found_rows && !old.found_rows
                || asks.warnings && !old.warnings);
        let clears_key = asks.key && old.key && !self.has_other_keys;
        if wants_own || !wants_old && !clears_key {
            return None;
        }
        let own: String = self.own_keys.iter().map(|key| format!(", {key}")).collect();
        let key = format!("IF(LAST_INSERT_ID() IN (0{own}), LAST_INSERT_ID(), 0)");
        self.old.key &= !clears_key;
        if wants_old {
            (self.old.found_rows, self.old.warnings) = (false, false);
            self.warned = Warned::No;
        }
        Some(match (wants_old, clears_key) {
            (true, true) => format!("{CLEAR}, LAST_INSERT_ID({key})"),
            (true, false) => CLEAR.into(),
            (false, _) => format!("DO LAST_INSERT_ID({key})"),
        })
    }
}

//! What the server remembers of the last statements: a key, row counts and warnings.
//!
//! Clearing them takes a round trip, so it is left until a borrower asks for one. It must then spare
//! what that borrower's own statements have left.

use std::ops::{BitOrAssign, RangeInclusive};

use crate::sql::Token::{self, Symbol};

/// Only a statement with a table clears MariaDB's warnings.
const CLEAR: &str = "DO (SELECT 1 FROM (SELECT 1) AS one)";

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
    /// The range of the keys that this loan's statements have generated or supplied.
    own_keys: Option<RangeInclusive<u64>>,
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
        self.old = Asks {
            key: self.old.key | self.own_keys.take().is_some(),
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
        if key != Some(0) {
            let (low, high) = key.map_or((1, u64::MAX), |key| (key, key));
            let known = self.own_keys.take().unwrap_or(low..=high);
            self.own_keys = Some(low.min(*known.start())..=high.max(*known.end()));
        }
        self.old.row_count = false;
        self.old.found_rows &= !has_rows;
        self.note_warnings(warned);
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
        let clears_key = asks.key && old.key;
        if wants_own || !wants_old && !clears_key {
            return None;
        }
        let key = match &self.own_keys {
            Some(keys) => {
                let (low, high) = (keys.start(), keys.end());
                format!("IF(LAST_INSERT_ID() BETWEEN {low} AND {high}, LAST_INSERT_ID(), 0)")
            }
            None => "0".into(),
        };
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

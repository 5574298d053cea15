//! The names through which a text may reach stored code.
//!
//! It goes by words alone, so a column that is named like a view counts as that view. That can
//! only cost a reset that was not needed.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

use super::Token::{self, Symbol, Word};
use super::{Database, statements};

/// Every text mentions this name. It stands for code that needs no name to run, such as a cast's.
pub const ANYTHING: &str = "";

/// A statement that may fire an event trigger mentions this name, which no text can spell.
pub const DDL: &str = "\0ddl";
const DDL_VERBS: &str = "create alter drop comment grant revoke refresh reindex import security";

/// PostgreSQL cuts a name to this many bytes.
const MAX_NAME: usize = 63;

/// The verbs that are not followed by the name of anything stored.
const WITHOUT_OBJECT: &str =
    "select with begin start commit end rollback savepoint release set show";

/// What is done with a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    Read,
    Write,
    Call,
}

/// A digest of a name in any case, with a usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u64);

impl Key {
    pub fn new(name: &[u8], usage: Usage) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        let name = &name[..name.len().min(MAX_NAME)];
        // A quote inside a name is doubled in SQL, and single in the catalog.
        let is_kept = |letter: &char| !matches!(letter, '"' | '`');
        let mut add = |letter: char| hasher.write_u32(letter.into());
        for chunk in name.utf8_chunks() {
            for letter in chunk.valid().chars().filter(is_kept) {
                match letter.is_ascii() {
                    true => add(letter.to_ascii_lowercase()),
                    false => letter.to_lowercase().for_each(&mut add),
                }
            }
        }
        Self(hasher.finish()).with(usage)
    }

    fn with(self, usage: Usage) -> Self {
        Self(self.0 & !0b11 | usage as u64)
    }
}

#[derive(Clone, Default)]
pub struct Mentions {
    /// Every word, with each usage that it may have.
    pub keys: Vec<Key>,
    /// The words that stand where a table, a function or a type would.
    pub names: Vec<Key>,
    /// On MySQL, the words before a dot. Some may be databases.
    pub qualifiers: Vec<String>,
    /// It may add or change stored code.
    pub defines: bool,
}

impl Mentions {
    pub fn of(sql: &[u8], database: Database) -> Self {
        let mut mentions = Self::default();
        statements(sql, database, |tokens| mentions.add(tokens, database));
        for keys in [&mut mentions.keys, &mut mentions.names] {
            keys.sort_unstable();
            keys.dedup();
            keys.shrink_to_fit();
        }
        mentions.qualifiers.sort_unstable();
        mentions.qualifiers.dedup();
        mentions
    }

    /// Marks every name as written to, since a write to a view reaches the tables behind it.
    pub fn written(mut self) -> Self {
        self.add_writes(0);
        self
    }

    fn add(&mut self, tokens: &[Token<'_>], database: Database) {
        let (start, mut writes) = (self.keys.len(), false);
        self.keys.reserve(tokens.len().min(64));
        self.keys.push(Key::new(ANYTHING.as_bytes(), Usage::Read));
        for (at, &token) in tokens.iter().enumerate() {
            let Word(word) = token else { continue };
            if word.iter().all(u8::is_ascii_digit) {
                continue;
            }
            let before = at.checked_sub(1).map_or(Symbol(b';'), |at| tokens[at]);
            let after = tokens.get(at + 1).copied().unwrap_or(Symbol(b';'));
            writes |= is_write(before, token, after);

            if (at == 0 || before.is("begin then else loop")) && token.is(DDL_VERBS) {
                self.keys.push(Key::new(DDL.as_bytes(), Usage::Read));
            }
            let key = Key::new(word, Usage::Read);
            self.keys.push(key);
            let is_call = after == Symbol(b'(') || before.is("call");
            // To PostgreSQL, `row.f` may mean `f(row)`.
            if is_call || before == Symbol(b'.') && database == Database::Postgres {
                self.keys.push(key.with(Usage::Call));
            }
            let is_qualifier = after == Symbol(b'.') && database == Database::Mysql;
            if is_qualifier {
                self.qualifiers.push(String::from_utf8_lossy(word).into());
            }
            let keyword = match tokens[..at] {
                [.., keyword, _, Symbol(b'.')] => keyword,
                _ => before,
            };
            let is_object =
                keyword == Symbol(b':') || keyword.is("from join into update using table");
            // A table may follow the verb, as in `TRUNCATE t` and `INSERT IGNORE t`.
            let follows_verb = (1..3).contains(&at) && !tokens[0].is(WITHOUT_OBJECT);
            if is_call || is_qualifier || is_object || follows_verb {
                self.names.push(key);
            }
        }
        if writes {
            self.add_writes(start);
        }
        let is_block = tokens[0].is("do") && database == Database::Postgres;
        let is_temporary = || tokens.iter().take(4).any(|it| it.is("temp temporary"));
        self.defines |= is_block || tokens[0].is("create alter rename") && !is_temporary();
    }

    fn add_writes(&mut self, start: usize) {
        for at in start..self.keys.len() {
            self.keys.push(self.keys[at].with(Usage::Write));
        }
    }
}

/// Whether this word makes its statement change a table.
pub fn is_write(before: Token<'_>, word: Token<'_>, after: Token<'_>) -> bool {
    // MySQL has functions named `insert`, `replace` and `truncate`, and may update `(a JOIN b)`.
    word.is("insert update delete merge replace truncate copy load alter")
        && (after != Symbol(b'(') || word.is("update"))
        && !before.is("for key")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(sql: &str, name: &str, usage: Usage) -> bool {
        let mentions = Mentions::of(sql.as_bytes(), Database::Postgres);
        mentions.keys.contains(&Key::new(name.as_bytes(), usage))
    }

    #[test]
    fn a_name_is_found_in_any_spelling() {
        let long = "é".repeat(40);
        for (sql, name, usage) in [
            (
                "SELECT App.Set_Tenant /**/ ('a')",
                "set_tenant",
                Usage::Call,
            ),
            ("SELECT t.stamp FROM t", "stamp", Usage::Call),
            ("TABLE \"a\"\"b\"", "a\"b", Usage::Read),
            (
                "WITH d AS (DELETE FROM ÄRGER) SELECT 1",
                "ärger",
                Usage::Write,
            ),
            (&format!("TABLE {long}"), &long[..62], Usage::Read),
        ] {
            assert!(has(sql, name, usage), "{sql}");
        }
    }

    #[test]
    fn a_read_writes_and_calls_nothing() {
        let sql = "SELECT replace(f, 'update t', '') FROM t FOR NO KEY UPDATE";
        assert!(!has(sql, "t", Usage::Write) && !has(sql, "f", Usage::Call));
    }
}

//! What a MySQL statement may leave in its session.

use super::diagnostics::{Item, Items, items_read_by};
use crate::sql::ResetCause::{self, *};
use crate::sql::Token::{self, Symbol, Word};
use crate::sql::{Control, Database, Dirt, Lexeme, Script, Syntax, statements};

/// These statements leave nothing behind, unless something inside them does.
const LEAVES_NOTHING: &str = "select insert update delete replace with values table commit rollback \
    savepoint release show explain describe desc truncate create alter drop rename grant revoke \
    analyze optimize check checksum repair kill";

/// These cannot end a transaction unless they fail, and nor can a function or a trigger in them.
const KEEPS_TRANSACTION: &str = "select insert update delete replace with values table do show explain \
    describe desc savepoint release rollback use";

/// These may commit the transaction around them, and never roll it back.
const COMMITS_IMPLICITLY: &str = "create alter drop rename truncate grant revoke analyze optimize check \
    repair flush";

/// These leave `FOUND_ROWS()` alone, unless they have a query inside.
const KEEPS_FOUND_ROWS: &str =
    "insert replace update delete begin start commit rollback savepoint release set use do";

/// How some SQL may end the transaction that it runs in.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct MayEnd {
    pub by_commit: bool,
    pub by_rollback: bool,
}

impl MayEnd {
    pub const EITHER_WAY: Self = Self {
        by_commit: true,
        by_rollback: true,
    };
}

/// What a statement or a script may do, going by its text.
#[derive(Clone, Copy, Default)]
pub struct Classified {
    pub dirt: Dirt,
    /// It may open a transaction. The server says whether it did, except after an error.
    pub may_begin: bool,
    /// It ends with a `SET TRANSACTION`, which waits for the next transaction, whoever starts it.
    pub sets_next_transaction: bool,
    pub may_end: MayEnd,
    pub is_rollback: bool,
    pub may_change_zone: bool,
    /// It may change how the server reads later statements, as `USE` and `SET sql_mode` do.
    pub may_change_context: bool,
    pub has_returning: bool,
    /// This is false for the pool's own statements.
    pub is_from_borrower: bool,
    pub reads: Items,
    pub inserts: bool,
    /// It may set `FOUND_ROWS()`.
    pub finds_rows: bool,
    /// Its reply may not report every id that it generates.
    pub hides_ids: bool,
    /// It is a script, and only its last statement's reply reports warnings.
    pub hides_warnings: bool,
}

impl Classified {
    /// Describes several runs of the statement that have one reply between them.
    pub fn repeated(mut self) -> Self {
        self.hides_ids |= self.inserts;
        self
    }
}

pub fn classify(sql: &str, syntax: Syntax) -> Classified {
    let mut found = Classified::default();
    let mut is_first = true;
    Script::visit(sql, syntax, |statement| {
        found.hides_warnings |= !std::mem::take(&mut is_first);
        let (by_commit, by_rollback) = may_end(statement);
        found.may_end.by_commit |= by_commit;
        found.may_end.by_rollback |= by_rollback;
        // Only the last statement's reply would say that a rollback had left changes.
        found.may_end.by_commit |= found.is_rollback && found.may_end.by_rollback;
        found.is_rollback = statement[0].is("rollback");
    });
    statements(sql.as_bytes(), Database::Mysql, |tokens| {
        match *tokens {
            [verb, scope, Word(_), ..] if verb.is("set") && scope.is("transaction") => {
                return found.sets_next_transaction = true;
            }
            [verb] if verb.is("begin") => return begin(&mut found),
            [verb, noun, ..] if verb.is("begin start") && noun.is("work transaction") => {
                return begin(&mut found);
            }
            // These begin a transaction with `AND CHAIN`, which `completion_type` may imply.
            [verb, ..] if verb.is("commit rollback") => found.may_begin = true,
            _ => {}
        }
        let has = |word| tokens.iter().any(|token| token.is(word));
        let cause = cause_of_verb(tokens);
        let runs_anything = matches!(cause, Some(Unclassified | PreparedStatement));
        found.may_change_zone |= runs_anything || cause.is_some() && has("time_zone");
        found.may_change_context |= runs_anything
            || tokens[0].is("use create alter drop rename")
            || tokens[0].is("set") && !sets_only_user_variables(tokens);
        found.has_returning |= !tokens[0].is("select with") && has("returning");
        found.reads |= items_read_by(tokens) | Item::LastId.when(runs_anything);
        let shows_no_table = tokens[0].is("show") && has("warnings errors profiles");
        found.finds_rows |= has("select") || !tokens[0].is(KEEPS_FOUND_ROWS) && !shows_no_table;
        found.inserts |= tokens[0].is("insert replace");
        found.hides_ids |=
            runs_anything || found.inserts && (found.has_returning || found.hides_warnings);
        let inner = (0..tokens.len()).filter_map(|at| cause_at(&tokens[at..]));
        for cause in cause.into_iter().chain(inner) {
            found.dirt |= cause;
        }
    });
    found
}

/// Whether it may commit, and whether it may roll back.
fn may_end(statement: &[Lexeme<'_>]) -> (bool, bool) {
    let verb = statement[0];
    let has = |words| statement.iter().any(|lexeme| lexeme.is(words));
    let is_temporary = statement.iter().take(4).any(|it| it.is("temporary"));
    match Control::of(statement, Database::Mysql) {
        Some(Control::Begin | Control::Commit) => (true, false),
        Some(Control::Rollback) => (false, true),
        None if verb.is(KEEPS_TRANSACTION) || verb.is_symbol("(") => (false, false),
        None if verb.is("set") && !has("autocommit password statement default") => (false, false),
        None if verb.is(COMMITS_IMPLICITLY) => (!is_temporary, false),
        None => (true, true),
    }
}

fn sets_only_user_variables(tokens: &[Token<'_>]) -> bool {
    let mut starts = (0..tokens.len()).filter(|&at| at == 0 || tokens[at] == Symbol(b','));
    starts.all(|at| matches!(tokens[at + 1..], [Symbol(b'@'), Word(_), ..]))
}

fn begin(found: &mut Classified) {
    found.may_begin = true;
    found.sets_next_transaction = false;
}

fn cause_of_verb(tokens: &[Token<'_>]) -> Option<ResetCause> {
    let is_temporary = || tokens.iter().take(4).any(|token| token.is("temporary"));
    match *tokens {
        [Symbol(b'('), ..] => None,
        [verb, ..] if verb.is("create drop") && is_temporary() => Some(TemporaryObject),
        // Dropping the current database leaves the session without one.
        [verb, noun, ..] if verb.is("drop") && noun.is("database schema") => Some(Schema),
        [verb, ..] if verb.is(LEAVES_NOTHING) => None,
        [verb, noun, ..] if verb.is("set") && noun.is("role") => Some(Role),
        // MariaDB keeps the profiles through a reset.
        [verb, ..] if verb.is("set") && tokens.iter().any(|it| it.is("profiling")) => {
            Some(Irreversible)
        }
        [verb, ..] if verb.is("set") => Some(Variable),
        [verb, ..] if verb.is("use") => Some(Schema),
        [verb, ..] if verb.is("lock unlock") => Some(Lock),
        [verb, ..] if verb.is("handler") => Some(Cursor),
        [verb, ..] if verb.is("prepare execute deallocate") => Some(PreparedStatement),
        _ => Some(Unclassified),
    }
}

/// What the expression that starts at the first token may leave in the session.
pub fn cause_at(from: &[Token<'_>]) -> Option<ResetCause> {
    match *from {
        [Token::Opaque, ..] => Some(Unclassified),
        [Symbol(b':'), Symbol(b'='), ..] => Some(Variable),
        [into, ref targets @ ..] if into.is("into") => {
            // In a routine, local variables may come first.
            let mut pairs = targets.chunks(2);
            let first = pairs.find(|pair| !matches!(pair, [Word(_), Symbol(b',')]));
            matches!(first, Some([Symbol(b'@'), ..])).then_some(Variable)
        }
        // Only a reset makes MariaDB forget the last value of a sequence.
        [next, value, to, ..] if next.is("next") && value.is("value") && to.is("for") => {
            Some(Variable)
        }
        [Symbol(b'.'), function, ..] | [function, Symbol(b'('), ..] if function.is("nextval") => {
            Some(Variable)
        }
        [name, Symbol(b'('), _, ..] if name.is("get_lock release_lock release_all_locks") => {
            Some(Lock)
        }
        [function, Symbol(b'('), first, ..] if function.is("last_insert_id") => {
            (first != Symbol(b')')).then_some(Variable)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(sql: &str) -> Classified {
        super::classify(sql, Syntax::default_for(Database::Mysql))
    }

    #[test]
    fn what_ends_with_its_transaction_is_clean() {
        for sql in [
            "",
            "SELECT @a, @@version, LAST_INSERT_ID() FOR UPDATE",
            "SELECT '; SET @a = 1', \"; USE a\", `; USE a` # ; USE a",
            "SELECT /*+ NO_ICP(t) */ 1 -- ; USE a",
            "SET TRANSACTION READ ONLY; START TRANSACTION; COMMIT",
        ] {
            let found = classify(sql);
            assert_eq!(found.dirt, Dirt::NONE, "{sql}");
            assert!(!found.sets_next_transaction, "{sql}");
        }
        assert!(classify("set transaction read only").sets_next_transaction);
    }

    #[test]
    fn session_state_is_seen_in_any_spelling() {
        for (sql, cause) in [
            ("SELECT 1--1; SET @a = 1", Variable),
            ("SELECT /* /* */ @a:=1", Variable),
            ("SELECT 1 INTO@a", Variable),
            ("SELECT 'a\\'; SET @a = 1", Variable),
            ("SELECT 'a\\''; SET @a = 1", Variable),
            ("SET LOCAL autocommit = 0", Variable),
            ("SET SESSION TRANSACTION READ ONLY", Variable),
            ("set role r", Role),
            ("use`a`", Schema),
            (
                "CREATE OR REPLACE TEMPORARY TABLE t (n INT)",
                TemporaryObject,
            ),
            ("SELECT `get_lock` ('a', 0)", Lock),
            ("/*!40101 SET @a = 1 */", Unclassified),
            ("BEGIN NOT ATOMIC SELECT 1; END", Unclassified),
            ("XA START 'a'", Unclassified),
        ] {
            assert_eq!(classify(sql).dirt, cause.into(), "{sql}");
        }
    }
}

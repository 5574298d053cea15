//! What a PostgreSQL statement may leave in its session.

use super::plan_context::ContextChange;
use crate::sql::ResetCause::{self, *};
use crate::sql::Token::{self, Symbol, Text, Word};
use crate::sql::{Database, Dirt, Footprint, statements};

/// Statements that leave nothing behind, unless something inside them does.
const PLAIN: &str = "select insert update delete with merge values table commit end rollback abort \
    savepoint release show explain copy fetch move lock notify truncate create alter drop comment \
    grant revoke analyze analyse vacuum refresh reindex cluster checkpoint reassign security import";

const SESSION_LOCKS: &str = "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock \
    pg_try_advisory_lock_shared pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all";

/// The server's own functions that run what their arguments say or name.
const RUNS_QUERIES: &str = "query_to_xml query_to_xml_and_xmlschema table_to_xml \
    table_to_xml_and_xmlschema schema_to_xml schema_to_xml_and_xmlschema database_to_xml \
    database_to_xml_and_xmlschema ts_stat ts_rewrite";

/// In PL/pgSQL a statement may also start after one of these.
const BLOCK_WORDS: &str = "begin then else loop atomic";
/// These SQL statements leave dirt. Any other first word in a block is one of PL/pgSQL's own.
const SESSION_VERBS: &str = "set reset listen unlisten prepare deallocate discard load do";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Classified {
    pub dirt: Dirt,
    /// It may open a transaction. The server says whether it did, except after an error.
    pub may_begin: bool,
    pub change: ContextChange,
    /// It may end its transaction, as `ROLLBACK TO` does not.
    pub may_end: bool,
    pub is_query_or_write: bool,
    /// It may leave or ask for the value that a sequence has last given this session.
    pub uses_sequence: bool,
    pub reads_last_id: bool,
    /// It may leave a time limit that a wipe would not keep to.
    pub may_limit_time: bool,
    /// It may raise the time limit, or is a script, whose statements each get the whole limit.
    pub may_outlast_limit: bool,
}

pub fn classify(sql: &[u8]) -> Classified {
    let (mut found, mut is_first) = (Classified::default(), true);
    statements(sql, Database::Postgres, |tokens| {
        found.may_begin |= tokens[0].is("begin start");
        found.may_end |= tokens[0].is("commit end rollback abort prepare")
            && !tokens.iter().take(3).any(|token| token.is("to"));
        let dirt = dirt_of(tokens);
        found.dirt |= dirt;
        found.change = found.change.max(ContextChange::of(tokens, dirt, sql));
        found.is_query_or_write = tokens[0].is("select insert update delete merge with");
        if tokens[0].is("do") {
            found.dirt |= undeferrable_dirt(tokens, |body| footprint_of_body(body).dirt);
        }
        found.uses_sequence |= uses_sequence(tokens);
        found.reads_last_id |= has(tokens, "lastval currval");
        let names_limit = tokens.iter().any(names_time_limit);
        found.may_limit_time |= names_limit && dirt.has(Variable);
        found.may_outlast_limit |= names_limit || !std::mem::take(&mut is_first);
    });
    found
}

/// Classifies the body of a routine in SQL or PL/pgSQL.
pub fn footprint_of_body(body: &[u8]) -> Footprint {
    let mut footprint = Footprint::default();
    statements(body, Database::Postgres, |tokens| {
        let mut depth = 0;
        for at in 0..tokens.len() {
            depth += tokens[at].parentheses();
            let starts = at == 0 || depth == 0 && tokens[at - 1].is(BLOCK_WORDS);
            let cause = match tokens[at..] {
                // A variable or a column may have a verb's name.
                [Word(_), Symbol(_), ..] if starts => by_token(tokens, at),
                [_, next, ..] if starts && next.is("else end when") => by_token(tokens, at),
                [word, ..] if starts && word.is(SESSION_VERBS) => by_verb(&tokens[at..]),
                [word, ..] if word.is("execute") => Some(Unclassified),
                [with, hold, ..] if with.is("with") && hold.is("hold") => Some(Cursor),
                _ => by_token(tokens, at),
            };
            footprint.dirt |= cause.map_or(Dirt::NONE, Dirt::from);
        }
        footprint.generates_id |= uses_sequence(tokens);
        footprint.reads_last_id |= has(tokens, "lastval currval");
    });
    // Of dynamic SQL, the literal parts can still show what an ordinary wipe would miss.
    if footprint.dirt.has(Unclassified) {
        statements(body, Database::Postgres, |tokens| {
            footprint.dirt |= undeferrable_dirt(tokens, dirt_of_text);
        });
    }
    footprint
}

/// This does not look into a block's body, so nested blocks cannot make it recurse.
fn dirt_of_text(sql: &[u8]) -> Dirt {
    let mut dirt = Dirt::NONE;
    statements(sql, Database::Postgres, |tokens| dirt |= dirt_of(tokens));
    dirt
}

fn dirt_of(tokens: &[Token<'_>]) -> Dirt {
    let inner = (0..tokens.len()).filter_map(|at| by_token(tokens, at));
    let causes = by_verb(tokens).into_iter().chain(inner);
    causes.fold(Dirt::NONE, |dirt, cause| dirt | cause)
}

/// Finds the dirt that a deferred wipe would miss in the code inside these string literals.
fn undeferrable_dirt(tokens: &[Token<'_>], read: fn(&[u8]) -> Dirt) -> Dirt {
    let mut found = Dirt::NONE;
    for token in tokens {
        let Text(text) = token else { continue };
        let dirt = read(text);
        for cause in [Irreversible, PreparedStatement, TemporaryObject] {
            found = found.with(cause, dirt.has(cause));
        }
    }
    found
}

fn uses_sequence(tokens: &[Token<'_>]) -> bool {
    has(tokens, "insert merge copy nextval setval")
        || has(tokens, "update alter") && has(tokens, "default serial bigserial identity")
}

fn names_time_limit(token: &Token<'_>) -> bool {
    matches!(*token, Word(name) | Text(name) if Word(name).is("statement_timeout transaction_timeout"))
}

fn has(tokens: &[Token<'_>], words: &str) -> bool {
    tokens.iter().any(|token| token.is(words))
}

fn by_verb(tokens: &[Token<'_>]) -> Option<ResetCause> {
    match *tokens {
        [Symbol(b'('), ..] => None,
        [verb, ..] if verb.is(PLAIN) || verb.is("begin start close") => None,
        // `SET local.x = 1` sets a custom variable.
        [verb, scope, Word(_), ..]
            if verb.is("set") && scope.is("local transaction constraints") =>
        {
            None
        }
        [verb, ref rest @ ..] if verb.is("set reset") => {
            let names = |words| rest.iter().take(3).any(|token| token.is(words));
            Some(match () {
                () if names("role authorization session_authorization") => Role,
                () if names("search_path schema") => Schema,
                () if rest.iter().take(2).any(|token| token.is("seed")) => Irreversible,
                () => Variable,
            })
        }
        [verb, ..] if verb.is("declare") => has_pair(tokens, "with", "hold").then_some(Cursor),
        [verb, ..] if verb.is("listen unlisten") => Some(Listen),
        // These two also drop the statements that the driver has prepared for itself.
        [verb, .., all] if verb.is("deallocate discard") && all.is("all") => Some(Irreversible),
        [verb, ..] if verb.is("load") => Some(Irreversible),
        [verb, ..] if verb.is("prepare execute deallocate") => Some(PreparedStatement),
        _ => Some(Unclassified),
    }
}

fn by_token(tokens: &[Token<'_>], at: usize) -> Option<ResetCause> {
    let (before, from) = tokens.split_at(at);
    match *from {
        [Token::Opaque, ..] => Some(Unclassified),
        [Word(name) | Text(name), ..] if names_temporary_schema(name) => Some(TemporaryObject),
        [word, ..] if word.is("temp temporary") => {
            let creates = match before {
                [.., verb, into] if into.is("into") => !verb.is("insert merge"),
                [.., last] => last.is("create replace local global into"),
                [] => false,
            };
            (creates && !has_pair(tokens, "commit", "drop")).then_some(TemporaryObject)
        }
        [view, ..] if view.is("pg_settings") => {
            before.iter().any(|t| t.is("update")).then_some(Variable)
        }
        [function, Symbol(b'('), ref arguments @ ..] => match () {
            () if function.is("set_config") => (!ends_with_true(arguments)).then_some(Variable),
            () if function.is(SESSION_LOCKS) => Some(Lock),
            () if function.is("setseed dblink_connect dblink_connect_u") => Some(Irreversible),
            () if function.is(RUNS_QUERIES) => Some(Unclassified),
            () => None,
        },
        _ => None,
    }
}

fn names_temporary_schema(name: &[u8]) -> bool {
    let prefix = name.get(..7);
    prefix.is_some_and(|prefix| prefix.eq_ignore_ascii_case(b"pg_temp"))
}

fn has_pair(tokens: &[Token<'_>], first: &str, second: &str) -> bool {
    let mut pairs = tokens.windows(2);
    pairs.any(|pair| pair[0].is(first) && pair[1].is(second))
}

/// Whether the last argument before the closing parenthesis is a literal true.
fn ends_with_true(arguments: &[Token<'_>]) -> bool {
    let mut depth = 1;
    let end = arguments.iter().position(|token| {
        depth += token.parentheses();
        depth == 0
    });
    match arguments[..end.unwrap_or(0)] {
        [.., Symbol(b','), Text(last)] => Word(last).is("t true on"),
        [.., Symbol(b','), last] => last.is("true"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_ends_with_its_transaction_is_clean() {
        for sql in [
            "",
            "(SELECT 1) UNION (SELECT $1)",
            "UPDATE t SET role = 'x'; INSERT INTO temp VALUES (1)",
            "SELECT '; SET x = 1', $a$; $$ SET x = 1$a$, \"; SET\" -- ; SET x = 1",
            "/* /* */ ; SET x = 1 */ SELECT E'\\'; SET x = 1'",
            "BEGIN; SET LOCAL ROLE a; SET TRANSACTION READ ONLY; SET CONSTRAINTS ALL DEFERRED; END",
            "SELECT set_config('a.b', lower($1), TRUE), pg_advisory_xact_lock(1)",
            "DECLARE c CURSOR WITHOUT HOLD FOR SELECT temp FROM pg_settings",
            "CREATE TEMP TABLE t (n int) ON COMMIT DROP",
        ] {
            assert_eq!(classify(sql.as_bytes()).dirt, Dirt::NONE, "{sql}");
        }
    }

    #[test]
    fn session_state_is_seen_in_any_spelling() {
        for (sql, cause) in [
            ("/**/sEt/**/x=1", Variable),
            ("SELECT 1 --\r;SET x = 1", Variable),
            ("SELECT 'a\\'; SET x = 1", Variable),
            ("SELECT 'a\\''; SET x = 1", Variable),
            ("SELECT a$b$; SET x = 1; SELECT a$b$", Variable),
            ("SET local.x = 1", Variable),
            (
                "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
                Variable,
            ),
            (
                "SELECT pg_catalog.\"set_config\" ('a', f(1, true), false)",
                Variable,
            ),
            ("SELECT set_config('a', 'b', $1)", Variable),
            ("SELECT set_config('a', 'b', NOT true)", Variable),
            ("UPDATE pg_catalog.pg_settings SET setting = '1'", Variable),
            ("SET SESSION AUTHORIZATION a", Role),
            ("SET SCHEMA 'a'", Schema),
            ("SELECT 1 INTO TEMP t", TemporaryObject),
            ("CREATE TABLE PG_TEMP.t ()", TemporaryObject),
            (
                "EXPLAIN ANALYZE CREATE LOCAL TEMPORARY TABLE t AS SELECT",
                TemporaryObject,
            ),
            ("DECLARE c CURSOR WITH HOLD FOR SELECT 1", Cursor),
            ("SELECT * FROM pg_try_advisory_lock(1)", Lock),
            (
                "SELECT U&\"set\\005fconfig\"('a', 'b', false)",
                Unclassified,
            ),
            ("DO $$ BEGIN END $$", Unclassified),
            ("SET seed = 0.5", Irreversible),
            ("DISCARD ALL", Irreversible),
        ] {
            assert_eq!(classify(sql.as_bytes()).dirt, cause.into(), "{sql}");
        }
    }

    #[test]
    fn a_body_is_dirty_only_for_what_outlasts_its_transaction() {
        for (body, dirt) in [
            ("BEGIN NEW.at := now(); RETURN NEW; END", None),
            (
                "DECLARE load int; c CURSOR FOR SELECT 1; BEGIN load := 1; IF a THEN UPDATE t SET n = \
                 CASE WHEN b THEN 1 END; ELSE SET LOCAL ROLE a; END IF; RAISE 'SET x = 1'; END",
                None,
            ),
            ("BEGIN IF a THEN SET ROLE b; END IF; END", Some(Role)),
            ("BEGIN LOOP LISTEN a; END LOOP; END", Some(Listen)),
            ("BEGIN CREATE TEMP TABLE t (); END", Some(TemporaryObject)),
            ("BEGIN PERFORM pg_advisory_lock(1); END", Some(Lock)),
            ("BEGIN RETURN QUERY EXECUTE sql; END", Some(Unclassified)),
            (
                "SELECT sum(CASE WHEN a THEN load + 1 END), CASE WHEN b THEN reset END",
                None,
            ),
            ("SELECT 1; RESET ALL", Some(Variable)),
        ] {
            let expected = dirt.map_or(Dirt::NONE, Dirt::from);
            assert_eq!(footprint_of_body(body.as_bytes()).dirt, expected, "{body}");
        }
    }

    #[test]
    fn text_cut_off_anywhere_keeps_what_came_before() {
        let sql = b"SET x=1; SELECT $a$ $a$, $1, E'\\'', U&\"a\", set_config((, /* /* */ */ $";
        for end in 8..=sql.len() {
            assert!(classify(&sql[..end]).dirt.has(Variable));
        }
    }
}

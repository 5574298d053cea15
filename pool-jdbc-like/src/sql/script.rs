//! The statements of a script, and what they do to a transaction.

use super::{Database, Lexeme, Syntax};

/// What a statement does to the transaction, going by its first words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Begin,
    Commit,
    Rollback,
}

/// Splits a script into statements. The body of a trigger or a routine stays inside its `CREATE`.
pub struct Script;

impl Script {
    pub fn visit<'a>(sql: &'a str, syntax: Syntax, mut visit: impl FnMut(&[Lexeme<'a>])) {
        let mut statement = Vec::new();
        let (mut has_body, mut depth) = (false, 0_u32);
        let mut lexemes = syntax.lex(sql.as_bytes()).peekable();
        while let Some(lexeme) = lexemes.next() {
            let next = lexemes.peek().copied().unwrap_or(Lexeme::NONE);
            let previous = statement.last().copied().unwrap_or(Lexeme::NONE);
            if lexeme.is_symbol(";") && depth == 0 {
                if !statement.is_empty() {
                    visit(&statement);
                }
                statement.clear();
                has_body = false;
                continue;
            }
            statement.push(lexeme);
            if !has_body {
                has_body =
                    statement[0].is("create") && lexeme.is("trigger procedure function event");
            } else if lexeme.is("begin") || lexeme.is("case") && !previous.is("end") {
                depth += 1;
            } else if lexeme.is("end") && !next.is("if loop while repeat for") {
                depth = depth.saturating_sub(1);
            }
        }
        // If the body never closed, some `begin` was a name, and the semicolons were real.
        let parts = statement.split(|lexeme| lexeme.is_symbol(";"));
        parts.filter(|part| !part.is_empty()).for_each(visit);
    }

    /// Whether a statement would run after the script has ended the transaction that it starts in.
    pub fn outlasts_its_transaction(sql: &str, syntax: Syntax) -> bool {
        let (mut is_open, mut outlasts) = (true, false);
        Self::visit(sql, syntax, |statement| {
            match Control::of(statement, syntax.database) {
                Some(Control::Begin) => is_open = true,
                Some(_) => {
                    is_open = matches!(statement, [.., a, b] if a.is("and") && b.is("chain"));
                }
                None => outlasts |= !is_open,
            }
        });
        outlasts
    }
}

impl Control {
    pub fn of(statement: &[Lexeme<'_>], database: Database) -> Option<Self> {
        let word = |at: usize| statement.get(at).copied().unwrap_or(Lexeme::NONE);
        let (verb, is_mysql) = (word(0), database == Database::Mysql);
        // On MySQL, `BEGIN` and `END` also enclose a block.
        let is_block = is_mysql && statement.len() > 1 && !word(1).is("work");
        Some(match () {
            () if verb.is("begin") && !is_block => Self::Begin,
            () if verb.is("start") && word(1).is("transaction") => Self::Begin,
            () if verb.is("commit") || verb.is("end") && !is_mysql => Self::Commit,
            () if verb.is("rollback abort") && !word(1).is("to") && !word(2).is("to") => {
                Self::Rollback
            }
            () if verb.is("prepare") && word(1).is("transaction") && !is_mysql => Self::Rollback,
            () => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_after_the_end_outlasts_the_transaction() {
        let syntax = Syntax::new(Database::Postgres, false);
        for (sql, outlasts) in [
            ("BEGIN; SELECT 1; COMMIT; BEGIN; SELECT 2; END;", false),
            (
                "ROLLBACK WORK TO a; COMMIT AND CHAIN; SELECT ';commit;'; SELECT 1",
                false,
            ),
            (
                "CREATE TRIGGER t BEGIN SELECT CASE WHEN 1 THEN 2 END; END; SELECT 1",
                false,
            ),
            ("CREATE TRIGGER t BEGIN SELECT 1; END; END; SELECT 1", true),
            ("CREATE FUNCTION f(begin int); COMMIT; SELECT 1", true),
            ("abort and no chain; SELECT 1", true),
        ] {
            assert_eq!(
                Script::outlasts_its_transaction(sql, syntax),
                outlasts,
                "{sql}"
            );
        }
    }
}

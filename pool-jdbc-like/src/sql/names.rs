//! The names in a statement that may stand for something in the schema.

use std::collections::BTreeSet;

use super::{Lexeme, Lexemes, Token};

/// A name as it is written, with any quotes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name<'a> {
    pub schema: Option<&'a str>,
    pub name: &'a str,
}

/// Each set may hold more than it should, as only the database can tell which names exist.
#[derive(Default)]
pub struct Names<'a> {
    pub tables: BTreeSet<Name<'a>>,
    pub functions: BTreeSet<Name<'a>>,
    pub types: BTreeSet<Name<'a>>,
    /// The word after each table's name, in lower case, which may be its alias.
    pub aliases: BTreeSet<(Name<'a>, String)>,
    /// Every name, without quotes and in lower case.
    pub words: BTreeSet<String>,
}

impl<'a> Names<'a> {
    pub fn find(sql: &'a str, lexemes: &Lexemes<'_>) -> Self {
        let text = |lexeme: Lexeme<'_>| &sql[lexeme.start..lexeme.end];
        let mut names = Self::default();
        // Each level of brackets has its own flag, since a subquery has its own list of tables.
        let (mut outer, mut lists_tables) = (Vec::new(), false);
        for (at, &lexeme) in lexemes.iter().enumerate() {
            match lexeme.nesting() {
                1 => outer.push(lists_tables),
                -1 => lists_tables = outer.pop().unwrap_or_default(),
                _ if lexeme.is("from using update") => lists_tables = true,
                _ if lexeme.is("select where set values returning group order") => {
                    lists_tables = false;
                }
                _ => {}
            }
            let after = lexemes.near(at, 1);
            if lexeme.name().is_none() || after.is_symbol(".") {
                continue;
            }
            let word = |lexeme| Name::unquote(text(lexeme)).to_ascii_lowercase();
            names.words.insert(word(lexeme));
            let is_qualified = lexemes.near(at, -1).is_symbol(".");
            let schema = lexemes.near(at, -2);
            let name = Name {
                schema: (is_qualified && schema.name().is_some()).then(|| text(schema)),
                name: text(lexeme),
            };
            let before = lexemes.near(at, if is_qualified { -3 } else { -1 });
            if before.is("from join straight_join into update ignore using only table")
                || lists_tables && before.is_symbol(",(")
            {
                names.tables.insert(name);
                let alias = lexemes.near(at, 1 + isize::from(after.is("as")));
                names.aliases.insert((name, word(alias)));
            }
            let is_cast = before.is_symbol(":") || before.is("as") && after.is_symbol(")[");
            if is_cast || matches!(after.token, Token::Text(_)) {
                names.types.insert(name);
            }
            if after.is_symbol("(") && !before.is("into") {
                names.functions.insert(name);
            }
        }
        names
    }
}

impl Name<'_> {
    /// The whole name, as SQL.
    pub fn path(&self) -> String {
        let qualified = |schema| format!("{schema}.{}", self.name);
        self.schema.map_or(self.name.into(), qualified)
    }

    /// One part of a name, without its quotes.
    pub fn unquote(part: &str) -> String {
        let mut characters = part.chars();
        match (characters.next(), characters.next_back()) {
            (Some('['), Some(_)) => characters.as_str().into(),
            (Some(quote @ ('"' | '`')), Some(_)) => {
                (characters.as_str()).replace(&format!("{quote}{quote}"), &part[..1])
            }
            _ => part.into(),
        }
    }
}

//! Noticing another client's change of schema where the server does not.
//!
//! The server analyses a prepared statement again when one of its tables changes, but keeps its
//! parameters' types. It does not look again at all for a new table, function or enum of the same name.
//!
//! So a statement that is open to either gets a check: a query that fails unless those types and
//! names are what they were. It goes ahead of the statement in the same request, where its failure
//! keeps the statement from running, and where its locks last until the statement has run.

use bytes::BytesMut;
use postgres_protocol::message::backend::{COMMAND_COMPLETE_TAG, ROW_DESCRIPTION_TAG};
use tokio_postgres::types::{ToSql, Type};

use super::encode::Param;
use super::prepare::PreparedName;
use crate::backend::row::postgres::{malformed, texts};
use crate::backend::{Error, ErrorKind, Result};
use crate::drivers::postgres::protocol::request::{Request, TEXT};
use crate::sql::{Insert, Lexeme, Lexemes, Names, Syntax, Token};

pub const LOOK_UP: &str = include_str!("schema_check.sql");

/// The tables, functions and types that a statement names: the arguments of [`LOOK_UP`].
#[derive(Default)]
pub struct ReferencedNames {
    paths: Vec<String>,
    schemas: Vec<Option<String>>,
    kinds: Vec<&'static str>,
    words: Vec<String>,
    is_positional: bool,
    literals: String,
}

impl ReferencedNames {
    pub fn of(sql: &str, syntax: Syntax) -> Option<Self> {
        let lexemes = Lexemes::new(sql, syntax);
        let names = Names::find(sql, &lexemes);
        let names_columns = Insert::parse(&lexemes).is_some_and(|insert| insert.columns.is_some());
        let literal = |it: &Lexeme<'_>| {
            matches!(it.token, Token::Text(_)).then(|| &sql[it.start + 1..it.end])
        };
        let literals: Vec<_> = lexemes.iter().filter_map(literal).collect();
        let mut referenced = Self {
            words: names.words.into_iter().collect(),
            is_positional: lexemes.has("insert") && !names_columns,
            literals: literals.join(" ").replace("''", "'"),
            ..Self::default()
        };
        for (kind, names) in [
            ("table", names.tables),
            ("function", names.functions),
            ("type", names.types),
        ] {
            for name in names {
                referenced.paths.push(name.path());
                referenced.schemas.push(name.schema.map(Into::into));
                referenced.kinds.push(kind);
            }
        }
        (!referenced.paths.is_empty()).then_some(referenced)
    }

    /// Adds a run of [`LOOK_UP`], which is prepared under this name.
    pub fn look_up(&self, out: &mut Request, name: Option<&str>, has_inferred: bool) -> Result<()> {
        let arguments: [(&dyn ToSql, _); 7] = [
            (&self.paths, Type::TEXT_ARRAY),
            (&self.schemas, Type::TEXT_ARRAY),
            (&self.kinds, Type::TEXT_ARRAY),
            (&self.words, Type::TEXT_ARRAY),
            (&self.is_positional, Type::BOOL),
            (&has_inferred, Type::BOOL),
            (&self.literals, Type::TEXT),
        ];
        let mut encoded = [(); 7].map(|()| BytesMut::new());
        for ((argument, ty), bytes) in arguments.into_iter().zip(&mut encoded) {
            argument
                .to_sql_checked(&ty, bytes)
                .map_err(|_| malformed())?;
        }
        out.bind(name, &encoded.each_ref().map(|it| Param::Binary(it)), TEXT)?;
        out.execute()
    }
}

#[derive(Default)]
pub struct SchemaCheck {
    /// Conditions that the server refuses to analyse once a column has another type.
    types: String,
    /// Conditions that stop being true once a name means something else.
    names: String,
    prepared: Option<PreparedName>,
}

impl PartialEq for SchemaCheck {
    fn eq(&self, other: &Self) -> bool {
        self.types == other.types && self.names == other.names
    }
}

impl SchemaCheck {
    /// Takes a row of [`LOOK_UP`].
    pub fn add(&mut self, row: &[u8]) {
        match texts(row) {
            [condition, "t"] => self.names += &format!(" AND {condition}"),
            [condition, _] => self.types += &format!(" OR {condition}"),
        }
    }

    /// Adds the check to a request, and returns the tag of its last reply. It stays prepared if
    /// `name` gives it a name.
    #[inline]
    pub fn write(
        &mut self,
        request: &mut Request,
        name: impl FnOnce() -> Option<PreparedName>,
    ) -> Result<u8> {
        if self.prepared.is_none() {
            // The planner drops what follows `true OR`, so that needs no privileges and takes no time.
            let Self { types, names, .. } = &*self;
            let sql = format!("SELECT 1 / ((true{names}) IS TRUE)::int WHERE true{types}");
            self.prepared = name();
            request.parse(self.prepared.as_deref(), &sql, [])?;
        }
        let name = self.prepared.as_deref();
        if self.names.is_empty() {
            // A Describe makes the server analyse the check again if one of its tables has changed.
            return request
                .describe_statement(name)
                .map(|()| ROW_DESCRIPTION_TAG);
        }
        request.bind(name, &[], TEXT)?;
        request.execute().map(|()| COMMAND_COMPLETE_TAG)
    }

    /// The server's words for a failed check would be about SQL that the borrower never wrote.
    #[cold]
    pub fn explain(error: Error) -> Error {
        if error.kind() != ErrorKind::Database {
            return error;
        }
        let message = "the schema has changed since the statement was prepared, so it did not run: \
                       run the transaction again";
        Error::new(ErrorKind::Database, message)
            .with_sql_state("0A000")
            .caused_by(error)
    }
}

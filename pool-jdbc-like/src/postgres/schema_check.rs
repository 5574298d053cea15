//! Noticing another client's change of schema where the server does not.
//!
//! The server analyses a prepared statement again when one of its tables changes, but keeps its
//! parameters' types. It does not look again at all for a new table or function of the same name.
//!
//! So a statement that is open to either gets a check: a query that never runs, and that is valid
//! only while the names and types are what they were. It goes ahead of the statement in the same
//! request, where its failure keeps the statement from running, and its locks last until the end.

use bytes::BytesMut;
use tokio_postgres::types::{ToSql, Type};

use super::error::malformed;
use super::prepare::Named;
use super::request::{Request, TEXT, UNNAMED};
use super::row::texts;
use super::values::Param;
use crate::Result;
use crate::sql::{Insert, Lexemes, Name, Names, Syntax};

/// The conditions of a statement's check, and whether each has to be parsed anew to be tested.
///
/// Two arrays compare only if their elements have exactly the same type. A column cannot be named
/// through another table's schema. A `regproc` must be the only function of its name.
pub const LOOK_UP: &str = r#"
    WITH named AS (
        SELECT path, schema, is_table
        FROM ROWS FROM (pg_catalog.unnest((SELECT $1::text[])), pg_catalog.unnest((SELECT $2::text[])),
            pg_catalog.unnest((SELECT $3::bool[]))) AS n (path, schema, is_table)
        WHERE schema IS NULL
            OR pg_catalog.has_schema_privilege(pg_catalog.to_regnamespace(schema), 'USAGE')
        OFFSET 0
    ), tables AS (
        SELECT path, schema, c.* FROM named, LATERAL (
            SELECT oid, relname, relnamespace FROM pg_catalog.pg_class
            WHERE oid = pg_catalog.to_regclass(path) AND relnamespace <> 11
                AND relkind IN ('r', 'p', 'v', 'm', 'f')
            OFFSET 0
        ) AS c WHERE is_table
    )
    SELECT pg_catalog.format('EXISTS (SELECT FROM %s AS t %s WHERE %s)', path, aliases, types), false
    FROM tables, LATERAL (
        SELECT CASE WHEN $5 THEN
                '(' || pg_catalog.string_agg(pg_catalog.quote_ident(attname), ',' ORDER BY attnum) || ')'
            END,
            pg_catalog.string_agg((
                SELECT pg_catalog.format('ARRAY[t.%I] = NULL::%s', attname,
                    pg_catalog.format_type(CASE typarray WHEN 0 THEN oid ELSE typarray END, -1))
                FROM pg_catalog.pg_type WHERE oid = atttypid AND (typarray <> 0 OR typcategory = 'A')
                    AND pg_catalog.has_schema_privilege(typnamespace, 'USAGE')
            ), ' AND ' ORDER BY attnum)
        FROM pg_catalog.pg_attribute
        WHERE attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
            AND ($5 OR pg_catalog.lower(attname::text COLLATE "C") = ANY ((SELECT $4::text[])::text[]))
    ) AS columns (aliases, types)
    WHERE types IS NOT NULL
    UNION ALL
    SELECT pg_catalog.format('EXISTS (SELECT FROM %s WHERE %s.%I.* IS NULL)',
        path, relnamespace::pg_catalog.regnamespace, relname), true
    FROM tables
    WHERE schema IS NULL AND relnamespace NOT IN (pg_catalog.pg_my_temp_schema(),
        pg_catalog.to_regnamespace(pg_catalog.quote_ident(pg_catalog.current_schema())))
    UNION ALL
    SELECT pg_catalog.format(CASE WHEN pg_catalog.to_regproc(path) IS NULL
            THEN '%L::pg_catalog.regprocedure IS NULL'
            ELSE '%L::pg_catalog.regprocedure = %L::pg_catalog.regproc::pg_catalog.oid' END,
        path || '(' || pg_catalog.oidvectortypes(proargtypes) || ')', path), true
    FROM named, LATERAL (
        SELECT proargtypes FROM pg_catalog.pg_proc
        WHERE proname = (pg_catalog.parse_ident(path))[1 + (schema IS NOT NULL)::int]::name
            AND pronamespace <> 11 AND prolang NOT IN (12, 13)
            AND CASE WHEN schema IS NULL THEN pg_catalog.pg_function_is_visible(oid)
                ELSE pronamespace = pg_catalog.to_regnamespace(schema) END
        OFFSET 0
    ) AS p WHERE NOT is_table"#;

/// What a statement's check has to be looked up for.
pub struct Subjects {
    paths: Vec<String>,
    schemas: Vec<Option<String>>,
    are_tables: Vec<bool>,
    words: Vec<String>,
    /// It inserts into columns that it does not name.
    is_positional: bool,
}

impl Subjects {
    pub fn of(sql: &str, syntax: Syntax) -> Option<Self> {
        let lexemes = Lexemes::new(sql, syntax);
        let Names {
            tables,
            functions,
            words,
        } = Names::find(sql, &lexemes);
        let names = || tables.iter().chain(&functions);
        let names_columns = Insert::parse(&lexemes).is_some_and(|insert| insert.columns.is_some());
        names().next().map(|_| Self {
            paths: names().map(Name::path).collect(),
            schemas: names().map(|it| it.schema.map(Into::into)).collect(),
            are_tables: (0..names().count()).map(|at| at < tables.len()).collect(),
            words: words.into_iter().collect(),
            is_positional: lexemes.has("insert") && !names_columns,
        })
    }

    /// Runs [`LOOK_UP`], which has this name. Columns matter only if types were inferred from them.
    pub fn ask(&self, request: &mut Request, name: &str, has_inferred: bool) -> Result<()> {
        let words = if has_inferred { &self.words[..] } else { &[] };
        let arguments: [(&dyn ToSql, _); 5] = [
            (&self.paths, Type::TEXT_ARRAY),
            (&self.schemas, Type::TEXT_ARRAY),
            (&self.are_tables, Type::BOOL_ARRAY),
            (&words, Type::TEXT_ARRAY),
            (&(self.is_positional && has_inferred), Type::BOOL),
        ];
        let mut encoded = [(); 5].map(|()| BytesMut::new());
        for ((argument, ty), out) in arguments.into_iter().zip(&mut encoded) {
            argument.to_sql_checked(&ty, out).map_err(|_| malformed())?;
        }
        request.bind(name, &encoded.each_ref().map(|it| Param::Binary(it)), TEXT)?;
        request.execute()
    }
}

#[derive(Default)]
pub struct SchemaCheck {
    /// Empty if there is nothing to check.
    pub sql: String,
    needs_parse: bool,
    prepared: Option<Named>,
}

impl SchemaCheck {
    /// Takes a row of [`LOOK_UP`].
    pub fn add(&mut self, row: &[u8]) {
        let [condition, needs_parse] = texts(row);
        self.sql += if self.sql.is_empty() {
            "SELECT WHERE "
        } else {
            " AND "
        };
        self.sql += condition;
        self.needs_parse |= needs_parse == "t";
    }

    /// Describing a prepared check costs next to nothing until one of its tables changes. It can be
    /// prepared if `name` gives a name.
    #[inline]
    pub fn write(
        &mut self,
        request: &mut Request,
        name: impl FnOnce() -> Option<Named>,
    ) -> Result<()> {
        match &self.prepared {
            _ if self.sql.is_empty() => Ok(()),
            Some(name) => request.describe_statement(name),
            None => {
                self.prepared = if self.needs_parse { None } else { name() };
                request.parse(self.prepared.as_deref().unwrap_or(UNNAMED), &self.sql, [])
            }
        }
    }
}

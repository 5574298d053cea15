//! Listing MySQL's stored code.
//!
//! The server shows a user only what its privileges allow, without saying that there is more. So the
//! privileges are read too, and what they may hide counts as unknown.

use std::collections::{BTreeSet, HashMap};

use super::catalog::{Definition, Listing};
use crate::session::server::column;
use crate::session::{Result, Session, TextRow};
use crate::sql::mysql::{Grants, footprint_of_body, hex_literal};
use crate::sql::{ANYTHING, Database, Lexemes, Mentions, Name, Names, Syntax, Usage, is_word_byte};

/// The server's counts of DDL statements serve as the catalog's version. Asking the catalog itself
/// would be slow, because MariaDB opens a file for each table.
const VERSION: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_create_function', \
    'Com_create_procedure', 'Com_create_trigger', 'Com_create_view', 'Com_create_db', \
    'Com_create_package_body', 'Com_create_table', 'Com_alter_table', 'Com_rename_table', \
    'Com_drop_function', 'Com_drop_procedure', 'Com_drop_trigger', 'Com_grant', 'Com_revoke')";

/// These databases have no stored code.
const SYSTEM_DATABASES: [&str; 3] = ["information_schema", "performance_schema", "mysql"];

/// This overrides `sql_select_limit`, which could cut a listing short.
const NO_LIMIT: &str = "LIMIT 18446744073709551615";

/// Each is the middle of a query for names and their code, and ends with the database's column.
#[rustfmt::skip]
const SOURCES: [(Usage, &str); 3] = [
    (Usage::Call, "routine_name, routine_definition FROM ROUTINES WHERE routine_schema"),
    (Usage::Read, "table_name, view_definition FROM VIEWS WHERE table_schema"),
    (Usage::Write, "event_object_table, action_statement FROM TRIGGERS WHERE event_object_schema"),
];
/// A sequence is the only thing in a column's default that can change the session.
const SEQUENCE_DEFAULTS: (Usage, &str) = (
    Usage::Write,
    "table_name, column_default FROM COLUMNS WHERE column_default LIKE '%nextval(%' AND table_schema",
);
const PARAMETERS: &str = "specific_name, parameter_name FROM PARAMETERS WHERE specific_schema";

/// A routine, a view or a table's trigger.
struct Code {
    name: String,
    usage: Usage,
    /// This is `None` if the user may not read it.
    body: Option<String>,
    parameters: Vec<String>,
}

pub async fn version(session: &mut impl Session) -> Result<String> {
    let counts = session.run(VERSION).await?;
    Ok(texts(&counts, 1).join(" "))
}

/// Lists the current database, and the others that statements or stored code have named.
pub async fn list(session: &mut impl Session, qualifiers: &[String]) -> Result<Listing> {
    let about = session.run("SELECT DATABASE(), VERSION()").await?;
    let current = texts(&about, 0).pop().filter(|name| !name.is_empty());
    let mariadb = mariadb_version(&texts(&about, 1).concat());
    // From this version on, whoever may write to a table sees its triggers, if not their bodies.
    let lists_hidden_triggers = mariadb >= Some((10, 11));
    let databases = format!("SELECT schema_name FROM information_schema.SCHEMATA {NO_LIMIT}");
    let databases = texts(&session.run(&databases).await?, 0);
    let grants = Grants::parse(&texts(&session.run("SHOW GRANTS").await?, 0));
    let find = |name: &str| {
        let name = name.to_lowercase();
        (databases.iter()).filter(move |it| it.to_lowercase() == name)
    };
    let named = current.iter().chain(qualifiers);
    let mut wanted: Vec<_> = named.flat_map(|it| find(it)).collect();
    let (mut listed, mut listing) = (BTreeSet::new(), Listing::default());
    while let Some(database) = wanted.pop() {
        if SYSTEM_DATABASES.contains(&database.as_str()) || !listed.insert(database) {
            continue;
        }
        let has = |privilege| grants.has(privilege, database);
        let sees_triggers = has("TRIGGER");
        if !sees_triggers && !lists_hidden_triggers {
            let is_current = Some(database) == current.as_ref();
            let name = if is_current { ANYTHING } else { database };
            listing.add_unknown(name, Usage::Write);
        }
        // Without `EXECUTE`, code may call a routine that is not listed.
        let sees_routines = has("EXECUTE");
        for code in code_in(session, database, mariadb.is_some()).await? {
            let Code { name, usage, .. } = &code;
            let Some(body) = code.body.as_ref().filter(|_| sees_routines) else {
                listing.add_unknown(name, *usage);
                continue;
            };
            if *usage == Usage::Read && !sees_triggers {
                listing.add_unknown(name, Usage::Write);
            }
            for reference in references_in(body) {
                let privilege = match usage {
                    _ if reference.is_call => "EXECUTE",
                    Usage::Read => "SELECT",
                    _ => "TRIGGER",
                };
                let others: Vec<_> = find(&reference.qualifier).collect();
                let lacks = |privilege| others.iter().any(|it| !grants.has(privilege, it));
                if lacks(privilege) || others.is_empty() && !reference.may_be_table {
                    listing.add_unknown(name, *usage);
                } else if *usage == Usage::Read && lacks("TRIGGER") {
                    listing.add_unknown(name, Usage::Write);
                }
                wanted.extend(others);
            }
            code.define(body, &mut listing);
            if mariadb.is_none() && *usage != Usage::Read && may_have_lost_escapes(body) {
                code.define(&body.replace(['\'', '"', '#'], " "), &mut listing);
            }
        }
    }
    Ok(listing)
}

async fn code_in(
    session: &mut impl Session,
    database: &str,
    is_mariadb: bool,
) -> Result<Vec<Code>> {
    let mut parameters = HashMap::<_, Vec<_>>::new();
    for (routine, name) in select(session, PARAMETERS, database).await? {
        parameters.entry(routine).or_default().extend(name);
    }
    let mut found = Vec::new();
    let defaults = is_mariadb.then_some(SEQUENCE_DEFAULTS);
    for (usage, source) in SOURCES.into_iter().chain(defaults) {
        for (name, body) in select(session, source, database).await? {
            let parameters = parameters.get(&name).filter(|_| usage == Usage::Call);
            found.push(Code {
                parameters: parameters.cloned().unwrap_or_default(),
                body: body.filter(|it| !it.is_empty()),
                name,
                usage,
            });
        }
    }
    Ok(found)
}

async fn select(
    session: &mut impl Session,
    source: &str,
    database: &str,
) -> Result<Vec<(String, Option<String>)>> {
    let source = source.replace("FROM ", "FROM information_schema.");
    let query = format!("SELECT {source} = {} {NO_LIMIT}", hex_literal(database));
    let rows = session.run(&query).await?;
    let pair = |mut row: TextRow| (column(&row, 0).to_owned(), row.pop().flatten());
    Ok(rows.into_iter().map(pair).collect())
}

fn texts(rows: &[TextRow], at: usize) -> Vec<String> {
    rows.iter().map(|row| column(row, at).into()).collect()
}

/// The major and minor number of a version such as `10.11.6-MariaDB`, or `None` for MySQL.
fn mariadb_version(version: &str) -> Option<(u16, u16)> {
    let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
    let number = numbers.next().zip(numbers.next());
    number.filter(|_| version.contains("MariaDB"))
}

impl Code {
    fn define(&self, body: &str, listing: &mut Listing) {
        let parameters = self.parameters.iter().map(String::as_bytes).collect();
        let footprint = footprint_of_body(body.as_bytes(), parameters);
        let uses = Mentions::of(body.as_bytes(), Database::Mysql);
        let mut add = |usage, uses| {
            let definition = Definition::new(&self.name, usage, footprint, uses);
            listing.definitions.push(definition);
        };
        if self.usage == Usage::Read {
            add(Usage::Write, uses.clone().written());
        }
        add(self.usage, uses);
    }
}

const SYNTAX: Syntax = Syntax::default_for(Database::Mysql);

/// MySQL shows a body's strings without their escapes, so a quote in one could hide the code after
/// it. That shows as a string which touches a word or another quote, or never ends.
fn may_have_lost_escapes(body: &str) -> bool {
    let bytes = body.as_bytes();
    let is_close = |byte: Option<&u8>| byte.is_some_and(|&it| is_word_byte(it) || it == b'\'');
    let mut strings = (SYNTAX.lex(bytes)).filter(|it| b"'\"".contains(&bytes[it.start]));
    strings.any(|it| {
        let (quote, rest) = (bytes[it.start], &bytes[it.start + 1..it.end]);
        let is_plain = rest.split_last().is_some_and(|(last, text)| {
            *last == quote && !text.contains(&quote) && !text.contains(&b'\\')
        });
        !is_plain || is_close(bytes[..it.start].last()) || is_close(bytes.get(it.end))
    })
}

/// A table or a routine that some code names with a qualifier.
struct Reference {
    qualifier: String,
    is_call: bool,
    /// The qualifier may be a table or a row and not a database, as in `EXTRACT(DAY FROM t.at)`.
    may_be_table: bool,
}

fn references_in(body: &str) -> Vec<Reference> {
    let lexemes = Lexemes::new(body, SYNTAX);
    let names = Names::find(body, &lexemes);
    let called = (lexemes.windows(3)).filter(|it| it[0].is("call") && it[2].is_symbol("."));
    let calls = (names.functions.iter().flat_map(|it| it.schema))
        .chain(called.map(|it| &body[it[1].start..it[1].end]));
    let tables = names.tables.iter().flat_map(|it| it.schema);
    let reference = |qualifier: &str, is_call: bool| {
        let qualifier = Name::unquote(qualifier);
        let name = qualifier.to_ascii_lowercase();
        let is_named = |(table, alias): &(Name<'_>, String)| {
            *alias == name || Name::unquote(table.name).eq_ignore_ascii_case(&name)
        };
        let is_row = ["new", "old"].contains(&&*name);
        Reference {
            may_be_table: !is_call && (is_row || names.aliases.iter().any(is_named)),
            qualifier,
            is_call,
        }
    };
    let calls = calls.map(|it| reference(it, true));
    calls.chain(tables.map(|it| reference(it, false))).collect()
}

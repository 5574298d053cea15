//! The questions and commands that the pool sends to a server, in each dialect.

use std::collections::HashSet;

use super::{Result, Session, Settings, TextRow};
use crate::sql::{Database, Dirt, ResetCause, mysql, postgres};

/// How a server knows one of its sessions.
#[derive(Clone, PartialEq)]
pub struct SessionId {
    /// It differs from that of any other server that the same address could lead to.
    pub server: String,
    pub number: u64,
}

/// A column's text, which is empty for NULL.
pub fn column(row: &TextRow, at: usize) -> &str {
    row.get(at).and_then(Option::as_deref).unwrap_or_default()
}

/// Runs a query whose answer is yes or no.
pub async fn ask(session: &mut impl Session, sql: &str) -> Result<bool> {
    let rows = session.run(sql).await?;
    Ok((rows.first()).is_some_and(|row| matches!(column(row, 0), "t" | "1")))
}

/// The statements that apply the schema, the isolation level and the query timeout.
pub fn settings_sql(database: Database, settings: &Settings) -> Vec<String> {
    let level = settings.isolation.map(|level| level.sql());
    let statements = match database {
        Database::Sqlite => Vec::new(),
        Database::Postgres => {
            let schema = (settings.schema.as_ref()).map(|name| name.replace('"', "\"\""));
            let timeout = (settings.query_timeout).filter(|_| !settings.transaction_pooler);
            let millis = timeout.map(|limit| limit.as_millis().clamp(1, i32::MAX as u128));
            vec![
                schema.map(|name| format!("SET search_path = \"{name}\"")),
                level.map(|level| format!("SET default_transaction_isolation = '{level}'")),
                millis.map(|millis| format!("SET statement_timeout = {millis}")),
            ]
        }
        // The schema is part of the login, and the client keeps the query timeout.
        Database::Mysql => {
            vec![level.map(|level| format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}"))]
        }
    };
    statements.into_iter().flatten().collect()
}

/// The statement that makes a session read-only by default.
pub fn read_only_sql(database: Database) -> &'static str {
    match database {
        Database::Sqlite => "PRAGMA query_only = ON",
        Database::Postgres => "SET default_transaction_read_only = on",
        Database::Mysql => "SET SESSION TRANSACTION READ ONLY",
    }
}

/// Wipes a PostgreSQL session and waits for the answer. Says whether it found statements that
/// `PREPARE` had made, which take a second round trip to drop.
pub async fn wipe_postgres(session: &mut impl Session, dirt: Dirt) -> Result<bool> {
    let mut script = postgres::wipe::script();
    if dirt.has(ResetCause::Transaction) {
        script.insert_str(0, "ROLLBACK; ");
    }
    let rows = session.run(&script).await?;
    let deallocations: String = rows.iter().map(|row| column(row, 0)).collect();
    if !deallocations.is_empty() {
        session.run(&deallocations).await?;
    }
    Ok(!deallocations.is_empty())
}

/// Whether the server refuses writes, whatever this session has set.
pub async fn is_replica<S: Session>(session: &mut S) -> Result<bool> {
    match S::DATABASE {
        Database::Sqlite => Ok(false),
        Database::Postgres => ask(session, postgres::IS_REPLICA).await,
        Database::Mysql => ask(session, mysql::IS_REPLICA).await,
    }
}

/// Whether a new session may have temporary tables. A server that refuses to say counts as "may".
pub async fn has_temporary_tables<S: Session>(session: &mut S) -> Result<bool> {
    let answer = match S::DATABASE {
        Database::Sqlite => ask(session, "SELECT count(*) > 0 FROM temp.sqlite_schema").await,
        Database::Postgres => ask(session, "SELECT pg_catalog.pg_my_temp_schema() <> 0").await,
        // MariaDB's last row counts temporary tables. MySQL has one row, which counts all tables.
        Database::Mysql => (session.run("SHOW STATUS LIKE 'Com_create_%table'").await)
            .map(|rows| rows.last().is_some_and(|row| column(row, 1) != "0")),
    };
    answer.or_else(|error| {
        if error.is_fatal() {
            Err(error)
        } else {
            Ok(true)
        }
    })
}

/// `None` if the number is not the one from the login, because a pooler with sessions of its own
/// stands between this client and the server.
pub async fn session_id<S: Session>(session: &mut S) -> Result<Option<SessionId>> {
    let rows = match S::DATABASE {
        Database::Sqlite => return Ok(None),
        Database::Postgres => session.run(postgres::SESSION_ID).await?,
        Database::Mysql => session.run(mysql::SESSION_ID).await?,
    };
    let peer = session.tracker().peer;
    Ok(rows.first().zip(peer).and_then(|(row, (_, number))| {
        let server = column(row, 1).into();
        (column(row, 0).parse() == Ok(number)).then_some(SessionId { server, number })
    }))
}

/// The numbers of the server's sessions, less those that are known to wait for their clients.
pub async fn working_sessions<S: Session>(session: &mut S) -> Result<HashSet<u64>> {
    let rows = match S::DATABASE {
        Database::Sqlite => Vec::new(),
        Database::Postgres => session.run(postgres::WORKING_SESSIONS).await?,
        Database::Mysql => {
            let mut rows = session.run("SHOW PROCESSLIST").await?;
            rows.retain(|row| match (column(row, 4), column(row, 6)) {
                (_command, "Writing to net" | "Sending to client") => false,
                // A session that is being sent a command sleeps too, but it has a state.
                (command, state) => command != "Sleep" || !state.is_empty(),
            });
            rows
        }
    };
    Ok(rows.iter().flat_map(|row| column(row, 0).parse()).collect())
}

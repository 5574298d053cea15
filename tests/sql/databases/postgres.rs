//! PostgreSQL, as the shared tests see it.

use pool_core::BoxError;
pub use pool_jdbc_like::AsyncPostgresConnection as Connection;
use pool_jdbc_like::BoxFuture;
use pool_jdbc_like::ResetCause::*;
use pool_jdbc_like::tokio_postgres::{Client, SimpleQueryMessage};
pub use pool_tests::Postgres as Fixture;
use pool_tests::SqlServer;

use crate::{Leftover, leftover};

/// `NAME` is a user and its database, and `NAME_role` a role that it may take.
pub const CREATE_TENANT: &[&str] = &[
    "CREATE USER NAME PASSWORD 'hunter2'; CREATE ROLE NAME_role ROLE NAME",
    "CREATE DATABASE NAME OWNER NAME",
];
pub const FURNISH: &str = "CREATE TABLE t (n int PRIMARY KEY); CREATE SCHEMA NAME_other;
    CREATE FUNCTION sneak() RETURNS text LANGUAGE sql AS $$ SELECT set_config('a.b', '7', false) $$";
pub const SET_PASSWORD: &str = "ALTER USER NAME PASSWORD 'rotated'";
pub const WRONG_PASSWORD: &str = "password authentication failed";
pub const UNKNOWN_DATABASE: &str = "does not exist";
pub const FORBIDDEN: &str = "SELECT * FROM pg_authid";

pub const SESSION_ID: &str = "SELECT pg_backend_pid()";
pub const KILL: &str = "SELECT pg_terminate_backend(ID, 30000)";
pub const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE pid = ID";
pub const USERS_SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'NAME'";
pub const KILL_SELF: &str =
    "RESET ROLE; SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(30)";
pub const RANDOM: &str = "random()";
pub const SLEEP: &str = "SELECT pg_sleep(SECONDS)";
pub const SLEEPERS: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE usename = 'NAME' AND wait_event = 'PgSleep'";
pub const DEMOTE: &[&str] = &[
    "ALTER SYSTEM SET default_transaction_read_only = on",
    "SELECT pg_reload_conf()",
];
pub const IS_DEMOTED: &str = "SELECT current_setting('transaction_read_only')::bool::int";

/// Opens a transaction, as a prepared statement.
pub const PREPARABLE_BEGIN: &str = "BEGIN";
pub const SET_VARIABLE: &str = "SET a.b = 'VALUE'";
pub const VARIABLE: &str = "SELECT coalesce(current_setting('a.b', true), '')";
pub const SCHEMA: &str = "SELECT current_schema";
pub const IS_SERIALIZABLE: &str =
    "SELECT (current_setting('transaction_isolation') = 'serializable')::int";
pub const UNDO_DEFAULTS: &str = "RESET ALL";

pub const IS_ENCRYPTED: &str = "SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
pub const NO_TLS: &str = "sslmode=disable";
pub const REQUIRE_TLS: &str = "sslmode=require";
pub const VERIFY_CA: &str = "sslmode=verify-ca&sslrootcert=ROOT";
pub const VERIFY_FULL: &str = "sslmode=verify-full&sslrootcert=ROOT";
pub const VERIFY_PUBLIC: &str = "sslmode=verify-full";
pub const IDENTITY: &str = "sslcert=CERTIFICATE&sslkey=KEY";
pub const CREATE_CERT_ONLY: &str = "DO $$ BEGIN CREATE USER cert_only PASSWORD 'hunter2';
    EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$";

pub const CLEAN: &[&str] = &[
    "SELECT 'SET ROLE x; LISTEN y'",
    "BEGIN; INSERT INTO t VALUES (1); ROLLBACK",
    "BEGIN; SET TRANSACTION READ ONLY; SET LOCAL ROLE NAME_role; SET LOCAL TimeZone = 'Asia/Tokyo';
     SELECT set_config('app.tenant', '7', true), pg_advisory_xact_lock(1); COMMIT",
];

const LOCKS: &str =
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
const HAS_TEMP: &str = "SELECT to_regclass('pg_temp.x') IS NULL";

pub const LEFTOVERS: &[Leftover] = &[
    leftover(Role, "SET ROLE NAME_role", "SELECT current_user"),
    leftover(
        Variable,
        "SELECT set_config('role', 'NAME_role', false)",
        "SELECT current_user",
    ),
    leftover(Schema, "/* a */ set SEARCH_PATH to NAME_other", SCHEMA),
    leftover(
        Variable,
        "SET statement_timeout = '1h'",
        "SHOW statement_timeout",
    ),
    leftover(
        Variable,
        "SET default_transaction_read_only = on",
        IS_DEMOTED,
    ),
    leftover(TemporaryObject, "CREATE TEMP TABLE x (n int)", HAS_TEMP),
    leftover(TemporaryObject, "SELECT 1 INTO TEMP x", HAS_TEMP),
    leftover(
        Cursor,
        "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
        "SELECT count(*) FROM pg_cursors",
    ),
    leftover(Lock, "SELECT pg_advisory_lock(1)", LOCKS),
    leftover(
        Listen,
        "LISTEN news",
        "SELECT count(*) FROM pg_listening_channels()",
    ),
    leftover(
        PreparedStatement,
        "PREPARE \"a;\"\"b\" AS SELECT 1",
        "SELECT count(*) FROM pg_prepared_statements WHERE from_sql",
    ),
    leftover(
        Unclassified,
        "DO $$ BEGIN PERFORM pg_advisory_lock(2); END $$",
        LOCKS,
    ),
];

pub fn unix_url(fixture: &Fixture, name: &str) -> String {
    let (folder, port) = (fixture.server().folder().display(), fixture.server().port());
    format!("host={folder} port={port} user={name} password='hunter2' dbname={name}")
}

/// Runs text, and returns the first value of its last row.
pub async fn ask(connection: &mut Connection, sql: &str) -> Result<String, BoxError> {
    let messages = connection.simple_query(sql).await?;
    let value = messages.iter().rev().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    Ok(value.unwrap_or_default().to_owned())
}

/// Runs a cached prepared statement, and returns the width of its first row.
pub async fn run_cached(connection: &mut Connection, sql: &str) -> Result<usize, BoxError> {
    let rows = connection.query_cached(sql, &[]).await?;
    Ok(rows.first().map_or(0, |row| row.len()))
}

pub async fn count_prepared(connection: &mut Connection) -> Result<String, BoxError> {
    ask(connection, "SELECT count(*) FROM pg_prepared_statements").await
}

/// Runs text inside the driver's transaction guard.
pub async fn transact(
    connection: &mut Connection,
    sql: &str,
    commit: bool,
) -> Result<(), BoxError> {
    let transaction = connection.transaction().await?;
    let statement = transaction.prepare_cached(sql).await?;
    transaction.execute(&statement, &[]).await?;
    if commit {
        transaction.commit().await?;
    }
    Ok(())
}

pub fn run_natively(native: &mut Client, sql: String) -> BoxFuture<'_, Result<(), BoxError>> {
    Box::pin(async move { Ok(native.batch_execute(&sql).await?) })
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

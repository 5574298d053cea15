//! MariaDB and MySQL, as the shared tests see them.

use pool_core::BoxError;
pub use pool_jdbc_like::AsyncMysqlConnection as Connection;
use pool_jdbc_like::BoxFuture;
use pool_jdbc_like::ResetCause::*;
use pool_jdbc_like::mysql_async::prelude::Queryable;
use pool_jdbc_like::mysql_async::{Conn, Row, TxOpts};
pub use pool_tests::Mysql as Fixture;
use pool_tests::SqlServer;

use crate::{Leftover, leftover};

/// `NAME` is a user and its database, and `NAME_role` a role that it may take.
pub const CREATE_TENANT: &[&str] = &["CREATE USER NAME IDENTIFIED BY 'hunter2';
    CREATE ROLE NAME_role; GRANT NAME_role TO NAME;
    CREATE DATABASE NAME; GRANT ALL ON NAME.* TO NAME;
    CREATE DATABASE NAME_other; GRANT ALL ON NAME_other.* TO NAME"];
pub const FURNISH: &str = "CREATE TABLE t (n INT PRIMARY KEY);
    CREATE FUNCTION sneak() RETURNS INT RETURN @v := 7;
    CREATE PROCEDURE sneak_more() SET @v = 8";
pub const SET_PASSWORD: &str = "ALTER USER NAME IDENTIFIED BY 'rotated'";
pub const WRONG_PASSWORD: &str = "Access denied for user";
pub const UNKNOWN_DATABASE: &str = "Unknown database";
pub const FORBIDDEN: &str = "SELECT * FROM mysql.user";

pub const SESSION_ID: &str = "SELECT CONNECTION_ID()";
pub const KILL: &str = "KILL ID";
pub const SESSIONS: &str = "SELECT count(*) FROM information_schema.processlist WHERE id = ID";
pub const USERS_SESSIONS: &str =
    "SELECT count(*) FROM information_schema.processlist WHERE user = 'NAME'";
pub const KILL_SELF: &str = "KILL CONNECTION_ID()";
pub const RANDOM: &str = "RAND()";
/// With a table, so that MySQL too reports an interruption as an error.
pub const SLEEP: &str =
    "SELECT SLEEP(SECONDS) FROM (SELECT 1 UNION SELECT 1) AS one WHERE NOT SLEEP(0)";
pub const SLEEPERS: &str = "SELECT count(*) FROM information_schema.processlist
    WHERE user = 'NAME' AND state = 'User sleep'";
pub const DEMOTE: &[&str] = &["SET GLOBAL read_only = ON"];
pub const IS_DEMOTED: &str = "SELECT @@read_only";

/// Opens a transaction, as a prepared statement.
pub const PREPARABLE_BEGIN: &str = "SET autocommit = 0";
pub const SET_VARIABLE: &str = "SET @v = 'VALUE'";
pub const VARIABLE: &str = "SELECT @v";
pub const SCHEMA: &str = "SELECT DATABASE()";
pub const IS_SERIALIZABLE: &str = "SELECT count(DISTINCT variable_value)
    FROM /*M! information_schema. */ /*!80000 performance_schema. */ session_variables
    WHERE variable_name LIKE 't%isolation' AND variable_value = 'SERIALIZABLE'";
pub const UNDO_DEFAULTS: &str =
    "USE NAME; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE";

pub const IS_ENCRYPTED: &str = "SHOW STATUS WHERE Variable_name = 'Ssl_cipher' AND Value <> ''";
pub const NO_TLS: &str = "ssl-mode=DISABLED";
pub const REQUIRE_TLS: &str = "ssl-mode=REQUIRED";
pub const VERIFY_CA: &str = "ssl-ca=ROOT";
pub const VERIFY_FULL: &str = "ssl-mode=verify_identity&ssl-ca=ROOT";
pub const VERIFY_PUBLIC: &str = "ssl-mode=VERIFY_IDENTITY";
pub const IDENTITY: &str = "ssl-cert=CERTIFICATE&ssl-key=KEY";
pub const CREATE_CERT_ONLY: &str = "CREATE USER IF NOT EXISTS cert_only IDENTIFIED BY 'hunter2'
    REQUIRE X509; GRANT SELECT ON test.* TO cert_only";

pub const CLEAN: &[&str] = &[
    "SELECT 'SET @v = 1; USE y', @v",
    "BEGIN; INSERT INTO t VALUES (1); ROLLBACK",
    "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; START TRANSACTION;
     SELECT * FROM t FOR UPDATE; COMMIT",
];

pub const LEFTOVERS: &[Leftover] = &[
    leftover(Role, "SET ROLE NAME_role", "SELECT CURRENT_ROLE()"),
    leftover(Schema, "/* a */ use NAME_other", SCHEMA),
    leftover(Variable, "SET autocommit = 0", "SELECT @@autocommit"),
    leftover(
        Variable,
        "SET NAMES latin1",
        "SELECT CONCAT(@@character_set_results, @@collation_connection)",
    ),
    leftover(Variable, "SET time_zone = '+09:00'", "SELECT @@time_zone"),
    leftover(Variable, "SELECT @v := 1", VARIABLE),
    leftover(Variable, "SELECT 1 INTO @v", VARIABLE),
    leftover(
        TemporaryObject,
        "CREATE TEMPORARY TABLE x SELECT 1",
        "SELECT * FROM x",
    ),
    leftover(Cursor, "HANDLER t OPEN AS h", "HANDLER h READ FIRST"),
    leftover(
        Lock,
        "SELECT GET_LOCK('NAME', 0)",
        "SELECT IS_FREE_LOCK('NAME')",
    ),
    leftover(
        Lock,
        "LOCK TABLES t READ",
        "SELECT count(*) FROM t AS unlocked",
    ),
    leftover(PreparedStatement, "PREPARE p FROM 'SELECT 1'", "EXECUTE p"),
    leftover(Unclassified, "CALL sneak_more()", VARIABLE),
    leftover(Unclassified, "/*!40101 SET @v = 1 */", VARIABLE),
    leftover(Unclassified, "XA START 'NAME'", "COMMIT"),
];

pub fn unix_url(fixture: &Fixture, name: &str) -> String {
    let folder = fixture.server().folder().display();
    format!("mariadb://{name}:hunter2@/{name}?socket={folder}/mysql.sock")
}

/// Runs text, and returns the first value of its first row.
pub async fn ask(connection: &mut Connection, sql: &str) -> Result<String, BoxError> {
    let row: Option<Row> = connection.query_first(sql).await?;
    let value = row.and_then(|row| row.get::<Option<String>, _>(0)?);
    Ok(value.unwrap_or_default())
}

/// Runs a cached prepared statement, and returns the width of its first row.
pub async fn run_cached(connection: &mut Connection, sql: &str) -> Result<usize, BoxError> {
    let statement = connection.prepare_cached(sql).await?;
    let rows: Vec<Row> = connection.exec(&statement, ()).await?;
    Ok(rows.first().map_or(0, Row::len))
}

pub async fn count_prepared(connection: &mut Connection) -> Result<String, BoxError> {
    let sql = "SHOW SESSION STATUS WHERE Variable_name IN ('Com_stmt_close', 'Com_stmt_prepare')";
    let counts: Vec<(String, u32)> = connection.query(sql).await?;
    Ok(counts[0].1.abs_diff(counts[1].1).to_string())
}

/// Runs text inside the transaction guard.
pub async fn transact(
    connection: &mut Connection,
    sql: &str,
    commit: bool,
) -> Result<(), BoxError> {
    let mut transaction = connection.start_transaction(TxOpts::new()).await?;
    transaction.exec_drop(sql, ()).await?;
    if commit {
        transaction.commit().await?;
    }
    Ok(())
}

pub fn run_natively(native: &mut Conn, sql: String) -> BoxFuture<'_, Result<(), BoxError>> {
    Box::pin(async move { Ok(native.query_drop(sql).await?) })
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

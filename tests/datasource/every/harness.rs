//! What the cases share.

pub use pool_jdbc_like::{DataSourceConfig, ErrorKind, params};

pub use super::{Call, Connection, DataSource, next};
pub use crate::fixture::{Fixture, Kind, pool_of};

pub const INSERT: &str = "INSERT INTO t (id) VALUES (?)";
pub const NONE: [i64; 0] = [];

/// Opens a data source on the back end that the URL names.
pub fn source(config: DataSourceConfig) -> pool_jdbc_like::Result<DataSource> {
    match config.url.expose().starts_with("lite:") {
        true => DataSource::with_backend::<crate::custom_backend::lite::Lite>(config).outcome(),
        false => DataSource::new(config).outcome(),
    }
}

/// A data source on which the table `t` has been made.
pub fn open_with(config: DataSourceConfig) -> DataSource {
    let db = source(config).unwrap();
    let create = "CREATE TABLE t (id BIGINT PRIMARY KEY, name VARCHAR(100))";
    db.get_connection().done().execute_batch(create).done();
    db
}

pub fn open(fixture: &Fixture) -> DataSource {
    open_with(fixture.config())
}

/// A connection to a database with the table `t`. It outlives its data source.
pub fn connect(fixture: &Fixture) -> Connection {
    open(fixture).get_connection().done()
}

pub fn ids(conn: &mut Connection) -> Vec<i64> {
    let rows = conn.query("SELECT id FROM t ORDER BY id", ()).done();
    rows.iter().map(|row| row.get(0).unwrap()).collect()
}

pub fn number(conn: &mut Connection, sql: &str) -> i64 {
    conn.query_one(sql, ()).done().get(0).unwrap()
}

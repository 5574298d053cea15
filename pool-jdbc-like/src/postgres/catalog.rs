//! Listing PostgreSQL's stored code.

use tokio_postgres::SimpleQueryMessage;

use super::classify::footprint_of_body;
use super::connection::AsyncPostgresConnection;
use super::driver::grade;
use crate::server::{Definition, LOGIN, Listing, Result};
use crate::sql::{DDL, Dialect, Mentions, Usage};

const LIST: &str = include_str!("catalog.sql");

/// Each change to a row gives it a new `xmin`. A change to an index, a column or a type also shows
/// in one of these.
pub const VERSION: &str = "SELECT pg_catalog.count(*) || ' ' || \
    COALESCE(pg_catalog.sum(xmin::text::int8), 0) FROM (
    SELECT xmin FROM pg_catalog.pg_class WHERE oid >= 16384 AND relpersistence <> 't'
    UNION ALL SELECT xmin FROM pg_catalog.pg_proc WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_rewrite WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_constraint WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_operator WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_cast WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_type WHERE oid >= 16384 AND typtype = 'd'
    UNION ALL SELECT xmin FROM pg_catalog.pg_trigger
    UNION ALL SELECT xmin FROM pg_catalog.pg_event_trigger
    UNION ALL SELECT xmin FROM pg_catalog.pg_policy
    UNION ALL SELECT xmin FROM pg_catalog.pg_attrdef
    UNION ALL SELECT xmin FROM pg_catalog.pg_inherits
    UNION ALL SELECT xmin FROM pg_catalog.pg_sequence) AS rows";

impl AsyncPostgresConnection {
    pub(super) async fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for message in self.client.simple_query(LIST).await.map_err(grade)? {
            let SimpleQueryMessage::Row(row) = message else {
                continue;
            };
            let name = row.get(0).unwrap_or_default();
            let (name, usage) = match row.get(1) {
                Some("read") => (name, Usage::Read),
                Some("write" | "default") => (name, Usage::Write),
                Some("call") => (name, Usage::Call),
                Some("ddl") => (DDL, Usage::Read),
                Some("login") => (LOGIN, Usage::Call),
                _ => {
                    listing.caches_sequences = true;
                    continue;
                }
            };
            let Some(body) = row.get(2).map(str::as_bytes) else {
                listing.add_unknown(name, usage);
                continue;
            };
            let uses = Mentions::of(body, Dialect::Postgres);
            let definition = Definition::new(name, usage, footprint_of_body(body), uses);
            listing.definitions.push(definition);
        }
        Ok(listing)
    }
}

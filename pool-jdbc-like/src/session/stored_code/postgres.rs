//! Listing PostgreSQL's stored code.

use super::catalog::{Definition, LOGIN, Listing};
use crate::session::server::column;
use crate::session::{Result, Session};
use crate::sql::postgres::{CATALOG, CATALOG_VERSION, footprint_of_body};
use crate::sql::{DDL, Database, Mentions, Usage};

pub async fn version(session: &mut impl Session) -> Result<String> {
    let rows = session.run(CATALOG_VERSION).await?;
    Ok(rows.iter().map(|row| column(row, 0)).collect())
}

pub async fn list(session: &mut impl Session) -> Result<Listing> {
    let mut listing = Listing::default();
    for row in session.run(CATALOG).await? {
        let (name, usage) = match (column(&row, 0), column(&row, 1)) {
            (name, "read") => (name, Usage::Read),
            (name, "write" | "default") => (name, Usage::Write),
            (name, "call") => (name, Usage::Call),
            (_, "ddl") => (DDL, Usage::Read),
            (_, "login") => (LOGIN, Usage::Call),
            _ => {
                listing.caches_sequences = true;
                continue;
            }
        };
        let Some(Some(body)) = row.get(2) else {
            listing.add_unknown(name, usage);
            continue;
        };
        let uses = Mentions::of(body.as_bytes(), Database::Postgres);
        let footprint = footprint_of_body(body.as_bytes());
        (listing.definitions).push(Definition::new(name, usage, footprint, uses));
    }
    Ok(listing)
}

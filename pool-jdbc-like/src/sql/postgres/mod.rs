//! PostgreSQL's dialect.

mod classify;
mod errors;
pub mod plan_context;
pub mod wipe;

pub use classify::{Classified, classify, footprint_of_body};
pub use errors::grade;

/// The protocol's SSLRequest, which a server answers with one byte before any login.
pub const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// `reset_val` is what the server has set, whatever this session has set since.
pub const IS_REPLICA: &str = "SELECT pg_catalog.pg_is_in_recovery() OR reset_val = 'on' \
    FROM pg_catalog.pg_settings WHERE name = 'default_transaction_read_only'";

/// The session's number, and something that tells its server from any other.
pub const SESSION_ID: &str = "SELECT pg_catalog.pg_backend_pid(), \
    extract(epoch FROM pg_catalog.pg_postmaster_start_time())";

/// It goes by what the sessions wait for, since `state` is `idle` while a Describe waits for a lock.
pub const WORKING_SESSIONS: &str = "SELECT pid FROM pg_catalog.pg_stat_activity \
    WHERE wait_event_type IS DISTINCT FROM 'Client'";

/// Lists the stored code. Each row has a name, how that name is used, and the code that then runs.
pub const CATALOG: &str = include_str!("catalog.sql");

/// Each change to a row gives it a new `xmin`. A change to an index, a column or a type also shows
/// in one of these.
pub const CATALOG_VERSION: &str = "SELECT pg_catalog.count(*) || ' ' || \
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

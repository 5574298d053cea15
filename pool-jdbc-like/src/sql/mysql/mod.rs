//! The dialect of MySQL and MariaDB.

mod body;
mod classify;
pub mod diagnostics;
mod errors;
mod grants;

pub use body::footprint_of_body;
pub use classify::{Classified, MayEnd, classify};
pub use errors::{REFUSED_WRITE, ends_session, grade};
pub use grants::Grants;

/// MariaDB 12 reports `read_only` as a word.
pub const IS_REPLICA: &str =
    "SELECT CONCAT(@@read_only, @@innodb_read_only) NOT IN ('00', 'OFF0', 'OFFOFF')";

/// The session's number, and something that tells its server from any other. That includes the
/// user, because a user sees only its own sessions.
pub const SESSION_ID: &str = "SELECT CONNECTION_ID(), \
    CONCAT_WS(' ', @@hostname, @@port, @@server_id, CURRENT_USER()) LIMIT 1";

/// A literal that stays text in any mode and character set.
pub fn hex_literal(text: &str) -> String {
    let digits: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("_utf8mb4 X'{digits}'")
}

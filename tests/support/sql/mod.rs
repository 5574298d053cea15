//! Throw-away SQL servers.

mod certificates;
mod mysql;
mod pgbouncer;
mod postgres;

pub use certificates::Certificates;
pub use mysql::Mysql;
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;

use crate::Server;

/// A running database server whose superuser is `admin`, with the password `admin-password`.
pub trait SqlServer: Sized + Send + Sync + 'static {
    /// The scheme of its URLs.
    const SCHEME: &str;
    /// A database that always exists.
    const DATABASE: &str;

    /// Starts a new server, which offers TLS if it is given certificates.
    fn start(tls: Option<&Certificates>) -> Self;

    /// Its process, folder and port.
    fn server(&self) -> &Server;

    /// Restarts it, and waits until it accepts logins.
    fn restart(&self) {
        self.server().restart();
    }

    /// The superuser's URL.
    fn url(&self) -> String {
        Self::url_at(self.server().port())
    }

    /// The superuser's URL through a proxy.
    fn url_at(port: u16) -> String {
        let (scheme, database) = (Self::SCHEME, Self::DATABASE);
        format!("{scheme}://admin:admin-password@127.0.0.1:{port}/{database}")
    }
}

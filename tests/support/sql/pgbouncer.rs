//! PgBouncer.

use super::{Postgres, SqlServer};
use crate::{Server, find_program};

/// A pooler in transaction mode, with two sessions for each database of one PostgreSQL server. It
/// does not track prepared statements.
pub struct PgBouncer(Server);

impl PgBouncer {
    /// Starts one in front of this server. It lets anybody in, as the superuser.
    pub fn start(postgres: &Postgres) -> Self {
        Self::start_with(postgres, &[])
    }

    /// Starts one with more settings, which win. Its `auth_file` has the superuser's password.
    pub fn start_with(postgres: &Postgres, more: &[&str]) -> Self {
        let mut server = Server::new();
        server.write("users.txt", "\"admin\" \"admin-password\"\n");
        let behind = postgres.server();
        let (folder, port) = (behind.folder().display(), behind.port());
        let settings = [
            "[databases]",
            &format!("* = host={folder} port={port} user=admin"),
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            &format!("listen_port = {}", server.port()),
            "unix_socket_dir =",
            "auth_type = any",
            "auth_file = users.txt",
            "pool_mode = transaction",
            "default_pool_size = 2",
            "server_round_robin = 1",
            "max_client_conn = 300",
        ];
        let settings = server.write("pgbouncer.ini", [&settings, more].concat().join("\n"));
        server.launch(find_program("pgbouncer", []), [settings], "TERM");
        Self(server)
    }

    /// Its process, folder and port.
    pub fn server(&self) -> &Server {
        &self.0
    }
}

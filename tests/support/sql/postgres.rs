//! PostgreSQL.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use super::{Certificates, SqlServer};
use crate::{Server, find_program, wait_until};

/// The users `cert_only` and `plain_only` are for tests of TLS. The socket, in a private folder,
/// skips SCRAM, which is slow in a debug build.
const ACCESS_RULES: &str = "
    hostssl   all cert_only  all scram-sha-256 clientcert=verify-ca
    host      all cert_only  all reject
    hostssl   all plain_only all reject
    host      all all        all scram-sha-256
    local     all all            trust
";

/// A PostgreSQL server: the system's, unless `POOL_TEST_POSTGRES` is the path of another
/// `postgres`. Its Unix socket is in its folder.
pub struct Postgres(Server);

impl SqlServer for Postgres {
    const SCHEME: &str = "postgres";
    const DATABASE: &str = "postgres";

    fn start(tls: Option<&Certificates>) -> Self {
        let mut server = Server::new();
        server.write("password", "admin-password");
        let init = "-D data -U admin --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N";
        server.run(program("initdb"), init.split(' '));

        let rules = server.write("hba.conf", ACCESS_RULES);
        let mut args = vec![
            "-Ddata".to_owned(),
            format!("--port={}", server.port()),
            format!("--unix_socket_directories={}", server.folder().display()),
            format!("--hba_file={}", rules.display()),
            "--listen_addresses=127.0.0.1".to_owned(),
            "--max_connections=300".to_owned(),
            "--fsync=off".to_owned(),
        ];
        if let Some([root, certificate, key]) = tls.map(|tls| tls.install(&server)) {
            args.push("--ssl=on".to_owned());
            args.push(format!("--ssl_ca_file={root}"));
            args.push(format!("--ssl_cert_file={certificate}"));
            args.push(format!("--ssl_key_file={key}"));
        }
        server.launch(program("postgres"), args, "INT");
        let postgres = Self(server);
        postgres.wait_until_ready();
        postgres
    }

    fn server(&self) -> &Server {
        &self.0
    }

    fn restart(&self) {
        self.0.restart();
        self.wait_until_ready();
    }
}

impl Postgres {
    /// It listens before it accepts logins.
    fn wait_until_ready(&self) {
        let mut probe = Command::new(program("pg_isready"));
        probe.args(["-q", "-h", "127.0.0.1", "-p", &self.0.port().to_string()]);
        wait_until("PostgreSQL is ready", || {
            probe.status().is_ok_and(|status| status.success())
        });
    }
}

/// Debian keeps the server's programs out of the `PATH`.
fn program(name: &str) -> PathBuf {
    if let Some(postgres) = env::var_os("POOL_TEST_POSTGRES") {
        return PathBuf::from(postgres).with_file_name(name);
    }
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    find_program(
        name,
        versions.flatten().map(|version| version.path().join("bin")),
    )
}

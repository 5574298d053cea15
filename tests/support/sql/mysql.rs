//! MariaDB or MySQL.

use std::env;

use super::{Certificates, SqlServer};
use crate::{Server, find_program};

const INIT: &str = "
    CREATE DATABASE IF NOT EXISTS test;
    CREATE USER IF NOT EXISTS admin IDENTIFIED BY 'admin-password';
    GRANT ALL ON *.* TO admin WITH GRANT OPTION;
";

/// A MariaDB server or, if `POOL_TEST_MYSQLD` is the path of its `mysqld`, a MySQL 8 one. Its Unix
/// socket is `mysql.sock` in its folder.
pub struct Mysql(Server);

impl SqlServer for Mysql {
    const SCHEME: &str = "mysql";
    const DATABASE: &str = "test";

    fn start(tls: Option<&Certificates>) -> Self {
        Self::start_with(tls, &[])
    }

    fn server(&self) -> &Server {
        &self.0
    }
}

impl Mysql {
    /// Whether the servers are MariaDB's.
    pub fn is_mariadb() -> bool {
        env::var_os("POOL_TEST_MYSQLD").is_none()
    }

    /// Starts a server with more options on its command line.
    pub fn start_with(tls: Option<&Certificates>, options: &[&str]) -> Self {
        let mut server = Server::new();
        let folder = server.folder().display().to_string();
        let mut args = vec![
            "--no-defaults".to_owned(),
            format!("--datadir={folder}/data"),
            format!("--tmpdir={folder}"),
            // MySQL 9 no longer has this option, and `loose` lets it pass.
            "--loose-innodb-log-file-size=8M".to_owned(),
            "--innodb-flush-log-at-trx-commit=0".to_owned(),
            "--innodb-flush-method=nosync".to_owned(),
            "--innodb-doublewrite=OFF".to_owned(),
            "--skip-name-resolve".to_owned(),
        ];
        let with = |extra: &str| [&args[..], &[extra.to_owned()]].concat();
        let program = if let Some(mysqld) = env::var_os("POOL_TEST_MYSQLD") {
            server.run(&mysqld, with("--initialize-insecure"));
            args.extend(["--mysqlx=OFF", "--skip-log-bin"].map(String::from));
            args.extend(tls.is_none().then(|| "--tls-version=".to_owned()));
            mysqld.into()
        } else {
            let install = find_program("mariadb-install-db", []);
            server.run(install, with("--skip-test-db"));
            args.extend(tls.is_none().then(|| "--skip-ssl".to_owned()));
            find_program("mariadbd", [])
        };
        args.extend([
            format!("--port={}", server.port()),
            format!("--socket={folder}/mysql.sock"),
            format!("--init-file={}", server.write("init.sql", INIT).display()),
            "--bind-address=127.0.0.1".to_owned(),
            "--max-connections=300".to_owned(),
            "--max-connect-errors=1000000".to_owned(),
        ]);
        if let Some([root, certificate, key]) = tls.map(|tls| tls.install(&server)) {
            args.push(format!("--ssl-ca={root}"));
            args.push(format!("--ssl-cert={certificate}"));
            args.push(format!("--ssl-key={key}"));
        }
        args.extend(options.iter().map(|&option| option.to_owned()));
        server.launch(program, args, "TERM");
        Self(server)
    }
}

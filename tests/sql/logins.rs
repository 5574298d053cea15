//! Ways to log in, and what a refused login costs.

use std::time::Duration;

use pool_core::{Pool, PoolConfig, PoolError, PooledObjectFactory};
use pool_jdbc_like::{FactoryError, MysqlFactory, PostgresFactory};
use pool_tests::{Mysql, PgBouncer, Postgres, Proxy, Server, SqlServer, find_program};

use crate::jdbc::{ask, secure};
use crate::{CERTIFICATES, report};

/// The error of a login that a pool would not try again.
#[track_caller]
pub fn permanent_error(factory: &impl PooledObjectFactory<Error = FactoryError>) -> String {
    let error = factory.create().err().expect("the login should fail");
    assert!(factory.is_permanent(&error), "{error}");
    report(&error)
}

#[test]
#[ignore = "needs a server"]
fn a_login_that_pgbouncer_refuses_is_tried_once() {
    let postgres = Postgres::start(None);
    for method in ["scram-sha-256", "md5", "plain"] {
        let pooler = PgBouncer::start_with(&postgres, &[&format!("auth_type = {method}")]);
        let proxy = Proxy::new(pooler.server().address());
        let url = Postgres::url_at(proxy.port());
        assert_eq!(ask(&url, "SELECT 'in'").as_deref(), Ok("in"));
        for (url, words) in [
            (
                url.replace("admin-password", "hunter2"),
                "authentication failed",
            ),
            (url.replace("admin:", "nobody:"), "authentication failed"),
            (
                url.clone() + "?options=-c%20work_mem=7MB",
                "unsupported startup parameter",
            ),
        ] {
            let before = proxy.connections();
            let config = PoolConfig::default().max_wait(Duration::from_secs(20));
            let pool = Pool::new(PostgresFactory::new(&url).unwrap(), config).unwrap();
            let error = pool.get().err().unwrap();
            assert!(matches!(error, PoolError::Create { .. }), "{error}");
            assert!(error.to_string().contains(words), "{method}: {error}");
            assert_eq!(proxy.connections() - before, 1, "{method}: {error}");
        }
    }
}

/// PgBouncer has one code for all errors, so this fails if it rewords a refusal.
#[test]
#[ignore = "needs a server"]
fn pgbouncers_own_refusals_are_known_by_their_words() {
    let mut pooler = Server::new();
    let port = pooler.port();
    pooler.write("users.txt", "\"admin\" \"admin-password\"\n");
    let rules = "host closed all 127.0.0.1/32 reject\nhost all all 127.0.0.1/32 password\n";
    pooler.write("hba.conf", rules);
    let settings = [
        "[databases]",
        &format!("closed = host={}", pooler.folder().display()),
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        &format!("listen_port = {port}"),
        "unix_socket_dir =",
        "auth_type = hba",
        "auth_hba_file = hba.conf",
        "auth_file = users.txt",
    ];
    let settings = pooler.write("pgbouncer.ini", settings.join("\n"));
    pooler.launch(find_program("pgbouncer", []), [settings], "TERM");
    for (database, words) in [
        ("closed", "login rejected"),
        ("missing", "no such database"),
        ("pgbouncer", "not allowed"),
    ] {
        let url = format!("postgres://admin:admin-password@127.0.0.1:{port}/{database}");
        let error = permanent_error(&PostgresFactory::new(&url).unwrap());
        assert!(error.contains(words), "{error}");
    }
}

#[test]
#[ignore = "needs a server"]
fn a_full_pgbouncer_is_worth_another_try() {
    let postgres = Postgres::start(None);
    let pooler = PgBouncer::start_with(&postgres, &["max_client_conn = 1"]);
    let factory = PostgresFactory::new(&Postgres::url_at(pooler.server().port())).unwrap();
    let _only = factory.create().unwrap();
    let error = factory.create().err().unwrap();
    assert!(error.to_string().contains("max_client_conn"), "{error}");
    assert!(!factory.is_permanent(&error));
}

#[test]
#[ignore = "needs a server"]
fn allow_encrypts_when_pgbouncer_insists() {
    let postgres = Postgres::start(None);
    let [_, certificate, key] = CERTIFICATES.install(postgres.server());
    let settings = [
        "client_tls_sslmode = require",
        &format!("client_tls_cert_file = {certificate}"),
        &format!("client_tls_key_file = {key}"),
    ];
    let pooler = PgBouncer::start_with(&postgres, &settings);
    let url = Postgres::url_at(pooler.server().port());
    assert_eq!(
        ask(&format!("{url}?sslmode=allow"), "SELECT 'in'").as_deref(),
        Ok("in")
    );
    let plain = PostgresFactory::new(&format!("{url}?sslmode=disable")).unwrap();
    assert!(permanent_error(&plain).contains("SSL required"));
}

#[test]
#[ignore = "needs a server"]
fn require_auth_lets_only_its_methods_through() {
    let postgres = Postgres::start(Some(&CERTIFICATES));
    let poolers = ["any", "plain", "md5"]
        .map(|method| PgBouncer::start_with(&postgres, &[&format!("auth_type = {method}")]));
    let mut ports = poolers
        .iter()
        .map(|pooler| pooler.server().port())
        .collect::<Vec<_>>();
    ports.push(postgres.server().port());
    let methods = ["none", "password", "md5", "scram-sha-256"];
    for (port, asked) in ports.into_iter().zip(methods) {
        let url = Postgres::url_at(port);
        for listed in methods {
            for (parameter, is_allowed) in [
                (format!("require_auth=gss,{listed}"), listed == asked),
                (format!("requireAuth=!gss,!{listed}"), listed != asked),
            ] {
                let factory = PostgresFactory::new(&format!("{url}?{parameter}")).unwrap();
                if is_allowed {
                    factory.create().unwrap();
                } else {
                    let words = format!("require_auth forbids the server's method, `{asked}`");
                    assert!(permanent_error(&factory).contains(&words), "{parameter}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn a_user_of_another_plugin_logs_in_or_is_told_why_not() {
    let admin = Mysql::url_at(secure::<Mysql>());
    let url = |password| admin.replace("admin:admin-password", &format!("plugin_user:{password}"));
    let grant = "GRANT SELECT ON test.* TO plugin_user";
    let (create, refusal) = match Mysql::is_mariadb() {
        true => (
            "INSTALL SONAME 'auth_ed25519';
             CREATE USER plugin_user IDENTIFIED VIA ed25519 USING PASSWORD('hunter2')",
            "Access denied",
        ),
        false => (
            "CREATE USER plugin_user IDENTIFIED WITH sha256_password BY 'hunter2'",
            "sha256_password",
        ),
    };
    create
        .split(';')
        .chain([grant])
        .for_each(|sql| _ = ask(&admin, sql).unwrap());
    let error = permanent_error(&MysqlFactory::new(&url("wrong")).unwrap());
    assert!(error.contains(refusal), "{error}");
    match ask(&url("hunter2"), "SELECT CURRENT_USER()") {
        Ok(user) => assert_eq!(user, "plugin_user@%"),
        Err(error) => assert!(!Mysql::is_mariadb() && error.contains(refusal), "{error}"),
    }
}

//! Certificates that OpenSSL takes and rustls does not: the session is encrypted, or there is none.

use std::io::Read;
use std::net::TcpListener;

use pool_jdbc_like::{MysqlFactory, PostgresFactory};
use pool_tests::{Certificates, Mysql, Postgres, Server, SqlServer};

use crate::CERTIFICATES;
use crate::jdbc::{ask, is_encrypted, secure};
use crate::logins::permanent_error;

fn by_name(server: &impl SqlServer) -> String {
    server.url().replace("127.0.0.1", "localhost")
}

#[track_caller]
fn assert_refused(url: &str, words: &str) {
    let error = match url.starts_with("postgres") {
        true => permanent_error(&PostgresFactory::new(url).unwrap()),
        false => permanent_error(&MysqlFactory::new(url).unwrap()),
    };
    assert!(error.contains(words), "{url}: {error}");
}

#[test]
#[ignore = "needs a server"]
fn postgres_takes_version_1_and_self_signed_certificates_and_still_checks_them() {
    let kinds: [fn() -> Certificates; 3] = [
        || Certificates::version_1(&[]),
        || Certificates::self_signed("rsa:2048"),
        || Certificates::self_signed("ec -pkeyopt ec_paramgen_curve:P-384"),
    ];
    for generate in kinds {
        let (certificates, folder, elsewhere) = (generate(), Server::new(), Server::new());
        let [root, ..] = certificates.install(&folder);
        // It has the same name as the real one, and another key.
        let [namesake, ..] = generate().install(&elsewhere);
        let postgres = Postgres::start(Some(&certificates));
        let (address, name) = (postgres.url(), by_name(&postgres));
        for url in [
            address.clone(),
            format!("{address}?sslmode=require&channel_binding=require"),
            format!("{address}?sslmode=require&ssl_max_protocol_version=TLSv1.2"),
            format!("{address}?sslmode=verify-ca&sslrootcert={root}"),
            format!("{name}?sslmode=verify-full&sslrootcert={root}"),
        ] {
            assert_eq!(is_encrypted(&url), Ok(true), "{url}");
        }
        let wrong_name = format!("{address}?sslmode=verify-full&sslrootcert={root}");
        assert_refused(&wrong_name, "not valid for name");
        for mode in ["prefer", "require", "verify-ca", "verify-full"] {
            assert_refused(
                &format!("{name}?sslmode={mode}&sslrootcert={namesake}"),
                "in sslrootcert",
            );
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_keeps_to_a_certificates_dates_and_its_authoritys_constraints() {
    let constraint = "nameConstraints=critical,permitted;DNS:example.test";
    for (certificates, words) in [
        (Certificates::expired(), "Expired"),
        (
            Certificates::version_1(&[constraint]),
            "without name constraints",
        ),
    ] {
        let (postgres, folder) = (Postgres::start(Some(&certificates)), Server::new());
        let [root, ..] = certificates.install(&folder);
        let url = by_name(&postgres);
        assert_refused(
            &format!("{url}?sslmode=verify-full&sslrootcert={root}"),
            words,
        );
    }
}

#[test]
#[ignore = "needs a server"]
fn postgres_is_shown_a_version_1_client_certificate() {
    let (certificates, folder, elsewhere) =
        (Certificates::version_1(&[]), Server::new(), Server::new());
    let [_, certificate, key] = certificates.install(&folder);
    let [_, stranger, strangers_key] = CERTIFICATES.install(&elsewhere);
    let postgres = Postgres::start(Some(&certificates));
    let url = |certificate, key| format!("{}?sslcert={certificate}&sslkey={key}", postgres.url());
    let shown = "SELECT coalesce(client_dn, '') FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    assert_eq!(
        ask(&url(&certificate, &key), shown).unwrap(),
        "/CN=localhost"
    );
    let withheld = url(&certificate, &key) + "&sslcertmode=disable";
    assert_eq!(ask(&withheld, shown).unwrap(), "");

    let mismatch = PostgresFactory::new(&url(&certificate, &strangers_key)).unwrap_err();
    assert!(mismatch.to_string().contains("not the key of sslcert"));
    // In TLS 1.2 the server's verdict is part of the handshake, so no write can fail before it.
    let untrusted = url(&stranger, &strangers_key) + "&ssl_max_protocol_version=TLSv1.2";
    assert_refused(&untrusted, "a client certificate that it trusts");
}

#[test]
#[ignore = "needs a server"]
fn a_key_that_ring_lacks_is_named_and_never_leads_to_plain_text() {
    let certificates = Certificates::self_signed("ec -pkeyopt ec_paramgen_curve:P-521");
    let postgres = Postgres::start(Some(&certificates));
    assert_refused(&postgres.url(), "P-521");
    assert_refused(&format!("{}?sslmode=require", postgres.url()), "P-521");
    assert_refused(&Mysql::start(Some(&certificates)).url(), "P-521");
}

#[test]
#[ignore = "needs a server"]
fn mysql_says_what_to_do_about_a_certificate_that_its_driver_refuses() {
    let (old, folder) = (Certificates::version_1(&[]), Server::new());
    assert_refused(&Mysql::start(Some(&old)).url(), "version 1");
    let [_, certificate, key] = old.install(&folder);
    let url = Mysql::url_at(secure::<Mysql>());
    assert_refused(
        &format!("{url}?ssl-cert={certificate}&ssl-key={key}"),
        "version 1",
    );

    let own_root = Certificates::self_signed("rsa:2048");
    let [root, ..] = own_root.install(&folder);
    let mysql = Mysql::start(Some(&own_root));
    assert_eq!(is_encrypted(&mysql.url()), Ok(true));
    assert_refused(&format!("{}?ssl-ca={root}", mysql.url()), "CA:FALSE");
}

#[test]
#[ignore = "needs a server"]
fn a_certificate_needs_no_alternative_name() {
    let (certificates, folder, elsewhere) = (
        Certificates::with_common_name("*.example.test"),
        Server::new(),
        Server::new(),
    );
    let [root, ..] = certificates.install(&folder);
    let [stranger, ..] = CERTIFICATES.install(&elsewhere);

    let postgres = Postgres::start(Some(&certificates));
    let url = |host| {
        format!(
            "{}?hostaddr=127.0.0.1&host={host}&sslmode=verify-full&sslrootcert={root}",
            postgres.url()
        )
    };
    assert_eq!(is_encrypted(&url("DB.example.test")), Ok(true));
    for host in ["example.test", "a.db.example.test", "db.other.test"] {
        assert_refused(&url(host), "not valid for name");
    }

    let mysql = Mysql::start(Some(&certificates));
    let url = |mode, root| format!("{}?ssl-mode={mode}&ssl-ca={root}", mysql.url());
    assert_eq!(is_encrypted(&url("VERIFY_CA", &root)), Ok(true));
    assert_refused(&url("VERIFY_CA", &stranger), "invalid peer certificate");
    assert_refused(&url("VERIFY_IDENTITY", &root), "subjectAltName");
}

#[test]
fn sslsni_decides_whether_the_host_is_named_in_the_clear() {
    for (sslsni, is_named) in [(1, true), (0, false)] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let url = format!(
            "postgres://db.example.test:{port}?hostaddr=127.0.0.1&sslmode=require\
             &sslnegotiation=direct&connect_timeout=1&sslsni={sslsni}"
        );
        // Nothing answers, so the greeting is all that waits to be read.
        ask(&url, "").unwrap_err();
        listener.set_nonblocking(true).unwrap();
        let mut hello = Vec::new();
        listener
            .accept()
            .unwrap()
            .0
            .read_to_end(&mut hello)
            .unwrap();
        let hello = String::from_utf8_lossy(&hello);
        assert!(hello.contains("postgresql"));
        assert_eq!(hello.contains("db.example.test"), is_named);
    }
}

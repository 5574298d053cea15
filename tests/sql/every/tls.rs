//! Each TLS mode means what it means to the database's own client.

use pool_core::PoolError;
use pool_tests::{Certificates, Server, SqlServer};

use super::db;
use super::harness::*;
use crate::CERTIFICATES;

/// Fills in the paths of these certificates, which live as long as the returned folder.
fn with_files(parameters: &str, certificates: &Certificates) -> (String, Server) {
    let folder = Server::new();
    let [root, certificate, key] = certificates.install(&folder);
    let filled = parameters.replace("KEY", &key).replace("ROOT", &root);
    (filled.replace("CERTIFICATE", &certificate), folder)
}

/// Whether the session is encrypted, or why there is none.
fn connect(url: &str, parameters: &str, certificates: &Certificates) -> Result<bool, String> {
    let (parameters, _folder) = with_files(parameters, certificates);
    let pool = super::flavour::pool(patient(&format!("{url}?{parameters}")), config(1)).unwrap();
    match super::flavour::get(&pool) {
        Ok(mut connection) => {
            let answer = try_ask(&mut connection, db::IS_ENCRYPTED).unwrap();
            Ok(!matches!(&*answer, "" | "0"))
        }
        Err(error @ PoolError::Create { .. }) => Err(error.to_string()),
        Err(error) => panic!("it should have failed at once: {error}"),
    }
}

#[test]
#[ignore = "needs a server"]
fn each_mode_checks_what_it_promises() {
    let tenant = Tenant::new();
    let (by_address, by_name) = (tenant.url(), tenant.url().replace("127.0.0.1", "localhost"));
    let (trusted, stranger) = (&*CERTIFICATES, &Certificates::generate());
    assert_eq!(connect(&by_address, db::NO_TLS, trusted), Ok(false));
    for (url, mode) in [
        (&by_address, ""),
        (&by_address, db::REQUIRE_TLS),
        (&by_address, db::VERIFY_CA),
        (&by_name, db::VERIFY_FULL),
    ] {
        assert_eq!(connect(url, mode, trusted), Ok(true), "{mode}");
    }
    for (url, mode, certificates) in [
        (&by_address, db::VERIFY_FULL, trusted),
        (&by_address, db::VERIFY_CA, stranger),
        (&by_name, db::VERIFY_FULL, stranger),
        (&by_name, db::VERIFY_PUBLIC, trusted),
    ] {
        let error = connect(url, mode, certificates).unwrap_err();
        assert!(
            error.contains("invalid peer certificate"),
            "{mode}: {error}"
        );
    }
}

#[test]
#[ignore = "needs a server"]
fn a_mode_that_requires_tls_never_falls_back() {
    let tenant = Tenant::alone();
    assert_eq!(connect(&tenant.url(), "", &CERTIFICATES), Ok(false));
    for mode in [db::REQUIRE_TLS, db::VERIFY_CA, db::VERIFY_FULL] {
        let error = connect(&tenant.url(), mode, &CERTIFICATES).unwrap_err();
        assert!(error.contains("TLS") || error.contains("SSL"), "{error}");
    }
}

#[test]
#[ignore = "needs a server"]
fn a_client_certificate_is_presented() {
    let tenant = Tenant::new();
    tenant.admin(db::CREATE_CERT_ONLY);
    let url = tenant
        .fixture
        .url()
        .replace("admin:admin-password", "cert_only:hunter2");
    connect(&url, db::REQUIRE_TLS, &CERTIFICATES).unwrap_err();
    let parameters = format!("{}&{}", db::REQUIRE_TLS, db::IDENTITY);
    assert_eq!(connect(&url, &parameters, &CERTIFICATES), Ok(true));
}

//! URLs, which need no server.

use pool_jdbc_like::{DataSourceConfig, MysqlFactory, PostgresFactory};

use crate::report;

/// What the factory prints, or its error with all causes.
fn outcome(url: &str) -> Result<String, String> {
    let built = match url.starts_with("mysql") {
        true => MysqlFactory::new(url).map(|factory| format!("{factory:?}")),
        false => PostgresFactory::new(url).map(|factory| format!("{factory:?}")),
    };
    built.map_err(|error| report(&error))
}

#[test]
fn a_password_appears_nowhere_however_the_url_is_malformed() {
    let tails = [
        "u:hunter2@db/app",
        "u:a@hunter2@db/app",
        "u:a/hunter2@db/app",
        "u:1/hunter2@db/app",
        "u:a?hunter2@db/app",
        "u:1?hunter2=x@db/app",
        "u:a#hunter2@db:port/app",
        "u:hunter2",
        "u:hunter2:5432/app",
        "u:hunter2%ff@db/app",
        "db/app?password=hunter2",
        "db/app?password=a&hunter2",
        "db/app?password=a&hunter2=b",
        "db/app?pasword=hunter2",
    ];
    let schemes = ["postgres://", "mysql://", "postgres:/", "mysql:", "http://"];
    let urls = schemes
        .iter()
        .flat_map(|scheme| tails.map(|tail| format!("{scheme}{tail}")));
    let pairs = [
        "password=hunter2",
        "password=a hunter2",
        "password=a hunter=2",
        "password='hunter2",
    ];
    for url in urls.chain(pairs.map(|pair| format!("host=db {pair}"))) {
        let (Ok(output) | Err(output)) = outcome(&url);
        assert!(!output.contains("hunter"), "{url}: {output}");
    }
}

#[test]
fn hosts_and_ports_are_read_in_every_form() {
    for (url, hosts) in [
        (
            "postgresql://a,b:1,[::1]:2,[::2]/app",
            "a:5432, b:1, ::1:2, ::2:5432",
        ),
        ("postgres://%2Frun%2Fpg/app", "/run/pg:5432"),
        ("postgres:///app?host=/run/pg&port=1", "/run/pg:1"),
        ("host = a,b  port=1 password='it\\'s ://' ", "a:1, b:1"),
        ("mysql://u@db", "db:3306"),
    ] {
        let shown = outcome(url).unwrap();
        assert!(shown.ends_with(&format!(" at {hosts})")), "{url}: {shown}");
    }
}

#[test]
fn a_bad_url_gets_an_error_that_names_the_cause() {
    for (url, words) in [
        (" ", "it is empty"),
        ("postgres://db?sslmod=require", "unknown parameter `sslmod`"),
        ("postgres://db?sslmode=sure", "invalid value for `sslmode`"),
        ("postgres://db?sslmode=verify-ca", "needs sslrootcert"),
        (
            "postgres://db?sslmode=require&sslrootcert=system",
            "needs sslmode=verify-full",
        ),
        (
            "postgres://db?sslrootcert=/no/such/file",
            "could not use sslrootcert",
        ),
        (
            "postgres://db?sslnegotiation=direct",
            "needs sslmode=require",
        ),
        ("host=a,b,c port=1,2", "differ in length"),
        ("mysql://a,b", "exactly one host"),
        (
            "mysql://db?require_ssl=true",
            "unknown parameter `require_ssl`",
        ),
        (
            "mysql://db?compression=much",
            "invalid value for `compression`",
        ),
        ("mysql://db?ssl-mode=VERIFY_CA", "needs ssl-ca"),
        ("mysql://db?ssl-ca=/no/such/file", "could not use ssl-ca"),
        (
            "mysql://db?ssl-mode=REQUIRED&socket=/run/my.sock",
            "no TLS over a Unix socket",
        ),
    ] {
        let error = outcome(url).unwrap_err();
        assert!(error.contains(words), "{url}: {error}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_postgres_url_without_a_host_means_the_usual_socket() {
    for (url, hosts) in [
        ("postgresql:///app", "/var/run/postgresql:5432"),
        ("postgresql://", "/var/run/postgresql:5432"),
        ("postgres://u@:5433/app", "/var/run/postgresql:5433"),
        ("dbname=app", "/var/run/postgresql:5432"),
        ("host=,db port=1", "/var/run/postgresql:1, db:1"),
        ("host='' hostaddr=::1", "::1:5432"),
    ] {
        let shown = outcome(url).unwrap();
        assert!(shown.ends_with(&format!(" at {hosts})")), "{url}: {shown}");
    }
}

#[test]
fn printing_a_url_does_not_depend_on_its_files() {
    for url in [
        "postgres://u:hunter2@db?sslmode=verify-ca&sslrootcert=/no/root&sslcert=/no/a&sslkey=/no/b",
        "mysql://u:hunter2@db?ssl-ca=/no/root&ssl-cert=/no/a&ssl-key=/no/b",
    ] {
        let config = DataSourceConfig::new(url);
        let masked = format!("{:?}", url.replace("hunter2", "***"));
        assert_eq!(format!("{:?}", config.url), masked);
        assert_eq!(serde_json::to_string(&config.url).unwrap(), masked);
        assert!(
            config
                .effective()
                .unwrap_err()
                .to_string()
                .contains("could not use")
        );
    }
    let pasted = "postgres://db?sslcert=/a&sslkey=-----BEGIN%20PRIVATE%20KEY-----hunter2";
    let shown = format!("{:?}", DataSourceConfig::new(pasted).url);
    assert_eq!(shown, "\"postgres://db?sslcert=/a&sslkey=***\"");
}

//! JDBC's URL parameters: what they become, and that they take effect on real servers.

use std::time::{Duration, Instant};

use pool_core::PooledObjectFactory;
use pool_jdbc_like::{
    ConfigFormat, ConfigLoader, DataSource, DataSourceConfig, MysqlFactory, PostgresFactory,
};
use pool_tests::{Mysql, Postgres, Proxy, Server, SqlServer};

use crate::{CERTIFICATES, report, shared_server};

fn effective(url: &str) -> DataSourceConfig {
    DataSourceConfig::new(url).effective().unwrap()
}

#[test]
fn each_driver_counts_time_in_its_own_unit() {
    for url in [
        "jdbc:mysql://db/app?connectTimeout=4000&socketTimeout=30000",
        "jdbc:mariadb://db/app?CONNECTTIMEOUT=4000&amp;socketTimeout=30000",
        "jdbc:postgresql://db/app?connectTimeout=4&socketTimeout=30",
        "postgres://db/app?connectTimeout=9&loginTimeout=4&socketTimeout=30",
    ] {
        let config = effective(url);
        assert_eq!(config.connect_timeout, Duration::from_secs(4), "{url}");
        assert_eq!(config.query_timeout, Some(Duration::from_secs(30)), "{url}");
    }
    let unlimited = effective("jdbc:mysql://db/app?socketTimeout=0");
    assert_eq!(unlimited.query_timeout, None);
}

#[test]
fn a_setting_wins_over_the_url() {
    let url = "jdbc:postgresql://db/app?user=a&password=b&currentSchema=Books&connectTimeout=4";
    let plain = effective(url);
    assert_eq!(plain.schema.as_deref(), Some("books"));
    assert_eq!(plain.password.unwrap().expose(), "b");

    let config = DataSourceConfig::new(url).username("c").schema("d");
    let config = config
        .connect_timeout(Duration::from_secs(1))
        .effective()
        .unwrap();
    assert_eq!(config.username.as_deref(), Some("c"));
    assert_eq!(config.password.unwrap().expose(), "b");
    assert_eq!(config.schema.as_deref(), Some("d"));
    assert_eq!(config.connect_timeout, Duration::from_secs(1));
}

#[test]
fn the_urls_that_people_have_are_accepted() {
    for url in [
        "jdbc:mysql://db:3306/ry?useUnicode=true&characterEncoding=utf8&zeroDateTimeBehavior=convertToNull&useSSL=true&serverTimezone=GMT%2B8",
        "jdbc:mysql://db/app?useSSL=false&allowPublicKeyRetrieval=true&allowMultiQueries=true&rewriteBatchedStatements=true&autoReconnect=true&failOverReadOnly=false",
        "jdbc:mysql:///app?cachePrepStmts=true&allowLoadLocalInfile=false&enabledTLSProtocols=TLSv1.2",
        "jdbc:mariadb://db/app?sslMode=verify-full",
        "jdbc:postgresql:app",
        "jdbc:postgresql://db/app?useUnicode=true&tinyInt1isBit=false&allowPublicKeyRetrieval=true",
        "jdbc:postgresql://a,b:5433/app?targetServerType=primary&loadBalanceHosts=true&stringtype=unspecified&reWriteBatchedInserts=true&ssl",
    ] {
        effective(url);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    for (tail, words) in [
        (
            "mysql://db?trustCertificateKeyStorePassword=hunter2",
            "ssl-ca",
        ),
        (
            "mysql://db?clientCertificateKeyStoreUrl=file:a.jks",
            "ssl-cert",
        ),
        (
            "mysql://db?useSSL=true&verifyServerCertificate=true",
            "needs ssl-ca",
        ),
        ("mysql://db?useSSL=false&requireSSL=true", "contradict"),
        ("mysql://db?sslMode=PREFERRED&useSSL=true", "contradict"),
        ("mysql://db?useSSL=maybe", "invalid value for `useSSL`"),
        (
            "mysql://db?allowPublicKeyRetrieval=false",
            "sslMode=REQUIRED",
        ),
        ("mysql://db?useUnicode=true;useSSL=true", "put `&` between"),
        (
            "mysql://db?serverTimezone=UTC?useSSL=true",
            "put `&` between",
        ),
        ("mysql://db/app;password=hunter2", "must follow a `?`"),
        ("mysql://db?sendFractionalSeconds=false", "rounds"),
        ("mysql://db?useConfigs=clusterBase", "`useConfigs`"),
        ("postgresql://db?maxResultBuffer=10M", "no limit of size"),
        ("postgresql://db?TimeZone=UTC", "options="),
        ("mysql://db?allowLoadLocalInfile=true", "local file"),
        ("mysql://db?tlsVersions=TLSv1.3", "`tlsVersions`"),
        (
            "mysql://db?connectTimeout=4s",
            "invalid value for `connectTimeout`",
        ),
        (
            "mysql://db?forceConnectionTimeZoneToSession=true",
            "needs a zone",
        ),
        ("mysql://db?useSSl2=true", "unknown parameter `useSSl2`"),
        ("mysql:loadbalance://a,b/app", "several hosts"),
        ("postgresql://db?ssl=true&sslmode=disable", "contradicts"),
        ("postgresql://db?sslpassword=hunter2", "without a password"),
        (
            "postgresql://db?sslfactory=com.example.Mine",
            "no Java class",
        ),
        ("postgresql://db?gssEncMode=require", "`gssEncMode`"),
        ("postgresql://db?autosave=always", "savepoint"),
        ("postgresql://db?prepareThreshold=0", "transaction_pooler"),
        (
            "oracle:thin:app/hunter2@db:1521:orcl",
            "no driver for oracle",
        ),
    ] {
        let config = DataSourceConfig::new(format!("jdbc:{tail}"));
        let error = config.effective().unwrap_err().to_string();
        assert!(error.contains(words), "{tail}: {error}");
        assert!(!format!("{error} {config:?}").contains("hunter2"), "{tail}");
    }
}

#[test]
fn a_printed_url_keeps_all_but_its_password() {
    let shown = |url: &str| format!("{:?}", DataSourceConfig::new(url).url);
    for (url, masked) in [
        ("mysql://u:a@hunter2@db/app", "mysql://u:***@db/app"),
        (
            "jdbc:mysql://db?Password=hunter2&useSSL=true",
            "jdbc:mysql://db?Password=***&useSSL=true",
        ),
        (
            "postgres://db?user=u@corp&pass%77ord=hunter2",
            "postgres://db?user=u@corp&pass%77ord=***",
        ),
        (
            "postgres://db?prepareThreshold=0",
            "postgres://db?prepareThreshold=0",
        ),
        ("postgres://u:1/hunter2@db/app", "postgres://***"),
        ("mysql://db?password=a&hunter2=b", "mysql://***"),
        ("u:hunter2@db", "***"),
    ] {
        assert_eq!(shown(url), format!("{masked:?}"));
    }
}

/// Whether the session is encrypted.
pub fn is_encrypted(url: &str) -> Result<bool, String> {
    let question = match url.starts_with("postgres") {
        true => "SELECT coalesce(cipher, '') FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        false => "SHOW STATUS LIKE 'Ssl_cipher'",
    };
    ask(url, question).map(|cipher| !cipher.is_empty())
}

/// With TLS on offer, for the name `localhost`.
struct Secure<S>(S);

pub fn secure<S: SqlServer>() -> u16 {
    shared_server(|| Secure(S::start(Some(&CERTIFICATES))))
        .0
        .server()
        .port()
}

fn jdbc_url(scheme: &str, port: u16, parameters: &str) -> String {
    let database = if scheme == "postgresql" {
        "postgres"
    } else {
        "test"
    };
    format!(
        "jdbc:{scheme}://127.0.0.1:{port}/{database}?user=admin&password=admin-password&{parameters}"
    )
}

/// The last column of the first row, as text.
pub fn ask(url: &str, sql: &str) -> Result<String, String> {
    let answer = || -> Result<_, Box<dyn std::error::Error>> {
        if url.trim_start_matches("jdbc:").starts_with("postgres") {
            let mut connection = PostgresFactory::new(url)?.create()?;
            return Ok(connection.query_one(sql, &[])?.get(0));
        }
        let mut connection = MysqlFactory::new(url)?.create()?;
        let row: Option<pool_jdbc_like::mysql_async::Row> = connection.query_first(sql)?;
        Ok(row
            .and_then(|row| row.get(row.len() - 1))
            .unwrap_or_default())
    };
    answer().map_err(|error| report(&*error))
}

#[test]
#[ignore = "needs a server"]
fn postgres_parameters_shape_the_session() {
    let port = secure::<Postgres>();
    for (parameters, setting, expected) in [
        ("currentSchema=Books", "search_path", "books"),
        (
            "currentSchema=a,+%22B+c%22&options=-c+work_mem=7MB",
            "search_path",
            "a, \"B c\"",
        ),
        (
            "currentSchema=a,b&options=-c%20work_mem=7MB",
            "work_mem",
            "7MB",
        ),
        (
            "ApplicationName=the+ledger",
            "application_name",
            "the ledger",
        ),
        ("socketTimeout=30", "statement_timeout", "30s"),
        (
            "readOnly=true&readOnlyMode=ignore",
            "transaction_read_only",
            "off",
        ),
        (
            "readOnly=true&targetServerType=primary",
            "transaction_read_only",
            "on",
        ),
    ] {
        let answer = ask(
            &jdbc_url("postgresql", port, parameters),
            &format!("SHOW {setting}"),
        );
        assert_eq!(answer.as_deref(), Ok(expected), "{parameters}");
    }
    let standby = jdbc_url("postgresql", port, "targetServerType=secondary");
    assert!(ask(&standby, "").unwrap_err().contains("does not match"));
}

#[test]
#[ignore = "needs a server"]
fn mysql_parameters_shape_the_session_and_outlast_a_reset() {
    let parameters = "sessionVariables=sql_mode='ANSI_QUOTES,NO_ZERO_DATE';wait_timeout=77\
        &connectionCollation=utf8mb4_bin&serverTimezone=GMT+8&forceConnectionTimeZoneToSession=true\
        &characterEncoding=GBK";
    let factory = MysqlFactory::new(&jdbc_url("mysql", secure::<Mysql>(), parameters)).unwrap();
    let mut connection = factory.create().unwrap();
    for _ in 0..2 {
        let question = "SELECT CONCAT_WS(' ', @@sql_mode, @@wait_timeout, @@collation_connection, \
            @@time_zone, '池')";
        let answer: Option<String> = connection.query_first(question).unwrap();
        assert_eq!(
            answer.unwrap(),
            "ANSI_QUOTES,NO_ZERO_DATE 77 utf8mb4_bin +08:00 池"
        );
        connection.query_drop("SET wait_timeout = 5").unwrap();
        factory.reset(&mut connection).unwrap();
    }
}

#[test]
#[ignore = "needs a server"]
fn mysql_counts_rows_and_stops_queries_as_java_does() {
    let url = |parameters| jdbc_url("mysql", secure::<Mysql>(), parameters);
    let unchanged = "CREATE TEMPORARY TABLE t AS SELECT 1 AS n; UPDATE t SET n = 1";
    for (parameters, rows) in [("", 1), ("useAffectedRows=true&useCompression=true", 0)] {
        let mut connection = MysqlFactory::new(&url(parameters))
            .unwrap()
            .create()
            .unwrap();
        unchanged
            .split(';')
            .for_each(|sql| connection.query_drop(sql).unwrap());
        let counted: Option<i64> = connection.query_first("SELECT ROW_COUNT()").unwrap();
        assert_eq!(counted, Some(rows), "{parameters}");
    }
    let start = Instant::now();
    ask(&url("socketTimeout=200"), "SELECT SLEEP(60)").ok();
    assert!(start.elapsed() < Duration::from_secs(30));
}

#[test]
#[ignore = "needs a server"]
fn a_lax_mysql_server_cuts_no_value_short() {
    let mysql = Mysql::start(None);
    let url = |parameters| jdbc_url("mysql", mysql.server().port(), parameters);
    ask(&url(""), "SET GLOBAL sql_mode = ''").unwrap();
    ask(&url(""), "CREATE TABLE short (name VARCHAR(2))").unwrap();
    let insert = "INSERT INTO short VALUES ('abc')";
    assert!(ask(&url(""), insert).unwrap_err().contains("too long"));
    ask(&url("jdbcCompliantTruncation=false"), insert).unwrap();
}

#[test]
#[ignore = "needs a server"]
fn stacked_statements_are_refused_when_the_url_forbids_them() {
    let url = jdbc_url("mysql", secure::<Mysql>(), "allowMultiQueries=false");
    let source = DataSource::open(&url).unwrap();
    let mut connection = source.get_connection().unwrap();
    connection.execute("DO 1", ()).unwrap();
    connection.execute("DO 1; DO 2", ()).unwrap_err();
    connection.query("SELECT 1; DO 2", ()).unwrap_err();
    assert!(ask(&url, "").unwrap_err().contains("`allowMultiQueries`"));
}

#[test]
#[ignore = "needs a server"]
fn a_silent_server_is_given_up_after_the_connect_timeout() {
    for (scheme, port, parameters, limit) in [
        ("mysql", secure::<Mysql>(), "connectTimeout=150", "150ms"),
        ("postgresql", secure::<Postgres>(), "connectTimeout=1", "1s"),
    ] {
        let proxy = Proxy::new(([127, 0, 0, 1], port).into());
        proxy.hold(true);
        let error = ask(&jdbc_url(scheme, proxy.port(), parameters), "").unwrap_err();
        assert!(
            error.contains(&format!("no answer within {limit}")),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs a server"]
fn tls_parameters_are_honoured() {
    let folder = Server::new();
    let [root, ..] = CERTIFICATES.install(&folder);
    let (encrypted, plain, refused) = (Some(true), Some(false), None);
    for (scheme, host, parameters, expected) in [
        (
            "mysql",
            "127.0.0.1",
            "useSSL=false&allowPublicKeyRetrieval=true",
            plain,
        ),
        ("mysql", "127.0.0.1", "useSSL=true", encrypted),
        ("mysql", "127.0.0.1", "sslMode=DISABLED", plain),
        ("mysql", "localhost", "sslMode=VERIFY_IDENTITY", refused),
        (
            "mysql",
            "127.0.0.1",
            "useSSL=true&verifyServerCertificate=true&ssl-ca=ROOT",
            encrypted,
        ),
        ("mariadb", "localhost", "useSsl=true", refused),
        (
            "mariadb",
            "127.0.0.1",
            "useSsl=true&trustServerCertificate=true",
            encrypted,
        ),
        (
            "mariadb",
            "localhost",
            "sslMode=verify-full&serverSslCert=ROOT",
            encrypted,
        ),
        (
            "mariadb",
            "127.0.0.1",
            "useSsl=true&serverSslCert=ROOT",
            refused,
        ),
        ("postgresql", "localhost", "ssl=true", refused),
        (
            "postgresql",
            "localhost",
            "ssl=true&sslrootcert=ROOT",
            encrypted,
        ),
        (
            "postgresql",
            "127.0.0.1",
            "ssl=true&sslrootcert=ROOT",
            refused,
        ),
        (
            "postgresql",
            "127.0.0.1",
            "ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
            encrypted,
        ),
        (
            "postgresql",
            "127.0.0.1",
            "ssl=false&sslMode=disable",
            plain,
        ),
    ] {
        let (port, question) = match scheme {
            "postgresql" => (
                secure::<Postgres>(),
                "SELECT coalesce(cipher, '') FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
            ),
            _ => (secure::<Mysql>(), "SHOW STATUS LIKE 'Ssl_cipher'"),
        };
        let url = jdbc_url(scheme, port, &parameters.replace("ROOT", &root));
        match ask(&url.replace("127.0.0.1", host), question) {
            Ok(cipher) => assert_eq!(Some(!cipher.is_empty()), expected, "{url}"),
            Err(error) => assert!(
                expected.is_none() && error.contains("certificate"),
                "{url}: {error}"
            ),
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn asking_for_tls_never_ends_in_plain_text() {
    let (mysql, postgres) = (Mysql::start(None), Postgres::start(None));
    for (scheme, server, parameters) in [
        ("mysql", mysql.server(), "useSSL=true"),
        ("mysql", mysql.server(), "requireSSL=true"),
        ("mariadb", mysql.server(), "sslMode=trust"),
        (
            "postgresql",
            postgres.server(),
            "ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
        ),
    ] {
        let error = ask(&jdbc_url(scheme, server.port(), parameters), "SELECT ''").unwrap_err();
        assert!(error.contains("TLS") || error.contains("SSL"), "{error}");
    }
    let optional = jdbc_url(
        "mysql",
        mysql.server().port(),
        "useSSL=true&requireSSL=false",
    );
    assert_eq!(ask(&optional, "SELECT 'in'").as_deref(), Ok("in"));
}

#[test]
#[ignore = "needs a server"]
fn hikaris_settings_shape_the_session_and_the_url_keeps_its_tls() {
    let url = jdbc_url("postgresql", secure::<Postgres>(), "sslmode=require");
    let file = format!(
        "spring.datasource:
           url: {url}
           hikari:
             schema: books
             read-only: true
             connection-init-sql: SET work_mem = '7MB'
             data-source-properties: {{sslmode: disable, ApplicationName: shop, cachePrepStmts: true}}"
    );
    let sources = ConfigLoader::new().text(ConfigFormat::Yaml, file).load();
    let source = DataSource::new(sources.unwrap().main().unwrap()).unwrap();
    let question = "SELECT concat_ws(' ', ssl, current_setting('search_path'), \
        current_setting('transaction_read_only'), current_setting('work_mem'), \
        current_setting('application_name')) FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let row = source.get_connection().unwrap().query_one(question, ());
    assert_eq!(
        row.unwrap().get::<String>(0).unwrap(),
        "t books on 7MB shop"
    );
}

#[test]
#[ignore = "needs a server"]
fn a_spring_file_opens_its_databases() {
    let (postgres, mysql) = (secure::<Postgres>(), secure::<Mysql>());
    let file = format!(
        "spring.datasource.druid:
           username: admin
           password: ${{PASSWORD}}
           default-transaction-isolation: 8
           one.url: jdbc:postgresql://nobody:wrong@127.0.0.1:{postgres}/postgres
           one.connection-properties: ApplicationName=a&b +c
           two.url: jdbc:mysql://127.0.0.1:{mysql}/test?useUnicode=true
           two.connection-init-sqls: SET @a = ';'; SET @b = 2;"
    );
    let open = |password, name| {
        let loader = ConfigLoader::new().variables([("PASSWORD", password)]);
        let sources = loader.text(ConfigFormat::Yaml, &file).load().unwrap();
        DataSource::new(sources.get(name).unwrap())
    };
    let settings = "SELECT current_setting('application_name') || ' ' || current_setting('transaction_isolation')";
    for (name, question, expected) in [
        ("one", settings, "a&b +c serializable"),
        ("two", "SELECT CONCAT(@a, @b)", ";2"),
    ] {
        let source = open("admin-password", name).unwrap();
        let row = source
            .get_connection()
            .unwrap()
            .query_one(question, ())
            .unwrap();
        assert_eq!(row.get::<String>(0).unwrap(), expected);
        let error = report(&open("hunter2", name).unwrap_err());
        assert!(
            error.contains("password") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

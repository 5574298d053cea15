//! `sqlite:` URLs, on real files.

use pool_jdbc_like::{DataSource, DataSourceConfig};

fn ask(config: DataSourceConfig, sql: &str) -> pool_jdbc_like::Result<String> {
    DataSource::new(config)?
        .get_connection()?
        .query_one(sql, ())?
        .get(0)
}

#[test]
fn every_form_reaches_the_same_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my notes#1.db").display().to_string();
    let escaped = path.replace(' ', "%20").replace('#', "%23");
    let source = DataSource::open(&format!("sqlite:{path}")).unwrap();
    let mut connection = source.get_connection().unwrap();
    connection
        .execute_batch("CREATE TABLE t AS SELECT 'here' AS a")
        .unwrap();
    for url in [
        format!("jdbc:sqlite:{path}"),
        format!("sqlite://{escaped}"),
        format!("sqlite://{path}?mode=rwc&cache=shared"),
        format!("jdbc:sqlite:file:{escaped}?mode=ro&date_class=TEXT"),
    ] {
        assert_eq!(
            ask(DataSourceConfig::new(&url), "SELECT a FROM t").unwrap(),
            "here",
            "{url}"
        );
    }
    for config in [
        DataSourceConfig::new(format!("sqlite:{path}?mode=ro")),
        DataSourceConfig::new(format!("sqlite:{path}")).read_only(true),
    ] {
        let error = ask(config, "DELETE FROM t RETURNING a").unwrap_err();
        assert!(error.to_string().contains("readonly"), "{error}");
    }
    DataSource::open(&format!("sqlite:{path}.absent?mode=rw")).unwrap_err();
}

#[test]
fn a_database_in_memory_is_shared_by_one_sources_connections() {
    for url in [
        "sqlite::memory:",
        "sqlite://:memory:",
        "jdbc:sqlite:file::memory:?cache=shared",
        "jdbc:sqlite:file:a?mode=memory",
    ] {
        let source = DataSource::open(url).unwrap();
        let [mut one, mut other] = [(); 2].map(|()| source.get_connection().unwrap());
        one.execute_batch("CREATE TABLE t (a)").unwrap();
        assert_eq!(
            other.execute("INSERT INTO t VALUES (1)", ()).unwrap(),
            1,
            "{url}"
        );
    }
}

#[test]
fn parameters_set_their_pragmas() {
    let folder = tempfile::tempdir().unwrap();
    for (parameter, question, expected) in [
        (
            "journal_mode=TRUNCATE",
            "journal_mode FROM pragma_journal_mode",
            "truncate",
        ),
        (
            "journal_mode=DELETE&journal_mode=WAL",
            "journal_mode FROM pragma_journal_mode",
            "wal",
        ),
        (
            "journal_mode=WAL",
            "journal_mode FROM pragma_journal_mode",
            "wal",
        ),
        (
            "busy_timeout=1234",
            "timeout FROM pragma_busy_timeout",
            "1234",
        ),
        (
            "foreign_keys=off",
            "foreign_keys FROM pragma_foreign_keys",
            "0",
        ),
        (
            "synchronous=NORMAL",
            "synchronous FROM pragma_synchronous",
            "1",
        ),
        (
            "cache_size=-9000",
            "cache_size FROM pragma_cache_size",
            "-9000",
        ),
    ] {
        let url = format!("jdbc:sqlite:{}/a.db?{parameter}", folder.path().display());
        let answer = ask(
            DataSourceConfig::new(url),
            &format!("SELECT '' || {question}"),
        );
        assert_eq!(answer.unwrap(), expected, "{parameter}");
    }
}

#[test]
fn foreign_keys_are_off_for_a_jdbc_url_as_in_java() {
    let script = "CREATE TABLE parent (id INTEGER PRIMARY KEY);
        CREATE TABLE child (parent REFERENCES parent ON DELETE CASCADE);
        INSERT INTO parent VALUES (1);
        INSERT INTO child VALUES (1);
        INSERT OR REPLACE INTO parent VALUES (1)";
    for (url, children) in [
        ("jdbc:sqlite::memory:", 1),
        ("jdbc:sqlite::memory:?foreign_keys=true", 0),
        ("sqlite::memory:", 0),
        ("sqlite::memory:?foreign_keys=off", 1),
    ] {
        let source = DataSource::open(url).unwrap();
        let mut connection = source.get_connection().unwrap();
        connection.execute_batch(script).unwrap();
        let rows = connection.query("SELECT * FROM child", ()).unwrap();
        assert_eq!(rows.len(), children, "{url}");
    }
}

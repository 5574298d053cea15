//! Which of two keys wins, where Java has a rule.

use pool_jdbc_like::ConfigFormat::{Properties, Toml};
use pool_jdbc_like::ConfigLoader;

use crate::{error, load, loader, setting, with_url};

/// The main source's URL, and the warnings.
fn url(loader: &ConfigLoader) -> (String, String) {
    let sources = loader.load().unwrap();
    let url = sources.main().unwrap().url;
    (url.expose().into(), sources.warnings().join("\n"))
}

#[test]
fn the_url_or_a_property_wins_as_in_its_driver_and_never_silently() {
    #[rustfmt::skip]
    let rows = [
        ("jdbc:postgresql://db/a?sslmode=require", "sslmode=disable", true),
        ("jdbc:postgresql://db/a?sslmode=disable", "sslmode=require", true),
        ("postgres://db/a?user=u&amp;ssl%6Dode=require", "SslMode=disable", true),
        ("jdbc:postgresql://db/a?ssl", "ssl=false", true),
        ("jdbc:postgresql://db/a?currentSchema=a", "currentSchema=b", true),
        ("jdbc:mariadb://db/a?useSsl=true", "useSSL=false", true),
        ("jdbc:mysql://db/a?sslMode=REQUIRED", "sslMode=DISABLED", false),
        ("mysql://db/a?ssl-mode=REQUIRED", "sslMode=DISABLED", false),
        ("jdbc:sqlite:a.db?foreign_keys=true", "foreign_keys=false", false),
    ];
    for (given, property, url_wins) in rows {
        for key in [
            "druid.connection-properties=",
            "druid.connect-properties.",
            "hikari.data-source-properties.",
        ] {
            let text = format!("spring.datasource.url={given}\nspring.datasource.{key}{property}");
            let (url, warning) = url(&loader(&[]).text(Properties, &text));
            let (expected, words) = match url_wins {
                true => (given.to_owned(), "overrides it"),
                false => (format!("{given}&{property}"), "overrides the URL's"),
            };
            assert_eq!(url, expected);
            assert!(
                warning.starts_with("<text>:2") && warning.contains(words),
                "{warning}"
            );
        }
    }
}

#[test]
fn mariadbs_driver_keeps_its_rule_on_a_mysql_url() {
    let text = "url=jdbc:mysql://db/a?useSSL=true\nconnectionProperties=useSSL=false\n\
        driverClassName=org.mariadb.jdbc.Driver";
    assert_eq!(
        load(Properties, text).url.expose(),
        "jdbc:mysql://db/a?useSSL=true"
    );
}

#[test]
fn tls_that_is_turned_off_under_another_name_is_an_error() {
    for (url, property) in [
        ("jdbc:postgresql://db/a?ssl=true", "sslmode=disable"),
        ("jdbc:mysql://db/a?useSSL=true", "sslMode=DISABLED"),
        ("jdbc:mysql://db/a?requireSSL=true", "useSSL=false"),
    ] {
        let text = format!("jdbcUrl={url}\ndataSource.{property}");
        assert!(error(Properties, &text).contains("contradict"), "{text}");
    }
}

#[test]
fn of_two_properties_the_later_layers_wins() {
    let base = "url=postgres://db/a\nconnectionProperties=sslmode=disable";
    let loader = loader(&[("DB_CONNECT_PROPERTIES_SSLMODE", "require")]).env("DB");
    let (url, warning) = url(&loader.text(Properties, base));
    assert_eq!(url, "postgres://db/a?sslmode=require");
    assert!(warning.contains("`sslmode` is set again at the variable"));
}

#[test]
fn the_login_is_a_property_like_any_other_in_a_spring_file() {
    for (prefix, scheme, expected) in [
        ("spring.datasource.", "jdbc:postgresql", "url"),
        ("spring.datasource.", "jdbc:mariadb", "url"),
        ("spring.datasource.", "jdbc:mysql", "key"),
        ("spring.datasource.", "postgres", "key"),
        ("", "jdbc:postgresql", "key"),
    ] {
        let text = format!(
            "{prefix}url={scheme}://db/a?user=url&password=url\n{prefix}username=key\n{prefix}password=key"
        );
        let config = load(Properties, &text);
        assert_eq!(setting(&config, "username"), expected, "{text}");
        assert_eq!(setting(&config, "password"), expected, "{text}");
    }
}

#[test]
fn a_pools_section_beats_spring_datasource_in_any_layer() {
    for (key, variable) in [
        ("druid.url", "SPRING_DATASOURCE_DRUID_URL"),
        ("hikari.jdbc-url", "SPRING_DATASOURCE_HIKARI_JDBCURL"),
    ] {
        let base = format!("spring.datasource.{key}=mysql://base");
        let with = |variables| loader(variables).text(Properties, &base);
        let later = |line: &str| with(&[]).text(Properties, line);
        for loser in [
            later("spring.datasource.url=mysql://later"),
            with(&[("SPRING_DATASOURCE_URL", "mysql://later")]),
        ] {
            let (url, warning) = url(&loser);
            assert_eq!(url, "mysql://base");
            assert!(
                warning.ends_with(&format!("{key}` overrides it")),
                "{warning}"
            );
        }
        for winner in [
            later(&format!("spring.datasource.{key}=mysql://later")),
            later(&format!(
                "spring.datasource.{key}=\nspring.datasource.url=mysql://later"
            )),
            with(&[(variable, "mysql://later")]),
            // These are not Spring's, so their place in the order decides.
            with(&[("DB_URL", "mysql://later")]).env("DB"),
            with(&[]).text(Toml, "datasource.url = 'mysql://later'"),
        ] {
            assert_eq!(url(&winner), ("mysql://later".into(), String::new()));
        }
    }
}

#[test]
fn springs_files_of_one_name_are_read_together_and_properties_win() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
    write(
        "application.yml",
        "spring.datasource: {url: 'jdbc:mysql://db/app', username: app}",
    );
    write("application.properties", "spring.datasource.username=other");
    for name in ["application.yml", "application.properties"] {
        let config = loader(&[])
            .file(folder.path().join(name))
            .load()
            .unwrap()
            .main()
            .unwrap();
        assert_eq!(config.username.as_deref(), Some("other"), "{name}");
    }
}

#[test]
fn springs_list_of_init_sql_is_split_at_its_commas() {
    let line = "connectionInitSqls=SET NAMES utf8mb4,SET @a = ',set ', @b = 2, set @c = 3";
    let config = load(Properties, &with_url(line));
    assert_eq!(
        config.init_sql,
        [
            "SET NAMES utf8mb4",
            "SET @a = ',set ', @b = 2",
            "set @c = 3"
        ]
    );
}

//! Files as they are really saved, and really broken.

use pool_jdbc_like::ConfigFormat::{Json, Properties, Toml, Yaml};
use pool_jdbc_like::{ConfigError, DataSourceConfig};

use crate::{error, json, load, loader, sources, warnings, with_url};

fn read(extension: &str, bytes: &[u8]) -> Result<DataSourceConfig, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("db.{extension}"));
    std::fs::write(&path, bytes).unwrap();
    loader(&[]).file(path).load()?.main()
}

const SAMPLES: [(&str, &str); 4] = [
    (
        "properties",
        "url=mysql://db/app\npassword=clé\nmaxActive=4\n",
    ),
    ("yml", "url: mysql://db/app\npassword: clé\nmaxActive: 4\n"),
    (
        "toml",
        "url = 'mysql://db/app'\npassword = 'clé'\nmaxActive = 4\n",
    ),
    (
        "json",
        "{\n\"url\": \"mysql://db/app\",\n\"password\": \"clé\",\n\"maxActive\": 4\n}\n",
    ),
];

#[test]
fn however_a_file_is_saved_it_means_the_same() {
    for (extension, text) in SAMPLES {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(bytes)
                .collect()
        };
        let mut forms: Vec<Vec<u8>> = vec![
            format!("\u{feff}{text}").into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', " \t\n\n").into(),
            text.trim_end().into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        // In GBK with a last byte that is a backslash, in Latin-1, and with a Windows path.
        let comments: [&[u8]; 3] = [
            b"# \xc1\xac\xbd\xd3\xd5\x5c\n",
            b"# gr\xf6\xdfe \x85\n",
            b"# C:\\users\n",
        ];
        for comment in comments.iter().filter(|_| extension != "json") {
            forms.push([comment, text.as_bytes()].concat());
        }
        for form in forms {
            let config = json(&read(extension, &form).unwrap());
            assert_eq!(
                config,
                json(&read("yml", SAMPLES[1].1.as_bytes()).unwrap()),
                "{form:?}"
            );
            assert_eq!(config["password"], "clé");
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_exactly_is_refused() {
    for (extension, bytes, words) in [
        (
            "properties",
            &b"url=mysql://db\npassword=cl\xe9"[..],
            "db.properties:2: `password`: its value is not UTF-8",
        ),
        (
            "properties",
            b"u\0r\0l\0=\0",
            "UTF-16 without a byte order mark",
        ),
        (
            "properties",
            b"url=mysql://db?a=b\\ \n  &useSSL=true",
            "backslash and a space",
        ),
        (
            "properties",
            b"url=sqlite:C:\\users\\a.db",
            "write a backslash as",
        ),
        ("properties", b"", "no data source"),
        (
            "yml",
            b"url: mysql://db\n\tmaxActive: 4",
            "invalid YAML: while scanning a plain scalar, found a tab",
        ),
        ("yml", b"url=mysql://db", "expected keys"),
        (
            "json",
            b"{\"url\": \"mysql://db\",\n}",
            "db.json:2: invalid JSON",
        ),
        ("toml", b"\nurl = mysql://db", "db.toml:2: invalid TOML"),
        (
            "yml",
            b"url: mysql://db\nmaxActive: {{ cap }}",
            "db.yml:2: `maxActive`: expected a value",
        ),
        (
            "yml",
            b"{url: 'mysql://db', maxActive:4}",
            "`maxActive`: it is not followed by",
        ),
        (
            "yml",
            b"url: mysql://db\ndruid:\n  max-active:4",
            "`druid.max-active`: it is not followed by",
        ),
        ("xml", b"", "must end in .toml"),
    ] {
        let error = read(extension, bytes).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let missing = DataSourceConfig::from_file("no/such.toml").unwrap_err();
    assert!(
        missing
            .to_string()
            .starts_with("no/such.toml: cannot be read")
    );
}

#[test]
fn quotes_and_comments_are_dropped_wherever_they_cannot_be_meant() {
    let lines = "username=\"app\" # ours\nvalidationQuery=\"SELECT 1 # one\"\npassword=\"a\" # b";
    let config = json(&load(Properties, &with_url(lines)));
    assert_eq!(config["username"], "app");
    assert_eq!(config["validation_query"], "SELECT 1 # one");
    assert_eq!(config["password"], "\"a\" # b");
    assert!(warnings(lines).contains("part of the password"));
    assert_eq!(
        load(Toml, "url = 'sqlite:a #1.db'").url.expose(),
        "sqlite:a #1.db"
    );
}

#[test]
fn a_password_that_breaks_the_syntax_is_an_error_that_does_not_show_it() {
    let yaml = [
        "*hunter2",
        "&hunter2",
        "!hunter2",
        "!a!hunter2",
        "@hunter2",
        "%hunter2",
        "{hunter2}",
        "[hunter2]",
        "'hunter2",
        "\"\\hunter2\"",
        "a: hunter2",
        "a${hunter2}",
        "|hunter2",
    ];
    let yaml = yaml.iter().flat_map(|password| {
        ["", "druid."].map(|prefix| {
            (
                Yaml,
                format!("url: mysql://db\n{prefix}password: {password}"),
            )
        })
    });
    let others = [
        (
            Yaml,
            "url: mysql://db\nmaxActive: 4\n  password hunter2".into(),
        ),
        (Toml, "url = 'mysql://db'\npassword = hunter2".into()),
        (Toml, "url = 'mysql://db'\npassword = \"\\hunter2\"".into()),
        (Json, r#"{"url": "mysql://db", "password": hunter2}"#.into()),
        (Json, r#""hunter2""#.into()),
        (Properties, with_url("druid.password：hunter2")),
        (Properties, with_url("password：a.hunter2")),
        (Properties, with_url("password=\\uhunter2")),
        (
            Properties,
            with_url("connectionProperties=password=a;hunter2"),
        ),
        (
            Properties,
            with_url("connectionProperties=password=a;hunter2=b"),
        ),
        (Properties, "url=mysql://u:a/hunter2@db".into()),
        (Properties, "url=mysql://u:${hunter2}@db".into()),
    ];
    for (format, text) in yaml.chain(others) {
        let output = format!("{} {:?}", error(format, &text), sources(format, &text));
        assert!(!output.contains("unter2"), "{text}: {output}");
    }
}

#[test]
fn a_damaged_file_never_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = [
        ".",
        "[",
        "]",
        "[0]",
        "{",
        "}",
        "${",
        ":",
        "\\",
        "\n",
        " ",
        "é",
        "#",
        "&a ",
        "*a",
        "'",
        "---\n",
        "druid.",
        "pool.",
        "connectProperties",
        "=",
        ";",
        "-",
    ];
    let mut outcomes = [0, 0];
    for _ in 0..1000 {
        for ((_, text), format) in SAMPLES.iter().zip([Properties, Yaml, Toml, Json]) {
            let mut text = text.to_string();
            for _ in 0..random.usize(1..5) {
                let at = text.floor_char_boundary(random.usize(..=text.len()));
                text.insert_str(at, random.choice(noise).unwrap());
            }
            outcomes[usize::from(sources(format, &text).and_then(|it| it.main()).is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 100), "{outcomes:?}");
}

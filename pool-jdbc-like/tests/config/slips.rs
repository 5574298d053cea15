//! Text that was pasted, mistyped or left for a build to fill in.

use pool_jdbc_like::ConfigFormat::{Properties, Toml, Yaml};

use crate::{error, load, loader, setting, sources, warnings, with_url};

#[test]
fn a_slip_that_has_one_meaning_is_read_that_way() {
    for (format, text) in [
        (Properties, "\u{200b}url=mysql://db\ndruid.max–active=20"),
        (Properties, "url=mysql://db\nmaxActive=20#上限"),
        (
            Properties,
            "url=mysql://db:3306 // main\nmaxActive=20 // cap",
        ),
        (Yaml, "url: mysql://db\nmaxActive: 20\npassword: # none"),
        (
            Properties,
            "url=mysql://db\nmaxActive=20\nhome=C:\\data\nv=@version@",
        ),
        (Yaml, "url: mysql://db\nmax‑active: 20#cap"),
        (
            Yaml,
            "app:\n  name: @artifactId@ # Maven\nurl: mysql://db\nmaxActive: 20",
        ),
    ] {
        assert_eq!(load(format, text).pool.max_active, 20, "{text}");
    }
}

#[test]
fn any_other_is_an_error_that_names_it() {
    for (format, line, words) in [
        (Properties, "username=“app”", "typographic quote"),
        (Properties, "username=app\u{200b}", "invisible character"),
        (Properties, "maxActive=２０", "full-width"),
        (Properties, "validationQuery=SELECT\u{a0}1", "non-breaking"),
        (
            Properties,
            "url=sqlite:C:\\data\\app.db",
            "write a backslash as",
        ),
        (
            Properties,
            "url=sqlite:C:\\temp\\notes.db",
            "write a backslash as",
        ),
        (Properties, "password=a\\b", "write a backslash as"),
        (Properties, "password=@db.password@", "Maven"),
        (Properties, "spring:\n  name: shop", "this is YAML"),
        (Yaml, "maxWait: −1", "typographic dash"),
        (Yaml, "password: @secret@", "Maven"),
        (Yaml, "maxActive: '@db.cap@'", "Maven"),
        (Yaml, "---\nurl: \"@db.url@\"", "Maven"),
        (Yaml, "password: #secret", "takes for a comment"),
        (Yaml, "password=a: b", "not followed by"),
        (Yaml, "// cap\nmaxActive: 2", "line 2 is not a comment"),
        (Yaml, "spring.profiles.active: @env@", "Maven"),
        (
            Yaml,
            "druid:\n\u{a0}\u{a0}max-active: 2",
            "line 3 has a non-breaking",
        ),
        (Yaml, "maxActive：2\nminIdle: 1", "line 2 has a full-width"),
        (Yaml, "maxActive:2\nminIdle: 1", "`:` and a space"),
    ] {
        let error = error(format, &format!("url: mysql://db\n{line}"));
        assert!(error.contains(words), "{line}: {error}");
    }
}

#[test]
fn the_same_characters_are_kept_where_they_may_be_meant() {
    for (line, name, expected) in [
        ("name=Bob’s 主库（一）", "name", "Bob’s 主库（一）"),
        (
            "validationQuery=SELECT 'a\u{a0}b'",
            "validation_query",
            "SELECT 'a\u{a0}b'",
        ),
        ("password=@abc@", "password", "@abc@"),
        ("password=a\\\\b", "password", "a\\b"),
        ("password=“a”", "password", "“a”"),
    ] {
        assert_eq!(setting(&load(Properties, &with_url(line)), name), expected);
    }
    assert!(warnings("password=“a”").contains("typographic quote"));
    assert!(warnings("validationQuery=SELECT 1 # ping").contains("part of the SQL"));
}

#[test]
fn a_password_that_runs_into_something_else_is_not_shown() {
    for (format, text) in [
        (Properties, "url=mysql://db\nusername=a\\\npassword=hunter2"),
        (Properties, "url=mysql://db/app\\\npassword=hunter2"),
        (
            Properties,
            "url=mysql://db?useUnicode=true\\\npassword=hunter2",
        ),
        (Properties, "url=sqlite:a.db\\\npassword=hunter2"),
        (
            Properties,
            "url=jdbc:mysql://db/app;user=a;password=hunter2",
        ),
        (Properties, "url=mysql://db\ndruid.passwordhunter2=="),
        (
            Properties,
            "jdbcUrl=mysql://db\ndataSource.passwordhunter2==",
        ),
        (
            Properties,
            "jdbcUrl=mysql://db\ndataSourceProperties=password=a;hunter2=b",
        ),
        (Properties, "url=mysql://db\npassword=${hunter2}"),
        (Yaml, "url: mysql://db\nusername: a\n  password:hunter2"),
        (Yaml, "url: mysql://db/app\n  password:hunter2"),
    ] {
        let output = format!("{:?}", sources(format, text));
        assert!(!output.contains("hunter2"), "{text}: {output}");
    }
}

#[test]
fn toml_and_variables_are_ours_unless_they_name_druid() {
    let variables = [("DB_URL", "mysql://db"), ("DB_CONNECT_TIMEOUT", "5")];
    let from_variables = loader(&variables).env("DB").load().unwrap().main();
    for error in [
        from_variables.unwrap_err().to_string(),
        error(Toml, "url = 'mysql://db'\nmax_wait = 30"),
    ] {
        assert!(error.contains("needs its unit"), "{error}");
    }
    let druids = load(Toml, "[druid]\nurl = 'mysql://db'\nmax_wait = 30");
    assert_eq!(setting(&druids, "max_wait"), "30ms");
}

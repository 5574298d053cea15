//! Druid's settings whose loss would be unsafe.

use pool_net::MASK;

use super::convert::texts;
use super::report::Report;
use super::select::Choices;
use super::setting::Setting;

/// Something whose loss would be unsafe: its name in `ignore_unsupported`, and what to do.
struct Hazard {
    name: &'static str,
    advice: &'static str,
}

const WALL: Hazard = Hazard {
    name: "wall",
    advice: "there is no wall filter, so statements that it refused would run. Limit the database \
        user's rights, or refuse them in a `Filter`",
};
const ENCRYPTED: Hazard = Hazard {
    name: "config.decrypt",
    advice: "an encrypted password cannot be decrypted. Give the plain one, as `${VARIABLE}` or \
        from the credentials callback",
};
const REMOTE: Hazard = Hazard {
    name: "config.file",
    advice: "the settings in that file would be lost. Give the loader that file too",
};
const CALLBACK: Hazard = Hazard {
    name: "passwordCallback",
    advice: "no Java class can run here. Use the credentials callback",
};
const AUTO_COMMIT: Hazard = Hazard {
    name: "defaultAutoCommit",
    advice: "autocommit cannot be turned off, so each statement outside a transaction would \
        commit at once. Begin a transaction wherever the code relies on a rollback",
};
const ENCODING: Hazard = Hazard {
    name: "encoding",
    advice: "there is no encoding filter, so text that it stored would be misread. Convert the \
        stored text to the character set of its columns",
};
const CUSTOM_FILTER: Hazard = Hazard {
    name: "filters",
    advice: "it names a filter that is not Druid's own, and no Java class can run here. Write it \
        as a `Filter`",
};

pub fn refuse(choices: &Choices<'_>, report: &mut Report<'_>) {
    let is = |name, value: bool| choices.get(name).is_some_and(|it| it.value == value);
    let password = choices
        .get("password")
        .and_then(|it| it.value.as_str())
        .unwrap_or_default();
    // The marks of Jasypt and of Spring Cloud Config.
    let is_encrypted =
        password.starts_with("ENC(") && password.ends_with(')') || password.starts_with("{cipher}");
    for (name, applies, hazard) in [
        ("~wall", is("~wall", true), WALL),
        ("~encoding", is("~encoding", true), ENCODING),
        ("~decrypt", is("~decrypt", true), ENCRYPTED),
        ("~public_key", !choices.contains_key("~decrypt"), ENCRYPTED),
        ("password", is_encrypted, ENCRYPTED),
        ("~remote", true, REMOTE),
        ("~callback", true, CALLBACK),
        ("~auto_commit", is("~auto_commit", false), AUTO_COMMIT),
    ] {
        if let Some(chosen) = choices.get(name).filter(|_| applies) {
            hazard.refuse(chosen.setting, report);
        }
    }
    // In Druid too a rule does nothing until the filter is on, and that is refused by itself.
    if let Some(rule) = choices.get("~wall_rule")
        && !choices.contains_key("~wall")
        && !report.has_acknowledged(WALL.name)
    {
        report.no_effect(rule.setting, "there is no wall filter");
    }
    if password == MASK {
        let message = "it is the mask that stands for a password in output";
        report.warn(choices["password"].setting, message);
    }
    if let Some(filters) = choices.get("~filters") {
        for name in texts(&filters.value) {
            check_filter(name, filters.setting, report);
        }
    }
}

/// A name in `filters` is an alias or a class.
fn check_filter(name: &str, setting: &Setting<'_>, report: &mut Report<'_>) {
    let class = name
        .rsplit(['.', '!'])
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    match class.trim_end_matches("filter") {
        _ if report.has_acknowledged(name) => {}
        // `config` does nothing without `config.decrypt` or `config.file`.
        "" | "stat" | "mergestat" | "default" | "counter" | "config" => {}
        known @ ("slf4j" | "slf4jlog" | "log4j" | "log4j2" | "commonlogging" | "commonslog"
        | "harandomvalidator" | "mysql8datetime") => {
            report.no_effect(setting, format!("there is no `{known}` filter"));
        }
        "wall" => WALL.refuse(setting, report),
        "encoding" | "encodingconvert" => ENCODING.refuse(setting, report),
        _ => CUSTOM_FILTER.refuse(setting, report),
    }
}

impl Hazard {
    fn refuse(&self, setting: &Setting<'_>, report: &mut Report<'_>) {
        let Self { name, advice } = self;
        if !report.has_acknowledged(name) && !report.is_acknowledged(setting) {
            let cause =
                format!("{advice}. Then remove it, or add `{name}` to `ignore_unsupported`");
            report.error(setting, cause);
        }
    }
}

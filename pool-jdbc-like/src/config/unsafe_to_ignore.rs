//! Refuses Java settings that we lack and that would be unsafe to ignore, such as the wall filter.

use super::convert::texts;
use super::report::Report;
use super::resolve::{ResolvedValues, is_set_to, text_of};
use super::setting::Setting;
use pool_net::MASK;

/// `name` is what the user lists in `ignore_unsupported`, after following the advice.
struct MissingFeature {
    name: &'static str,
    advice: &'static str,
}

const WALL: MissingFeature = MissingFeature {
    name: "wall",
    advice: "there is no wall filter, so statements that it refused would run. Limit the database \
        user's rights, or refuse them in a `Filter`",
};
const DECRYPTION: MissingFeature = MissingFeature {
    name: "config.decrypt",
    advice: "an encrypted password cannot be decrypted. Give the plain one, as `${VARIABLE}` or \
        from the credentials callback",
};
const CONFIG_FILE: MissingFeature = MissingFeature {
    name: "config.file",
    advice: "the settings in that file would be lost. Give the loader that file too",
};
const CALLBACK: MissingFeature = MissingFeature {
    name: "passwordCallback",
    advice: "no Java class can run here. Use the credentials callback",
};
const AUTO_COMMIT: MissingFeature = MissingFeature {
    name: "defaultAutoCommit",
    advice: "autocommit cannot be turned off, so each statement outside a transaction would \
        commit at once. Begin a transaction wherever the code relies on a rollback",
};
const ENCODING: MissingFeature = MissingFeature {
    name: "encoding",
    advice: "there is no encoding filter, so text that it stored would be misread. Convert the \
        stored text to the character set of its columns",
};
const CUSTOM_FILTER: MissingFeature = MissingFeature {
    name: "filters",
    advice: "it names a filter that is not Druid's own, and no Java class can run here. Write it \
        as a `Filter`",
};

pub fn refuse(values: &ResolvedValues, report: &mut Report) {
    let is = |name, value| is_set_to(values, name, value);
    let password = text_of(values, "password").unwrap_or_default();
    // Jasypt writes `ENC(...)`, and Spring Cloud Config writes `{cipher}...`.
    let is_encrypted =
        password.starts_with("ENC(") && password.ends_with(')') || password.starts_with("{cipher}");
    for (name, applies, feature) in [
        ("~wall", is("~wall", true), WALL),
        ("~encoding", is("~encoding", true), ENCODING),
        ("~decrypt", is("~decrypt", true), DECRYPTION),
        ("~public_key", !values.contains_key("~decrypt"), DECRYPTION),
        ("password", is_encrypted, DECRYPTION),
        ("~remote_config", true, CONFIG_FILE),
        ("~callback", true, CALLBACK),
        ("~auto_commit", is("~auto_commit", false), AUTO_COMMIT),
    ] {
        if let Some(resolved) = values.get(name).filter(|_| applies) {
            feature.refuse(&resolved.setting, report);
        }
    }
    // A wall rule does nothing without the wall filter, in Druid too, so it only gets a warning.
    if let Some(rule) = values.get("~wall_rule")
        && !values.contains_key("~wall")
        && !report.ignores_name(WALL.name)
    {
        report.no_effect(&rule.setting, "there is no wall filter");
    }
    if password == MASK {
        let message = "it is the mask that stands for a password in output";
        report.warn(&values["password"].setting, message);
    }
    if let Some(filters) = values.get("~filters") {
        for name in texts(&filters.value) {
            check_filter(name, &filters.setting, report);
        }
    }
}

/// A name in `filters` is an alias such as `wall`, or a class such as `com.x.WallFilter`.
fn check_filter(name: &str, setting: &Setting, report: &mut Report) {
    let class = name.rsplit(['.', '!']).next().unwrap_or_default();
    match class.to_ascii_lowercase().trim_end_matches("filter") {
        _ if report.ignores_name(name) => {}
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

impl MissingFeature {
    fn refuse(&self, setting: &Setting, report: &mut Report) {
        let Self { name, advice } = self;
        if !report.ignores_name(name) && !report.ignores(setting) {
            let cause =
                format!("{advice}. Then remove it, or add `{name}` to `ignore_unsupported`");
            report.add_error(setting.entry.error(cause));
        }
    }
}

//! Guards for what the loader assumes about the model and about other code's messages.

use serde_json::json;

use super::field::{EXTRA_FIELDS, FIELDS, Kind, round_trip};
use super::names::DRUID_NAMES;
use super::text::relaxed;

#[test]
fn every_field_of_the_model_can_be_loaded() {
    let is_extra = |name| EXTRA_FIELDS.iter().any(|it| it.0 == name);
    for field in FIELDS.iter().filter(|it| !is_extra(&it.name)) {
        let (name, kind) = (&*field.name, field.kind);
        let bound = DRUID_NAMES.get(&[relaxed(name)]).and_then(|it| it.field());
        let fix = "a row in druid.rs hides this field: remove its name from that row";
        assert!(bound.is_some_and(|it| it.name == name), "`{name}`: {fix}");

        // Serde lists an enum's variants as: unknown variant `?`, expected one of `a`, `b`.
        let error = round_trip(name, field.in_pool, json!("?")).err();
        let error = error.map(|it| it.to_string()).unwrap_or_default();
        let variants: Vec<_> = error.split('`').skip(3).step_by(2).collect();
        let listed = if let Kind::Enum(it) = kind { it } else { &[] };
        let fix = "list its variants as a `Kind::Enum` in `Field::from_model`";
        assert_eq!(listed, variants, "`{name}`: {fix}");

        let sample = match kind {
            Kind::Duration => json!("1s"),
            Kind::SqlList => json!(["SELECT 1"]),
            _ => continue,
        };
        let fix = "its type needs a new `Kind` in field.rs, and an arm in `convert`";
        let is_read = round_trip(name, field.in_pool, sample).is_ok();
        assert!(is_read, "`{name}`: {fix}");
    }
}

/// The loader cuts or searches these messages, so a change to their text must fail here.
#[test]
#[cfg(feature = "mysql")]
fn other_messages_are_passed_on_with_their_place_and_without_the_password() {
    use super::ConfigFormat::{Json, Yaml};
    use super::ConfigLoader;

    #[rustfmt::skip]
    let cases = [
        (Json, "{\n\"password\": hunter2}", ":2: invalid JSON: expected value\n"),
        (Yaml, "password: hunter2: a", "`:` and a space follow each key"),
        (Yaml, "url: mysql://db\nmaxActive: 0", ":2: `maxActive`: invalid pool setting"),
        (Yaml, "jdbcUrl: mysql://db\ndataSource.tuning: hunter2", "no effect: unknown parameter `tuning`"),
    ];
    for (format, text, words) in cases {
        let loader = ConfigLoader::new().variables([("", "")]).text(format, text);
        let warnings = loader.load().and_then(|it| it.main().map(|_| it.warnings));
        let message = warnings.map_or_else(|it| it.to_string(), |it| it.concat()) + "\n";
        assert!(message.contains(words), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

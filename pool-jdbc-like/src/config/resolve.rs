//! Resolves each field to one value, out of all the keys that set it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value as Json;

use super::convert::{Converted, convert, parse_integer};
use super::entry::{ConfigFormat, Entry, Value};
use super::field::{Field, JavaRule, Kind};
use super::names::Binding;
use super::placeholders::Placeholders;
use super::report::Report;
use super::setting::{Precedence, Setting, highest_precedence};
use super::text::{MAVEN_TOKEN, clean_value, is_maven_token, without_comment};
use super::{Result, unicode_typos};

pub struct ResolvedValue {
    pub value: Json,
    pub field: &'static Field,
    pub setting: Setting,
    /// The value was read by Druid's or HikariCP's rule for numbers.
    pub has_java_rule: bool,
}

/// The key is the field's name.
pub type ResolvedValues = BTreeMap<&'static str, ResolvedValue>;

pub fn resolve(
    settings: &[Setting],
    placeholders: &Placeholders<'_>,
    report: &mut Report,
) -> ResolvedValues {
    let mut by_field = BTreeMap::<_, Vec<_>>::new();
    for setting in settings {
        match setting.field().map(|field| &*field.name) {
            Some("schema") if placeholders.text(&setting.entry).is_ok_and(is_script) => {}
            Some("ignore_unsupported") => {}
            Some(name) => by_field.entry(name).or_default().push(setting),
            None => report_unused(setting, report),
        }
    }
    let is_our_pool_key = |it: &Setting| it.in_pool && it.has_our_name() && it.name.contains('_');
    let mut resolver = Resolver {
        placeholders,
        report,
        has_our_layout: settings.iter().any(is_our_pool_key),
    };
    let mut values = ResolvedValues::new();
    for (name, group) in by_field {
        match resolver.resolve_field(Field::named(name), &group) {
            Ok(resolved) => values.extend(resolved.map(|it| (name, it))),
            Err(error) => resolver.report.add_error(error),
        }
    }
    values
}

pub fn text_of<'a>(values: &'a ResolvedValues, name: &str) -> Option<&'a str> {
    values.get(name)?.value.as_str()
}

pub fn is_set_to(values: &ResolvedValues, name: &str, value: bool) -> bool {
    values.get(name).is_some_and(|it| it.value == value)
}

/// In Spring, `schema` may name a script such as `classpath:schema.sql`, which is not our setting.
fn is_script(schema: String) -> bool {
    schema.contains(".sql") || schema.starts_with("classpath")
}

fn report_unused(setting: &Setting, report: &mut Report) {
    let (is_mistake, message) = match setting.binding {
        // Spring skips a key that HikariCP lacks, so a working file may have such a typo.
        Binding::Misspelt(name) => (
            !setting.in_hikari_section(),
            format!("there is no such setting: did you mean `{name}`?"),
        ),
        Binding::OtherPoolName(name) => (
            setting.in_pool,
            format!("it is another pool's setting, and ours is `{name}`"),
        ),
        Binding::Unknown => (setting.in_pool, "there is no such setting".into()),
        Binding::Ignored if setting.in_pool => (false, "there is no such setting".into()),
        Binding::Unsupported(instead) => (false, instead.into()),
        _ => return,
    };
    if is_mistake && !report.ignores(setting) {
        report.add_error(setting.entry.error(message));
    } else if !setting.entry.is_blank() {
        report.no_effect(setting, message);
    }
}

struct Resolver<'a, 'e> {
    placeholders: &'a Placeholders<'e>,
    report: &'a mut Report,
    /// The source has keys such as `pool.max_active`, so its `max_wait` is not Druid's `maxWait`.
    has_our_layout: bool,
}

impl Resolver<'_, '_> {
    fn resolve_field(
        &mut self,
        field: &'static Field,
        group: &[&Setting],
    ) -> Result<Option<ResolvedValue>> {
        let top = highest_precedence(group.to_vec());
        let last = *top.last().expect("a group has a member");
        for other in group.iter().filter(|it| it.precedence < last.precedence) {
            // Everyone expects a later layer to override an earlier one, so that gets no warning.
            let is_expected =
                other.is_named != last.is_named || other.entry.layer < last.entry.layer;
            if !is_expected && !other.entry.is_blank() && !last.entry.is_blank() {
                let reason = format!("{} overrides it", last.entry);
                self.report.no_effect(other, reason);
            }
        }

        let value = if field.kind == Kind::Presence {
            (!last.entry.is_blank()).then_some(Json::Bool(true))
        } else if field.kind.is_list() && top.iter().all(|it| it.index.is_some()) {
            Some(self.read_list(field, top)?)
        } else {
            self.read_single(field, &top)?
        };
        Ok(value.map(|value| ResolvedValue {
            value,
            field,
            setting: last.clone(),
            has_java_rule: self.rule(last).is_some(),
        }))
    }

    /// Joins `init_sql[0]`, `init_sql[1]` and so on.
    fn read_list(&mut self, field: &Field, mut items: Vec<&Setting>) -> Result<Json> {
        items.sort_by_key(|it| it.index);
        if let Some([a, b]) = items.array_windows().find(|[a, b]| a.index == b.index) {
            return Err(b.entry.error(format!("it is also set at {}", a.entry)));
        }
        let mut list = Vec::new();
        for item in items {
            if let Some(Json::Array(more)) = self.read(field, item)? {
                list.extend(more);
            }
        }
        Ok(Json::Array(list))
    }

    /// Keys of equal precedence must agree. Only a repeated `.properties` key takes its last value.
    fn read_single(&mut self, field: &Field, settings: &[&Setting]) -> Result<Option<Json>> {
        let (last, earlier) = settings.split_last().expect("a group has a member");
        let (value, entry) = (self.read(field, last)?, &last.entry);
        for other in earlier {
            if self.read(field, other).is_ok_and(|it| it == value) {
                continue;
            }
            if other.entry.key != entry.key || !entry.is_in(ConfigFormat::Properties) {
                let cause = format!("it has another value at {}; remove one", other.entry);
                return Err(entry.error(cause));
            }
            let reason = format!("line {} sets it again", entry.line);
            self.report.no_effect(other, reason);
        }
        Ok(value)
    }

    fn rule(&self, setting: &Setting) -> Option<JavaRule> {
        let is_ours = setting.has_our_name()
            && !setting.in_hikari_section()
            && (self.has_our_layout || !setting.entry.may_be_java_key());
        match setting.binding {
            Binding::Field(_, rule) if !is_ours => rule,
            _ => None,
        }
    }

    fn read(&mut self, field: &Field, setting: &Setting) -> Result<Option<Json>> {
        let entry = &*setting.entry;
        if setting.index.is_some() && !field.kind.is_list() {
            let cause = "expected one value, not a list; text in brackets needs quotes";
            return Err(entry.error(cause));
        }
        if matches!(entry.value, Value::Null) {
            // As with plain serde, null turns off an optional field, but only under its exact name.
            return Ok((field.is_optional && setting.name == field.name).then_some(Json::Null));
        }
        let uncommented = self.without_trailing_comment(field, setting);
        let text = match self.placeholders.text(&uncommented) {
            // A placeholder may be set only where the Java program runs, and the default will do.
            Err(error) if setting.in_hikari_section() && field.in_pool => {
                if !self.report.ignores(setting) {
                    let warning = format!("{error}; until then its default holds");
                    self.report.add_warning(warning);
                }
                return Ok(None);
            }
            text => text?,
        };
        if field.kind != Kind::Password && is_maven_token(clean_value(&text)) {
            // A quoted `@name@` may be a real name, but it is never a URL or a number.
            if field.name == "url"
                || matches!(field.kind, Kind::Boolean | Kind::Integer | Kind::Duration)
            {
                return Err(entry.error(MAVEN_TOKEN));
            }
            self.report.warn(setting, MAVEN_TOKEN);
        }
        let rule = self.rule(setting);
        let value = match convert(&text, field, rule).map_err(|cause| entry.error(cause))? {
            Converted::Value(value) => value,
            Converted::UseDefault => return Ok(None),
            Converted::Unsupported => {
                self.report
                    .no_effect(setting, "it cannot be turned off, so its default holds");
                return Ok(None);
            }
        };
        if field.kind == Kind::Password
            && let Some(typo) = unicode_typos::at_either_end(&text)
        {
            let message = format!("it starts or ends with {typo}, which is part of the password");
            self.report.warn(setting, message);
        }
        let is_number = field.kind == Kind::Duration && parse_integer(clean_value(&text)).is_some();
        if is_number && setting.name == field.name && setting.precedence != Precedence::PoolSection
        {
            let message = format!("read as Druid would, as {value}: write that to be sure");
            self.report.warn(setting, message);
        }
        Ok(Some(value))
    }

    /// Handles `maxActive=20 # peak`. Java has no such comments, but people write them.
    fn without_trailing_comment(&mut self, field: &Field, setting: &Setting) -> Rc<Entry> {
        let mut entry = setting.entry.clone();
        let text = match &setting.entry.value {
            Value::Text(text) if entry.is_in(ConfigFormat::Properties) => text,
            _ => return entry,
        };
        let before = without_comment(text);
        let warning = match field.kind {
            Kind::Password if clean_value(text) == text.trim() => return entry,
            Kind::Password => "as in Java, its quotes or its comment are part of the password",
            _ if before == text => return entry,
            Kind::Sql | Kind::SqlList => "as in Java, its comment is part of the SQL",
            kind => {
                Rc::make_mut(&mut entry).value = Value::Text(before.into());
                if kind != Kind::Text {
                    return entry;
                }
                "what follows ` #` or ` //` is taken for a comment"
            }
        };
        self.report.warn(setting, warning);
        entry
    }
}

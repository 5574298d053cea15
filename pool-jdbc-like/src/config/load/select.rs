//! One value for each setting of a source, out of all the keys that give it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::convert::{Converted, bare, convert, integer, without_comment};
use super::druid::Rule;
use super::entry::{Entry, Value};
use super::formats::{MAVEN_TOKEN, is_maven_token};
use super::placeholders::Placeholders;
use super::report::Report;
use super::setting::{Rank, Setting, winners};
use super::vocabulary::{Field, Kind, Meaning};
use super::{ConfigFormat, Result, lookalikes};

pub struct Chosen<'a> {
    pub value: Json,
    pub field: &'static Field,
    pub setting: &'a Setting<'a>,
    /// It was read by a Java pool's rule.
    pub is_druids: bool,
}

/// By the name of the field.
pub type Choices<'a> = BTreeMap<&'static str, Chosen<'a>>;

pub fn select<'a>(
    settings: &[&'a Setting<'a>],
    placeholders: &Placeholders<'_>,
    report: &mut Report<'_>,
) -> Choices<'a> {
    let mut groups = BTreeMap::<_, (_, Vec<_>)>::new();
    for &setting in settings {
        match setting.meaning {
            _ if setting.sets("schema")
                && placeholders.text(&setting.entry).is_ok_and(names_script) => {}
            Meaning::Sets(field, _) if field.name != "ignore_unsupported" => {
                groups
                    .entry(&*field.name)
                    .or_insert((field, Vec::new()))
                    .1
                    .push(setting);
            }
            _ => report_unused(setting, report),
        }
    }
    let mut reader = Reader {
        placeholders,
        report,
        has_our_layout: settings
            .iter()
            .any(|it| it.in_pool && it.has_our_name() && it.name.contains('_')),
    };
    let choices = groups.into_iter().filter_map(|(name, (field, group))| {
        let chosen = reader.choose(field, &group);
        Some((
            name,
            chosen
                .inspect_err(|error| reader.report.fail(error))
                .ok()??,
        ))
    });
    choices.collect()
}

/// Spring's `schema` names scripts that make tables.
fn names_script(schema: String) -> bool {
    schema.contains(".sql") || schema.starts_with("classpath")
}

fn report_unused(setting: &Setting<'_>, report: &mut Report<'_>) {
    let (is_mistake, message) = match setting.meaning {
        // Spring skips a key that HikariCP lacks, so files in use have them.
        Meaning::Misspelt(name) => (
            !setting.is_hikaris(),
            format!("there is no such setting: did you mean `{name}`?"),
        ),
        Meaning::Foreign(name) => (
            setting.in_pool,
            format!("it is another pool's setting, and ours is `{name}`"),
        ),
        Meaning::Unknown => (setting.in_pool, "there is no such setting".into()),
        Meaning::Irrelevant if setting.in_pool => (false, "there is no such setting".into()),
        Meaning::Lacking(instead) => (false, instead.into()),
        _ => return,
    };
    if is_mistake && !report.is_acknowledged(setting) {
        report.error(setting, message);
    } else if !setting.entry.is_blank() {
        report.no_effect(setting, message);
    }
}

struct Reader<'a, 'e, 'w> {
    placeholders: &'a Placeholders<'e>,
    report: &'a mut Report<'w>,
    /// There is a `pool` table with our names in it, so `max_wait` is not Druid's `maxWait`.
    has_our_layout: bool,
}

impl Reader<'_, '_, '_> {
    fn choose<'s>(
        &mut self,
        field: &'static Field,
        group: &[&'s Setting<'s>],
    ) -> Result<Option<Chosen<'s>>> {
        let mut winners = winners(group);
        let last = *winners.last().expect("a group has a member");
        // That a later layer overrides an earlier one is no surprise, and needs no warning.
        let is_not_earlier =
            |it: &&&Setting<'_>| it.is_named == last.is_named && it.entry.layer >= last.entry.layer;
        for loser in group.iter().filter(is_not_earlier) {
            if loser.rank < last.rank && !loser.entry.is_blank() && !last.entry.is_blank() {
                self.report
                    .no_effect(loser, format!("{} overrides it", last.entry));
            }
        }

        let value = if field.kind == Kind::Presence {
            (!last.entry.is_blank()).then_some(Json::Bool(true))
        } else if winners.iter().all(|it| it.index.is_some()) && field.kind.is_list() {
            winners.sort_by_key(|it| it.index);
            if let Some([first, second]) = winners.array_windows().find(|[a, b]| a.index == b.index)
            {
                return Err(second
                    .entry
                    .error(format!("it is also set at {}", first.entry)));
            }
            let mut items = Vec::new();
            for item in winners {
                if let Some(Json::Array(more)) = self.read(field, item)? {
                    items.extend(more);
                }
            }
            Some(Json::Array(items))
        } else {
            let value = self.read(field, last)?;
            for rival in &winners[..winners.len() - 1] {
                let is_repeat =
                    rival.entry.key == last.entry.key && last.entry.is_in(ConfigFormat::Properties);
                match self.read(field, rival) {
                    Ok(other) if other == value => {}
                    // Java takes the last.
                    _ if is_repeat => {
                        self.report
                            .no_effect(rival, format!("line {} sets it again", last.entry.line));
                    }
                    _ => {
                        let cause = format!("it has another value at {}; remove one", rival.entry);
                        return Err(last.entry.error(cause));
                    }
                }
            }
            value
        };
        let is_druids = self.rule(last).is_some();
        Ok(value.map(|value| Chosen {
            value,
            field,
            setting: last,
            is_druids,
        }))
    }

    fn rule(&self, setting: &Setting<'_>) -> Option<Rule> {
        let is_ours = setting.has_our_name()
            && !setting.is_hikaris()
            && (self.has_our_layout || !setting.entry.may_be_javas());
        match setting.meaning {
            Meaning::Sets(_, rule) if !is_ours => rule,
            _ => None,
        }
    }

    fn read(&mut self, field: &Field, setting: &Setting<'_>) -> Result<Option<Json>> {
        let entry = &*setting.entry;
        if setting.index.is_some() && !field.kind.is_list() {
            return Err(
                entry.error("expected one value, not a list; text in brackets needs quotes")
            );
        }
        if matches!(entry.value, Value::Null) {
            // As in the model itself.
            return Ok((field.is_optional && setting.name == field.name).then_some(Json::Null));
        }
        let text = match self.placeholders.text(&self.uncommented(field, setting)) {
            // Only the Java build or its host may know it, and the pool works without.
            Err(error) if setting.is_hikaris() && field.in_pool => {
                self.report.keep_default(setting, &error);
                return Ok(None);
            }
            text => text?,
        };
        if field.kind != Kind::Password && is_maven_token(bare(&text)) {
            // In quotes it may be meant as a name, but never as a URL or a number.
            if field.name == "url" || matches!(field.kind, Kind::Flag | Kind::Number | Kind::Time) {
                return Err(entry.error(MAVEN_TOKEN));
            }
            self.report.warn(setting, MAVEN_TOKEN);
        }
        let rule = self.rule(setting);
        let value = match convert(&text, field, rule).map_err(|cause| entry.error(cause))? {
            Converted::Value(value) => value,
            Converted::Unset => return Ok(None),
            Converted::Unavailable => {
                self.report
                    .no_effect(setting, "it cannot be turned off, so its default holds");
                return Ok(None);
            }
        };
        if field.kind == Kind::Password
            && let Some(odd) = lookalikes::at_either_end(&text)
        {
            self.report.warn(
                setting,
                format!("it starts or ends with {odd}, which is part of the password"),
            );
        }
        let is_number = field.kind == Kind::Time && integer(bare(&text)).is_some();
        if is_number && setting.name == field.name && setting.rank != Rank::Starter {
            let message = format!("read as Druid would, as {value}: write that to be sure");
            self.report.warn(setting, message);
        }
        Ok(Some(value))
    }

    /// `.properties` has no comments after a value, but people write them.
    fn uncommented<'s>(&mut self, field: &Field, setting: &'s Setting<'_>) -> Cow<'s, Entry> {
        let mut entry = Cow::Borrowed(&*setting.entry);
        let text = match &setting.entry.value {
            Value::Text(text) if entry.is_in(ConfigFormat::Properties) => text,
            _ => return entry,
        };
        let before = without_comment(text);
        match field.kind {
            Kind::Password if bare(text) != text.trim() => {
                let message = "as in Java, its quotes or its comment are part of the password";
                self.report.warn(setting, message);
            }
            Kind::Password => {}
            _ if before == text => {}
            Kind::Text | Kind::Statements => {
                self.report
                    .warn(setting, "as in Java, its comment is part of the SQL");
            }
            kind => {
                entry.to_mut().value = Value::Text(before.into());
                if kind == Kind::Word {
                    self.report
                        .warn(setting, "what follows ` #` or ` //` is taken for a comment");
                }
            }
        }
        entry
    }
}

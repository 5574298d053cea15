//! One value for each setting of a source, out of all the keys that give it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Result;
use super::convert::{Converted, bare, convert, flag, integer, without_comment};
use super::druid::Rule;
use super::entry::{Entry, Origin, Value, normal, plain_start};
use super::placeholders::Placeholders;
use super::report::Report;
use super::sources::{Rank, Setting};
use super::vocabulary::{self, Field, Kind, Meaning};

pub struct Chosen<'a> {
    pub value: Json,
    pub field: &'static Field,
    pub setting: &'a Setting<'a>,
    /// It was read by one of Druid's rules.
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
            _ if only_loosens_the_wall(setting) => {
                report.warn(setting, "no effect: there is no wall filter");
            }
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
            .any(|it| it.in_pool && has_our_name(it) && it.name.contains('_')),
    };
    let choices = groups.into_iter().filter_map(|(name, (field, group))| {
        let chosen = reader.choose(field, &group);
        Some((
            name,
            chosen.unwrap_or_else(|error| reader.report.fail(error))?,
        ))
    });
    choices.collect()
}

/// Such as `multi-statement-allow: true`, which many files have without the filter being on.
fn only_loosens_the_wall(setting: &Setting<'_>) -> bool {
    setting.sets("~wall_rule")
        && normal(&setting.name).ends_with("allow")
        && matches!(&setting.entry.value, Value::Text(text) if flag(bare(text)) == Some(true))
}

fn report_unused(setting: &Setting<'_>, report: &mut Report<'_>) {
    match setting.meaning {
        Meaning::Misspelt(name) if !report.is_acknowledged(setting) => {
            report.error(
                setting,
                format!("there is no such setting: did you mean `{name}`?"),
            );
        }
        Meaning::Foreign(name) if setting.in_pool && !report.is_acknowledged(setting) => {
            report.error(
                setting,
                format!("it is another pool's setting: use `{name}`"),
            );
        }
        Meaning::Unknown if setting.in_pool && !report.is_acknowledged(setting) => {
            report.error(setting, "there is no such setting");
        }
        _ if setting.entry.is_blank() => {}
        Meaning::Foreign(name) => {
            report.warn(
                setting,
                format!("no effect: it is another pool's setting, and ours is `{name}`"),
            );
        }
        Meaning::Lacking(instead) => report.warn(setting, format!("no effect: {instead}")),
        Meaning::Unknown => report.warn(setting, "no effect: there is no such setting"),
        _ => {}
    }
}

fn has_our_name(setting: &Setting<'_>) -> bool {
    matches!(setting.meaning, Meaning::Sets(field, _) if setting.name.eq_ignore_ascii_case(&field.name))
}

/// Those that no other overrides. An empty value overrides only what is in an earlier document.
fn winners<'a>(group: &[&'a Setting<'a>]) -> Vec<&'a Setting<'a>> {
    let standing = |it: &Setting<'_>| (it.is_named, it.entry.layer, !it.entry.is_blank(), it.rank);
    let top = group.iter().map(|it| standing(it)).max();
    group
        .iter()
        .copied()
        .filter(|it| Some(standing(it)) == top)
        .collect()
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
        let is_beside =
            |it: &&&Setting<'_>| (it.is_named, it.entry.layer) == (last.is_named, last.entry.layer);
        for loser in group.iter().filter(is_beside) {
            if loser.rank < last.rank && !loser.entry.is_blank() && !last.entry.is_blank() {
                self.report
                    .warn(loser, format!("no effect: {} overrides it", last.entry));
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
                let is_repeat = rival.entry.key == last.entry.key
                    && matches!(last.entry.origin, Origin::Properties(_));
                match self.read(field, rival) {
                    Ok(other) if other == value => {}
                    // Java takes the last.
                    _ if is_repeat => {
                        let message = format!("no effect: line {} sets it again", last.entry.line);
                        self.report.warn(rival, message);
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
        match setting.meaning {
            Meaning::Sets(_, rule) if !(self.has_our_layout && has_our_name(setting)) => rule,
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
        let text = self.placeholders.text(&self.uncommented(field, setting))?;
        let rule = self.rule(setting);
        let value = match convert(&text, field, rule).map_err(|cause| entry.error(cause))? {
            Converted::Value(value) => value,
            Converted::Unset => return Ok(None),
            Converted::Unavailable => {
                let message = format!(
                    "no effect: {} cannot be turned off, so its default holds",
                    field.shown()
                );
                self.report.warn(setting, message);
                return Ok(None);
            }
        };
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
        let (Origin::Properties(_), Value::Text(text)) =
            (&setting.entry.origin, &setting.entry.value)
        else {
            return entry;
        };
        let before = without_comment(text);
        match field.kind {
            Kind::Password if bare(text) != text.trim() => {
                let message = "as in Java, its quotes or its ` #` are part of the password";
                self.report.warn(setting, message);
            }
            Kind::Password | Kind::Text | Kind::Statements => {}
            _ if before == text => {}
            kind => {
                entry.to_mut().value = Value::Text(before.into());
                if kind == Kind::Word {
                    self.report
                        .warn(setting, "what follows ` #` is taken for a comment");
                }
            }
        }
        entry
    }
}

/// What `connectionProperties` holds.
#[derive(Default)]
pub struct Properties<'a> {
    /// Those that are meant for Druid.
    pub settings: Vec<Setting<'a>>,
    /// Those that are meant for the driver.
    pub parameters: Vec<(String, String)>,
}

pub fn connection_properties<'a>(
    settings: &[&'a Setting<'a>],
    placeholders: &Placeholders<'_>,
) -> Result<Properties<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &setting in settings {
        if let Meaning::ConnectionProperties | Meaning::ConnectionProperty = setting.meaning {
            groups
                .entry(normal(&setting.name))
                .or_default()
                .push(setting);
        }
    }
    let mut properties = Properties::default();
    for setting in groups.values().flat_map(|group| winners(group)) {
        let text = placeholders.text(&setting.entry)?;
        if let Meaning::ConnectionProperty = setting.meaning {
            let start = setting
                .name
                .to_ascii_lowercase()
                .find("properties")
                .unwrap_or_default();
            let name = setting.name[start..]
                .split_once(['.', '_'])
                .map_or("", |(_, name)| name);
            let name = if setting.entry.is_variable() {
                name.replace('_', "")
            } else {
                name.into()
            };
            properties.add(setting, &name, &text);
            continue;
        }
        for pair in bare(&text)
            .split([';', '\n'])
            .filter(|pair| !pair.trim().is_empty())
        {
            let no_value = || {
                setting
                    .entry
                    .error("expected name=value pairs, with `;` between them")
            };
            let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
            placeholders.charge(&setting.entry)?;
            properties.add(setting, name.trim(), value);
        }
    }
    Ok(properties)
}

impl<'a> Properties<'a> {
    fn add(&mut self, parent: &Setting<'a>, name: &str, value: &str) {
        let (whole, value) = (normal(name), value.trim());
        if !whole.starts_with("druid") && !whole.starts_with("config") {
            self.parameters
                .extend((!value.is_empty()).then(|| (name.into(), value.into())));
            return;
        }
        let name = plain_start(name);
        let name = name
            .get(..5)
            .filter(|start| start.eq_ignore_ascii_case("druid"))
            .map_or(name, |_| &name[5..]);
        let name = name.trim_start_matches('.');
        let words: Vec<_> = name.split('.').take(10).map(normal).collect();
        let slip = || vocabulary::closest(&words.concat()).map(Meaning::Misspelt);
        let key = match parent.meaning {
            Meaning::ConnectionProperties => format!("{}[{name}]", parent.entry.key),
            _ => parent.entry.key.clone(),
        };
        self.settings.push(Setting {
            entry: Cow::Owned(Entry {
                key,
                value: Value::Literal(value.into()),
                origin: parent.entry.origin.clone(),
                line: parent.entry.line,
                layer: parent.entry.layer,
            }),
            meaning: vocabulary::look_up(&words)
                .or_else(slip)
                .unwrap_or(Meaning::Unknown),
            name: name.into(),
            index: None,
            is_named: parent.is_named,
            rank: Rank::ConnectionProperty,
            in_pool: false,
        });
    }
}

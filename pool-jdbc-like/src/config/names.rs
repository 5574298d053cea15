//! Looks up what a setting's name binds to, and suggests a name for a typo.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::field::{FIELDS, Field, JAVA_ONLY, JavaRule};
use super::text::relaxed;
use super::{druid, hikari};

#[derive(Clone, Copy)]
pub enum Binding {
    /// The name sets this field. A name from Druid or HikariCP has that pool's rule for numbers.
    Field(&'static Field, Option<JavaRule>),
    /// The value is a list such as `useSSL=true;config.decrypt=false`.
    ConnectionProperties,
    /// The key is one property, such as `data-source-properties.useSSL`.
    ConnectionProperty,
    /// We lack the setting, and losing it is safe. The text says what happens instead.
    Unsupported(&'static str),
    /// The name is another pool's, such as `maxTotal`. The text is our name for the setting.
    OtherPoolName(&'static str),
    /// Only Java or Spring needs the setting, such as `driverClassName`, so it gets no warning.
    Ignored,
    /// The name is probably a typo for this one.
    Misspelt(&'static str),
    Unknown,
}

impl Binding {
    pub fn field(self) -> Option<&'static Field> {
        match self {
            Self::Field(field, _) => Some(field),
            _ => None,
        }
    }
}

/// Maps each relaxed name to its usual spelling and its binding.
pub struct NameTable(BTreeMap<String, (&'static str, Binding)>);

/// Our own names and Druid's. They apply everywhere outside a `hikari` section.
pub static DRUID_NAMES: LazyLock<NameTable> = LazyLock::new(|| {
    let mut table = NameTable::new(druid::IGNORED, "connectionProperties connectProperties");
    for field in FIELDS.iter().filter(|it| !it.name.starts_with(JAVA_ONLY)) {
        table.add(&field.name, Binding::Field(field, None));
    }
    for (names, ours) in druid::OTHER_POOL_NAMES {
        table.add(names, Binding::OtherPoolName(ours));
    }
    table.with_pool(druid::SETTINGS, druid::UNSUPPORTED)
});

pub static HIKARI_NAMES: LazyLock<NameTable> = LazyLock::new(|| {
    let table = NameTable::new(hikari::IGNORED, "dataSourceProperties");
    table.with_pool(hikari::SETTINGS, hikari::UNSUPPORTED)
});

impl NameTable {
    fn new(ignored: &'static str, connection_properties: &'static str) -> Self {
        let mut table = Self(BTreeMap::new());
        table.add(ignored, Binding::Ignored);
        table.add(connection_properties, Binding::ConnectionProperties);
        table
    }

    fn with_pool(
        mut self,
        settings: &[(&'static str, &str, JavaRule)],
        unsupported: &[(&'static str, &'static str)],
    ) -> Self {
        for &(names, field, rule) in settings {
            self.add(names, Binding::Field(Field::named(field), Some(rule)));
        }
        for (names, instead) in unsupported {
            self.add(names, Binding::Unsupported(instead));
        }
        self
    }

    /// A name replaces an earlier one, so Druid's `maxWait` gives our `max_wait` its rule.
    fn add(&mut self, names: &'static str, binding: Binding) {
        for name in names.split_ascii_whitespace() {
            self.0.insert(relaxed(name), (name, binding));
        }
    }

    /// Looks up the relaxed levels that follow a key's prefix.
    pub fn get(&self, levels: &[String]) -> Option<Binding> {
        let name = levels.concat();
        if let Some((_, binding)) = self.0.get(&name) {
            return Some(*binding);
        }
        // The longest parent that takes any key under it decides, as `filter.stat.*` does.
        let parent = (1..levels.len().min(8)).rev().find_map(|length| {
            let start = levels[..length].concat();
            match self.0.get(&format!("{start}*")).or(self.0.get(&start))? {
                (_, Binding::ConnectionProperties) => Some(Binding::ConnectionProperty),
                (name, binding) => name.ends_with('*').then_some(*binding),
            }
        })?;
        match parent {
            Binding::Unsupported(_) | Binding::Ignored => self.misspelling(&name).or(Some(parent)),
            _ => Some(parent),
        }
    }

    /// Whether the levels are the parent in a wildcard, as `filter` is in `filter.*`.
    pub fn is_wildcard(&self, levels: &[String]) -> bool {
        self.0.contains_key(&format!("{}*", levels.concat()))
    }

    /// Finds the setting that an unknown relaxed name is most likely a typo for.
    pub fn misspelling(&self, name: &str) -> Option<Binding> {
        let max_distance = match name.len() {
            0..5 => return None,
            5..9 => 1,
            9..16 => 2,
            _ => 3,
        };
        let letters = |name: &str| name.bytes().fold(0_u64, |set, byte| set | 1 << (byte % 64));
        let own_letters = letters(name);
        let settings = self.0.iter().filter(|(known, (spelling, binding))| {
            // The cheap tests come first, because a file may have many keys of other software.
            known.len().abs_diff(name.len()) <= max_distance
                && matches!(binding, Binding::Field(..) | Binding::ConnectionProperties)
                && !spelling.ends_with('*')
                && (letters(known) ^ own_letters).count_ones() as usize <= 2 * max_distance
        });
        let scored =
            settings.map(|(known, (spelling, _))| (strsim::osa_distance(name, known), *spelling));
        let (distance, spelling) = scored.min()?;
        (distance <= max_distance).then_some(Binding::Misspelt(spelling))
    }
}

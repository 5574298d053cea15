//! What using each name may do to a session.

use std::collections::HashMap;
use std::ops::BitOr;

use crate::sql::{Dirt, Footprint, Key, Mentions, Usage};

/// The name under which a driver lists what runs at each login. No text can spell it.
pub const LOGIN: &str = "\0login";

/// Some code that runs when a name is used in one way.
pub struct Definition {
    key: Key,
    footprint: Footprint,
    uses: Vec<Key>,
}

impl Definition {
    pub fn new(name: &str, usage: Usage, footprint: Footprint, uses: Mentions) -> Self {
        Self {
            key: Key::new(name.as_bytes(), usage),
            footprint,
            uses: uses.keys,
        }
    }

    fn unknown(name: &str, usage: Usage) -> Self {
        Self::new(name, usage, Footprint::unknown(), Mentions::default())
    }
}

/// What a server says about its stored code.
#[derive(Default)]
pub struct Listing {
    pub definitions: Vec<Definition>,
    /// Some sequence gives each session several values at a time.
    pub caches_sequences: bool,
}

impl Listing {
    /// For code that cannot be read.
    pub fn add_unknown(&mut self, name: &str, usage: Usage) {
        self.definitions.push(Definition::unknown(name, usage));
    }
}

/// The footprint of each name, with that of all the code that it leads to. Clean names are left out.
#[derive(Default, PartialEq)]
pub struct Catalog(HashMap<Key, Footprint>);

impl Catalog {
    /// Passes each footprint on to whatever uses its name. A footprint can grow only a few times, so
    /// this takes linear time, with or without recursion.
    pub fn new(definitions: &[Definition]) -> Self {
        let mut users = HashMap::<Key, Vec<Key>>::new();
        for definition in definitions {
            for &used in &definition.uses {
                users.entry(used).or_default().push(definition.key);
            }
        }
        let mut catalog = Self::default();
        let mut pending: Vec<_> = definitions
            .iter()
            .map(|it| (it.key, it.footprint))
            .collect();
        while let Some((key, footprint)) = pending.pop() {
            let known = catalog.get(key);
            if known | footprint != known {
                catalog.0.insert(key, known | footprint);
                let users = users.get(&key).into_iter().flatten();
                pending.extend(users.map(|&user| (user, footprint)));
            }
        }
        catalog
    }

    pub fn get(&self, key: Key) -> Footprint {
        self.0.get(&key).copied().unwrap_or_default()
    }

    pub fn look_up(&self, mentions: &Mentions) -> Footprint {
        let footprints = mentions.keys.iter().map(|&key| self.get(key));
        footprints.fold(Footprint::default(), BitOr::bitor)
    }

    /// What a statement may have left that an older catalog did not foresee.
    pub fn dirt_beyond(&self, older: &Self) -> Dirt {
        let has_grown = |(key, it): &(&Key, &Footprint)| {
            let known = older.get(**key).dirt;
            known | it.dirt != known
        };
        let grown = self.0.iter().filter(has_grown);
        grown.fold(Dirt::NONE, |dirt, (_, it)| dirt | it.dirt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Database;

    #[test]
    fn a_footprint_reaches_every_user_however_deep_and_no_other() {
        let mentions = |sql: &str| Mentions::of(sql.as_bytes(), Database::Postgres);
        let function = |n: u32| {
            let body = mentions(&format!("SELECT f{}(), f0()", n + 1));
            Definition::new(&format!("f{n}"), Usage::Call, Footprint::default(), body)
        };
        let mut definitions: Vec<_> = (0..10_000).map(function).collect();
        definitions.push(Definition::unknown("f10000", Usage::Call));
        let trigger = mentions("f0()");
        definitions.push(Definition::new(
            "t",
            Usage::Write,
            Footprint::default(),
            trigger,
        ));

        let catalog = Catalog::new(&definitions);
        let look_up = |sql| catalog.look_up(&mentions(sql));
        assert_eq!(look_up("DELETE FROM t"), Footprint::unknown());
        assert_eq!(look_up("SELECT f0 FROM t"), Footprint::default());
    }
}

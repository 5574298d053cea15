//! Applies Spring's profiles, which decide what documents and profile files count, and their order.

use std::collections::BTreeSet;
use std::path::Path;

use super::entry::{Document, Entry, Variables};
use super::formats::{self, EXTENSIONS, Input};
use super::placeholders::Placeholders;
use super::report::Report;
use super::text::{MAVEN_TOKEN, is_maven_token, relaxed};
use super::{ConfigError, Result};

const MAX_PROFILES: usize = 100;

/// Returns the active documents' entries, and a hint for the error in case they have no source.
pub fn read_active(
    inputs: &[Input],
    requested: &[String],
    variables: &Variables,
    report: &mut Report,
) -> Result<(Vec<Entry>, String)> {
    let files = inputs.iter().map(|input| match input {
        Input::File(path) => read_with_siblings(path, inputs),
        Input::Text(format, text) => {
            formats::read_bytes(formats::TEXT_NAME, *format, text.as_bytes())
        }
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    let mut activation = Activation {
        inputs,
        files: &files,
        variables,
        base: base_entries(&files, variables),
        report,
        maven_error: None,
    };
    let active = activation.active(requested)?;
    let maven_error = activation.maven_error;

    let (mut entries, mut layer, mut skipped) = (Vec::new(), 0, BTreeSet::new());
    for (input, mut documents) in inputs.iter().zip(files) {
        for profile in &active {
            documents.extend(read_profile_files(input, profile)?);
        }
        for document in documents {
            let conditions = conditions(&document, variables)?;
            if !conditions.is_empty() && !conditions.iter().any(|text| is_satisfied(text, &active))
            {
                skipped.extend(conditions);
                continue;
            }
            let under = |levels: &[&str]| document.iter().find(|entry| entry.is_under(levels));
            if let Some(entry) = under(&["spring", "config", "activate", "oncloudplatform"]) {
                report.add_warning(format!("{entry}: its document is not read"));
                continue;
            }
            if let Some(entry) = under(&["spring", "config", "import"]) {
                let message = "imports are not followed: give the loader each file";
                report.add_warning(format!("{entry}: {message}"));
            }
            layer += 1;
            entries.extend(document.into_iter().map(|entry| Entry { layer, ..entry }));
        }
    }
    let skipped = Vec::from_iter(skipped.into_iter().take(10)).join(", ");
    let hint = match maven_error {
        Some(error) => format!("; {error}"),
        None if skipped.is_empty() => String::new(),
        None => {
            format!("; the documents for {skipped} were skipped, so set SPRING_PROFILES_ACTIVE")
        }
    };
    Ok((entries, hint))
}

/// Returns what may activate a profile: the documents without a condition, then `SPRING_*`.
fn base_entries(files: &[Vec<Document>], variables: &Variables) -> Vec<Entry> {
    let mut base = Vec::new();
    for (layer, document) in files.iter().flatten().filter(is_unconditional).enumerate() {
        base.extend(document.iter().cloned().map(|it| Entry { layer, ..it }));
    }
    let overrides = Entry::from_variables("", variables).into_iter();
    base.extend(overrides.filter(|it| it.is_under(&["spring"]) && !it.is_blank()));
    base
}

/// Finds the active profiles from the keys under `spring.profiles`.
struct Activation<'a> {
    inputs: &'a [Input],
    files: &'a [Vec<Document>],
    variables: &'a Variables,

    base: Vec<Entry>,
    report: &'a mut Report,
    /// This is set if a profile's name is a Maven token, the likely cause if no source is found.
    maven_error: Option<ConfigError>,
}

impl Activation<'_> {
    /// Returns the active profiles. A later one's files override an earlier one's.
    fn active(&mut self, requested: &[String]) -> Result<Vec<String>> {
        // Unlike the other lists, the includes of all layers add up, the highest first.
        let mut includes = self.lists(&["include"]);
        includes.reverse();
        let mut pending = self.names(&includes.concat())?;
        pending.extend(match requested {
            [] => self.last_list(&["active"])?,
            _ => requested.iter().flat_map(|names| split(names)).collect(),
        });
        if pending.is_empty() {
            pending = self.last_list(&["default"])?;
            pending.extend(pending.is_empty().then(|| "default".into()));
        }

        let mut active = Vec::new();
        pending.reverse();
        while let Some(profile) = pending.pop() {
            if active.contains(&profile) {
                continue;
            }
            if active.len() == MAX_PROFILES {
                return Err(ConfigError::new("more than 100 Spring profiles are active"));
            }
            pending.extend(self.implied_profiles(&profile)?.into_iter().rev());
            active.push(profile);
        }
        Ok(active)
    }

    /// Returns a profile's group, and what its documents include, as before Spring Boot 2.4.
    fn implied_profiles(&mut self, profile: &str) -> Result<Vec<String>> {
        let mut implied_profiles = self.last_list(&["group", &relaxed(profile)])?;
        let is_include = |entry: &&Entry| is_profiles_key(entry, &["include"]);
        let mut includes = Vec::new();
        for document in self.files.iter().flatten() {
            if conditions(document, self.variables)?.contains(&profile.into()) {
                includes.extend(document.iter().filter(is_include).cloned());
            }
        }
        for input in self.inputs {
            let documents = read_profile_files(input, profile)?;
            let entries = documents.iter().filter(is_unconditional).flatten();
            includes.extend(entries.filter(is_include).cloned());
        }
        implied_profiles.extend(self.names(&includes)?);
        Ok(implied_profiles)
    }

    /// Returns each layer's list under this key, the lowest layer first.
    fn lists(&self, key: &[&str]) -> Vec<Vec<Entry>> {
        let items = self.base.iter().filter(|entry| is_profiles_key(entry, key));
        let items: Vec<_> = items.cloned().collect();
        let lists = items.chunk_by(|one, next| one.layer == next.layer);
        lists.map(Into::into).collect()
    }

    fn last_list(&mut self, key: &[&str]) -> Result<Vec<String>> {
        self.names(&self.lists(key).pop().unwrap_or_default())
    }

    fn names(&mut self, list: &[Entry]) -> Result<Vec<String>> {
        let (placeholders, mut all) = (Placeholders::new(&self.base, self.variables), Vec::new());
        for entry in list {
            let names = names(entry, &placeholders)?;
            if names.iter().any(|name| is_maven_token(name)) {
                self.report.add_warning(format!("{entry}: {MAVEN_TOKEN}"));
                self.maven_error = Some(entry.error(MAVEN_TOKEN));
            }
            all.extend(names);
        }
        Ok(all)
    }
}

/// Whether the entry is `spring.profiles.KEY`, or an item of that list.
fn is_profiles_key(entry: &Entry, key: &[&str]) -> bool {
    if !entry.is_under(&["spring", "profiles"]) {
        return false;
    }
    let rest: String = entry.levels().skip(2).map(relaxed).collect();
    let is_index = |level: &str| level.parse::<usize>().is_ok();
    let index = entry.levels().last().filter(|last| is_index(last));
    rest.strip_suffix(index.unwrap_or_default()) == Some(&key.concat())
}

/// Whether the entry is `spring.config.activate.on-profile`, or the older `spring.profiles`.
fn is_condition(entry: &Entry) -> bool {
    entry.is_under(&["spring", "config", "activate", "onprofile"]) || is_profiles_key(entry, &[])
}

fn is_unconditional(document: &&Document) -> bool {
    !document.iter().any(is_condition)
}

fn conditions(document: &Document, variables: &Variables) -> Result<Vec<String>> {
    let (placeholders, mut conditions) = (Placeholders::new(&[], variables), Vec::new());
    for entry in document.iter().filter(|entry| is_condition(entry)) {
        conditions.extend(names(entry, &placeholders)?);
    }
    Ok(conditions)
}

fn names(entry: &Entry, placeholders: &Placeholders<'_>) -> Result<Vec<String>> {
    let text = placeholders.text(entry)?;
    if text.contains(['(', '/', '\\']) {
        return Err(entry.error("a profile is a plain name, joined by `!`, `&` or `|` at most"));
    }
    Ok(split(&text).collect())
}

fn split(names: &str) -> impl Iterator<Item = String> {
    let names = names.split(',').map(str::trim);
    names.filter(|name| !name.is_empty()).map(Into::into)
}

fn is_satisfied(expression: &str, active: &[String]) -> bool {
    let is_active = |name: &str| active.iter().any(|profile| profile == name.trim());
    let term = |term: &str| match term.trim().strip_prefix('!') {
        Some(name) => !is_active(name),
        None => is_active(term),
    };
    expression
        .split('|')
        .any(|terms| terms.split('&').all(term))
}

/// Spring reads `application.yaml`, `.yml` and `.properties` as one, and the last wins.
fn read_with_siblings(path: &Path, inputs: &[Input]) -> Result<Vec<Document>> {
    let paths = ["yaml", "yml", "properties"].map(|extension| path.with_extension(extension));
    if spring_file_stem(path).is_none() || !paths.iter().any(|it| it == path) {
        return formats::read_file(path);
    }
    let mut documents = Vec::new();
    for sibling in &paths {
        let is_input = |it: &Input| matches!(it, Input::File(given) if given == sibling);
        if sibling == path || sibling.is_file() && !inputs.iter().any(is_input) {
            documents.extend(formats::read_file(sibling)?);
        }
    }
    Ok(documents)
}

fn spring_file_stem(path: &Path) -> Option<&str> {
    let stem = path.file_stem()?.to_str();
    stem.filter(|stem| ["application", "bootstrap"].contains(stem))
}

/// Reads files such as `application-prod.yml` beside `application.yml`.
fn read_profile_files(input: &Input, profile: &str) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    // As in Spring, only `application` and `bootstrap` have profile files.
    if let Input::File(path) = input
        && let Some(stem) = spring_file_stem(path)
    {
        for (extension, _) in EXTENSIONS {
            let profile_file = path.with_file_name(format!("{stem}-{profile}.{extension}"));
            if profile_file.is_file() {
                documents.extend(formats::read_file(&profile_file)?);
            }
        }
    }
    Ok(documents)
}

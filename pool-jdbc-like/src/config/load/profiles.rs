//! Spring's profiles: which documents and neighbouring files count, and in what order.

use std::collections::BTreeSet;
use std::path::Path;

use super::entry::{Entry, normal};
use super::formats::{self, Document, EXTENSIONS, MAVEN_TOKEN, is_maven_token};
use super::placeholders::Placeholders;
use super::report::Warnings;
use super::{ConfigError, Input, Result, Variables};

const MAX_PROFILES: usize = 100;

pub struct Stack {
    pub entries: Vec<Entry>,
    /// To add to the error if they hold no source.
    pub hint: String,
}

pub fn stack(
    inputs: &[Input],
    chosen: &[String],
    variables: &Variables,
    warnings: &mut Warnings,
) -> Result<Stack> {
    let files = inputs.iter().map(|input| match input {
        Input::File(path) => read_with_siblings(path, inputs),
        Input::Text(format, text) => formats::read_bytes(formats::TEXT, *format, text.as_bytes()),
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    let mut activation = Activation::new(inputs, &files, variables, warnings);
    let active = activation.active(chosen)?;
    let unfilled = activation.unfilled;

    let (mut entries, mut layer, mut skipped) = (Vec::new(), 0, BTreeSet::new());
    for (input, mut documents) in inputs.iter().zip(files) {
        for profile in &active {
            documents.extend(neighbours(input, profile)?);
        }
        for document in documents {
            let conditions = conditions(&document, variables)?;
            if !conditions.is_empty() && !conditions.iter().any(|text| holds(text, &active)) {
                skipped.extend(conditions);
                continue;
            }
            let under = |levels: &[&str]| document.iter().find(|entry| entry.is_under(levels));
            if let Some(entry) = under(&["spring", "config", "activate", "oncloudplatform"]) {
                warnings.add(entry, "its document is not read");
                continue;
            }
            if let Some(entry) = under(&["spring", "config", "import"]) {
                warnings.add(entry, "imports are not followed: give the loader each file");
            }
            layer += 1;
            entries.extend(document.into_iter().map(|entry| Entry { layer, ..entry }));
        }
    }
    let skipped: Vec<_> = skipped.into_iter().take(10).collect();
    let hint = match unfilled {
        Some(error) => format!("; {error}"),
        None if skipped.is_empty() => String::new(),
        None => format!(
            "; the documents for {} were skipped, so set SPRING_PROFILES_ACTIVE",
            skipped.join(", ")
        ),
    };
    Ok(Stack { entries, hint })
}

/// Reads the keys under `spring.profiles`, which say what is active.
struct Activation<'a> {
    inputs: &'a [Input],
    files: &'a [Vec<Document>],
    variables: &'a Variables,
    /// The documents that hold for every profile and then the variables, each as a layer.
    base: Vec<Entry>,
    warnings: &'a mut Warnings,
    /// A profile's name is a Maven token, which is the likely cause if no source is found.
    unfilled: Option<ConfigError>,
}

impl<'a> Activation<'a> {
    fn new(
        inputs: &'a [Input],
        files: &'a [Vec<Document>],
        variables: &'a Variables,
        warnings: &'a mut Warnings,
    ) -> Self {
        let documents = files.iter().flatten();
        let documents = documents.filter(|document| !document.iter().any(is_condition));
        let mut base = Vec::new();
        for (layer, document) in documents.enumerate() {
            let entries = document.iter().cloned();
            base.extend(entries.map(|entry| Entry { layer, ..entry }));
        }
        let overrides = Entry::from_variables("", variables).into_iter();
        base.extend(overrides.filter(|it| it.is_under(&["spring"]) && !it.is_blank()));
        Self {
            inputs,
            files,
            variables,
            base,
            warnings,
            unfilled: None,
        }
    }

    /// In the order in which their files are stacked.
    fn active(&mut self, chosen: &[String]) -> Result<Vec<String>> {
        // Unlike the other lists, the includes of all layers add up, the highest first.
        let mut includes = self.lists(&["include"]);
        includes.reverse();
        let mut pending = self.names(&includes.concat())?;
        pending.extend(match chosen {
            [] => self.highest(&["active"])?,
            _ => chosen.iter().flat_map(|names| split(names)).collect(),
        });
        if pending.is_empty() {
            pending = self.highest(&["default"])?;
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
            pending.extend(self.members(&profile)?.into_iter().rev());
            active.push(profile);
        }
        Ok(active)
    }

    /// A profile's group, and what its own documents include, as they could before Spring Boot 2.4.
    fn members(&mut self, profile: &str) -> Result<Vec<String>> {
        let mut members = self.highest(&["group", &normal(profile)])?;
        let is_include = |entry: &&Entry| is_list(entry, &["include"]);
        let mut includes = Vec::new();
        for document in self.files.iter().flatten() {
            if conditions(document, self.variables)?.contains(&profile.into()) {
                includes.extend(document.iter().filter(is_include).cloned());
            }
        }
        for input in self.inputs {
            let documents = neighbours(input, profile)?;
            let documents = documents.iter().filter(|it| !it.iter().any(is_condition));
            includes.extend(documents.flatten().filter(is_include).cloned());
        }
        members.extend(self.names(&includes)?);
        Ok(members)
    }

    /// Each layer's list under this key, from the lowest.
    fn lists(&self, key: &[&str]) -> Vec<Vec<Entry>> {
        let items = self.base.iter().filter(|entry| is_list(entry, key));
        let items: Vec<_> = items.cloned().collect();
        let lists = items.chunk_by(|one, next| one.layer == next.layer);
        lists.map(Into::into).collect()
    }

    fn highest(&mut self, key: &[&str]) -> Result<Vec<String>> {
        self.names(&self.lists(key).pop().unwrap_or_default())
    }

    fn names(&mut self, list: &[Entry]) -> Result<Vec<String>> {
        let (placeholders, mut all) = (Placeholders::new(&self.base, self.variables), Vec::new());
        for entry in list {
            let names = names(entry, &placeholders)?;
            if names.iter().any(|name| is_maven_token(name)) {
                self.warnings.add(entry, MAVEN_TOKEN);
                self.unfilled = Some(entry.error(MAVEN_TOKEN));
            }
            all.extend(names);
        }
        Ok(all)
    }
}

/// Whether it is this key under `spring.profiles`, or an item of that key's list.
fn is_list(entry: &Entry, key: &[&str]) -> bool {
    if !entry.is_under(&["spring", "profiles"]) {
        return false;
    }
    let rest: String = entry.segments().skip(2).map(normal).collect();
    let is_index = |segment: &str| segment.parse::<usize>().is_ok();
    let index = entry.segments().last().filter(|last| is_index(last));
    rest.strip_suffix(index.unwrap_or_default()) == Some(&key.concat())
}

/// `spring.config.activate.on-profile`, or the older `spring.profiles`.
fn is_condition(entry: &Entry) -> bool {
    entry.is_under(&["spring", "config", "activate", "onprofile"]) || is_list(entry, &[])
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

fn holds(expression: &str, active: &[String]) -> bool {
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
    if springs_stem(path).is_none() || !paths.iter().any(|it| it == path) {
        return formats::read_file(path);
    }
    let is_input = |it: &Path| {
        inputs
            .iter()
            .any(|input| matches!(input, Input::File(given) if given == it))
    };
    let mut documents = Vec::new();
    for sibling in paths
        .iter()
        .filter(|&it| it == path || it.is_file() && !is_input(it))
    {
        documents.extend(formats::read_file(sibling)?);
    }
    Ok(documents)
}

fn springs_stem(path: &Path) -> Option<&str> {
    let stem = path.file_stem()?.to_str();
    stem.filter(|stem| ["application", "bootstrap"].contains(stem))
}

/// `application-prod.yml` beside `application.yml`.
fn neighbours(input: &Input, profile: &str) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    // As in Spring, only its own files have them.
    if let Input::File(path) = input
        && let Some(stem) = springs_stem(path)
    {
        for (extension, _) in EXTENSIONS {
            let neighbour = path.with_file_name(format!("{stem}-{profile}.{extension}"));
            if neighbour.is_file() {
                documents.extend(formats::read_file(&neighbour)?);
            }
        }
    }
    Ok(documents)
}

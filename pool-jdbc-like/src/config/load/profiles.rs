//! Spring's profiles: which documents and neighbouring files count, and in what order.

use std::collections::BTreeSet;
use std::path::Path;

use super::entry::Entry;
use super::formats::{self, Document, EXTENSIONS};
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
        Input::File(path) => formats::read_file(path),
        Input::Text(format, text) => formats::read_bytes(formats::TEXT, *format, text.as_bytes()),
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    let active = active(&files, chosen, variables)?;

    let (mut entries, mut layer, mut skipped) = (Vec::new(), 0, BTreeSet::new());
    for (input, mut documents) in inputs.iter().zip(files) {
        if let Input::File(path) = input {
            documents.extend(neighbours(path, &active)?);
        }
        for document in documents {
            let conditions = names(
                document.iter().filter(|entry| is_condition(entry)),
                &[],
                variables,
            )?;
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
    let hint = match skipped.is_empty() {
        true => String::new(),
        false => format!(
            "; the documents for {} were skipped, so set SPRING_PROFILES_ACTIVE",
            skipped.join(", ")
        ),
    };
    Ok(Stack { entries, hint })
}

fn active(
    files: &[Vec<Document>],
    chosen: &[String],
    variables: &Variables,
) -> Result<Vec<String>> {
    let documents = files.iter().flatten();
    let documents: Vec<_> = documents
        .filter(|document| !document.iter().any(is_condition))
        .collect();
    // The last document that has the key decides.
    let list = |levels: &[&str]| {
        let has_key = |document: &&&Document| document.iter().any(|entry| entry.is_under(levels));
        let document = documents
            .iter()
            .rfind(has_key)
            .map_or(&[][..], |document| document);
        names(
            document.iter().filter(|entry| entry.is_under(levels)),
            document,
            variables,
        )
    };
    let from_variable = variables.get("SPRING_PROFILES_ACTIVE");
    let mut active = match (chosen, from_variable) {
        ([], Some(names)) if !names.trim().is_empty() => split(names).collect(),
        ([], _) => list(&["spring", "profiles", "active"])?,
        _ => chosen.iter().flat_map(|names| split(names)).collect(),
    };
    if active.is_empty() {
        active = list(&["spring", "profiles", "default"])?;
        active.extend(active.is_empty().then(|| "default".into()));
    }
    active.splice(..0, list(&["spring", "profiles", "include"])?);

    let mut at = 0;
    while let Some(profile) = active.get(at) {
        if active.len() > MAX_PROFILES {
            return Err(ConfigError::new("more than 100 Spring profiles are active"));
        }
        let mut members = list(&[
            "spring",
            "profiles",
            "group",
            &super::entry::normal(profile),
        ])?;
        members.retain(|member| !active.contains(member));
        at += 1;
        active.splice(at..at, members);
    }
    Ok(active)
}

/// `spring.config.activate.on-profile`, or the older `spring.profiles`.
fn is_condition(entry: &Entry) -> bool {
    let is_index = |segment: &str| segment.parse::<usize>().is_ok();
    entry.is_under(&["spring", "config", "activate", "onprofile"])
        || entry.is_under(&["spring", "profiles"]) && entry.segments().skip(2).all(is_index)
}

fn names<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    document: &[Entry],
    variables: &Variables,
) -> Result<Vec<String>> {
    let (placeholders, mut names) = (Placeholders::new(document, variables), Vec::new());
    for entry in entries {
        let text = placeholders.text(entry)?;
        if text.contains(['(', '/', '\\']) {
            return Err(entry.error("a profile is a plain name, joined by `!`, `&` or `|` at most"));
        }
        names.extend(split(&text));
    }
    Ok(names)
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

/// `application-prod.yml` beside `application.yml`.
fn neighbours(path: &Path, active: &[String]) -> Result<Vec<Document>> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut documents = Vec::new();
    // As in Spring, only its own files have them.
    for profile in active
        .iter()
        .filter(|_| stem == "application" || stem == "bootstrap")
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

//! Reading a [`DataSourceConfig`] from files and the environment.
//!
//! | Step | Module |
//! |---|---|
//! | Each file becomes documents of flat entries: a key and its text. | `formats`, `entry` |
//! | Spring's active profiles choose the documents and order them as layers. | `profiles` |
//! | An entry under a data source's prefix becomes a setting of a source. | `prefix`, `key`, `sources`, `setting` |
//! | The setting's name, ours or a Java pool's, is bound to a field. | `names`, `field`, `druid`, `hikari`, `java_pool` |
//! | For each field, the setting with the highest precedence gives the value. | `resolve`, `placeholders`, `convert` |
//! | A Java setting that would be unsafe to ignore is refused. | `unsafe_to_ignore` |
//! | The driver's properties are added to the URL. | `connection_properties`, `driver_url` |
//! | The values fill the serde model, which is then checked. | `build`, `hikari_defaults` |
//!
//! `build` runs the steps from `java_pool` on for each source. `report` collects the warnings and
//! errors, and `text` and `unicode_typos` are helpers.

mod build;
mod connection_properties;
mod convert;
mod driver_url;
mod druid;
mod entry;
mod field;
mod formats;
mod hikari;
mod hikari_defaults;
mod java_pool;
mod key;
mod names;
mod placeholders;
mod prefix;
mod profiles;
mod report;
mod resolve;
mod setting;
mod sources;
#[cfg(test)]
mod tests;
mod text;
mod unicode_typos;
mod unsafe_to_ignore;

use std::path::Path;
use std::{env, fmt};

pub use entry::ConfigFormat;

use self::entry::{Entry, Variables};
use self::formats::Input;
use self::placeholders::Placeholders;
use self::report::Report;
use self::text::relaxed;
use crate::datasource::{ConfigError, DataSourceConfig};

type Result<T, E = ConfigError> = std::result::Result<T, E>;

impl DataSourceConfig {
    /// Reads the main source of a TOML, YAML, JSON or `.properties` file, in our spelling,
    /// Druid's or HikariCP's. [`ConfigLoader`] has the options.
    ///
    /// # Errors
    ///
    /// As [`ConfigLoader::load`] and [`ConfigSources::main`].
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        ConfigLoader::new().file(path).load()?.main()
    }

    /// Reads the main source from the environment: with the prefix `DATABASE`, from
    /// `DATABASE_URL`, `DATABASE_MAX_ACTIVE` and so on.
    ///
    /// # Errors
    ///
    /// As [`ConfigLoader::load`] and [`ConfigSources::main`].
    pub fn from_env(prefix: &str) -> Result<Self> {
        ConfigLoader::new().env(prefix).load()?.main()
    }
}

/// Reads data sources from files and environment variables. A later file wins over an earlier one,
/// and the environment over all files.
///
/// ```
/// use pool_jdbc_like::{ConfigFormat, ConfigLoader};
///
/// let file = "
///     spring.datasource.url=jdbc:sqlite:${DATA_FOLDER:.}/notes.db
///     spring.datasource.druid.max-active=20
/// ";
/// let config = ConfigLoader::new().text(ConfigFormat::Properties, file).load()?.main()?;
/// assert_eq!(config.pool.max_active, 20);
/// # Ok::<(), pool_jdbc_like::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct ConfigLoader {
    inputs: Vec<Input>,
    env_prefix: Option<String>,
    profiles: Vec<String>,
    variables: Option<Variables>,
}

impl ConfigLoader {
    /// A loader with nothing to read yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, whose extension says its format.
    #[must_use]
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.inputs.push(Input::File(path.as_ref().into()));
        self
    }

    /// Adds the text of a file.
    #[must_use]
    pub fn text(mut self, format: ConfigFormat, text: impl Into<String>) -> Self {
        self.inputs.push(Input::Text(format, text.into()));
        self
    }

    /// Reads the variables named `PREFIX_...` as settings. Default: `SPRING_DATASOURCE`, if a file
    /// has keys under `spring.datasource`, and otherwise none.
    #[must_use]
    pub fn env(mut self, prefix: &str) -> Self {
        self.env_prefix = Some(prefix.trim_end_matches('_').into());
        self
    }

    /// Makes a Spring profile active. Default: those in `SPRING_PROFILES_ACTIVE`, or else in the
    /// files' `spring.profiles.active`.
    #[must_use]
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.profiles.push(name.into());
        self
    }

    /// Uses these variables in place of the process's environment.
    #[must_use]
    pub fn variables<N, V>(mut self, variables: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: Into<String>,
        V: Into<String>,
    {
        let owned = |(name, value): (N, V)| (name.into(), value.into());
        self.variables = Some(variables.into_iter().map(owned).collect());
        self
    }

    /// Reads everything, and logs each [warning](ConfigSources::warnings) through `tracing`.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, is malformed or passes a limit, or there is no source at all. A
    /// mistake in one source shows when that source is asked for.
    pub fn load(&self) -> Result<ConfigSources> {
        let variables = self.variables.clone().unwrap_or_else(|| {
            let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
            let variables = env::vars_os().map(|(name, value)| (text(name), text(value)));
            variables.collect()
        });
        let mut report = Report::default();
        let (mut entries, hint) =
            profiles::read_active(&self.inputs, &self.profiles, &variables, &mut report)?;

        let is_spring = entries.iter().any(|it| it.is_under(prefix::SPRING));
        let default_prefix = is_spring.then_some("SPRING_DATASOURCE");
        if let Some(env_prefix) = self.env_prefix.as_deref().or(default_prefix) {
            entries.extend(Entry::from_variables(&format!("{env_prefix}_"), &variables));
        }

        let placeholders = Placeholders::new(&entries, &variables);
        let origin = self.origin();
        let found = sources::find(&entries, &placeholders).map_err(|why| why.within(&origin))?;
        if found.sources.is_empty() {
            let why = "no data source is set: there is no `url`, bare or under `spring.datasource`";
            return Err(ConfigError::new(format!("{origin}: {why}{hint}")));
        }
        let sources = found.sources.iter().map(|source| {
            let config = build::build(source, &found.shared, &placeholders, &mut report);
            // In a list of sources, each gives its own name.
            let name = match &config {
                Ok(config) if source.name.parse::<usize>().is_ok() => &config.pool.name,
                _ => &source.name,
            };
            (name.clone(), config)
        });
        let sources = sources.collect();
        let warnings = report.warnings;
        for warning in &warnings {
            tracing::warn!("{warning}");
        }
        Ok(ConfigSources {
            origin,
            main: found.main,
            sources,
            warnings,
        })
    }

    fn origin(&self) -> String {
        let files = self.inputs.iter().map(|input| match input {
            Input::File(path) => path.display().to_string(),
            Input::Text(..) => formats::TEXT_NAME.into(),
        });
        let variables = self
            .env_prefix
            .iter()
            .map(|env_prefix| format!("{env_prefix}_*"));
        let names: Vec<_> = files.chain(variables).collect();
        match names.is_empty() {
            true => "no file or prefix was given".into(),
            false => names.join(", "),
        }
    }
}

/// Leaves out the texts and the variables, which hold passwords.
impl fmt::Debug for ConfigLoader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConfigLoader({})", self.origin())
    }
}

/// The data sources that a [`ConfigLoader`] found. One without a name is called `default`.
#[derive(Clone, Debug)]
pub struct ConfigSources {
    origin: String,
    main: String,
    sources: Vec<(String, Result<DataSourceConfig>)>,
    warnings: Vec<String>,
}

impl ConfigSources {
    /// The sources' names, of which there is at least one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|(name, _)| &**name)
    }

    /// The source with this name, in any letter case.
    ///
    /// # Errors
    ///
    /// If there is none, or its settings are wrong. The error has a line for each mistake.
    pub fn get(&self, name: &str) -> Result<DataSourceConfig> {
        let wanted = relaxed(name);
        match self.sources.iter().find(|(it, _)| relaxed(it) == wanted) {
            Some((_, config)) => config.clone(),
            None => Err(self.ask_for_a_name(&format!("no source is named {name}"))),
        }
    }

    /// The only source, or the one that is unnamed or that `spring.datasource.dynamic.primary`
    /// names.
    ///
    /// # Errors
    ///
    /// If there are several and none of them is the main one, or its settings are wrong.
    pub fn main(&self) -> Result<DataSourceConfig> {
        match &self.sources[..] {
            [(_, only)] => only.clone(),
            _ if self.names().any(|name| relaxed(name) == self.main) => self.get(&self.main),
            _ => Err(self.ask_for_a_name("there are several sources")),
        }
    }

    /// Settings that have no effect here or were adjusted, each with its file and key.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn ask_for_a_name(&self, problem: &str) -> ConfigError {
        let names = self.names().collect::<Vec<_>>().join(", ");
        ConfigError::new(format!("{problem}: ask for one of {names}")).within(&self.origin)
    }
}

impl ConfigError {
    fn within(self, place: impl fmt::Display) -> Self {
        Self::new(format!("{place}: {self}"))
    }
}

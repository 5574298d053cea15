//! Reading a [`DataSourceConfig`] from files and the environment.
//!
//! | Step | Module |
//! |---|---|
//! | Any format becomes documents of flat entries, whose values are text. | `formats` |
//! | Spring's profiles choose among the documents and stack them. | `profiles` |
//! | Each entry is given to a source, or left to other software. | `home`, `key`, `sources` |
//! | Its name gets a meaning: ours, Druid's or HikariCP's. | `vocabulary`, `druid`, `hikari`, `java_pool` |
//! | The winning entries are expanded and converted. | `select`, `placeholders`, `convert` |
//! | The driver's properties join the URL. | `connection_properties`, `driver_url` |
//! | The values fill the serde model, which is checked. | `build`, `hazards` |

mod build;
mod connection_properties;
mod convert;
mod driver_url;
mod druid;
mod entry;
mod formats;
mod hazards;
mod hikari;
mod home;
mod java_pool;
mod key;
mod lookalikes;
mod placeholders;
mod profiles;
mod report;
mod select;
mod setting;
mod sources;
mod vocabulary;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt};

pub use formats::ConfigFormat;

use self::entry::Entry;
use self::placeholders::Placeholders;
use self::report::Warnings;
use super::{ConfigError, DataSourceConfig};

type Result<T, E = ConfigError> = std::result::Result<T, E>;
type Variables = BTreeMap<String, String>;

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
    prefix: Option<String>,
    profiles: Vec<String>,
    variables: Option<Variables>,
}

#[derive(Clone)]
enum Input {
    File(PathBuf),
    Text(ConfigFormat, String),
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
        self.prefix = Some(prefix.trim_end_matches('_').into());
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
        let mut warnings = Warnings::default();
        let stack = profiles::stack(&self.inputs, &self.profiles, &variables, &mut warnings)?;
        let mut entries = stack.entries;

        let is_spring = entries.iter().any(home::is_spring);
        let prefix = self.prefix.as_deref();
        let prefix = prefix.or(is_spring.then_some("SPRING_DATASOURCE"));
        let overrides =
            prefix.map(|prefix| Entry::from_variables(&format!("{prefix}_"), &variables));
        entries.extend(overrides.into_iter().flatten());

        let placeholders = Placeholders::new(&entries, &variables);
        let origin = self.origin();
        let found = sources::find(&entries, &placeholders).map_err(|why| why.within(&origin))?;
        if found.sources.is_empty() {
            let hint = stack.hint;
            let why = "no data source is set: there is no `url`, bare or under `spring.datasource`";
            return Err(ConfigError::new(format!("{origin}: {why}{hint}")));
        }
        let sources = found.sources.iter().map(|source| {
            let config = build::build(source, &found.shared, &placeholders, &mut warnings);
            // In a list of sources, each gives its own name.
            let name = match &config {
                Ok(config) if source.name.parse::<usize>().is_ok() => &config.pool.name,
                _ => &source.name,
            };
            (name.clone(), config)
        });
        let sources = sources.collect();
        let warnings = warnings.into_lines();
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
            Input::Text(..) => formats::TEXT.into(),
        });
        let variables = self.prefix.iter().map(|prefix| format!("{prefix}_*"));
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
        let wanted = entry::normal(name);
        let mut sources = self.sources.iter();
        let found = sources.find(|(name, _)| entry::normal(name) == wanted);
        let (_, config) =
            found.ok_or_else(|| self.choose(&format!("no source is named {name}")))?;
        config.clone()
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
            _ if self.names().any(|name| entry::normal(name) == self.main) => self.get(&self.main),
            _ => Err(self.choose("there are several sources")),
        }
    }

    /// Settings that have no effect here or were adjusted, each with its file and key.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn choose(&self, problem: &str) -> ConfigError {
        let names = self.names().collect::<Vec<_>>().join(", ");
        ConfigError::new(format!("{problem}: ask for one of {names}")).within(&self.origin)
    }
}

impl ConfigError {
    fn within(self, place: impl fmt::Display) -> Self {
        Self::new(format!("{place}: {self}"))
    }
}

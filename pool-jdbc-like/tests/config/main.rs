//! Configuration files and variables, through the public API. No server is needed.

mod druid;
mod files;
mod hikari;
mod limits;
mod model;
mod precedence;
mod slips;
mod sources;
mod spellings;
mod sqlite;

use pool_jdbc_like::ConfigFormat::{self, Properties};
use pool_jdbc_like::{ConfigError, ConfigLoader, ConfigSources, DataSourceConfig};
use serde_json::Value;

/// A loader that does not see the test's own environment.
fn loader(variables: &[(&str, &str)]) -> ConfigLoader {
    ConfigLoader::new().variables(variables.iter().copied())
}

fn sources(format: ConfigFormat, text: &str) -> Result<ConfigSources, ConfigError> {
    loader(&[]).text(format, text).load()
}

#[track_caller]
fn load(format: ConfigFormat, text: &str) -> DataSourceConfig {
    match sources(format, text).and_then(|sources| sources.main()) {
        Ok(config) => config,
        Err(error) => panic!("{error}\nin\n{text}"),
    }
}

#[track_caller]
fn error(format: ConfigFormat, text: &str) -> String {
    match sources(format, text).and_then(|sources| sources.main()) {
        Ok(config) => panic!("{text}\nwas read as {config:?}"),
        Err(error) => error.to_string(),
    }
}

/// A `.properties` file with a URL on its first line.
fn with_url(lines: &str) -> String {
    format!("url=jdbc:mysql://db/app\n{lines}")
}

#[track_caller]
fn warnings(lines: &str) -> String {
    let sources = sources(Properties, &with_url(lines)).unwrap();
    sources.main().unwrap();
    sources.warnings().join("\n")
}

/// All of the effective settings, with the password that the output masks.
fn json(config: &DataSourceConfig) -> Value {
    let config = config.effective().unwrap();
    let mut json = serde_json::to_value(&config).unwrap();
    json["password"] = config.password.map(|it| it.expose().to_owned()).into();
    json
}

/// One setting, at whichever level it is.
fn setting(config: &DataSourceConfig, name: &str) -> Value {
    let json = json(config);
    json.get(name).or(json["pool"].get(name)).unwrap().clone()
}

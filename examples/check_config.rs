//! Prints the settings that a configuration amounts to, as JSON with secrets masked.
//!
//! ```sh
//! cargo run --example check_config -- examples/application.yml --connect
//! ```

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use pool_core::BoxError;
use pool_jdbc_like::{ConfigLoader, DataSource, DataSourceConfig};
use serde::Serialize;

const USAGE: &str = "\
usage: check_config [FILE]... [OPTION]...

FILE is .toml, .yaml, .yml, .json or .properties. A later one overrides an earlier one.

  --env PREFIX    also read the variables PREFIX_URL, PREFIX_MAX_ACTIVE...
  --profile NAME  make this Spring profile active
  --source NAME   check only this source
  --connect       also try each database";

#[derive(Default)]
struct Options {
    loader: ConfigLoader,
    source: Option<String>,
    connect: bool,
}

/// Several sources, in the form in which a file gives them.
#[derive(Serialize)]
struct Several<'a> {
    datasources: BTreeMap<&'a str, &'a DataSourceConfig>,
}

fn main() -> ExitCode {
    if std::env::args_os().any(|argument| argument == "--help" || argument == "-h") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let Some(options) = options() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    match check(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error
                .to_string()
                .lines()
                .for_each(|line| eprintln!("error: {line}"));
            ExitCode::FAILURE
        }
    }
}

fn options() -> Option<Options> {
    let (mut options, mut has_input) = (Options::default(), false);
    let mut arguments = std::env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next()?.into_string().ok();
        match argument.to_str() {
            Some("--connect") => options.connect = true,
            Some("--source") => options.source = Some(value()?),
            Some("--profile") => options.loader = options.loader.profile(value()?),
            Some("--env") => (options.loader, has_input) = (options.loader.env(&value()?), true),
            Some(unknown) if unknown.starts_with("--") => return None,
            _ => (options.loader, has_input) = (options.loader.file(argument), true),
        }
    }
    has_input.then_some(options)
}

fn check(options: &Options) -> Result<(), BoxError> {
    let sources = options.loader.load()?;
    for warning in sources.warnings() {
        eprintln!("warning: {warning}");
    }
    let names = match &options.source {
        Some(name) => vec![&**name],
        None => sources.names().collect(),
    };
    let mut configs = Vec::new();
    for name in names {
        configs.push((name, sources.get(name)?.effective()?));
    }
    let json = match &configs[..] {
        [(_, only)] => serde_json::to_string_pretty(only)?,
        several => serde_json::to_string_pretty(&Several {
            datasources: several
                .iter()
                .map(|(name, config)| (*name, config))
                .collect(),
        })?,
    };
    println!("{json}");

    for (name, config) in configs.into_iter().filter(|_| options.connect) {
        connect(config).map_err(|error| format!("source {name}: {error}"))?;
        eprintln!("source {name}: connected");
    }
    Ok(())
}

/// With one connection, which is validated as the pool would do it.
fn connect(config: DataSourceConfig) -> pool_jdbc_like::Result<()> {
    let pool = config
        .pool
        .clone()
        .initial_size(0)
        .min_idle(0)
        .async_init(false);
    let pool = pool
        .max_wait(config.pool.create_timeout)
        .test_on_borrow(true);
    let source = DataSource::new(config.pool(pool).lazy_start(false))?;
    source.get_connection()?.query_one("SELECT 1", ())?;
    source.close_gracefully(Duration::from_secs(5))
}

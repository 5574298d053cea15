//! How long a configuration takes to load, by format and size.

use std::time::{Duration, Instant};

use pool_jdbc_like::{ConfigFormat, ConfigLoader};

const SIZES: [usize; 3] = [1_000, 100_000, 1_000_000];

/// A source, and then other software's keys up to this many bytes.
fn file(format: ConfigFormat, bytes: usize) -> String {
    let (start, key, end) = match format {
        ConfigFormat::Toml => (
            "[druid]\nurl = 'mysql://db'\nmaxActive = 9\n",
            "[appN]\nkey = 'N'\n",
            "",
        ),
        ConfigFormat::Yaml => (
            "druid:\n  url: mysql://db\n  maxActive: 9\n",
            "appN:\n  key: N\n",
            "",
        ),
        ConfigFormat::Json => (
            r#"{"druid": {"url": "mysql://db", "maxActive": 9}"#,
            r#", "appN": {"key": N}"#,
            "}",
        ),
        _ => (
            "druid.url=mysql://db\ndruid.maxActive=9\n",
            "appN.key=N\n",
            "",
        ),
    };
    let mut text = start.to_owned();
    while text.len() < bytes {
        text += &key.replace('N', &text.len().to_string());
    }
    text + end
}

fn median_time(loader: &ConfigLoader) -> Duration {
    let mut times = [(); 9].map(|()| {
        let start = Instant::now();
        assert_eq!(loader.load().unwrap().main().unwrap().pool.max_active, 9);
        start.elapsed()
    });
    times.sort();
    times[times.len() / 2]
}

fn main() {
    println!("| Format | 1 kB | 100 kB | 1 MB |\n|---|---|---|---|");
    for format in [
        ConfigFormat::Toml,
        ConfigFormat::Yaml,
        ConfigFormat::Json,
        ConfigFormat::Properties,
    ] {
        let time = |bytes| median_time(&ConfigLoader::new().text(format, file(format, bytes)));
        let [small, medium, large] = SIZES.map(time);
        println!("| {format:?} | {small:.1?} | {medium:.1?} | {large:.1?} |");
    }
}

//! What the manual shows and the `Manual` doctest cannot compile.

use pool_jdbc_like::{ConfigFormat, ConfigLoader};

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    let blocks = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    let blocks: Vec<_> = blocks.collect();
    assert!(!blocks.is_empty(), "no {language} block");
    blocks
}

#[test]
fn the_other_pools_code_is_what_the_benchmarks_compile() {
    let compiled = include_str!("../benches/migrating.rs");
    for block in blocks(include_str!("../docs/migrating.md"), "rust,ignore") {
        assert!(compiled.contains(block), "{block}");
    }
}

#[test]
fn each_configuration_loads_without_a_warning() {
    for (language, format) in [
        ("toml", ConfigFormat::Toml),
        ("yaml", ConfigFormat::Yaml),
        ("properties", ConfigFormat::Properties),
    ] {
        let mut blocks = blocks(include_str!("../docs/configuration.md"), language);
        blocks.retain(|block| !block.starts_with("[dependencies]"));
        for block in blocks {
            let loader = ConfigLoader::new().variables([("DB_PASSWORD", "secret")]);
            let sources = loader.text(format, block).load().unwrap();
            sources
                .names()
                .for_each(|name| drop(sources.get(name).unwrap()));
            assert_eq!(sources.warnings(), [""; 0]);
        }
    }
}

#[test]
fn the_pools_settings_load_without_a_warning() {
    for block in blocks(include_str!("../docs/settings.md"), "toml") {
        let file = format!("url = 'sqlite::memory:'\n[pool]\n{block}");
        let loader = ConfigLoader::new().text(ConfigFormat::Toml, file);
        let sources = loader.load().unwrap();
        sources.main().unwrap();
        assert_eq!(sources.warnings(), [""; 0]);
    }
}

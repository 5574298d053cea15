//! Each module imports only those below it, and by their own paths.

use std::fs;
use std::path::Path;

/// Folders, each with its modules from the top layer down.
const LAYERS: [(&str, &str); 4] = [
    (
        "pool-jdbc-like/src",
        "config datasource drivers filter backend session sql",
    ),
    (
        "pool-core/src",
        "testing pool runtime lanes engine config error stats factory sync lock time",
    ),
    (
        "pool-core/src/runtime",
        "models directory borrow lend pooled recycle lane_cache lifecycle job inner group \
         environment tokio workers publisher clock timer logger budget block_on process whole_pool \
         spawner panics",
    ),
    (
        "pool-redis/src",
        "cluster server failover connection config transport delegate shared_connection session \
         ping calls error",
    ),
];

/// The crate's own paths in some source, each from the crate's root. `module` is the source's own.
fn imports(source: &str, module: &[String]) -> Vec<Vec<String>> {
    // Unit tests may use anything, and a doc comment may link to anything.
    let source = source.split("\nmod tests {").next().unwrap();
    let code = source.lines().filter(|it| !it.trim().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n").replace("$crate", "");
    let words = code.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    let paths = words.filter(|it| it.starts_with("crate::") || it.starts_with("super::"));
    let absolute = |path: &str| {
        let mut absolute = module.to_vec();
        for part in path.split("::") {
            match part {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                name => absolute.push(name.into()),
            }
        }
        absolute
    };
    paths.map(absolute).collect()
}

/// The imports of a module inside `folder` that point up, or that go through the folder's re-exports.
fn violations(source: &str, module: &[String], folder: &[String], layers: &str) -> Vec<String> {
    let height = |name: &String| layers.split(' ').rev().position(|it| it == name);
    let own = &module[folder.len()];
    let own = height(own).unwrap_or_else(|| panic!("add `{own}` to the layers in {}", file!()));
    let mut paths = imports(source, module);
    paths
        .retain(|it| it.starts_with(folder) && height(&it[folder.len()]).is_none_or(|it| it > own));
    paths.iter().map(|path| path.join("::")).collect()
}

fn visit(path: &Path, module: Vec<String>, check: &mut impl FnMut(&Path, &[String])) {
    for entry in fs::read_dir(path).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [&module[..], &[name.into()]].concat();
        match name {
            _ if path.is_dir() => visit(&path, child, check),
            "lib" | "mod" => check(&path, &module),
            _ if path.extension().is_some_and(|it| it == "rs") => check(&path, &child),
            _ => {}
        }
    }
}

#[test]
fn imports_point_one_way() {
    let (mut found, root) = (Vec::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    for (path, layers) in LAYERS {
        let folder: Vec<_> = path.split('/').skip(2).map(String::from).collect();
        visit(&root.join(path), folder.clone(), &mut |file, module| {
            if module != folder {
                let source = fs::read_to_string(file).unwrap();
                let wrong = violations(&source, module, &folder, layers).into_iter();
                found.extend(wrong.map(|it| format!("{} imports `crate::{it}`", file.display())));
            }
        });
    }
    let rule = "import from a lower layer, by its own path and not in a list with others";
    assert!(found.is_empty(), "{}\n{rule}", found.join("\n"));
}

#[test]
fn an_import_from_above_or_through_the_root_is_found() {
    let source = "use crate::high::A; use crate::{B, C}; use super::super::high::D; \
                  use crate::low::E; use super::F; fn f() { crate::G::new() }\n// crate::H";
    let module = ["middle".into(), "file".into()];
    let found = violations(source, &module, &[], "high middle low");
    assert_eq!(found, ["high::A", "", "high::D", "G::new"]);
}

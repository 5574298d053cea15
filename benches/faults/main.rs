//! Puts this pool and its peers through the same faults on real servers, and prints what happens.
//!
//! `cargo bench --bench faults` runs every backend; `cargo bench --bench faults -- NAME` runs one.

mod redis;
mod sql;
mod table;

/// Each backend is a module whose `run` prints its own [`table::Table`].
const BACKENDS: &[(&str, fn())] = &[
    ("postgres", sql::postgres),
    ("mysql", sql::mysql),
    ("redis", redis::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let wanted: Vec<_> = wanted.iter().filter(|arg| !arg.starts_with('-')).collect();
    for (name, run) in BACKENDS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}

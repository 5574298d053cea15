//! `DataSource` against the bare drivers and against peers.
//!
//! `cargo bench --bench sql` runs everything. After `--`, name a database (`sqlite`, `postgres`,
//! `mysql`), a part (`point`, `stored`, `jobs`) or both.

mod jobs;
mod measure;
mod mysql;
mod postgres;
mod sqlite;
mod stored;

/// Whether the command line chooses this one, or none of its kind.
fn is_wanted(name: &str, kind: &[&str]) -> bool {
    let args = std::env::args().filter(|arg| kind.contains(&arg.as_str()));
    let chosen: Vec<_> = args.collect();
    chosen.is_empty() || chosen.iter().any(|arg| arg == name)
}

fn has_part(name: &str) -> bool {
    is_wanted(name, &["point", "stored", "jobs"])
}

fn main() {
    let _runtime = measure::RUNTIME.enter();
    let databases = ["sqlite", "postgres", "mysql"];
    let runs = [sqlite::run, postgres::run, mysql::run];
    for (name, run) in databases.into_iter().zip(runs) {
        if is_wanted(name, &databases) {
            run();
        }
    }
}

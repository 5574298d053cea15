//! Borrow, one prepared point query, return: against connections held for good, and against peers.
//!
//! `cargo bench --bench sql` runs both databases; `-- postgres` or `-- mysql` runs one.

mod measure;
mod mysql;
mod postgres;

fn main() {
    let wanted = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let _runtime = measure::RUNTIME.enter();
    for (name, run) in [("postgres", postgres::run as fn()), ("mysql", mysql::run)] {
        if wanted.as_ref().is_none_or(|wanted| wanted == name) {
            run();
        }
    }
}

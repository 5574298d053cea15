//! Borrow-and-return cycles a second with a no-op factory, beside the peers, in one process.
//!
//! `cargo bench --bench cycle -- WORD` runs only the rows whose title contains the word.

mod keyed;
mod measure;
mod peers;
mod scale;
mod settings;
mod slow;
mod tasks;
mod threads;

fn main() {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let report = measure::Report::new(filter);
    threads::run(&report);
    tasks::run(&report);
    settings::run(&report);
    keyed::run(&report);
    slow::run(&report);
    scale::run(&report);
}

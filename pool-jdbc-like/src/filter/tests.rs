use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quanta::{Clock, Mock};

use super::*;
use crate::sql::Database;

const MILLISECOND: Duration = Duration::from_millis(1);

fn chain(settings: FilterSettings) -> (FilterChain, Arc<Mock>) {
    let (clock, time) = Clock::mock();
    (
        FilterChain::with_clock(Database::Sqlite, settings, clock),
        time,
    )
}

fn holding(max_statements: usize) -> FilterChain {
    let settings = FilterSettings {
        max_statements: Some(max_statements),
        ..FilterSettings::default()
    };
    chain(settings).0
}

fn start(chain: &FilterChain, sql: &str) -> Run {
    chain.observe(sql).start(&["bound secret"]).unwrap()
}

fn total_count(stats: &SqlStats) -> u64 {
    stats.statements.iter().map(|each| each.count).sum::<u64>() + stats.others.count
}

#[test]
fn every_ending_is_counted_under_the_merged_text() {
    let (chain, time) = chain(FilterSettings::default());
    let [mut finished, failed, mut dropped] =
        ["SELECT 1", "SELECT 'a'", "SELECT ?"].map(|sql| start(&chain, sql));
    assert_eq!(chain.stats().statements[0].running, 3);
    time.increment(MILLISECOND);
    finished.add_rows(5);
    finished.finish();
    time.increment(MILLISECOND);
    failed.fail(&io::Error::other("no"));
    dropped.add_rows(2);
    drop(dropped);
    start(&chain, "SELECT 4").finish();

    let [stats] = &chain.stats().statements[..] else {
        panic!("{}", chain.stats());
    };
    assert_eq!(stats.sql, "SELECT ?");
    assert_eq!((stats.count, stats.errors, stats.abandoned), (4, 1, 1));
    assert_eq!((stats.rows, stats.max_rows), (7, 5));
    assert_eq!((stats.running, stats.max_running), (0, 3));
    assert_eq!(stats.time.sum, 5 * MILLISECOND);
    assert_eq!(stats.time.max, 2 * MILLISECOND);
    assert_eq!(stats.time.quantile(0.5), MILLISECOND);
}

#[test]
fn threads_lose_no_count_while_the_table_is_swept() {
    let chain = holding(16);
    let shared = chain.observe("SELECT 0");
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (chain, shared) = (&chain, &shared);
            scope.spawn(move || {
                for round in 0..2_000 {
                    shared.start(&()).unwrap().finish();
                    start(chain, &format!("SELECT c{thread}_{round}")).finish();
                }
            });
        }
    });
    let stats = chain.stats();
    assert_eq!(total_count(&stats), 16_000);
    let hot = stats.statements.iter().find(|each| each.sql == "SELECT ?");
    assert_eq!(hot.unwrap().count, 8_000);
    assert!(hot.unwrap().max_running <= 4);
}

#[test]
fn a_flood_leaves_the_hot_and_the_once_hot_give_way() {
    let chain = holding(20);
    let count_of = |sql: &str| {
        let mut statements = chain.stats().statements.into_iter();
        statements
            .find(|each| each.sql == sql)
            .map(|each| each.count)
    };
    for _ in 0..50 {
        start(&chain, "SELECT once_hot").finish();
        start(&chain, "SELECT hot").finish();
    }
    for round in 0..5_000 {
        start(&chain, &format!("SELECT c{round}")).finish();
        if round % 100 == 0 {
            start(&chain, "SELECT hot").finish();
        }
        if round == 200 {
            assert_eq!(count_of("SELECT once_hot"), Some(50));
        }
    }
    assert_eq!(count_of("SELECT hot"), Some(100));
    assert_eq!(count_of("SELECT once_hot"), None);
    assert!(chain.stats().statements.len() <= 20);
    assert_eq!(total_count(&chain.stats()), 5_150);
}

#[test]
fn statements_in_use_outlast_any_capacity() {
    for capacity in [0, 1, 2, 5, usize::MAX] {
        let chain = holding(capacity);
        let cached: Vec<_> = (0..30)
            .map(|n| chain.observe(&format!("SELECT c{n}")))
            .collect();
        for watched in &cached {
            watched.start(&()).unwrap().finish();
        }
        assert_eq!(chain.stats().statements.len(), capacity.min(30));
        assert_eq!(total_count(&chain.stats()), 30);
    }
}

struct Spy(&'static str, Arc<Mutex<Vec<String>>>);

impl Filter for Spy {
    fn before(&self, execution: &Execution<'_>) -> Result<(), BoxError> {
        self.1.lock().push(format!("before {}", self.0));
        assert_ne!(execution.sql(), format!("panic {}", self.0));
        match execution.sql() == format!("refuse {}", self.0) {
            true => Err("refused".into()),
            false => Ok(()),
        }
    }

    fn after(&self, _: &Execution<'_>, outcome: &Outcome<'_>) {
        let line = format!("{:?} {}", outcome.ending, self.0);
        self.1.lock().push(line);
    }
}

#[test]
fn filters_nest_and_each_that_was_entered_is_left() {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let spy = |name| Arc::new(Spy(name, calls.clone())) as _;
    let (chain, _) = chain(FilterSettings {
        filters: vec![spy("a"), spy("b")],
        ..FilterSettings::default()
    });
    let taken = || std::mem::take(&mut *calls.lock()).join(", ");

    assert!(chain.observe("refuse b").start(&()).is_err());
    assert_eq!(taken(), "before a, before b, Refused a");
    assert!(catch_unwind(AssertUnwindSafe(|| start(&chain, "panic b"))).is_err());
    assert_eq!(taken(), "before a, before b, Refused a");
    assert_eq!(chain.stats().statements, []);

    start(&chain, "SELECT 1").finish();
    assert_eq!(taken(), "before a, before b, Finished b, Finished a");
    drop(start(&chain, "SELECT 1"));
    assert_eq!(taken(), "before a, before b, Abandoned b, Abandoned a");
}

fn slow_log(log_values: bool, sql: &str, elapsed: Duration) -> String {
    let (chain, time) = chain(FilterSettings {
        max_statements: None,
        log_values,
        ..FilterSettings::default()
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(file.reopen().unwrap());
    tracing::subscriber::with_default(subscriber.finish(), || {
        let run = start(&chain, sql);
        time.increment(elapsed);
        run.fail(&io::Error::other("quoted secret"));
    });
    std::fs::read_to_string(file).unwrap()
}

#[test]
fn the_slow_log_shows_values_only_when_asked() {
    let (sql, threshold) = ("SELECT 'literal\nsecret'", Duration::from_secs(3));
    assert_eq!(slow_log(false, sql, threshold - MILLISECOND), "");

    let line = slow_log(false, sql, threshold);
    let fields = r#"slow statement elapsed=3s rows=0 ending="failed" sql="SELECT ?""#;
    assert!(line.trim_end().ends_with(fields), "{line}");

    let line = slow_log(true, sql, threshold);
    let fields = r#"sql="SELECT 'literal\nsecret'" parameters=["bound secret"]"#;
    assert!(line.trim_end().ends_with(fields), "{line}");

    assert!(slow_log(true, &"é".repeat(100_000), threshold).len() < 3_000);
}

#[test]
fn a_run_allocates_nothing_and_a_flood_keeps_no_more_memory() {
    let chain = holding(100);
    let watched = chain.observe("SELECT 1");
    let run = || watched.start(&[1]).unwrap().finish();
    run();
    assert_eq!(allocation_counter::measure(run).count_total, 0);

    let flood = |names: std::ops::Range<u32>| {
        let run = |n| start(&chain, &format!("SELECT c{n}")).finish();
        allocation_counter::measure(|| names.for_each(run)).bytes_current
    };
    let full = flood(0..100);
    assert!(flood(100..20_000) < full / 10);
}

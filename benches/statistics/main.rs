//! What statement statistics and the slow log cost, through `DataSource` on SQLite, where a
//! statement is at its cheapest.

use std::time::{Duration, Instant};
use std::{fs, thread};

use pool_jdbc_like::{Connection, DataSource, DataSourceConfig};

const ROUNDS: usize = 41;
const HOT: &str = "SELECT n FROM t WHERE id = ?";

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let on = DataSourceConfig::new(format!("sqlite:{}", folder.path().join("db").display()));
    let off = on.clone().sql_stats(false).slow_sql_threshold(None);
    let sources = [off, on.clone()].map(|config| DataSource::new(config).unwrap());
    let mut connection = sources[0].get_connection().unwrap();
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT, s TEXT)";
    connection.execute_batch(schema).unwrap();
    let rows = (0..1000).map(|id| (id, id));
    (connection.execute_many("INSERT INTO t VALUES (?, ?, '')", rows)).unwrap();
    drop(connection);

    flood(&DataSource::new(on).unwrap());

    println!("\n| Statement | Off | On | Added | Speed on / off |\n|---|--:|--:|--:|--:|");
    for (title, threads) in [("Point query", 1), ("Point query on 2 threads", 2)] {
        compare(title, &sources, threads, 20_000, point_query);
    }
    compare(
        "A new literal each time",
        &sources,
        1,
        5_000,
        |connection, n| {
            let sql = format!("SELECT n FROM t WHERE id = {n}");
            connection.query_opt(&sql, ()).unwrap();
        },
    );
    compare(
        "A new statement each time",
        &sources,
        1,
        5_000,
        new_statement,
    );
    for (rows, runs) in [(100, 100), (1_000, 10), (100_000, 1)] {
        let values: String = (0..rows).map(|id| format!(", ({id}, 7, 'ab')")).collect();
        let title = format!("A new INSERT of {rows} rows, {} kB", values.len() / 1000);
        compare(&title, &sources, 1, runs, |connection, n| {
            let sql = format!("INSERT OR REPLACE INTO t VALUES (0, {n}, ''){values}");
            connection.execute(&sql, ()).unwrap();
        });
    }
}

fn point_query(connection: &mut Connection, n: i64) {
    connection.query_one(HOT, (n % 1000,)).unwrap();
}

fn new_statement(connection: &mut Connection, n: i64) {
    let sql = format!("SELECT n AS c{n} FROM t WHERE id = 1");
    connection.query_one(&sql, ()).unwrap();
}

/// Times both sources in alternating slices, and prints the medians.
fn compare(
    title: &str,
    sources: &[DataSource; 2],
    threads: usize,
    runs: i64,
    run: impl Fn(&mut Connection, i64) + Sync,
) {
    let slice = |source: &DataSource, first: i64| {
        let work = || {
            let (mut connection, start) = (source.get_connection().unwrap(), Instant::now());
            (first..first + runs).for_each(|n| run(&mut connection, n));
            start.elapsed().as_secs_f64() / runs as f64
        };
        // This thread works too. New ones would take turns on the cores, whose speeds may differ.
        thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            let own = work();
            let times = others.into_iter().map(|other| other.join().unwrap());
            (own + times.sum::<f64>()) / threads as f64
        })
    };
    let round = |round| sources.each_ref().map(|source| slice(source, round * runs));
    let rounds: Vec<_> = (0..ROUNDS as i64).map(round).collect();
    let median = |of: fn(&[f64; 2]) -> f64| {
        let mut values: Vec<_> = rounds.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    let time = |of| Duration::from_secs_f64(median(of).max(0.0));
    let (off, on) = (time(|[off, _]| *off), time(|[_, on]| *on));
    let added = time(|[off, on]| on - off);
    let ratio = median(|[off, on]| off / on);
    println!("| {title} | {off:.2?} | {on:.2?} | {added:.2?} | {ratio:.2} |");
}

/// A million statements that each run once, with a hot one after every thousand.
fn flood(source: &DataSource) {
    println!(
        "| Distinct statements | Resident memory | Listed | Runs of the hot one | sql_stats() |"
    );
    println!("|--:|--:|--:|--:|--:|");
    let mut connection = source.get_connection().unwrap();
    for n in 1..=1_000_000 {
        new_statement(&mut connection, n);
        if n % 1000 == 0 {
            point_query(&mut connection, n);
        }
        if [10_000, 100_000, 1_000_000].contains(&n) {
            let start = Instant::now();
            let (statements, took) = (source.sql_stats().statements, start.elapsed());
            let hot = statements.iter().find(|statement| statement.sql == HOT);
            let (listed, hot) = (statements.len(), hot.map_or(0, |hot| hot.count));
            let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
            let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            let resident = resident.unwrap_or("unknown").trim();
            println!(
                "| {n} | {resident} | {listed} | {hot} of {} | {took:.0?} |",
                n / 1000
            );
        }
    }
}

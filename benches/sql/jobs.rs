//! Larger pieces of work on one connection, through a data source and on the bare driver.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use pool_jdbc_like::{AsyncDataSource, DataSource, Result, Row};

use crate::measure::{ROWS, RUNTIME, median};

pub const LARGE: i64 = 100_000;
/// Half are numbers and half text.
pub const WIDTH: usize = 60;
const ROUNDS: usize = 15;

pub const READ: &str = "SELECT id, name, score FROM large";
pub const INSERT: &str = "INSERT INTO sink VALUES (?, ?, ?)";
pub const WIDE: &str = "SELECT * FROM wide WHERE id = ?";
pub const NAMED: &str = "SELECT id FROM named WHERE name = ?";

/// Two point queries of 8 KB, used in turn.
pub static LONG: LazyLock<[String; 2]> = LazyLock::new(|| {
    let comment = "a long comment, with a 'string' and a ? in it; ".repeat(170);
    ["first", "second"].map(|end| format!("SELECT n /* {comment} */ AS {end} FROM t WHERE id = ?"))
});

pub type Item = (i64, String, f64);

pub static ITEMS: LazyLock<Vec<Item>> = LazyLock::new(|| {
    let item = |id| (id, format!("item number {id}"), id as f64 / 4.0);
    (0..LARGE).map(item).collect()
});

/// Each gives a checksum of what it read or wrote.
#[derive(Clone, Copy)]
pub enum Job {
    /// Into a `Vec` of [`Item`]s.
    Read,
    /// Looking at each row once.
    Stream,
    /// In one transaction.
    Insert,
    /// [`ROWS`] queries that each read every column.
    Wide,
    /// [`ROWS`] queries.
    Long,
    /// [`ROWS`] queries, which on PostgreSQL each have a schema check.
    Named,
}

const JOBS: [(Job, &str); 6] = [
    (Job::Read, "Read 100,000 rows"),
    (Job::Stream, "Stream 100,000 rows"),
    (Job::Insert, "Insert 100,000 rows"),
    (Job::Wide, "1,000 queries for a row of 60 columns"),
    (Job::Long, "1,000 queries of 8 KB"),
    (Job::Named, "1,000 queries by a text key"),
];

pub fn named() -> &'static [Item] {
    &ITEMS[..ROWS as usize]
}

pub fn weigh(id: i64, name: &str, score: f64) -> i64 {
    id + name.len() as i64 + score as i64
}

pub fn checksum(items: Vec<Item>) -> i64 {
    let weights = items.iter().map(|item| weigh(item.0, &item.1, item.2));
    weights.sum()
}

/// Makes every table that the benchmarks use.
pub fn set_up(url: &str) {
    let pairs = (0..WIDTH / 2)
        .map(|n| format!("n{n} BIGINT DEFAULT {n}, s{n} VARCHAR(20) DEFAULT 'text {n}'"));
    let wide = pairs.collect::<Vec<_>>().join(", ").replacen("n0", "id", 1);
    let item = "id BIGINT, name VARCHAR(40), score DOUBLE PRECISION";
    let mut conn = DataSource::open(url).unwrap().get_connection().unwrap();
    conn.execute_batch(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT NOT NULL); CREATE TABLE large ({item});
         CREATE TABLE named (id BIGINT, name VARCHAR(40) PRIMARY KEY, score DOUBLE PRECISION);
         CREATE TABLE sink ({item}); CREATE TABLE wide ({wide}); INSERT INTO wide (id) VALUES (0)"
    ))
    .unwrap();
    let doubles = (0..ROWS).map(|id| (id, 2 * id));
    conn.execute_many("INSERT INTO t VALUES (?, ?)", doubles)
        .unwrap();
    conn.execute_many(&INSERT.replace("sink", "named"), named())
        .unwrap();
    conn.execute_many(&INSERT.replace("sink", "large"), &*ITEMS)
        .unwrap();
}

fn weigh_wide(row: &Row) -> Result<i64> {
    let pair = |at| Ok(row.get::<i64>(at)? + row.get::<&str>(at + 1)?.len() as i64);
    (0..WIDTH).step_by(2).map(pair).sum()
}

/// Every statement borrows its connection.
macro_rules! ours {
    ($db:ident, $job:ident $(, $await:tt)?) => {{
        let mut sum = 0;
        match $job {
            Job::Read => {
                let mut conn = $db.get_connection()$(.$await)??;
                let mut rows = conn.query_stream(READ, ())$(.$await)??;
                let mut items = Vec::new();
                while let Some(row) = rows.next()$(.$await)? {
                    items.push(Item::try_from(&row?)?);
                }
                sum = checksum(items);
            }
            Job::Stream => {
                let mut conn = $db.get_connection()$(.$await)??;
                let mut rows = conn.query_stream(READ, ())$(.$await)??;
                while let Some(row) = rows.next()$(.$await)? {
                    let row = row?;
                    sum += weigh(row.get(0)?, row.get(1)?, row.get(2)?);
                }
            }
            Job::Insert => {
                let mut conn = $db.get_connection()$(.$await)??;
                sum = conn.execute_many(INSERT, &*ITEMS)$(.$await)?? as i64;
            }
            Job::Wide => {
                for _ in 0..ROWS {
                    let mut conn = $db.get_connection()$(.$await)??;
                    sum += weigh_wide(&conn.query_one(WIDE, [0])$(.$await)??)?;
                }
            }
            Job::Named => {
                for (_, name, _) in named() {
                    let mut conn = $db.get_connection()$(.$await)??;
                    sum += conn.query_one(NAMED, [name])$(.$await)??.get::<i64>(0)?;
                }
            }
            Job::Long => {
                for id in 0..ROWS {
                    let mut conn = $db.get_connection()$(.$await)??;
                    let row = conn.query_one(&LONG[id as usize % 2], [id])$(.$await)??;
                    sum += row.get::<i64>(0)?;
                }
            }
        }
        Ok(sum)
    }};
}

fn blocking(db: &DataSource, job: Job) -> Result<i64> {
    ours!(db, job)
}

async fn asynchronous(db: AsyncDataSource, job: Job) -> Result<i64> {
    ours!(db, job, await)
}

/// A server's async driver, with its statements prepared and held.
pub trait Bare: Send + Sized + 'static {
    fn connect(url: &str) -> impl Future<Output = Self>;
    fn run(&mut self, job: Job) -> impl Future<Output = i64> + Send;
}

/// Blocking, the driver is on a runtime of the caller's own, as in the `postgres` crate.
pub fn compare_server<B: Bare>(title: &str, url: &str) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    let mut private = runtime.block_on(B::connect(url));
    let shared = Arc::new(tokio::sync::Mutex::new(RUNTIME.block_on(B::connect(url))));
    compare(
        title,
        url,
        &mut |job| runtime.block_on(private.run(job)),
        &mut |job| {
            let shared = Arc::clone(&shared);
            spawned(async move { shared.lock().await.run(job).await })
        },
    );
}

pub fn spawned<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    RUNTIME.block_on(RUNTIME.spawn(work)).unwrap()
}

type Runner<'a> = &'a mut dyn FnMut(Job) -> i64;

/// Prints each job's median times, and the median ratio of the speeds within a round.
pub fn compare(title: &str, url: &str, bare_blocking: Runner<'_>, bare_async: Runner<'_>) {
    let db = DataSource::open(url).unwrap();
    let async_db = RUNTIME.block_on(AsyncDataSource::open(url)).unwrap();
    let empty = match title {
        "SQLite" => "DELETE FROM sink",
        _ => "TRUNCATE TABLE sink",
    };
    let runners: &mut [Runner<'_>] = &mut [
        bare_blocking,
        &mut |job| blocking(&db, job).unwrap(),
        bare_async,
        &mut |job| spawned(asynchronous(async_db.clone(), job)).unwrap(),
    ];
    println!(
        "\n| {title} | blocking: bare, ms | ours, ms | ratio | async: bare, ms | ours, ms | ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (job, name) in JOBS {
        let expected = runners[0](job);
        let mut time = |runner: usize| {
            if let Job::Insert = job {
                db.get_connection().unwrap().execute_batch(empty).unwrap();
            }
            let start = Instant::now();
            assert_eq!(runners[runner](job), expected);
            start.elapsed().as_secs_f64() * 1e3
        };
        let rounds: Vec<_> = (0..ROUNDS).map(|_| [0, 1, 2, 3].map(&mut time)).collect();
        print!("| {name} |");
        for (bare, ours) in [(0, 1), (2, 3)] {
            let ratio = median(rounds.iter().map(|round| round[bare] / round[ours]));
            let [bare, ours] = [bare, ours].map(|at| median(rounds.iter().map(|round| round[at])));
            print!(" {bare:.1} | {ours:.1} | {ratio:.2} |");
        }
        println!();
    }
}

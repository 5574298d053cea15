//! Timing contenders in short alternating slices, so that a drifting machine treats all alike.

use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use pool_core::PoolConfig;
use pool_jdbc_like::{AsyncDataSource, DataSource, DataSourceConfig};
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Every pool's size, and the most workers.
pub const SIZE: usize = 8;
/// The table maps each id below this to twice the id.
pub const ROWS: i32 = 1000;
const SLICE: Duration = Duration::from_millis(30);
const ROUNDS: usize = 61;
pub const POINT: &str = "SELECT n FROM t WHERE id = ?";

/// The nanoseconds that each query took.
type Times = Histogram<u64>;

/// Runs that many workers until a deadline.
pub struct Contender(&'static str, Box<dyn Fn(usize, Instant) -> Vec<Times>>);

/// Hands out ids until the deadline, and times what happens between them.
struct Laps {
    times: Times,
    last: Option<Instant>,
    end: Instant,
}

impl Laps {
    fn until(end: Instant) -> Self {
        let (times, last) = (Times::new(2).unwrap(), None);
        Self { times, last, end }
    }

    fn next_id(&mut self) -> Option<i32> {
        let now = Instant::now();
        if let Some(last) = self.last.replace(now) {
            self.times += (now - last).as_nanos() as u64;
        }
        (now < self.end).then(|| self.times.len() as i32 % ROWS)
    }
}

/// `query` gets the worker's number and an id, and returns the value.
pub fn tasks<S: Send + Sync + 'static, F: Future<Output = i32> + Send>(
    name: &'static str,
    state: S,
    query: impl Fn(Arc<S>, usize, i32) -> F + Copy + Send + 'static,
) -> Contender {
    let state = Arc::new(state);
    let run = move |workers, end| {
        let start = |worker| {
            let state = Arc::clone(&state);
            RUNTIME.spawn(async move {
                let mut laps = Laps::until(end);
                while let Some(id) = laps.next_id() {
                    assert_eq!(query(Arc::clone(&state), worker, id).await, 2 * id);
                }
                laps.times
            })
        };
        let tasks: Vec<_> = (0..workers).map(start).collect();
        let join = |task| RUNTIME.block_on(task);
        tasks.into_iter().map(join).map(Result::unwrap).collect()
    };
    Contender(name, Box::new(run))
}

/// The same on threads.
pub fn threads(
    name: &'static str,
    query: impl Fn(usize, i32) -> i32 + Sync + 'static,
) -> Contender {
    let run = move |workers, end| {
        let work = |worker| {
            let mut laps = Laps::until(end);
            while let Some(id) = laps.next_id() {
                assert_eq!(query(worker, id), 2 * id);
            }
            laps.times
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..workers).map(|n| scope.spawn(move || work(n))).collect();
            threads.into_iter().map(|t| t.join().unwrap()).collect()
        })
    };
    Contender(name, Box::new(run))
}

/// The defaults, which include the statistics, but for the size.
pub fn config(url: &str) -> DataSourceConfig {
    DataSourceConfig::new(url).pool(PoolConfig::default().max_active(SIZE))
}

pub fn data_source(url: &str) -> Contender {
    let db = DataSource::new(config(url)).unwrap();
    threads("DataSource", move |_, id| {
        let row = db.get_connection().unwrap().query_one(POINT, [id]);
        row.unwrap().get(0).unwrap()
    })
}

pub fn async_data_source(url: &str) -> Contender {
    let db = AsyncDataSource::new_lazy(config(url)).unwrap();
    tasks("AsyncDataSource", db, |db, _, id| async move {
        let mut conn = db.get_connection().await.unwrap();
        conn.query_one(POINT, [id]).await.unwrap().get(0).unwrap()
    })
}

/// Prints each contender's median rate, its median ratio to the first within a round, and its
/// median 99th percentile.
pub fn compare(title: &str, contenders: &[Contender]) {
    let columns = [1, SIZE].map(|workers| {
        let measure = |Contender(_, run): &Contender| {
            let start = Instant::now();
            let times = run(workers, start + SLICE);
            let elapsed = start.elapsed().as_secs_f64();
            let times: Times = times.into_iter().sum();
            let tail = times.value_at_quantile(0.99) as f64 / 1e3;
            (times.len() as f64 / elapsed, tail)
        };
        let round = |_| contenders.iter().map(measure).collect::<Vec<_>>();
        let warm_up = 2;
        (0..warm_up + ROUNDS)
            .map(round)
            .collect::<Vec<_>>()
            .split_off(warm_up)
    });
    let heads = "queries/s | ratio | p99, µs";
    println!("\n| {title} | 1 worker: {heads} | {SIZE} workers: {heads} |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (at, Contender(name, _)) in contenders.iter().enumerate() {
        print!("| {name} |");
        for rounds in &columns {
            let rate = median(rounds.iter().map(|round| round[at].0));
            let ratio = median(rounds.iter().map(|round| round[at].0 / round[0].0));
            let tail = median(rounds.iter().map(|round| round[at].1));
            print!(" {rate:.0} | {ratio:.2} | {tail:.1} |");
        }
        println!();
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A pool of sqlx's, with or without its check before each loan.
pub fn sqlx_pool<D: sqlx::Database>(url: &str, checks: bool) -> sqlx::Pool<D> {
    let options = sqlx::pool::PoolOptions::new().max_connections(SIZE as u32);
    options
        .test_before_acquire(checks)
        .connect_lazy(url)
        .unwrap()
}

/// The same of r2d2's.
pub fn r2d2_pool<M: r2d2::ManageConnection>(manager: M, checks: bool) -> r2d2::Pool<M> {
    let builder = r2d2::Pool::builder().max_size(SIZE as u32);
    builder.test_on_check_out(checks).build(manager).unwrap()
}

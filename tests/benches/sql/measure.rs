//! Timing contenders in short alternating slices, so that a drifting machine treats all alike.

use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Every pool's size, and the most workers.
pub const SIZE: usize = 8;
/// The table maps each id below this to twice the id.
pub const ROWS: i32 = 1000;
const SLICE: Duration = Duration::from_millis(40);
const ROUNDS: usize = 75;

/// Runs that many workers until a deadline, and says how many queries they finished.
pub struct Contender(&'static str, Box<dyn Fn(usize, Instant) -> i32>);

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
                let mut done = 0;
                while Instant::now() < end {
                    let id = done % ROWS;
                    assert_eq!(query(Arc::clone(&state), worker, id).await, 2 * id);
                    done += 1;
                }
                done
            })
        };
        let tasks: Vec<_> = (0..workers).map(start).collect();
        tasks
            .into_iter()
            .map(|task| RUNTIME.block_on(task).unwrap())
            .sum()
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
            let ids = (0..ROWS).cycle().take_while(|_| Instant::now() < end);
            ids.fold(0, |done, id| {
                assert_eq!(query(worker, id), 2 * id);
                done + 1
            })
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..workers).map(|n| scope.spawn(move || work(n))).collect();
            threads.into_iter().map(|t| t.join().unwrap()).sum()
        })
    };
    Contender(name, Box::new(run))
}

/// Prints each contender's median rate, and its median ratio to the first within a round.
pub fn compare(title: &str, contenders: &[Contender]) {
    let columns = [1, SIZE].map(|workers| {
        let rate = |Contender(_, run): &Contender| {
            let start = Instant::now();
            f64::from(run(workers, start + SLICE)) / start.elapsed().as_secs_f64()
        };
        let round = |_| contenders.iter().map(rate).collect::<Vec<_>>();
        let warm_up = 2;
        (0..warm_up + ROUNDS)
            .map(round)
            .collect::<Vec<_>>()
            .split_off(warm_up)
    });
    println!("\n| {title} | 1 worker, queries/s | ratio | {SIZE} workers, queries/s | ratio |");
    println!("|---|--:|--:|--:|--:|");
    for (at, Contender(name, _)) in contenders.iter().enumerate() {
        print!("| {name} |");
        for rounds in &columns {
            let rate = median(rounds.iter().map(|round| round[at]));
            let ratio = median(rounds.iter().map(|round| round[at] / round[0]));
            print!(" {rate:.0} | {ratio:.2} |");
        }
        println!();
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// SQL that makes the table.
pub fn create_table() -> String {
    let rows: Vec<_> = (0..ROWS).map(|id| format!("({id}, {})", 2 * id)).collect();
    let rows = rows.join(",");
    format!("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO t VALUES {rows}")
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

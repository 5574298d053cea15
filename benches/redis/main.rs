//! Borrow, one request, return: against a connection held for good, and against each peer.
//!
//! The contestants take short turns in a shuffled order, so that a change in the machine's speed
//! hits them alike. `cargo bench --bench redis -- WORD` runs the tables whose title has that word.

mod pools;
mod tuned;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pool_tests::Redis;
use redis::{Cmd, Pipeline, Value};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use pools::{Bb8, Deadpool, Lender, Loan, Ours, OursAsync, R2d2};

const POOL_SIZE: u32 = 8;
const TURN: Duration = Duration::from_millis(25);
const ROUNDS: usize = 61;

enum Request {
    Command(Cmd),
    Pipeline(Pipeline),
}

struct Workload {
    request: Request,
    expected: Value,
    workers: usize,
}

impl Workload {
    async fn send(&self, loan: &mut impl Loan) {
        let reply = match &self.request {
            Request::Command(command) => loan.command(command).await,
            Request::Pipeline(pipeline) => loan.pipeline(pipeline).await,
        };
        assert!(reply.unwrap() == self.expected);
    }
}

/// Runs one turn, and returns the requests a second.
type Turn<'a> = Box<dyn Fn() -> f64 + 'a>;

struct Race<'a> {
    runtime: &'a Runtime,
    url: String,
    workload: Arc<Workload>,
}

impl<'a> Race<'a> {
    /// Runs the workers side by side, on threads or as tasks. Each counts its requests.
    fn turn<F>(&self, is_blocking: bool, worker: impl Fn(Instant) -> F + 'a) -> Turn<'a>
    where
        F: Future<Output = u32> + Send + 'static,
    {
        let (runtime, workers) = (self.runtime, self.workload.workers);
        Box::new(move || {
            let start = Instant::now();
            let workers = (0..workers).map(|_| worker(start + TURN));
            let counts = if is_blocking {
                let threads = workers.map(|worker| thread::spawn(|| pollster::block_on(worker)));
                let threads = Vec::from_iter(threads).into_iter();
                threads.map(|thread| thread.join().unwrap()).collect()
            } else {
                runtime.block_on(async { JoinSet::from_iter(workers).join_all().await })
            };
            f64::from(counts.iter().sum::<u32>()) / start.elapsed().as_secs_f64()
        })
    }

    fn pooled<L: Lender>(&self, pool: impl Future<Output = L>) -> Turn<'a> {
        let shared = Arc::new((self.runtime.block_on(pool), Arc::clone(&self.workload)));
        self.turn(L::IS_BLOCKING, move |end| {
            let shared = Arc::clone(&shared);
            async move {
                let ((pool, workload), mut count) = (&*shared, 0);
                while Instant::now() < end {
                    workload.send(&mut pool.lend().await.unwrap()).await;
                    count += 1;
                }
                count
            }
        })
    }

    fn on_defaults<L: Lender>(&self) -> Turn<'a> {
        self.pooled(L::open(&self.url, POOL_SIZE))
    }

    /// Gives each worker a connection to keep.
    fn held<C: Loan>(&self, is_blocking: bool, open: impl Fn() -> C) -> Turn<'a> {
        let connections = Vec::from_iter((0..self.workload.workers).map(|_| open()));
        let shared = Arc::new((Mutex::new(connections), Arc::clone(&self.workload)));
        self.turn(is_blocking, move |end| {
            let shared = Arc::clone(&shared);
            async move {
                let ((connections, workload), mut count) = (&*shared, 0);
                let mut connection = connections.lock().pop().unwrap();
                while Instant::now() < end {
                    workload.send(&mut connection).await;
                    count += 1;
                }
                connections.lock().push(connection);
                count
            }
        })
    }

    fn ours_held<L: Lender>(&self) -> Turn<'a> {
        let pool = self.runtime.block_on(L::open(&self.url, POOL_SIZE));
        self.held(L::IS_BLOCKING, || {
            self.runtime.block_on(pool.lend()).unwrap()
        })
    }

    fn blocking(&self) -> Vec<(&'static str, Turn<'a>)> {
        let client = tuned::client(&self.url);
        vec![
            ("**this pool**", self.on_defaults::<Ours>()),
            ("our connection, held", self.ours_held::<Ours>()),
            (
                "`redis::Connection`, held",
                self.held(true, || client.get_connection().unwrap()),
            ),
            ("r2d2", self.on_defaults::<R2d2>()),
            (
                "r2d2, tuned",
                self.pooled(async { tuned::r2d2(&self.url, POOL_SIZE) }),
            ),
        ]
    }

    fn asynchronous(&self) -> Vec<(&'static str, Turn<'a>)> {
        let client = tuned::client(&self.url);
        let connect = || {
            self.runtime
                .block_on(client.get_multiplexed_async_connection())
                .unwrap()
        };
        let shared = connect();
        vec![
            ("**this pool**", self.on_defaults::<OursAsync>()),
            ("our connection, held", self.ours_held::<OursAsync>()),
            ("`MultiplexedConnection`, held", self.held(false, connect)),
            (
                "one `MultiplexedConnection`, shared",
                self.held(false, || shared.clone()),
            ),
            ("deadpool", self.on_defaults::<Deadpool>()),
            ("deadpool, tuned", self.on_defaults::<tuned::Deadpool>()),
            ("bb8", self.on_defaults::<Bb8>()),
            ("bb8, tuned", self.pooled(tuned::bb8(&self.url, POOL_SIZE))),
        ]
    }
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Returns each contestant's name, and a cell with its rate and the first one's ratio to it.
fn measure(contestants: &[(&'static str, Turn)]) -> Vec<(&'static str, String)> {
    let mut order = Vec::from_iter(0..contestants.len());
    let mut rates = vec![Vec::new(); order.len()];
    for _ in 0..ROUNDS {
        fastrand::shuffle(&mut order);
        for &index in &order {
            rates[index].push(contestants[index].1());
        }
    }
    let cells = rates.iter().map(|theirs| {
        let ratio = median(
            rates[0]
                .iter()
                .zip(theirs)
                .map(|(ours, theirs)| ours / theirs),
        );
        format!("{:.0} ({ratio:.2})", median(theirs.iter().copied()))
    });
    contestants
        .iter()
        .map(|(name, _)| *name)
        .zip(cells)
        .collect()
}

fn workloads(redis: &Redis) -> [(&'static str, Arc<Workload>); 4] {
    let store = |key: &str, size| {
        let (value, mut connection) = (vec![b'x'; size], redis.connect().unwrap());
        Cmd::set(key, &value).exec(&mut connection).unwrap();
        Value::BulkString(value)
    };
    let (small, large) = (store("small", 32), store("large", 1 << 20));
    let mut hundred = redis::pipe();
    for _ in 0..100 {
        hundred.get("small");
    }
    let get = |key| Request::Command(Cmd::get(key));
    [
        ("GET", get("small"), small.clone(), 1),
        ("GET, 8 workers", get("small"), small.clone(), 8),
        (
            "pipeline of 100",
            Request::Pipeline(hundred),
            Value::Array(vec![small; 100]),
            1,
        ),
        ("GET of 1 MB", get("large"), large, 1),
    ]
    .map(|(name, request, expected, workers)| {
        (
            name,
            Arc::new(Workload {
                request,
                expected,
                workers,
            }),
        )
    })
}

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let (redis, runtime) = (Redis::start(), Runtime::new().unwrap());
    // bb8 needs a runtime to drop a pool.
    let _inside = runtime.enter();
    let workloads = workloads(&redis);
    println!("Requests a second, and in brackets this pool's rate divided by the row's.");

    for (title, enter) in [
        ("blocking", Race::blocking as fn(&_) -> _),
        ("async", Race::asynchronous),
    ] {
        if wanted.as_ref().is_some_and(|word| !title.contains(word)) {
            continue;
        }
        let columns = workloads.each_ref().map(|(_, workload)| {
            measure(&enter(&Race {
                runtime: &runtime,
                url: redis.url(),
                workload: Arc::clone(workload),
            }))
        });
        let names = workloads.each_ref().map(|(name, _)| *name);
        println!(
            "\n| {title} | {} |\n|---|{}",
            names.join(" | "),
            "---:|".repeat(names.len())
        );
        for (row, (name, _)) in columns[0].iter().enumerate() {
            let cells = columns.each_ref().map(|column| column[row].1.as_str());
            println!("| {name} | {} |", cells.join(" | "));
        }
    }
}

//! Blocking and async load on real servers, through restarts, black holes, cancellations and panics.
//!
//! It runs in rounds, on the same pools. In each round every server meets every fault, and then
//! its contents are compared with what the borrowers were told. `SOAK_SECONDS` sets the length,
//! and `SOAK_SEED` the choice of work and the order of faults.

mod faults;
mod footprint;
mod load;
mod redis;
mod retention;
mod silence;
mod site;
mod sql;

use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use footprint::Footprint;
use pool_tests::{Mysql, Postgres};
use site::{Site, Store};
use tokio::runtime::Handle;

/// A static regular expression in the drivers gains a cache of 44 KiB whenever more threads use it
/// at once than before. Over 20 minutes, this is still only about 20 bytes a connection.
const HEAP_SLACK: usize = 512 * 1024;
/// What one open connection may keep of a loan that is over.
const CONNECTION_SLACK: usize = 128 * 1024;
/// A silence lasts about as long as a round, so only a long run has any, before one round in so many.
const ROUNDS_PER_SILENCE: usize = 5;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        (text.parse()).unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
    })
}

#[test]
#[ignore = "needs PostgreSQL, MariaDB and Redis"]
#[expect(unsafe_code)]
fn soak() {
    // The buffers that mysql_async keeps for the whole process would hide a leak of their size.
    // SAFETY: this is the only test here, and it has not started a thread yet.
    unsafe { env::set_var("MYSQL_ASYNC_BUFFER_SIZE_CAP", "4096") };
    let length = Duration::from_secs(setting("SOAK_SECONDS", 0));
    let mut random = Rng::with_seed(setting("SOAK_SEED", 0));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_keep_alive(Duration::from_millis(100))
        .enable_all()
        .build()
        .unwrap();
    let runtime = runtime.handle();

    let stores: Vec<Box<dyn Store>> = vec![
        Box::new(sql::Store::<Postgres>::start()),
        Box::new(sql::Store::<Mysql>::start()),
        Box::new(redis::Store::start()),
    ];
    let cold = Footprint::now();
    // The drivers keep some memory for good once they are used. So the heap is compared with its
    // size after one round, on pools that are then closed.
    run(&stores, runtime, &mut random, Duration::ZERO);
    let before = Footprint::once_back_to(&cold);

    let growth = run(&stores, runtime, &mut random, length);
    let after = Footprint::once_back_to(&cold);
    eprintln!("before: {before}\nafter:  {after}");
    let measure = |store| retention::measure(Box::as_ref(store), runtime);
    let kept = stores.iter().map(measure).max().unwrap();
    assert!(
        growth <= HEAP_SLACK,
        "the open pools grew by {growth} bytes"
    );
    assert!(after.heap <= before.heap + HEAP_SLACK, "memory leaked");
    assert!(kept <= CONNECTION_SLACK, "a connection kept {kept} bytes");
}

/// Opens the pools, runs rounds and closes them. Returns what the heap gained after the first round.
fn run(stores: &[Box<dyn Store>], runtime: &Handle, random: &mut Rng, length: Duration) -> usize {
    let open = stores.iter().map(|store| Site::open(&**store, runtime));
    let mut sites: Vec<_> = open.collect();
    let (start, mut rounds, mut first_heap) = (Instant::now(), 0, None);
    loop {
        let has_silence = (rounds + 1) % ROUNDS_PER_SILENCE == 0;
        thread::scope(|scope| {
            for (site, store) in sites.iter_mut().zip(stores) {
                let mut random = random.fork();
                scope.spawn(move || {
                    if has_silence && store.notices_silence() {
                        silence::inflict(&**store, runtime, random.fork());
                    }
                    site.round(runtime, random);
                });
            }
        });
        rounds += 1;
        let now = Footprint::now();
        eprintln!("round {rounds}: {now}");
        let growth = now.heap.saturating_sub(*first_heap.get_or_insert(now.heap));
        if start.elapsed() >= length {
            sites.into_iter().for_each(Site::close);
            return growth;
        }
    }
}

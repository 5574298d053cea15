//! Blocking and async load on real servers, through restarts, black holes, cancellations and panics.
//!
//! It runs in rounds, on the same pools. In each round every server meets every fault, and then
//! its contents are compared with what the borrowers were told. `SOAK_SECONDS` sets the length,
//! and `SOAK_SEED` the choice of work and the order of faults.

mod faults;
mod footprint;
mod load;
mod redis;
mod site;

use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use footprint::Footprint;
use site::Site;

/// What caches, hash tables and threads that have not ended yet may add to the heap.
const HEAP_SLACK: usize = 128 * 1024;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        (text.parse()).unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
    })
}

#[test]
#[ignore = "needs PostgreSQL, MariaDB and Redis"]
fn soak() {
    let length = Duration::from_secs(setting("SOAK_SECONDS", 10));
    let mut random = Rng::with_seed(setting("SOAK_SEED", 0));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_keep_alive(Duration::from_millis(100))
        .enable_all()
        .build()
        .unwrap();
    let runtime = runtime.handle();

    let stores: Vec<Box<dyn site::Store>> = vec![Box::new(redis::Store::start())];
    let before = Footprint::now();
    let mut sites: Vec<_> = stores
        .iter()
        .map(|store| Site::open(&**store, runtime))
        .collect();

    let (start, mut heaps) = (Instant::now(), Vec::with_capacity(1024));
    while heaps.len() < 2 || start.elapsed() < length {
        thread::scope(|scope| {
            for site in &mut sites {
                let random = random.fork();
                scope.spawn(move || site.round(runtime, random));
            }
        });
        let now = Footprint::now();
        heaps.push(now.heap);
        eprintln!("round {}, {:.0?}: {now}", heaps.len(), start.elapsed());
    }

    sites.into_iter().for_each(Site::close);
    let after = Footprint::once_back_to(&before);
    eprintln!("before: {before}\nafter:  {after}");
    let (first, last) = (heaps[0], heaps[heaps.len() - 1]);
    assert!(last <= first + HEAP_SLACK, "the open pools grew");
    assert!(after.heap <= before.heap + HEAP_SLACK, "memory leaked");
}

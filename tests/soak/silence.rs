//! Connections that go silent in the middle of a statement, in pools that have no query timeout.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pool_core::{BoxError, PoolConfig};
use pool_tests::{PATIENCE, Proxy, wait_until};
use tokio::runtime::Handle;

use crate::load::{Lender, STALL, Step, new_id};
use crate::site::{CAP, Store, block_on};

/// How soon the manual says that such a statement fails.
const LIMIT: Duration = Duration::from_secs(15);

/// Silences every connection of two full pools, while new connections work.
pub fn inflict(store: &dyn Store, runtime: &Handle, mut random: Rng) {
    let (name, proxy) = (store.name(), Proxy::new(store.address()));
    let config = PoolConfig::default().max_active(CAP);
    let pools = store.pools(proxy.port(), config, None, runtime);

    let ((started, starts), (failed, failures)) = (mpsc::channel(), mpsc::channel());
    for flavour in [0, 1].repeat(CAP) {
        let (pool, runtime) = (Arc::clone(&pools[flavour]), runtime.clone());
        let (started, failed) = (started.clone(), failed.clone());
        thread::spawn(move || failed.send(block_on(flavour, &runtime, stall(&*pool, started))));
    }
    for _ in 0..2 * CAP {
        starts.recv_timeout(PATIENCE).expect("a borrower starts");
    }
    thread::sleep(STALL.mul_f64(random.f64()));
    proxy.black_hole();

    let start = Instant::now();
    for _ in 0..2 * CAP {
        let error = failures.recv_timeout(LIMIT.saturating_sub(start.elapsed()));
        let error = error.unwrap_or_else(|_| panic!("{name}: a silent statement hangs"));
        assert!(error.to_string().contains("gone silent"), "{name}: {error}");
    }
    eprintln!("{name}: the silence ended after {:.1?}", start.elapsed());

    // The black hole is still there, so each slot has to have let go of its connection.
    for (flavour, pool) in pools.iter().enumerate() {
        block_on(flavour, runtime, async {
            let mut loans = Vec::new();
            for _ in 0..CAP {
                let mut loan = pool.borrow().await.expect(name);
                loan.take(Step::Inspect).await.expect(name);
                loans.push(loan);
            }
        });
    }
    drop((pools, proxy));
    wait_until("the server has no connection left", || {
        store.connections().is_empty()
    });
    assert_eq!(
        store.drain(),
        [0; 0],
        "{name}: abandoned writes were committed"
    );
}

/// Leaves a write uncommitted, and runs slow statements until one fails.
async fn stall(pool: &dyn Lender, started: mpsc::Sender<()>) -> BoxError {
    let mut loan = pool.borrow().await.unwrap();
    for step in [Step::Inspect, Step::Begin, Step::Write(new_id())] {
        loan.take(step).await.unwrap();
    }
    started.send(()).unwrap();
    loop {
        if let Err(error) = loan.take(Step::Stall).await {
            return error;
        }
    }
}

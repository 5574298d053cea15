//! What a connection keeps while it is open. A round cannot show that, since it ends with none.

use pool_core::PoolConfig;
use pool_tests::wait_until;
use tokio::runtime::Handle;

use crate::footprint::Footprint;
use crate::load::{Lender, Step, new_id};
use crate::site::{Store, block_on};

/// Longer than any message whose buffer a connection may keep.
const UPLOAD: usize = 5 << 20;
const PREPARES: usize = 500;
/// More than a statement cache holds, so that it is full before the heap is first measured.
const FIRST_PREPARES: usize = 120;

/// The most that either pool's connection keeps of cancelled prepares and a large parameter.
/// Nothing else may run meanwhile, since the heap is the whole process's.
pub fn measure(store: &dyn Store, runtime: &Handle) -> usize {
    let (name, config) = (store.name(), PoolConfig::default().max_active(1));
    let pools = store.pools(store.address().port(), config, None, runtime);
    let [blocking, asynchronous] = [0, 1].map(|flavour| {
        let pool = &pools[flavour];
        let heap_after =
            |prepares, upload| block_on(flavour, runtime, heap_after(&**pool, prepares, upload));
        let before = heap_after(FIRST_PREPARES, 0);
        let prepared = heap_after(PREPARES, 0);
        assert_eq!(pool.stats().created, 1, "{name}: it was replaced");
        heap_after(0, UPLOAD).max(prepared).saturating_sub(before)
    });
    eprintln!("{name}: an open connection kept {blocking} bytes, and an async one {asynchronous}");
    blocking.max(asynchronous)
}

async fn heap_after(pool: &dyn Lender, prepares: usize, upload: usize) -> usize {
    let mut loan = pool.borrow().await.unwrap();
    for _ in 0..prepares {
        let id = new_id();
        loan.take(Step::CancelPrepare(id)).await.unwrap();
        loan.take(Step::Echo(id)).await.unwrap();
    }
    loan.take(Step::Upload(upload)).await.unwrap();
    drop(loan);
    // The next loan starts only when the return is done.
    let _loan = pool.borrow().await.unwrap();
    wait_until("a replaced connection is gone", || {
        pool.stats().destroying == 0
    });
    Footprint::now().heap
}

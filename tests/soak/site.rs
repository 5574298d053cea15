//! A server, the proxy in front of it, and a blocking and an async pool.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use pool_core::PoolConfig;
use pool_tests::{Proxy, wait_until};
use tokio::runtime::Handle;

use crate::faults;
use crate::load::{Fate, Lender, Load, Step, TIMEOUT};

/// Each pool's `max_active`.
pub const CAP: usize = 3;
/// Each pool's borrowers.
const WORKERS: usize = 6;

/// A server, seen without a pool or a proxy.
pub trait Store: Sync {
    fn name(&self) -> &'static str;
    fn address(&self) -> SocketAddr;
    fn restart(&self);
    /// The server's ids for its connections, other than the one that asks.
    fn connections(&self) -> HashSet<i64>;
    /// Those that have not been set up for a pool. MySQL needs one to cancel a query.
    fn bare_connections(&self) -> HashSet<i64> {
        HashSet::new()
    }
    /// Whether its pools give up a silent connection with no timeout set.
    fn notices_silence(&self) -> bool {
        false
    }
    /// Removes and returns all that has been written.
    fn drain(&self) -> Vec<i64>;
    /// A blocking and an async pool, for this port.
    fn pools(
        &self,
        port: u16,
        config: PoolConfig,
        timeout: Option<Duration>,
        runtime: &Handle,
    ) -> [Arc<dyn Lender>; 2];
}

/// Runs work on one of [`Store::pools`]. A blocking pool must stay outside the runtime.
pub fn block_on<T>(flavour: usize, runtime: &Handle, work: impl Future<Output = T>) -> T {
    match flavour {
        0 => pollster::block_on(work),
        _ => runtime.block_on(work),
    }
}

pub struct Site<'a> {
    store: &'a dyn Store,
    pools: [Arc<dyn Lender>; 2],
    proxy: Proxy,
    /// The writes of each [`Fate`].
    totals: [usize; 3],
    most_connections: usize,
}

impl<'a> Site<'a> {
    pub fn open(store: &'a dyn Store, runtime: &Handle) -> Self {
        let config = PoolConfig::default()
            .max_active(CAP)
            .max_wait(Duration::from_secs(1))
            .time_between_eviction_runs(Duration::from_millis(100))
            .min_evictable_idle_time(Duration::from_millis(300));
        let proxy = Proxy::new(store.address());
        Self {
            store,
            pools: store.pools(proxy.port(), config, Some(TIMEOUT), runtime),
            proxy,
            totals: [0; 3],
            most_connections: 0,
        }
    }

    pub fn round(&mut self, runtime: &Handle, mut random: Rng) {
        let loads = self.load_through_faults(runtime, &mut random);
        self.check_capacity(runtime);
        // With no connection left, no write can still be on its way.
        wait_until("the pools shrink to nothing", || {
            self.pools.iter().all(|pool| pool.stats().total() == 0)
        });
        wait_until("the server has no connection left", || {
            self.store.connections().is_empty()
        });
        self.check_writes(&loads);
    }

    fn load_through_faults(&mut self, runtime: &Handle, random: &mut Rng) -> [Arc<Load>; 2] {
        let loads = [Load::new(), Load::new()].map(Arc::new);
        let (mut threads, mut tasks) = (Vec::new(), Vec::new());
        for _ in 0..WORKERS {
            let [blocking, asynchronous] = [0, 1].map(|flavour| {
                let (load, pool) = (loads[flavour].clone(), self.pools[flavour].clone());
                let random = random.fork();
                async move { load.work(&*pool, flavour == 1, random).await }
            });
            threads.push(thread::spawn(|| pollster::block_on(blocking)));
            tasks.push(runtime.spawn(asynchronous));
        }

        let most = faults::inflict(self.store, &self.proxy, random);
        self.most_connections = self.most_connections.max(most);

        (loads.iter()).for_each(|load| load.is_over.store(true, Relaxed));
        wait_until("the borrowers finish", || {
            threads.iter().all(|thread| thread.is_finished())
                && tasks.iter().all(|task| task.is_finished())
        });
        (threads.into_iter()).for_each(|thread| thread.join().unwrap());
        (tasks.into_iter()).for_each(|task| runtime.block_on(task).unwrap());
        loads
    }

    /// No slot has been lost, and no dead connection is lent.
    fn check_capacity(&self, runtime: &Handle) {
        let name = self.store.name();
        let borrow_all = async |pool: &dyn Lender| {
            let mut loans = Vec::new();
            for _ in 0..CAP {
                loans.push(pool.borrow().await?);
            }
            for loan in &mut loans {
                loan.take(Step::Inspect).await.expect(name);
                loan.take(Step::Echo(0)).await.expect(name);
            }
            Ok::<_, pool_core::BoxError>(())
        };
        wait_until("each pool lends all that it may", || {
            pollster::block_on(borrow_all(&*self.pools[0])).is_ok()
                && runtime.block_on(borrow_all(&*self.pools[1])).is_ok()
        });
    }

    fn check_writes(&mut self, loads: &[Arc<Load>]) {
        let name = self.store.name();
        let mut written = HashSet::new();
        for id in self.store.drain() {
            assert!(written.insert(id), "{name}: write {id} ran twice");
        }
        for load in loads {
            let before = self.totals;
            for &(id, fate) in &*load.fates.lock() {
                match (fate, written.remove(&id)) {
                    (Fate::Acknowledged, false) => panic!("{name}: write {id} was lost"),
                    (Fate::Abandoned, true) => panic!("{name}: abandoned write {id} was committed"),
                    _ => self.totals[fate as usize] += 1,
                }
            }
            let acknowledged = Fate::Acknowledged as usize;
            let has_worked = self.totals[acknowledged] > before[acknowledged];
            assert!(has_worked, "{name}: a pool wrote nothing in a whole round");
        }
        assert!(written.is_empty(), "{name}: nobody wrote {written:?}");
    }

    pub fn close(self) {
        let [acknowledged, abandoned, unknown] = self.totals;
        let stats = self.pools.each_ref().map(|pool| pool.stats());
        let [borrows, resets, created] = [
            stats[0].borrows + stats[1].borrows,
            stats[0].resets + stats[1].resets,
            stats[0].created + stats[1].created,
        ];
        eprintln!(
            "{}: {acknowledged} writes acknowledged, {abandoned} abandoned, {unknown} unanswered; \
            {borrows} borrows, {resets} resets, {created} connections, at most {} at once",
            self.store.name(),
            self.most_connections,
        );
    }
}

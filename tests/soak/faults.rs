//! What goes wrong in a round, and the watch on how many connections the server has.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pool_tests::Proxy;

use crate::load::{STALL, TIMEOUT};
use crate::site::{CAP, Store};

/// The time between looks at the server. A connection that is seen twice is not merely closing.
const LOOK: Duration = Duration::from_millis(100);
const CALM: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
enum Fault {
    Restart,
    BlackHole,
    Cut,
    LostReply,
    Refusals,
}

/// Inflicts each fault once. Returns the most connections that the server had for the pools.
pub fn inflict(store: &dyn Store, proxy: &Proxy, random: &mut Rng) -> usize {
    use Fault::*;
    let mut faults = [Restart, BlackHole, Cut, LostReply, Refusals];
    random.shuffle(&mut faults);

    let mut most = 0;
    let mut watch = |length: Duration, orphans: HashSet<i64>| {
        let (start, mut earlier) = (Instant::now(), store.connections());
        while start.elapsed() < length {
            let bare = store.bare_connections();
            thread::sleep(LOOK);
            let now = store.connections();
            let lasting = &(&now & &earlier) - &orphans;
            // Each slot of the two pools has one connection, and at most one to cancel its query.
            let (pooled, bare) = (&lasting - &bare, &lasting & &bare);
            let is_within_cap = pooled.len() <= 2 * CAP && bare.len() <= 2 * CAP;
            assert!(is_within_cap, "{}: {pooled:?} and {bare:?}", store.name());
            (most, earlier) = (most.max(lasting.len()), now);
        }
    };
    // The server cannot know that a client has gone while a black hole swallows the news, or while
    // it is busy with that client's query.
    let orphans = || store.connections();

    for fault in faults {
        watch(CALM, HashSet::new());
        match fault {
            Restart => store.restart(),
            BlackHole => {
                proxy.black_hole();
                watch(TIMEOUT * random.u32(1..=4), orphans());
                proxy.cut();
            }
            Cut => proxy.cut(),
            LostReply => proxy.cut_at_next_reply(),
            Refusals => {
                proxy.refuse(true);
                proxy.cut();
                thread::sleep(Duration::from_millis(random.u64(..300)));
                proxy.refuse(false);
            }
        }
        watch(STALL, orphans());
    }
    most
}

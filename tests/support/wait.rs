//! Waiting for what another process does.

use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that must happen, however loaded the machine is.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until the condition holds, and panics with `what` after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

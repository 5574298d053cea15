//! A pool's clocks, and the timer that goes with them.

use std::sync::Arc;
#[cfg(any(feature = "testing", pool_loom))]
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use super::timer::Timer;
use crate::time::{Nanos, Now, nanos};

#[derive(Clone)]
pub(crate) struct Clock {
    source: Source,
    pub(super) timer: Arc<Timer>,
}

#[derive(Clone)]
enum Source {
    System(Instant),
    /// The monotonic time and the wall time.
    #[cfg(any(feature = "testing", pool_loom))]
    Manual(Arc<[AtomicU64; 2]>),
}

impl Clock {
    pub fn system() -> Self {
        let origin = Instant::now();
        Self {
            source: Source::System(origin),
            timer: Arc::new(Timer::new(Some(origin))),
        }
    }

    pub fn now(&self) -> Now {
        Now {
            mono: self.mono(),
            wall: self.wall(),
        }
    }

    pub fn mono(&self) -> Nanos {
        match &self.source {
            Source::System(origin) => nanos(origin.elapsed()),
            #[cfg(any(feature = "testing", pool_loom))]
            Source::Manual(time) => time[0].load(SeqCst),
        }
    }

    #[inline]
    pub fn wall(&self) -> Nanos {
        match &self.source {
            Source::System(_) => coarse_wall_time(),
            #[cfg(any(feature = "testing", pool_loom))]
            Source::Manual(time) => {
                std::hint::cold_path();
                time[1].load(SeqCst)
            }
        }
    }
}

#[cfg(any(feature = "testing", pool_loom))]
impl Clock {
    /// A clock that stands still until it is set, and has no thread.
    pub fn manual(wall: Nanos) -> Self {
        Self {
            source: Source::Manual(Arc::new([0.into(), wall.into()])),
            timer: Arc::new(Timer::new(None)),
        }
    }

    /// Sets a manual clock without firing any alarm.
    pub fn set(&self, now: Now) {
        if let Source::Manual(time) = &self.source {
            time[0].store(now.mono, SeqCst);
            time[1].store(now.wall, SeqCst);
        }
    }

    pub fn fire_due_alarms(&self) {
        while self.timer.fire_next(self.mono()) {}
    }
}

/// The wall time of the last scheduler tick: several times cheaper to read than a precise clock.
#[cfg(any(target_os = "linux", target_os = "android"))]
#[inline]
fn coarse_wall_time() -> Nanos {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    time.tv_sec as Nanos * crate::time::SECOND + time.tv_nsec as Nanos
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
#[inline]
fn coarse_wall_time() -> Nanos {
    std::time::UNIX_EPOCH.elapsed().map_or(0, nanos)
}

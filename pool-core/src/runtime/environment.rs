//! What a pool takes from its surroundings: a place to run jobs, a clock and a seed.

use std::sync::{Arc, LazyLock};
use std::thread;

use super::clock::Clock;
use super::spawner::Spawner;
use super::workers::Workers;

pub(crate) enum Runner {
    Threads(Workers),
    Spawner(Box<dyn Spawner>),
    #[cfg(feature = "tokio")]
    Tokio(super::tokio::Runtimes),
}

impl Runner {
    pub fn threads() -> Self {
        Self::Threads(Workers::default())
    }

    #[cfg(feature = "tokio")]
    pub fn tokio() -> Self {
        Self::Tokio(Default::default())
    }
}

/// Tests replace all of this, to make a pool deterministic.
#[derive(Clone)]
pub(crate) struct Environment {
    pub runner: Arc<Runner>,
    pub clock: Clock,
    pub seed: u64,
    pub lanes: usize,
}

impl Environment {
    pub fn new(runner: Runner) -> Self {
        // With twice as many lanes as cores, running threads seldom share one.
        static LANES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(4, |cores| 2 * cores.get()));
        Self {
            runner: Arc::new(runner),
            clock: Clock::system(),
            seed: fastrand::u64(..),
            lanes: *LANES,
        }
    }
}

//! The Redis factories against real servers. `tests/run` runs these; a plain `cargo test` does not.

/// Runs each of these functions as a test of the blocking factory, and again of the async one.
macro_rules! for_each_flavour {
    ($($test:ident),+ $(,)?) => {
        $(mod $test {
            #[test]
            #[ignore = "needs redis-server"]
            fn blocking() {
                super::$test(crate::harness::Flavour::Blocking);
            }

            #[test]
            #[ignore = "needs redis-server"]
            fn asynchronous() {
                super::$test(crate::harness::Flavour::Async);
            }
        })+
    };
}

mod abandoned;
mod api;
mod checks;
mod cluster;
mod connecting;
mod failover;
mod harness;
mod invariants;
mod network;
mod pubsub;
mod state;
mod tls;

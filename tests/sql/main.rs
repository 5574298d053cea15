//! The PostgreSQL and MySQL factories against real servers.
//!
//! The tests in `every/` are compiled for each database and flavour. What they need to know about
//! one is in `databases/` and `flavours/`.

#![allow(clippy::duplicate_mod)]

mod certificates;
mod hosted;
mod jdbc;
mod logins;
mod mysql_only;
mod postgres_only;
mod urls;

use std::any::Any;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use pool_jdbc_like::ResetCause;
use pool_tests::Certificates;
use tokio::runtime::Runtime;

macro_rules! suite {
    ($name:ident, $database:literal, $flavour:literal) => {
        #[path = "."]
        mod $name {
            #[path = $database]
            pub mod db;
            #[path = $flavour]
            pub mod flavour;

            #[path = "every/abandoned.rs"]
            mod abandoned;
            #[path = "every/faults.rs"]
            mod faults;
            #[path = "every/harness.rs"]
            pub mod harness;
            #[path = "every/session.rs"]
            mod session;
            #[path = "every/settings.rs"]
            mod settings;
            #[path = "every/tls.rs"]
            mod tls;
        }
    };
}

suite!(
    postgres_async,
    "databases/postgres.rs",
    "flavours/asynchronous.rs"
);
suite!(
    postgres_blocking,
    "databases/postgres.rs",
    "flavours/blocking.rs"
);
suite!(
    mysql_async,
    "databases/mysql.rs",
    "flavours/asynchronous.rs"
);
suite!(mysql_blocking, "databases/mysql.rs", "flavours/blocking.rs");

/// Something that a borrower can leave behind.
pub struct Leftover {
    sql: &'static str,
    /// A query whose answer it changes.
    probe: &'static str,
    cause: ResetCause,
}

const fn leftover(cause: ResetCause, sql: &'static str, probe: &'static str) -> Leftover {
    Leftover { sql, probe, cause }
}

/// The authority of the servers that offer TLS.
static CERTIFICATES: LazyLock<Certificates> = LazyLock::new(Certificates::generate);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// An error as a user would log it, with all of its causes.
fn report(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| match error.downcast_ref() {
        Some(own) => pool_jdbc_like::FactoryError::driver_error(own).map(|it| it as _),
        None => error.source(),
    });
    causes.map(|cause| format!("{cause} {cause:?}\n")).collect()
}

/// One server of each type for the whole run.
fn shared_server<T: Send + Sync + 'static>(start: impl FnOnce() -> T) -> Arc<T> {
    static SERVERS: Mutex<Vec<Arc<dyn Any + Send + Sync>>> = Mutex::new(Vec::new());

    let mut servers = SERVERS.lock();
    let known = servers
        .iter()
        .find_map(|server| Arc::clone(server).downcast().ok());
    known.unwrap_or_else(|| {
        let server = Arc::new(start());
        servers.push(server.clone());
        server
    })
}

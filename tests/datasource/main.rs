//! One conformance suite for `DataSource` and `AsyncDataSource`.
//!
//! The cases in `every/` are compiled for each flavour, and each is run on SQLite, PostgreSQL,
//! MariaDB, PostgreSQL behind PgBouncer, and the back end of the example `custom_backend`.

#![allow(clippy::duplicate_mod)]

mod cancellation;
#[path = "../../examples/custom_backend"]
mod custom_backend {
    mod convert;
    pub mod lite;
}
mod fixture;
mod outside_drivers;
mod outside_postgres;
mod particular;
mod protocol;
mod sessions;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

impl fixture::Fixture {
    fn on_custom_backend(mut self) -> Self {
        self.scheme = "lite";
        self
    }
}

/// Makes a test for each database out of each of these functions.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            crate::cases!(@test $case sqlite Sqlite);
            crate::cases!(@test $case custom Sqlite .on_custom_backend());
            crate::cases!(@test $case postgres Postgres #[ignore = "needs a server"]);
            crate::cases!(@test $case mysql Mysql #[ignore = "needs a server"]);
            crate::cases!(@test $case pgbouncer PgBouncer #[ignore = "needs a server"]);
        }
    )*};
    (@test $case:ident $name:ident $kind:ident $(.$with:ident())? $(#[$ignore:meta])?) => {
        #[test]
        $(#[$ignore])?
        fn $name() {
            let _runtime = crate::RUNTIME.enter();
            super::$case(&crate::fixture::Fixture::new(crate::fixture::Kind::$kind)$(.$with())?);
        }
    };
}
use cases;

macro_rules! suite {
    () => {
        #[path = "every/cache.rs"]
        mod cache;
        #[path = "every/edges.rs"]
        mod edges;
        #[path = "every/errors.rs"]
        mod errors;
        #[path = "every/harness.rs"]
        pub mod harness;
        #[path = "every/silence.rs"]
        mod silence;
        #[path = "every/source.rs"]
        mod source;
        #[path = "every/statements.rs"]
        mod statements;
        #[path = "every/transactions.rs"]
        mod transactions;
        #[path = "every/values.rs"]
        mod values;
    };
}

/// Ends a call, so that the same line serves both flavours.
macro_rules! call_trait {
    () => {
        pub trait Call<T>: Sized {
            fn outcome(self) -> Result<T>;

            #[track_caller]
            fn done(self) -> T {
                self.outcome().unwrap()
            }

            #[track_caller]
            fn fails(self, kind: ErrorKind) -> Error {
                let error = self.outcome().err().expect("it should fail");
                assert_eq!(error.kind(), kind, "{error}");
                error
            }
        }
    };
}

#[path = "."]
mod blocking {
    pub use pool_jdbc_like::{Connection, DataSource};
    use pool_jdbc_like::{Error, ErrorKind, Result, Row, Rows};

    call_trait!();
    suite!();

    impl<T> Call<T> for Result<T> {
        fn outcome(self) -> Self {
            self
        }
    }

    pub fn next(rows: &mut Rows<'_>) -> Option<Result<Row>> {
        rows.next()
    }
}

#[path = "."]
mod asynchronous {
    pub use pool_jdbc_like::{AsyncConnection as Connection, AsyncDataSource as DataSource};
    use pool_jdbc_like::{AsyncRows, Error, ErrorKind, Result, Row};

    call_trait!();
    suite!();

    impl<T, F: Future<Output = Result<T>> + Send> Call<T> for F {
        fn outcome(self) -> Result<T> {
            crate::RUNTIME.block_on(self)
        }
    }

    pub fn next(rows: &mut AsyncRows<'_>) -> Option<Result<Row>> {
        crate::RUNTIME.block_on(rows.next())
    }
}

//! Six equalities, each tested by doing generated work in two ways on a real server, and
//! `samples/`, the inputs that once broke them.

mod bound;
mod cached;
mod client;
mod defaults;
mod expressions;
#[expect(dead_code, reason = "the other suite uses the rest")]
#[path = "../datasource/fixture.rs"]
mod fixture;
mod fresh;
mod guard;
mod many;
mod property;
mod samples;
mod values;

/// Makes a blocking and an async test of a function, for each of these databases.
macro_rules! on {
    ($($database:ident),*: $case:ident) => {
        mod $case {
            $(crate::on!(@$database $case);)*
        }
    };
    (@sqlite $case:ident) => { crate::on!(@tests $case sqlite Sqlite); };
    (@postgres $case:ident) => { crate::on!(@tests $case postgres Postgres "needs a server"); };
    (@pgbouncer $case:ident) => { crate::on!(@tests $case pgbouncer PgBouncer "needs a server"); };
    (@mysql $case:ident) => { crate::on!(@tests $case mysql Mysql "needs a server"); };
    (@tests $case:ident $database:ident $kind:ident $($reason:literal)?) => {
        mod $database {
            use crate::{client::Db, fixture::Kind};

            #[test]
            $(#[ignore = $reason])?
            fn blocking() {
                Db::test(Kind::$kind, false, super::super::$case);
            }

            #[test]
            $(#[ignore = $reason])?
            fn asynchronous() {
                Db::test(Kind::$kind, true, super::super::$case);
            }
        }
    };
}
use on;

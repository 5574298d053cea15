//! One interface to both flavours, so that no test is compiled twice.

use std::convert::identity;
use std::ops::Deref;
use std::sync::LazyLock;

use pool_jdbc_like::{
    AsyncConnection, AsyncDataSource, AsyncNative, AsyncSqliteConnection, BoxError, Connection,
    DataSource, DataSourceConfig, Native, Result, Row, SqliteConnection, Value, rusqlite,
};
use tokio::runtime::Runtime;

use crate::fixture::{Fixture, Kind};
use crate::values::show;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// An empty database, and the flavour to reach it with.
pub struct Db {
    fixture: Fixture,
    pub is_async: bool,
}

impl Db {
    pub fn test(kind: Kind, is_async: bool, test: fn(&Self)) {
        let (_runtime, fixture) = (RUNTIME.enter(), Fixture::new(kind));
        test(&Self { fixture, is_async });
    }

    pub fn open_with(&self, config: DataSourceConfig) -> Source {
        match self.is_async {
            true => Source::Async(wait(AsyncDataSource::new(config)).unwrap()),
            false => Source::Blocking(DataSource::new(config).unwrap()),
        }
    }

    /// A new pool of one connection.
    pub fn open(&self) -> Source {
        self.open_with(self.config())
    }

    pub fn connect(&self) -> Box<dyn Conn> {
        self.open().borrow()
    }

    /// The lines of a table that are for this database. Each starts with three marks: `spm` is for
    /// SQLite, PostgreSQL and MySQL, and `-p-` for PostgreSQL alone.
    pub fn lines(&self, table: &'static str) -> Vec<&'static str> {
        let lines = table.lines().filter_map(|line| line.trim().split_once(' '));
        let ours = lines.filter(|(marks, _)| marks.contains(self.pick('s', 'p', 'm')));
        ours.map(|(_, line)| line).collect()
    }
}

impl Deref for Db {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

pub enum Source {
    Blocking(DataSource),
    Async(AsyncDataSource),
}

impl Source {
    pub fn borrow(&self) -> Box<dyn Conn> {
        match self {
            Self::Blocking(source) => Box::new(source.get_connection().unwrap()),
            Self::Async(source) => Box::new(wait(source.get_connection()).unwrap()),
        }
    }
}

/// How a transaction's guard ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Commit,
    Rollback,
    Drop,
}

pub trait Conn {
    /// The rows as text, such as `1, 'a'; 2, NULL`.
    fn query(&mut self, sql: &str, params: &[Value<'_>]) -> Result<String>;
    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64>;
    fn execute_many(&mut self, sql: &str, sets: &[Vec<Value<'_>>]) -> Result<u64>;
    fn insert(&mut self, sql: &str, key: &str) -> Result<i64>;
    fn script(&mut self, sql: &str) -> Result<()>;
    fn native_script(&mut self, sql: &str) -> Result<(), BoxError>;
    /// Works under a guard, and ends it as the work says.
    fn guard(&mut self, work: &mut dyn FnMut(&mut dyn Conn) -> End) -> Result<()>;

    /// Runs a script that must succeed.
    #[track_caller]
    fn run(&mut self, sql: &str) {
        if let Err(error) = self.script(sql) {
            panic!("{sql}: {error}");
        }
    }

    /// Runs a query that must succeed.
    #[track_caller]
    fn read(&mut self, sql: &str) -> String {
        self.query(sql, &[]).expect(sql)
    }
}

/// Works in a transaction that ends so, or outside any. Work that fails is rolled back.
pub fn within<T>(
    conn: &mut dyn Conn,
    end: Option<End>,
    mut work: impl FnMut(&mut dyn Conn) -> Result<T>,
) -> Result<T> {
    let Some(end) = end else { return work(conn) };
    let mut outcome = None;
    conn.guard(&mut |conn| match outcome.insert(work(conn)) {
        Ok(_) => end,
        Err(_) => End::Rollback,
    })?;
    outcome.expect("the guard has run the work")
}

macro_rules! conn {
    ($connection:ident, $wait:ident, $native:ident, $sqlite:ident) => {
        impl Conn for $connection {
            fn query(&mut self, sql: &str, params: &[Value<'_>]) -> Result<String> {
                let rows = $wait(self.query(sql, params))?;
                let rows: Result<Vec<_>> = rows.iter().map(show_row).collect();
                Ok(rows?.join("; "))
            }

            fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
                $wait(self.execute(sql, params))
            }

            fn execute_many(&mut self, sql: &str, sets: &[Vec<Value<'_>>]) -> Result<u64> {
                $wait(self.execute_many(sql, sets))
            }

            fn insert(&mut self, sql: &str, key: &str) -> Result<i64> {
                $wait(self.insert(sql, (), key))
            }

            fn script(&mut self, sql: &str) -> Result<()> {
                $wait(self.execute_batch(sql))
            }

            fn native_script(&mut self, sql: &str) -> Result<(), BoxError> {
                match $wait(self.native())? {
                    $native::Sqlite(native) => $sqlite(native, sql.to_owned())?,
                    $native::Postgres(native) => $wait(native.batch_execute(sql))?,
                    $native::Mysql(native) => $wait(native.query_drop(sql))?,
                    _ => unreachable!("there are three drivers"),
                }
                Ok(())
            }

            fn guard(&mut self, work: &mut dyn FnMut(&mut dyn Conn) -> End) -> Result<()> {
                let mut guard = $wait(self.transaction())?;
                match work(&mut *guard) {
                    End::Commit => $wait(guard.commit()),
                    End::Rollback => $wait(guard.rollback()),
                    End::Drop => Ok(()),
                }
            }
        }
    };
}

conn!(Connection, identity, Native, on_sqlite);
conn!(AsyncConnection, wait, AsyncNative, on_async_sqlite);

fn on_sqlite(native: &mut SqliteConnection, sql: String) -> rusqlite::Result<()> {
    native.execute_batch(&sql)
}

fn on_async_sqlite(native: &mut AsyncSqliteConnection, sql: String) -> rusqlite::Result<()> {
    wait(native.call(|native| on_sqlite(native, sql)))
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

fn show_row(row: &Row) -> Result<String> {
    let cells = (0..row.columns().len()).map(|at| Ok(show(&row.get(at)?)));
    Ok(cells.collect::<Result<Vec<_>>>()?.join(", "))
}

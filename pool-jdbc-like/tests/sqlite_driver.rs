//! What a borrower sets through the driver's own API does not reach the next. The right answer is
//! always that of a fresh connection.

use std::cmp::Ordering;
use std::time::Duration;

use pool_core::{Pool, PoolConfig, PooledObjectFactory};
use pool_jdbc_like::{AsyncDataSource, AsyncNative, DataSource, DataSourceConfig, Native};
use pool_jdbc_like::{SqliteConnection, SqliteFactory};
use rusqlite::config::DbConfig::{self, *};
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::limits::Limit;
use rusqlite::types::Value;
use rusqlite::vtab::series;
use rusqlite::{Connection, FileControl, Result, StatementStatus};

const UTF8: FunctionFlags = FunctionFlags::SQLITE_UTF8;
const SWITCHES: [DbConfig; 4] = [
    SQLITE_DBCONFIG_ENABLE_TRIGGER,
    SQLITE_DBCONFIG_ENABLE_QPSG,
    SQLITE_DBCONFIG_ENABLE_COMMENTS,
    SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
];
const PROBES: [&str; 11] = [
    "SELECT mine()",
    "SELECT set_up()",
    "SELECT upper('a')",
    "SELECT mine(1) OVER ()",
    "SELECT mine(1)",
    "SELECT 'a' < 'b' COLLATE mine",
    "SELECT 'a' < 'b' COLLATE nocase",
    "SELECT 'a' < 'b' COLLATE set_up",
    "SELECT count(*) FROM generate_series(1, 3)",
    "SELECT 1, 2, 3, 4, 5, 6, 7, 8",
    "PRAGMA busy_timeout",
];

type Change = fn(&Connection) -> Result<()>;

const CHANGES: [(&str, Change); 18] = [
    ("a function", |c| constant(c, "mine", 0, 1)),
    ("a built-in function", |c| constant(c, "upper", 1, 1)),
    ("an overload", |c| constant(c, "upper", -1, 1)),
    ("the set-up's function", |c| constant(c, "set_up", 0, 1)),
    ("the same beside a change of schema", |c| {
        constant(c, "set_up", 0, 1)?;
        c.execute_batch("CREATE TABLE u (n); CREATE INDEX i ON u (n); DROP TABLE u")
    }),
    ("an aggregate", |c| {
        c.create_aggregate_function("mine", 1, UTF8, Seven)
    }),
    ("a window function", |c| {
        c.create_window_function("mine", 1, UTF8, Seven)
    }),
    ("a collation", |c| c.create_collation("mine", backwards)),
    ("a built-in collation", |c| {
        c.create_collation("nocase", backwards)
    }),
    ("the set-up's collation", |c| {
        c.create_collation("set_up", str::cmp)
    }),
    ("a collation loader", |c| c.collation_needed(load_backwards)),
    ("a module", series::load_module),
    ("a limit", |c| {
        c.set_limit(Limit::SQLITE_LIMIT_COLUMN, 7).map(drop)
    }),
    ("a switch", |c| c.set_db_config(SWITCHES[1], true).map(drop)),
    ("a newer switch", |c| {
        c.set_db_config(SWITCHES[2], false).map(drop)
    }),
    ("the busy timeout", |c| {
        c.busy_timeout(Duration::from_secs(1))
    }),
    ("a file control", |c| {
        c.file_control(None::<&str>, FileControl::PersistWal(&mut 1))
    }),
    ("the cache's capacity", |c| {
        c.set_prepared_statement_cache_capacity(1);
        Ok(())
    }),
];

fn constant(native: &Connection, name: &str, arguments: i32, value: i64) -> Result<()> {
    native.create_scalar_function(name, arguments, UTF8, move |_| Ok(value))
}

fn backwards(one: &str, other: &str) -> Ordering {
    other.cmp(one)
}

fn load_backwards(native: &Connection, name: &str) -> Result<()> {
    native.create_collation(name, backwards)
}

struct Seven;

impl Aggregate<(), i64> for Seven {
    fn init(&self, _: &mut Context<'_>) -> Result<()> {
        Ok(())
    }

    fn step(&self, _: &mut Context<'_>, (): &mut ()) -> Result<()> {
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, _: Option<()>) -> Result<i64> {
        Ok(7)
    }
}

impl WindowAggregate<(), i64> for Seven {
    fn value(&self, _: Option<&mut ()>) -> Result<i64> {
        Ok(7)
    }

    fn inverse(&self, _: &mut Context<'_>, (): &mut ()) -> Result<()> {
        Ok(())
    }
}

/// Everything that the changes above affect.
fn fingerprint(native: &Connection) -> String {
    let answers = PROBES.map(|sql| native.query_one(sql, [], |row| row.get::<_, Value>(0)).ok());
    let switches = SWITCHES.map(|switch| native.db_config(switch));
    let mut persist = -1;
    let question = FileControl::PersistWal(&mut persist);
    native.file_control(None::<&str>, question).unwrap();
    format!(
        "{answers:?} {switches:?} {persist} {}",
        cached_of_twenty(native)
    )
}

fn cached_of_twenty(native: &Connection) -> usize {
    native.flush_prepared_statement_cache();
    let prepare = |n| native.prepare_cached(&format!("SELECT {n}")).unwrap();
    (0..20).for_each(|n| assert!(prepare(n).exists([]).unwrap()));
    let has_run = |&n: &i32| prepare(n).get_status(StatementStatus::Run) > 0;
    (0..20).rev().take_while(has_run).count()
}

fn pool_of_one(factory: SqliteFactory) -> Pool<SqliteFactory> {
    Pool::new(factory, PoolConfig::default().max_active(1)).unwrap()
}

fn in_file(folder: &tempfile::TempDir) -> SqliteFactory {
    SqliteFactory::new(folder.path().join("test.db")).init_sql("PRAGMA synchronous = OFF")
}

fn set_up(native: &mut Connection) -> Result<()> {
    constant(native, "set_up", 0, 2)?;
    native.create_collation("set_up", backwards)?;
    native.set_prepared_statement_cache_capacity(5);
    native.set_db_config(SWITCHES[0], false)?;
    native.busy_timeout(Duration::from_secs(3))
}

#[test]
fn nothing_set_through_the_driver_reaches_the_next_borrower() {
    let folder = tempfile::tempdir().unwrap();
    let pool = pool_of_one(in_file(&folder).after_connect(set_up));
    let mut fresh = Connection::open(folder.path().join("test.db")).unwrap();
    set_up(&mut fresh).unwrap();
    let fresh = fingerprint(&fresh);
    let routes: [fn(&mut SqliteConnection, Change) -> Result<()>; 3] = [
        |connection, change| change(connection),
        |connection, change| change(&*connection.transaction()?),
        |connection, change| change(&*connection.savepoint()?),
    ];
    for (name, change) in CHANGES {
        let connection = pool.get().unwrap();
        change(&connection).unwrap();
        assert_ne!(fingerprint(&connection), fresh, "{name}");
        drop(connection);
        assert_eq!(fingerprint(&pool.get().unwrap()), fresh, "{name}");
        // A change that its own loan never uses is the harder one to see.
        for route in routes {
            route(&mut pool.get().unwrap(), change).unwrap();
            assert_eq!(fingerprint(&pool.get().unwrap()), fresh, "{name}");
        }
    }
}

#[test]
fn the_same_holds_under_both_data_sources() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    let fresh = fingerprint(&Connection::open(&path).unwrap());
    let mut config = DataSourceConfig::new(format!("sqlite:{}", path.display()));
    (config.pool.max_active, config.statement_cache_size) = (1, 16);

    let db = DataSource::new(config.clone()).unwrap();
    let on_loan = |work: Change| {
        let mut connection = db.get_connection().unwrap();
        let Native::Sqlite(native) = connection.native().unwrap() else {
            unreachable!()
        };
        let before = fingerprint(native);
        work(native).unwrap();
        before
    };
    for (_, change) in CHANGES.into_iter().chain([CHANGES[0]]) {
        assert_eq!(on_loan(change), fresh);
    }

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build();
    runtime.unwrap().block_on(async {
        let db = AsyncDataSource::new(config).await.unwrap();
        for (_, change) in CHANGES.into_iter().chain([CHANGES[0]]) {
            let mut connection = db.get_connection().await.unwrap();
            let AsyncNative::Sqlite(native) = connection.native().await.unwrap() else {
                unreachable!()
            };
            let (before, changed) = native.call(move |c| (fingerprint(c), change(c))).await;
            assert_eq!((&before, changed), (&fresh, Ok(())));
        }
    });
}

#[test]
fn a_loan_that_only_looks_keeps_its_connection_and_the_set_up() {
    let folder = tempfile::tempdir().unwrap();
    let pool = pool_of_one(in_file(&folder).after_connect(set_up));
    let [first, second] = [(); 2].map(|()| fingerprint(&pool.get().unwrap()));
    assert_eq!(first, second);
    assert_eq!(pool.stats().resets, 0);
}

#[test]
fn a_collation_loader_from_the_set_up_stays() {
    let factory = SqliteFactory::new(":memory:");
    let pool = pool_of_one(factory.after_connect(|c| c.collation_needed(load_backwards)));
    let loans: [fn(&SqliteConnection); 2] = [
        |c| assert!(!c.is_busy()),
        |c| c.collation_needed(|_, _| Ok(())).unwrap(),
    ];
    for loan in loans {
        loan(&pool.get().unwrap());
        let connection = pool.get().unwrap();
        assert_eq!(
            connection.query_one(PROBES[5], [], |row| row.get(0)),
            Ok(false)
        );
        connection.mark_dirty();
    }
}

#[test]
fn a_busy_handler_from_the_set_up_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let (sender, calls) = std::sync::mpsc::channel();
    let pool = pool_of_one(in_file(&folder).after_connect(move |native| {
        let sender = sender.clone();
        native.busy_handler(Some(move |count| sender.send(count).is_err()))
    }));
    let writer = pool.factory().create().unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    for timeout in [Duration::ZERO, Duration::from_millis(1)] {
        pool.get().unwrap().busy_timeout(timeout).unwrap();
        let connection = pool.get().unwrap();
        calls.try_iter().for_each(drop);
        connection.execute_batch("BEGIN IMMEDIATE").unwrap_err();
        assert_eq!(calls.try_iter().count(), 1);
    }
}

#[test]
fn an_earlier_loans_interrupt_handle_stops_nothing() {
    let pool = pool_of_one(SqliteFactory::new(":memory:"));
    let handle = pool.get().unwrap().get_interrupt_handle();
    let connection = pool.get().unwrap();
    let mut statement = connection.prepare("VALUES (1), (2)").unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    let rows: Result<Vec<i64>> = rows.inspect(|_| handle.interrupt()).collect();
    assert_eq!(rows, Ok(vec![1, 2]));
}

#[test]
fn each_loan_counts_its_changes_as_a_fresh_connection_does() {
    const COUNTS: &str = "SELECT changes(), total_changes(), last_insert_rowid()";
    const SCHEMA: &str = "PRAGMA trusted_schema = OFF; CREATE TABLE t (n); CREATE TABLE log (n);
        CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT INTO log VALUES (total_changes()); END";
    let pool = pool_of_one(SqliteFactory::new(":memory:").init_sql(SCHEMA));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    Connection::open(&path)
        .unwrap()
        .execute_batch(SCHEMA)
        .unwrap();
    let read = |row: &rusqlite::Row<'_>| <(i64, i64, i64)>::try_from(row);
    for _ in 0..2 {
        let (loan, fresh) = (pool.get().unwrap(), Connection::open(&path).unwrap());
        for sql in [
            "SELECT 1",
            "INSERT INTO t VALUES (1), (2)",
            "DELETE FROM t WHERE 0",
            "UPDATE t SET n = changes() + 1",
        ] {
            loan.execute_batch(sql).unwrap();
            fresh.execute_batch(sql).unwrap();
            assert_eq!(
                loan.query_one(COUNTS, [], read),
                fresh.query_one(COUNTS, [], read)
            );
            assert_eq!(
                (
                    loan.changes(),
                    loan.total_changes(),
                    loan.last_insert_rowid()
                ),
                (
                    fresh.changes(),
                    fresh.total_changes(),
                    fresh.last_insert_rowid()
                ),
            );
        }
    }
    assert_eq!(pool.stats().resets, 0);
}

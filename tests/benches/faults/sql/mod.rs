//! The scenarios for PostgreSQL and MySQL.

mod pools;

use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use pool_tests::{Mysql, Postgres, Proxy, SqlServer};

use crate::table::Table;
use pools::{Build, Lender, Outcome, RUNTIME};

/// A request that takes longer is reported as hanging.
const LIMIT: Duration = Duration::from_secs(5);
const OUTAGE: Duration = Duration::from_secs(8);

struct Dialect {
    title: &'static str,
    pools: &'static [(&'static str, Build)],
    set_up: &'static str,
    /// Each has a name, SQL that leaves it behind, and a query whose outcome it changes.
    leftovers: &'static [[&'static str; 3]],
    sleep: &'static str,
    sleepers: &'static str,
}

const OPEN_TRANSACTION: [&str; 3] = [
    "open transaction",
    "BEGIN; INSERT INTO t VALUES (1)",
    "SELECT count(*) FROM t",
];

pub fn postgres() {
    run::<Postgres>(&Dialect {
        title: "PostgreSQL",
        pools: pools::POSTGRES,
        set_up: "CREATE TABLE t (n int); CREATE ROLE tenant",
        leftovers: &[
            OPEN_TRANSACTION,
            ["failed transaction", "BEGIN; SELECT 1 / 0", "SELECT 1"],
            ["role", "SET ROLE tenant", "SELECT current_user"],
            [
                "search_path",
                "SET search_path = tenant",
                "SHOW search_path",
            ],
        ],
        sleep: "SELECT pg_sleep(60)",
        sleepers: "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    });
}

pub fn mysql() {
    run::<Mysql>(&Dialect {
        title: "MariaDB",
        pools: pools::MYSQL,
        set_up: "CREATE TABLE t (n INT)",
        leftovers: &[
            OPEN_TRANSACTION,
            ["database", "USE mysql", "SELECT DATABASE()"],
            ["variable", "SET @v = 'left'", "SELECT COALESCE(@v, '')"],
        ],
        sleep: "SELECT SLEEP(60)",
        sleepers: "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'",
    });
}

/// One pool, with all of its connections open, behind a proxy of its own.
struct Subject {
    /// Dropped first, which frees any request that hangs.
    proxy: Proxy,
    lender: Lender,
}

impl Subject {
    fn new<S: SqlServer>(server: &S, build: Build, size: u32, deadline: Option<Duration>) -> Self {
        let proxy = Proxy::new(server.server().address());
        let lender = build(&S::url_at(proxy.port()), size, deadline);
        drop((0..size).map(|_| lender().unwrap()).collect::<Vec<_>>());
        // Some pools finish a return in the background.
        sleep(Duration::from_millis(100));
        Self { proxy, lender }
    }

    fn ask(&self, sql: &str) -> Outcome<String> {
        (self.lender)()?.ask(sql)
    }

    fn timed_request(&self) -> String {
        let (lender, (sender, receiver)) = (self.lender.clone(), mpsc::channel());
        thread::spawn(move || {
            let (_runtime, start) = (RUNTIME.enter(), Instant::now());
            let is_served = lender().and_then(|mut loan| loan.ask("SELECT 1")).is_ok();
            sender.send((is_served, start.elapsed().as_millis())).ok();
        });
        match receiver.recv_timeout(LIMIT) {
            Ok((true, millis)) => format!("served in {millis} ms"),
            Ok((false, millis)) => format!("error after {millis} ms"),
            Err(_) => format!("hangs (over {LIMIT:?})"),
        }
    }
}

fn run<S: SqlServer>(dialect: &Dialect) {
    let _runtime = RUNTIME.enter();
    let server = &S::start(None);
    let admin = dialect.pools[0].1(&server.url(), 1, None);
    admin().unwrap().ask(dialect.set_up).unwrap();

    let names: Vec<_> = dialect.pools.iter().map(|(name, _)| *name).collect();
    let table = Table::new(dialect.title, &names);
    let builds = || dialect.pools.iter().map(|(_, build)| *build);
    let subjects = |size, deadline| -> Vec<_> {
        let new = |build| Subject::new(server, build, size, deadline);
        builds().map(new).collect()
    };

    let leaks = builds().map(|build| leaks(dialect, || Subject::new(server, build, 1, None)));
    table.row("State that reaches the next borrower", leaks);

    let sleepers = || admin().unwrap().ask(dialect.sleepers).unwrap();
    let pools = subjects(1, None);
    let abandoned = pools
        .iter()
        .map(|pool| abandon(pool, dialect.sleep, sleepers));
    table.row("Next borrower after an abandoned 60 s query", abandoned);

    let pools = subjects(8, None);
    server.restart();
    let failures = in_parallel(&pools, |pool| {
        let failed = (0..16).filter(|_| pool.ask("SELECT 1").is_err());
        format!("{} of 16", failed.count())
    });
    table.row("Requests that fail after a restart, 8 idle", failures);

    for (size, deadline) in [(4, None), (32, None), (4, Some(Duration::from_millis(200)))] {
        let pools = subjects(size, deadline);
        sleep(Duration::from_millis(1500));
        pools.iter().for_each(|pool| pool.proxy.black_hole());
        let deadline = deadline.map_or(String::new(), |limit| format!(", deadline {limit:?}"));
        let scenario = format!("{size} idle connections black-holed{deadline}");
        table.row(&scenario, in_parallel(&pools, Subject::timed_request));
    }

    let scenario = format!("Server down for {OUTAGE:?} under traffic");
    table.row(&scenario, in_parallel(&subjects(8, None), outage));
    let added = in_parallel(&subjects(1, None), added_round_trips);
    table.row("Round trips added to a clean borrow", added);
    let scenario = "Reconnects after 1,000 abandoned 5 ms queries";
    let short = dialect.sleep.replace("60", "0.005");
    let reconnects = |pool: &Subject| reconnects(pool, &short);
    table.row(scenario, subjects(8, None).iter().map(reconnects));
}

fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let work = &work;
    thread::scope(|scope| {
        let start = |item| {
            scope.spawn(move || {
                let _runtime = RUNTIME.enter();
                work(item)
            })
        };
        let threads: Vec<_> = items.iter().map(start).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

fn leaks(dialect: &Dialect, new_pool: impl Fn() -> Subject) -> String {
    let leaked = dialect.leftovers.iter().filter(|[_, sql, probe]| {
        let pool = new_pool();
        let clean = pool.ask(probe).unwrap();
        pool.ask(sql).ok();
        pool.ask(probe).ok() != Some(clean)
    });
    let names: Vec<_> = leaked.map(|[name, ..]| *name).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}

const CANNOT_ABANDON: &str = "cannot abandon";

fn abandon(pool: &Subject, sql: &str, sleepers: impl Fn() -> String) -> String {
    let before: u32 = sleepers().parse().unwrap();
    let patience = Duration::from_millis(50);
    if !(pool.lender)().unwrap().abandon(sql, patience) {
        return CANNOT_ABANDON.into();
    }
    let next = pool.timed_request();
    let is_gone = sleepers().parse::<u32>().unwrap() <= before;
    format!(
        "{next}, query {}",
        if is_gone { "gone" } else { "still running" }
    )
}

fn reconnects(pool: &Subject, sql: &str) -> String {
    let before = pool.proxy.connections();
    let abandon = |_| {
        (pool.lender)()
            .unwrap()
            .abandon(sql, Duration::from_millis(1))
    };
    if !(0..1000).all(abandon) {
        return CANNOT_ABANDON.into();
    }
    (pool.proxy.connections() - before).to_string()
}

/// Four clients each send a request every 20 ms, from the moment that the server is gone.
fn outage(pool: &Subject) -> String {
    pool.proxy.refuse(true);
    pool.proxy.cut();
    let (before, end) = (pool.proxy.connections(), Instant::now() + OUTAGE);
    let client = |(): &()| {
        let mut failures = 0;
        while pool.ask("SELECT 1").is_err() && Instant::now() < end + LIMIT {
            failures += 1;
            sleep(Duration::from_millis(20));
        }
        (failures, end.elapsed().as_millis())
    };
    thread::scope(|scope| {
        let clients = scope.spawn(|| in_parallel(&[(); 4], client));
        sleep(OUTAGE);
        let connects = pool.proxy.connections() - before;
        pool.proxy.refuse(false);
        let clients = clients.join().unwrap();
        let failures: u32 = clients.iter().map(|client| client.0).sum();
        let first = clients.iter().map(|client| client.1).min().unwrap();
        format!("{failures} failed, {connects} connects, back in {first} ms")
    })
}

fn added_round_trips(pool: &Subject) -> String {
    let before = pool.proxy.round_trips();
    (0..100).for_each(|_| _ = pool.ask("SELECT 1").unwrap());
    sleep(Duration::from_millis(100));
    let each = (pool.proxy.round_trips() - before) as f64 / 100.;
    format!("{}", each - 1.)
}

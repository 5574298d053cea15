//! The scenarios for PostgreSQL and MySQL.

mod pools;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use pool_tests::{Mysql, Postgres, Proxy, SqlServer, wait_until};

use crate::table::Table;
use pools::{Build, Lender, Outcome, RUNTIME};

/// A request that takes longer is reported as hanging.
const LIMIT: Duration = Duration::from_secs(5);
/// The same, for work that is slow by design.
const LONG_LIMIT: Duration = Duration::from_secs(30);
const OUTAGE: Duration = Duration::from_secs(8);

/// A name, SQL that leaves something behind, and a query whose outcome that changes.
type Leftover = [&'static str; 3];

struct Dialect {
    title: &'static str,
    pools: &'static [(&'static str, Build)],
    set_up: &'static str,
    leftovers: &'static [Leftover],
    left_by_stored_code: &'static [Leftover],
    traces: &'static [Leftover],
    sleep: &'static str,
    sleepers: &'static str,
    /// Counts the prepared statements of the session or, on MySQL, of the server.
    prepared: &'static str,
    /// Allows the server fewer prepared statements than any pool caches.
    limit_prepared: Option<&'static str>,
}

const OPEN_TRANSACTION: Leftover = [
    "open transaction",
    "BEGIN; INSERT INTO t VALUES (1)",
    "SELECT count(*) FROM t",
];

pub fn postgres() {
    const TENANT: &str = "SELECT coalesce(current_setting('app.tenant', true), '')";
    run::<Postgres>(&Dialect {
        title: "PostgreSQL",
        pools: pools::POSTGRES,
        set_up: "CREATE TABLE t (n int); CREATE ROLE tenant;
            CREATE TABLE item (id serial); CREATE TABLE visit (n int);
            CREATE FUNCTION set_tenant(name text) RETURNS text LANGUAGE sql
                AS $$ SELECT set_config('app.tenant', name, false) $$;
            CREATE FUNCTION become_tenant() RETURNS int LANGUAGE plpgsql
                AS $$ BEGIN SET ROLE tenant; RETURN 1; END $$;
            CREATE FUNCTION on_visit() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN SET app.tenant = 'a'; RETURN NEW; END $$;
            CREATE TRIGGER on_visit BEFORE INSERT ON visit
                FOR EACH ROW EXECUTE FUNCTION on_visit()",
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
        left_by_stored_code: &[
            ["function's variable", "SELECT set_tenant('a')", TENANT],
            [
                "function's role",
                "SELECT become_tenant()",
                "SELECT current_user",
            ],
            ["trigger's variable", "INSERT INTO visit VALUES (1)", TENANT],
        ],
        traces: &[["key", "INSERT INTO item DEFAULT VALUES", "SELECT lastval()"]],
        sleep: "SELECT pg_sleep(60)",
        sleepers: "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
        prepared: "SELECT count(*) FROM pg_prepared_statements",
        limit_prepared: None,
    });
}

pub fn mysql() {
    const TENANT: &str = "SELECT COALESCE(@tenant, '')";
    run::<Mysql>(&Dialect {
        title: "MariaDB",
        pools: pools::MYSQL,
        set_up: "CREATE TABLE t (n INT); CREATE ROLE tenant;
            CREATE TABLE item (id SERIAL); CREATE TABLE visit (n INT);
            CREATE FUNCTION set_tenant(name TEXT) RETURNS TEXT RETURN @tenant := name;
            CREATE FUNCTION become_tenant() RETURNS INT SQL SECURITY INVOKER
                BEGIN SET ROLE tenant; RETURN 1; END;
            CREATE TRIGGER on_visit BEFORE INSERT ON visit FOR EACH ROW SET @tenant = 'a'",
        leftovers: &[
            OPEN_TRANSACTION,
            ["database", "USE mysql", "SELECT DATABASE()"],
            ["variable", "SET @v = 'left'", "SELECT COALESCE(@v, '')"],
        ],
        left_by_stored_code: &[
            ["function's variable", "SELECT set_tenant('a')", TENANT],
            [
                "function's role",
                "SELECT become_tenant()",
                "SELECT COALESCE(CURRENT_ROLE(), '')",
            ],
            ["trigger's variable", "INSERT INTO visit VALUES (1)", TENANT],
        ],
        traces: &[
            [
                "key",
                "INSERT INTO item VALUES ()",
                "SELECT LAST_INSERT_ID()",
            ],
            [
                "warnings",
                "INSERT IGNORE INTO item VALUES (1), (1)",
                "SHOW WARNINGS",
            ],
        ],
        sleep: "SELECT SLEEP(60)",
        sleepers: "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'",
        prepared: "SELECT variable_value FROM information_schema.global_status
            WHERE variable_name = 'prepared_stmt_count'",
        limit_prepared: Some("SET GLOBAL max_prepared_stmt_count = 16"),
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
        self.within(LIMIT, |lender| {
            timed(|| lender().and_then(|mut loan| loan.ask("SELECT 1")))
        })
    }

    /// Gives the work a thread of its own, since it may never end.
    fn within(
        &self,
        limit: Duration,
        work: impl FnOnce(Lender) -> String + Send + 'static,
    ) -> String {
        let (lender, (sender, receiver)) = (self.lender.clone(), mpsc::channel());
        thread::spawn(move || {
            let _runtime = RUNTIME.enter();
            sender.send(work(lender)).ok();
        });
        match receiver.recv_timeout(limit) {
            Ok(outcome) => outcome,
            Err(RecvTimeoutError::Timeout) => format!("hangs (over {limit:?})"),
            Err(RecvTimeoutError::Disconnected) => "panics".into(),
        }
    }
}

fn timed(request: impl FnOnce() -> Outcome<String>) -> String {
    let start = Instant::now();
    match (request(), start.elapsed().as_millis()) {
        (Ok(_), millis) => format!("served in {millis} ms"),
        (Err(_), millis) => format!("error after {millis} ms"),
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
    let single = |build| Subject::new(server, build, 1, None);

    for (scenario, leftovers) in [
        ("State that reaches the next borrower", dialect.leftovers),
        ("Stored code's state that does", dialect.left_by_stored_code),
        ("The last statement's traces that do", dialect.traces),
    ] {
        table.row(
            scenario,
            builds().map(|build| leaks(leftovers, || single(build))),
        );
    }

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

    let sleep_for = |seconds| dialect.sleep.replace("60", seconds);
    let silent = |pool: &Subject| disturb(pool, sleep_for("1"), Proxy::black_hole);
    let scenario = "Connection goes silent during a 1 s statement";
    table.row(scenario, in_parallel(&subjects(1, None), silent));
    for (scenario, refuses) in [
        ("Healthy 20 s statement", false),
        ("Healthy 20 s statement, new connections refused", true),
    ] {
        let slow = |pool: &Subject| disturb(pool, sleep_for("20"), |proxy| proxy.refuse(refuses));
        table.row(scenario, in_parallel(&subjects(1, None), slow));
    }

    let scenario = format!("Server down for {OUTAGE:?} under traffic");
    table.row(&scenario, in_parallel(&subjects(8, None), outage));
    let added = in_parallel(&subjects(1, None), added_round_trips);
    table.row("Round trips added to a clean borrow", added);
    let scenario = "Reconnects after 1,000 abandoned 5 ms queries";
    let short = sleep_for("0.005");
    let reconnects = |pool: &Subject| reconnects(pool, &short);
    table.row(scenario, subjects(8, None).iter().map(reconnects));

    // MySQL counts and limits the statements of the whole server, so the pools take turns.
    let alone = |build| {
        wait_until("the last pool's statements are gone", || {
            admin().unwrap().ask(dialect.prepared).unwrap() == "0"
        });
        single(build)
    };
    let left = builds().map(|build| cancel_prepares(&alone(build), dialect.prepared));
    table.row("Statements left after 3,000 cancelled prepares", left);
    if let Some(limit) = dialect.limit_prepared {
        admin().unwrap().ask(limit).unwrap();
        let failures = builds().map(|build| new_statements(&alone(build)));
        table.row("New statements that fail at the server's limit", failures);
    }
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

fn leaks(leftovers: &[Leftover], new_pool: impl Fn() -> Subject) -> String {
    let leaked = leftovers.iter().filter(|[_, sql, probe]| {
        let pool = new_pool();
        // In a clean session, `lastval()` is an error.
        let clean = pool.ask(probe).ok();
        // A pool may be more careful with a statement that it has not met before.
        (0..3).any(|_| {
            pool.ask(sql).ok();
            pool.ask(probe).ok() != clean
        })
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

/// Times a statement, and injects the fault 200 ms into it.
fn disturb(pool: &Subject, sql: String, fault: impl FnOnce(&Proxy) + Send) -> String {
    let before = pool.proxy.connections();
    let (borrowed, has_borrowed) = mpsc::channel();
    let outcome = thread::scope(|scope| {
        scope.spawn(move || {
            has_borrowed.recv().unwrap();
            sleep(Duration::from_millis(200));
            fault(&pool.proxy);
        });
        pool.within(LONG_LIMIT, move |lender| {
            let mut loan = lender().unwrap();
            borrowed.send(()).unwrap();
            timed(|| loan.ask(&sql))
        })
    });
    format!("{outcome}, {} connects", pool.proxy.connections() - before)
}

/// A new connection starts with no statements, so those are counted too.
fn cancel_prepares(pool: &Subject, count: &'static str) -> String {
    let before = pool.proxy.connections();
    let left = pool.within(LONG_LIMIT, |lender| {
        let cancel = |n| lender().unwrap().cancel_prepare(&format!("SELECT {n}"));
        if !(0..3000).all(cancel) {
            return CANNOT_ABANDON.into();
        }
        // Some pools close statements in the background, or with their next request.
        sleep(Duration::from_millis(100));
        let left = lender().and_then(|mut loan| loan.ask("SELECT 1").and_then(|_| loan.ask(count)));
        left.unwrap_or_else(|error| format!("error: {error}"))
    });
    format!("{left}, {} connects", pool.proxy.connections() - before)
}

fn new_statements(pool: &Subject) -> String {
    let run = |n| (pool.lender)()?.run_prepared(&format!("SELECT {n}"));
    format!("{} of 100", (0..100).filter(|&n| run(n).is_err()).count())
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

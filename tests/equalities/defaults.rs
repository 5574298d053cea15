//! The same work gives the same results, whatever the server's defaults are.

use std::sync::LazyLock;

use fastrand::Rng;
use parking_lot::Mutex;
use pool_jdbc_like::{DataSourceConfig, Result};
use pool_tests::{Mysql, SqlServer};

use crate::bound::{QUERIES, WRITES};
use crate::client::{Db, End, within};
use crate::expressions::Generator;
use crate::fixture::{Fixture, Kind, pool_of};
use crate::property::{Choose, Verdict, agree, check, tell};

/// A setting, and the values that it may have besides its usual one.
const SETTINGS: &str = "
    --m autocommit = 0
    --m completion_type = 'CHAIN' | 'RELEASE'
    --m character_set_server = latin1 | utf8mb3
    --m collation_server = utf8mb4_bin | latin1_german2_ci
    --m time_zone = '+09:00' | '-03:30'
    --m init_connect = 'SET NAMES latin1' | 'SET NAMES utf8' | 'SET autocommit = 0'
    -p- TimeZone = 'Asia/Tokyo' | 'America/St_Johns'
    -p- DateStyle = 'SQL, DMY' | 'German' | 'ISO, YMD'
    -p- IntervalStyle = sql_standard | iso_8601
    -p- client_encoding = LATIN1 | SJIS";

/// Statements that a default is likely to change.
const SENSITIVE: &str = "
    -pm UPDATE t SET s = 'é😀', moment = '2024-01-02 03:04:05' WHERE id = #k
    -pm SELECT 'é😀', char_length('é😀'), 'a' = 'A', 'a' = 'a ', 'ß' = 'ss', 'ä' < 'b'
    -pm SELECT concat(moment, '/', at, '/', day), CAST(moment AS DATE) FROM t ORDER BY id
    -p- SELECT '01/02/03'::date, '2024-01-01'::timestamptz
    -p- SELECT (interval '-1 day 2 hours')::text
    --m SELECT id FROM t WHERE s = CAST(i AS CHAR)
    --m SELECT unix_timestamp(moment), hex(s) FROM t ORDER BY id";

/// MariaDB then ignores the character set that a client asks for. MySQL has no such option.
const OPTIONS: [&str; 2] = [
    "--loose-skip-character-set-client-handshake",
    "--character-set-server=latin1",
];

/// Works on a MySQL server of its own with these global settings, as a user without privileges,
/// since `init_connect` spares the others.
pub fn with_globals<T>(db: &Db, globals: &[&str], work: impl FnOnce(DataSourceConfig) -> T) -> T {
    static SERVER: LazyLock<Mutex<Mysql>> =
        LazyLock::new(|| Mysql::start_with(None, &OPTIONS).into());

    let server = SERVER.lock();
    let mut admin = db.open_with(DataSourceConfig::new(server.url())).borrow();
    admin.run(
        "DROP DATABASE test; CREATE DATABASE test CHARSET utf8mb4;
         CREATE USER IF NOT EXISTS app IDENTIFIED BY 'app'; GRANT ALL ON test.* TO app;
         SET GLOBAL autocommit = 1, GLOBAL completion_type = 0, GLOBAL init_connect = '',
             GLOBAL time_zone = SYSTEM, GLOBAL character_set_server = utf8mb4",
    );
    for global in globals {
        admin.run(&format!("SET GLOBAL {global}"));
    }
    let url = server.url().replace("admin:admin-password", "app:app");
    work(DataSourceConfig::new(url).pool(pool_of(1)))
}

/// Works on a new PostgreSQL database, since a pooler keeps the sessions of an old one.
fn with_defaults<T>(
    db: &Db,
    rng: &mut Rng,
    settings: &[&str],
    work: impl FnOnce(DataSourceConfig) -> T,
) -> T {
    let (fixture, mut admin) = (Fixture::new(db.kind), db.connect());
    for setting in settings {
        let owner = rng.pick(&["DATABASE", "ROLE admin IN DATABASE"]);
        admin.run(&format!("ALTER {owner} {} SET {setting}", fixture.name));
    }
    let outcome = work(fixture.config());
    admin.run(&format!("DROP DATABASE {} WITH (FORCE)", fixture.name));
    outcome
}

crate::on!(postgres, pgbouncer, mysql: the_servers_defaults_change_no_result);
fn the_servers_defaults_change_no_result(db: &Db) {
    check(db, 8, |rng| {
        let mut choices = db.lines(SETTINGS);
        // PgBouncer lets no client choose it.
        choices.retain(|it| db.kind != Kind::PgBouncer || !it.starts_with("IntervalStyle"));
        let count = rng.usize(1..=3);
        let settings = Vec::from_iter(rng.choose_multiple(choices, count).iter().map(|line| {
            let (name, values) = line.split_once(" = ").unwrap();
            format!(
                "{name} = {}",
                rng.pick(&Vec::from_iter(values.split(" | ")))
            )
        }));
        let (settings, seed) = (Vec::from_iter(settings.iter().map(|it| &**it)), rng.u64(..));
        let work = |config| work(db, &mut Rng::with_seed(seed), config);
        let (plain, odd) = match db.kind {
            Kind::Mysql => (work(db.config()), with_globals(db, &settings, work)),
            _ => (work(db.config()), with_defaults(db, rng, &settings, work)),
        };
        if let Some(at) = (0..plain.len()).find(|&at| !agree(&plain[at].1, &odd[at].1)) {
            let (step, odd, plain) = (&plain[at].0, tell(&odd[at].1), tell(&plain[at].1));
            return Verdict::Unequal(format!("{settings:?}\n{step}\n  {odd}\n  without: {plain}"));
        }
        match plain.iter().filter(|step| step.1.is_ok()).count() * 2 > plain.len() {
            true => Verdict::Equal,
            false => Verdict::Inconclusive,
        }
    });
}

/// Each step with its result, and after each write what another connection then sees.
fn work(db: &Db, rng: &mut Rng, config: DataSourceConfig) -> Vec<(String, Result<String>)> {
    let (generator, source) = (Generator::new(db), db.open_with(config.clone()));
    let observer = db.open_with(config);
    let created = source.borrow().script(&generator.create_table("", ""));
    let mut steps = vec![("creating t".into(), created.map(|()| String::new()))];
    for loan in 0..4 {
        let mut conn = source.borrow();
        for _ in 0..10 {
            let table = rng.pick(&[QUERIES, WRITES, SENSITIVE, SENSITIVE]);
            let template = rng.pick(&db.lines(table));
            let statement = generator.statement(rng, template, 1);
            let (sql, values) = (&statement.sql, generator.values(rng, &statement));
            let end = rng.pick(&[None, None, Some(End::Commit), Some(End::Rollback)]);
            let step = format!("in loan {loan}, {sql} with {values:?}, ended by {end:?}");
            let result = within(&mut *conn, end, |conn| conn.query(sql, &values));
            steps.push((step.clone(), result));
            if !sql.starts_with("SELECT") {
                let seen = observer.borrow().query("SELECT * FROM t ORDER BY id", &[]);
                steps.push((format!("the table after, {step}"), seen));
            }
        }
        // This has the session reset, which brings the server's defaults back.
        if db.kind != Kind::PgBouncer {
            let dirtied = conn.script(db.pick("", "SET work_mem = '5MB'", "SET @dirty = 1"));
            steps.push(("a SET".into(), dirtied.map(|()| String::new())));
        }
    }
    steps
}

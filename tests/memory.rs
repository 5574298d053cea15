//! What a connection holds during and after large inputs.
//!
//! Each input has a tenth of its full size, unless `POOL_TEST_FULL_SIZE` is set. With `--nocapture`
//! the figures are printed.

#[expect(dead_code, reason = "the other suites use the rest")]
#[path = "datasource/fixture.rs"]
mod fixture;

use fixture::{Fixture, Kind};
use peak_alloc::PeakAlloc;
use pool_jdbc_like::{Connection, DataSource, Native, rusqlite};
use pool_tests::wait_until;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MB: usize = 1_000_000;

/// MySQL's driver keeps buffers of 4 MiB for the process. Beyond that, one large statement stays cached.
fn max_kept(scale: usize) -> usize {
    (6 + 2 * scale) * MB
}

/// Some work at a scale of 1 or 10. It may take so many megabytes at the first.
struct Input {
    name: &'static str,
    run: fn(&mut Connection, usize),
    peak: usize,
}

const INPUTS: [Input; 8] = [
    Input {
        name: "`execute_many`: 64 empty strings, then 4,000 of 250 kB",
        run: many,
        peak: 10,
    },
    Input {
        name: "100 `IN` lists of about 30,000 placeholders",
        run: lists,
        peak: 10,
    },
    Input {
        name: "The same through the factory's cache",
        run: native_lists,
        peak: 10,
    },
    Input {
        name: "A parameter of 100 MB",
        run: parameter,
        peak: 60,
    },
    Input {
        name: "The same through the driver's API",
        run: native_parameter,
        peak: 60,
    },
    Input {
        name: "A value of 100 MB in a row",
        run: value,
        peak: 60,
    },
    Input {
        name: "The same through the driver's API",
        run: native_value,
        peak: 60,
    },
    Input {
        name: "A statement of 100 MB",
        run: statement,
        peak: 150,
    },
];

/// It is one test, since the heap is the process's.
#[test]
#[ignore = "needs a server"]
fn memory_follows_the_input_and_is_given_back() {
    let scale = std::env::var_os("POOL_TEST_FULL_SIZE").map_or(1, |_| 10);
    for kind in [Kind::Sqlite, Kind::Postgres, Kind::Mysql] {
        let fixture = Fixture::new(kind);
        let set_up = fixture.pick(
            "CREATE TABLE t (s TEXT)",
            "CREATE TABLE t (s text)",
            "CREATE TABLE t (s LONGTEXT) ENGINE = InnoDB; SET GLOBAL max_allowed_packet = 1 << 30",
        );
        let open = || DataSource::new(fixture.config()).unwrap();
        open()
            .get_connection()
            .unwrap()
            .execute_batch(set_up)
            .unwrap();
        for input in INPUTS {
            let db = open();
            let before = HEAP.current_usage();
            HEAP.reset_peak_usage();
            (input.run)(&mut db.get_connection().unwrap(), scale);
            let peak = HEAP.peak_usage().saturating_sub(before);
            drop(db.get_connection().unwrap());
            wait_until("a replaced connection is gone", || {
                db.stats().destroying == 0
            });
            let kept = HEAP.current_usage().saturating_sub(before);
            let megabytes = |bytes| bytes as f64 / MB as f64;
            let figures = format!(
                "{kind:?} | {} | {:.1} | {:.1}",
                input.name,
                megabytes(peak),
                megabytes(kept)
            );
            println!("{figures}");
            assert!(
                peak < scale * input.peak * MB && kept < max_kept(scale),
                "{figures}"
            );
        }
    }
}

fn many(conn: &mut Connection, scale: usize) {
    let lengths = [0; 64].into_iter().chain((0..400 * scale).map(|_| 250_000));
    let sets = lengths.map(|length| ["a".repeat(length)]);
    conn.execute_many("DELETE FROM t WHERE s = ?", sets)
        .unwrap();
}

fn list_sizes(scale: usize) -> impl Iterator<Item = usize> {
    (0..100).map(move |less| 3000 * scale - less)
}

fn list(size: usize, mark: impl Fn(usize) -> String) -> String {
    let marks: Vec<_> = (1..=size).map(mark).collect();
    format!("SELECT s FROM t WHERE length(s) IN ({})", marks.join(","))
}

fn lists(conn: &mut Connection, scale: usize) {
    for size in list_sizes(scale) {
        conn.query(&list(size, |_| "?".into()), vec![1; size])
            .unwrap();
    }
}

fn native_lists(conn: &mut Connection, scale: usize) {
    for size in list_sizes(scale) {
        let sql = list(size, |_| "?".into());
        match conn.native().unwrap() {
            Native::Sqlite(it) => drop(it.prepare_cached(&sql).unwrap()),
            Native::Postgres(it) => {
                drop(it.prepare_cached(&list(size, |n| format!("${n}"))).unwrap())
            }
            Native::Mysql(it) => drop(it.prepare_cached(&sql).unwrap()),
            _ => unreachable!("there are three drivers"),
        }
    }
}

fn large_text(scale: usize) -> String {
    "a".repeat(10 * MB * scale)
}

fn parameter(conn: &mut Connection, scale: usize) {
    conn.execute("DELETE FROM t WHERE s = ?", [large_text(scale)])
        .unwrap();
}

fn native_parameter(conn: &mut Connection, scale: usize) {
    let (sql, text) = ("DELETE FROM t WHERE s = ?", large_text(scale));
    match conn.native().unwrap() {
        Native::Sqlite(it) => drop(it.prepare_cached(sql).unwrap().execute([text]).unwrap()),
        Native::Postgres(it) => drop(it.query_cached(&sql.replace('?', "$1"), &[&text]).unwrap()),
        Native::Mysql(it) => it.exec_drop(sql, (text,)).unwrap(),
        _ => unreachable!("there are three drivers"),
    }
}

fn large_select(conn: &mut Connection, scale: usize) -> String {
    let length = 10 * MB * scale;
    match conn.native().unwrap() {
        Native::Sqlite(_) => format!("SELECT printf('%.{length}c', 'a')"),
        _ => format!("SELECT repeat('a', {length})"),
    }
}

fn value(conn: &mut Connection, scale: usize) {
    let sql = large_select(conn, scale);
    let text: String = conn.query_one(&sql, ()).unwrap().get(0).unwrap();
    assert_eq!(text.len(), 10 * MB * scale);
}

fn native_value(conn: &mut Connection, scale: usize) {
    let sql = large_select(conn, scale);
    let text: String = match conn.native().unwrap() {
        Native::Sqlite(it) => it
            .query_one(&sql, [], |row: &rusqlite::Row<'_>| row.get(0))
            .unwrap(),
        Native::Postgres(it) => it.query_one(&sql, &[]).unwrap().get(0),
        Native::Mysql(it) => it.query_first(sql).unwrap().unwrap(),
        _ => unreachable!("there are three drivers"),
    };
    assert_eq!(text.len(), 10 * MB * scale);
}

fn statement(conn: &mut Connection, scale: usize) {
    let sql = format!("DELETE FROM t WHERE s = '{}'", large_text(scale));
    conn.execute(&sql, ()).unwrap();
}

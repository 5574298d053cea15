//! The contenders on SQLite.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use pool_jdbc_like::rusqlite::{Connection, Result};
use tokio::task::spawn_blocking;

use crate::jobs::{self, *};
use crate::measure::*;

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("bench.db");
    let url = &format!("sqlite:{}", path.display());
    set_up(url);
    if crate::has_part("point") {
        measure_points(path, url);
    }
    if crate::has_part("jobs") {
        let (private, shared) = (open(path), Arc::new(open(path)));
        let blocking = &mut |job| run_job(&private.lock(), job).unwrap();
        jobs::compare("SQLite", url, blocking, &mut |job| {
            spawned(run_off_thread(Arc::clone(&shared), job))
        });
    }
}

fn open(path: &Path) -> Mutex<Connection> {
    Mutex::new(Connection::open(path).unwrap())
}

fn point(conn: &Connection, sql: &str, id: i32) -> i32 {
    let mut statement = conn.prepare_cached(sql).unwrap();
    statement.query_one([id], |row| row.get(0)).unwrap()
}

fn measure_points(path: &Path, url: &str) {
    let held = || [(); SIZE].map(|()| Box::new(open(path)));
    let blocking_held = held();
    let contenders = [
        threads("rusqlite, held", move |worker, id| {
            point(&blocking_held[worker].lock(), POINT, id)
        }),
        data_source(url),
    ];
    crate::measure::compare("SQLite, blocking", &contenders);

    let name = "rusqlite, held, in spawn_blocking";
    let off_thread = tasks(name, held(), |held, worker, id| async move {
        let query = move || point(&held[worker].lock(), POINT, id);
        spawn_blocking(query).await.unwrap()
    });
    crate::measure::compare("SQLite, async", &[off_thread, async_data_source(url)]);
}

fn wide(conn: &Connection) -> Result<i64> {
    conn.prepare_cached(WIDE)?.query_one([0], |row| {
        let pair = |at| Ok(row.get::<_, i64>(at)? + row.get_ref(at + 1)?.as_str()?.len() as i64);
        (0..WIDTH).step_by(2).map(pair).sum()
    })
}

fn long(conn: &Connection, id: i32) -> i64 {
    point(conn, &LONG[id as usize % 2], id).into()
}

fn by_name(conn: &Connection, id: i32) -> Result<i64> {
    let name = &named()[id as usize].1;
    conn.prepare_cached(NAMED)?
        .query_one([name], |row| row.get(0))
}

fn run_job(conn: &Connection, job: Job) -> Result<i64> {
    match job {
        Job::Read => {
            let mut statement = conn.prepare_cached(READ)?;
            let items = statement.query_map([], |row| row.try_into())?;
            items.collect::<Result<_>>().map(checksum)
        }
        Job::Stream => {
            let mut statement = conn.prepare_cached(READ)?;
            let weights = statement.query_map([], |row| {
                Ok(weigh(row.get(0)?, row.get_ref(1)?.as_str()?, row.get(2)?))
            })?;
            weights.sum()
        }
        Job::Insert => {
            let transaction = conn.unchecked_transaction()?;
            let mut statement = conn.prepare_cached(INSERT)?;
            for (id, name, score) in &*ITEMS {
                statement.execute((id, name, score))?;
            }
            transaction.commit().map(|()| LARGE)
        }
        Job::Wide => (0..ROWS).map(|_| wide(conn)).sum(),
        Job::Long => Ok((0..ROWS).map(|id| long(conn, id)).sum()),
        Job::Named => (0..ROWS).map(|id| by_name(conn, id)).sum(),
    }
}

/// One `spawn_blocking` for each statement, or for all of an insert's.
async fn run_off_thread(shared: Arc<Mutex<Connection>>, job: Job) -> i64 {
    let calls = if let Job::Wide | Job::Long | Job::Named = job {
        ROWS
    } else {
        1
    };
    let mut sum = 0;
    for id in 0..calls {
        let shared = Arc::clone(&shared);
        let call = move || match job {
            Job::Wide => wide(&shared.lock()).unwrap(),
            Job::Long => long(&shared.lock(), id),
            Job::Named => by_name(&shared.lock(), id).unwrap(),
            _ => run_job(&shared.lock(), job).unwrap(),
        };
        sum += spawn_blocking(call).await.unwrap();
    }
    sum
}

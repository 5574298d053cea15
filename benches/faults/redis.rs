//! The Redis scenarios. Each pool is on its defaults, and each cell has a server of its own.

#[path = "../redis/pools.rs"]
mod pools;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use pool_core::BoxError;
use pool_tests::{Proxy, Redis, Server, Twemproxy, redis_command};
use redis::{ConnectionInfo, FromRedisValue, Value};
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

use crate::table::Table;
use pools::{Bb8, Deadpool, Lender, Loan, Ours, OursAsync, R2d2, R2d2Manager};

/// A cell that takes longer than this is reported as hanging.
const LIMIT: Duration = Duration::from_secs(15);

type Outcome = Result<String, BoxError>;

pub fn run() {
    let runtime = Arc::new(Runtime::new().unwrap());
    let pools = ["ours", "ours, async", "r2d2", "deadpool", "bb8"];
    let table = Table::new("Redis", &pools);
    macro_rules! rows {
        ($($title:literal: $scenario:ident;)+) => {
            $(table.row($title, cells(&runtime, [
                |runtime| runtime.block_on($scenario::<Ours>()),
                |runtime| runtime.block_on($scenario::<OursAsync>()),
                |runtime| runtime.block_on($scenario::<R2d2>()),
                |runtime| runtime.block_on($scenario::<Deadpool>()),
                |runtime| runtime.block_on($scenario::<Bb8>()),
            ]));)+
        };
    }
    rows! {
        "After `SELECT 3`, the next borrower's write goes to": select;
        "After `MULTI`, the next borrower's write": multi;
        "After `WATCH`, the next borrower's `EXEC`": watch;
        "After `AUTH` as another user, the next borrower is": auth;
        "An item pushed after an abandoned `BLPOP`": blpop;
        "`BLPOP` with a timeout of 1 s": long_block;
        "Failed requests of 20, after a restart under 8 idle connections": restart;
        "Failed writes of 20, after the address moves to a new primary": readonly;
        "First request after 4 idle connections are black-holed": black_hole;
        "20 requests behind twemproxy": twemproxy;
        "The same, without the driver's `CLIENT SETINFO`": twemproxy_unnamed;
        "Round trips added to a clean borrow": round_trips;
    }
}

/// Runs the cells side by side, each on a thread that it may block.
fn cells(runtime: &Arc<Runtime>, scenarios: [fn(&Runtime) -> Outcome; 5]) -> [String; 5] {
    let deadline = Instant::now() + LIMIT;
    let outcomes = scenarios.map(|scenario| {
        let ((sender, outcome), runtime) = (std::sync::mpsc::channel(), Arc::clone(runtime));
        thread::spawn(move || sender.send(scenario(&runtime)).ok());
        outcome
    });
    outcomes.map(|outcome| {
        match outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(outcome) => outcome.unwrap_or_else(|error| format!("error: {error}")),
            Err(std::sync::mpsc::RecvTimeoutError::Timeout) => format!("hangs for over {LIMIT:?}"),
            Err(_) => "the scenario panicked".into(),
        }
    })
}

/// Opens a pool and all its connections.
async fn warm<L: Lender>(address: std::net::SocketAddr, size: u32) -> Result<L, BoxError> {
    let pool = L::open(&format!("redis://{address}"), size).await;
    let mut loans = Vec::new();
    for _ in 0..size {
        loans.push(pool.lend().await?);
    }
    Ok(pool)
}

async fn ask<T: FromRedisValue>(pool: &impl Lender, command: &str) -> Result<T, BoxError> {
    let reply = pool.lend().await?.command(&redis_command(command)).await?;
    Ok(redis::from_redis_value(reply)?)
}

/// A pool of one, whose first borrower has run this command.
async fn after<L: Lender>(command: &str) -> Result<(Redis, L), BoxError> {
    let redis = Redis::with_settings("user other on nopass ~* +@all");
    let pool = warm(redis.address(), 1).await?;
    ask::<()>(&pool, command).await?;
    Ok((redis, pool))
}

fn verdict(is_right: bool, right: &str, wrong: &str) -> Outcome {
    Ok(if is_right { right } else { wrong }.into())
}

async fn failures(pool: &impl Lender) -> Outcome {
    let mut failures = 0;
    for _ in 0..20 {
        failures += u32::from(ask::<()>(pool, "INCR n").await.is_err());
    }
    Ok(failures.to_string())
}

async fn select<L: Lender>() -> Outcome {
    let (redis, pool) = after::<L>("SELECT 3").await?;
    ask::<()>(&pool, "SET k v").await?;
    verdict(redis.ask("EXISTS k"), "database 0", "database 3")
}

async fn multi<L: Lender>() -> Outcome {
    let (redis, pool) = after::<L>("MULTI").await?;
    ask::<()>(&pool, "SET k v").await?;
    verdict(redis.ask("EXISTS k"), "runs", "returns Ok and is lost")
}

async fn watch<L: Lender>() -> Outcome {
    let (redis, pool) = after::<L>("WATCH k").await?;
    redis.ask::<()>("SET k changed");
    let mut loan = pool.lend().await?;
    let reply = loan.pipeline(redis::pipe().atomic().incr("n", 1)).await?;
    verdict(reply != Value::Nil, "runs", "aborts")
}

async fn auth<L: Lender>() -> Outcome {
    let (_redis, pool) = after::<L>("AUTH other any").await?;
    let user: String = ask(&pool, "ACL WHOAMI").await?;
    verdict(user == "default", "itself", "that user")
}

async fn blpop<L: Lender>() -> Outcome {
    let (redis, pool) = after::<L>("PING").await?;
    // A blocking caller cannot drop a call, but can decline to wait for it.
    let mut command = redis_command("BLPOP jobs 0");
    command.set_no_response(L::IS_BLOCKING);
    let mut loan = pool.lend().await?;
    let _ = timeout(Duration::from_millis(50), loan.command(&command)).await;
    redis.wait_for_blocked(1);
    drop(loan);
    sleep(Duration::from_millis(50)).await;
    redis.ask::<()>("RPUSH jobs job");
    verdict(redis.ask("EXISTS jobs"), "survives", "is swallowed")
}

async fn long_block<L: Lender>() -> Outcome {
    let (_redis, pool) = after::<L>("PING").await?;
    ask::<()>(&pool, "BLPOP jobs 1").await?;
    Ok("works".into())
}

async fn restart<L: Lender>() -> Outcome {
    let redis = Redis::start();
    let pool = warm::<L>(redis.address(), 8).await?;
    redis.restart();
    failures(&pool).await
}

async fn readonly<L: Lender>() -> Outcome {
    let (old, new, absent) = (Redis::start(), Redis::start(), Server::new());
    let proxy = Proxy::new(old.address());
    let pool = warm::<L>(proxy.address(), 8).await?;
    old.ask::<()>(&format!("REPLICAOF 127.0.0.1 {}", absent.port()));
    proxy.retarget(new.address());
    failures(&pool).await
}

async fn black_hole<L: Lender>() -> Outcome {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = warm::<L>(proxy.address(), 4).await?;
    proxy.black_hole();
    sleep(Duration::from_millis(1500)).await;
    let start = Instant::now();
    ask::<()>(&pool, "GET k").await?;
    Ok(format!("served in {:.1} s", start.elapsed().as_secs_f64()))
}

async fn twemproxy<L: Lender>() -> Outcome {
    behind_twemproxy(async |url| L::open(url, 1).await).await
}

async fn twemproxy_unnamed<L: Unnamed>() -> Outcome {
    behind_twemproxy(L::open_unnamed).await
}

/// A pool whose check makes twemproxy hang up may still work, so connections are counted too.
async fn behind_twemproxy<L: Lender>(open: impl AsyncFnOnce(&str) -> L) -> Outcome {
    let redis = Redis::start();
    let twemproxy = Twemproxy::start(&redis);
    let proxy = Proxy::new(twemproxy.server().address());
    let pool = open(&format!("redis://{}", proxy.address())).await;
    let failed = failures(&pool).await?;
    Ok(format!("{failed} fail, {} connects", proxy.connections()))
}

/// A pool of one whose driver does not tell the server its name, which makes twemproxy hang up.
trait Unnamed: Lender {
    async fn open_unnamed(url: &str) -> Self {
        Self::open(url, 1).await
    }
}

impl Unnamed for Ours {}
impl Unnamed for OursAsync {}

impl Unnamed for R2d2 {
    async fn open_unnamed(url: &str) -> Self {
        let manager = R2d2Manager(redis::Client::open(unnamed(url)).unwrap());
        Self::builder().max_size(1).build(manager).unwrap()
    }
}

impl Unnamed for Deadpool {
    async fn open_unnamed(url: &str) -> Self {
        let manager = deadpool_redis::Manager::new(unnamed(url)).unwrap();
        Self::builder(manager).max_size(1).build().unwrap()
    }
}

impl Unnamed for Bb8 {
    async fn open_unnamed(url: &str) -> Self {
        let manager = bb8_redis::RedisConnectionManager::new(unnamed(url)).unwrap();
        Self::builder().max_size(1).build(manager).await.unwrap()
    }
}

fn unnamed(url: &str) -> ConnectionInfo {
    let info: ConnectionInfo = url.parse().unwrap();
    let settings = info.redis_settings().clone().set_skip_set_lib_name();
    info.set_redis_settings(settings)
}

async fn round_trips<L: Lender>() -> Outcome {
    let redis = Redis::start();
    let proxy = Proxy::new(redis.address());
    let pool = warm::<L>(proxy.address(), 1).await?;
    let before = proxy.round_trips();
    for _ in 0..100 {
        ask::<()>(&pool, "GET k").await?;
    }
    let added = (proxy.round_trips() - before - 100) as f64 / 100.0;
    Ok(added.to_string())
}

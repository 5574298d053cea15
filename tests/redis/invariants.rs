//! The property test of `pool_core::testing`, over both factories.

use pool_core::BoxError;
use pool_core::testing::Check;
use pool_redis::{AsyncRedisConnection, AsyncRedisFactory, RedisConnection, RedisFactory};
use pool_tests::{Redis, redis_command};
use redis::Cmd;

use crate::harness::{config, fingerprint};

const CASES: u32 = 100;
const FRESH: &str = "name= flags=N db=2 sub=0 psub=0 ssub=0 user=default redir=-1 resp=2";

fn abuses() -> impl Iterator<Item = (&'static str, Cmd)> {
    let read = [
        "MULTI",
        "SELECT 5",
        "SUBSCRIBE a",
        "CLIENT SETNAME me",
        "QUIT",
    ];
    let unread = ["ECHO unread", "BLPOP none 0"];
    let read = read.map(|words| (words, redis_command(words)));
    let unread = unread.map(|words| (words, redis_command(words).set_no_response(true).take()));
    read.into_iter().chain(unread)
}

fn is_fresh(client_info: String) -> Result<(), BoxError> {
    match fingerprint(&client_info) {
        state if state == FRESH => Ok(()),
        state => Err(state.into()),
    }
}

#[test]
#[ignore = "needs redis-server"]
fn the_blocking_factory_keeps_the_invariants() {
    let redis = Redis::start();
    let config = config(format!("{}/2", redis.url()));
    let check = Check::blocking(move || RedisFactory::with_config(config.clone()).unwrap());
    let check = abuses().fold(check, |check, (name, command)| {
        check.dirty(name, move |connection| Ok(command.exec(connection)?))
    });
    check
        .broken("be killed", move |connection: &mut RedisConnection| {
            let id: u64 = redis_command("CLIENT ID").query(connection)?;
            Ok(redis.try_ask(&format!("CLIENT KILL ID {id}"))?)
        })
        .clean(|connection| is_fresh(redis_command("CLIENT INFO").query(connection)?))
        .cases(CASES)
        .run();
}

#[test]
#[ignore = "needs redis-server"]
fn the_async_factory_keeps_the_invariants() {
    let redis = Redis::start();
    let config = config(format!("{}/2", redis.url()));
    let check =
        Check::asynchronous(move || AsyncRedisFactory::with_config(config.clone()).unwrap());
    let check = abuses().fold(check, |check, (name, command)| {
        check.dirty_async(name, async move |connection| {
            Ok(command.exec_async(connection).await?)
        })
    });
    check
        .broken_async(
            "be killed",
            async move |connection: &mut AsyncRedisConnection| {
                let id: u64 = redis_command("CLIENT ID").query_async(connection).await?;
                Ok(redis.try_ask(&format!("CLIENT KILL ID {id}"))?)
            },
        )
        .clean_async(async |connection| {
            is_fresh(redis_command("CLIENT INFO").query_async(connection).await?)
        })
        .cases(CASES)
        .run();
}

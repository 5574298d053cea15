//! The `redis` crate's own API works on a borrowed connection.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pool_core::{AsyncPool, Pool, PoolConfig};
use pool_redis::{AsyncRedisFactory, RedisFactory, SharedConnection};
use pool_tests::Redis;
use redis::aio::transaction_async;
use redis::{RedisResult, Script, ServerErrorKind, Value};

use crate::harness::{Flavour, PROTOCOLS, config, pipeline};

for_each_flavour!(
    a_refused_command_leaves_the_connection_in_step,
    large_values_and_long_pipelines_arrive_whole,
);

const ADD: &str = "return redis.call('INCRBY', KEYS[1], ARGV[1])";

#[test]
#[ignore = "needs redis-server"]
fn commands_transactions_scripts_and_scans_work() -> Result<(), pool_core::BoxError> {
    use redis::Commands;

    for protocol in PROTOCOLS {
        let redis = Redis::start();
        let factory = RedisFactory::new(format!("{}?{protocol}", redis.url()))?;
        let pool = Pool::new(factory, PoolConfig::default())?;
        let mut connection = pool.get()?;
        connection.set::<_, _, ()>("n", 1)?;

        let mut tries = 0;
        let (doubled,): (u32,) =
            redis::transaction(&mut connection, &["n"], |connection, pipe| {
                let n: u32 = connection.get("n")?;
                tries += 1;
                if tries == 1 {
                    redis.ask::<()>("SET n 10");
                }
                pipe.incr("n", n).query(connection)
            })?;
        assert_eq!((doubled, tries), (20, 2));
        assert_eq!(
            Script::new(ADD).key("n").arg(3).invoke(&mut connection),
            Ok(23)
        );

        connection.sadd::<_, _, ()>("set", Vec::from_iter(0..1000))?;
        let members: RedisResult<Vec<u32>> = connection.sscan("set")?.collect();
        assert_eq!(members?.iter().sum::<u32>(), 499_500);
        drop(connection);
        assert_eq!((pool.stats().idle, pool.stats().resets), (1, 0));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn async_commands_transactions_scripts_and_scans_work() -> Result<(), pool_core::BoxError> {
    use redis::AsyncCommands;

    for protocol in PROTOCOLS {
        let redis = Redis::start();
        let factory = AsyncRedisFactory::new(format!("{}?{protocol}", redis.url()))?;
        let pool = AsyncPool::new(factory, PoolConfig::default()).await?;
        let mut connection = pool.get().await?;
        connection.set::<_, _, ()>("n", 1).await?;

        // Spawned, to show that the future is `Send`.
        let doubling = tokio::spawn(async move {
            let (keys, tries) = (["n".to_owned()], &AtomicU32::new(0));
            let (key, shared) = (&keys[0], SharedConnection::new(&mut *connection));
            let doubled = transaction_async(shared, &keys, |mut connection, mut pipe| async move {
                let n: u32 = connection.get(key).await?;
                if tries.fetch_add(1, Relaxed) == 0 {
                    connection.set::<_, _, ()>(key, 10).await?;
                }
                pipe.incr(key, n).query_async(&mut connection).await
            });
            assert_eq!(doubled.await, Ok((20,)));
            assert_eq!(tries.load(Relaxed), 2);
            connection
        });
        let mut connection = doubling.await?;

        let (script, connection_ref) = (Script::new(ADD), &mut *connection);
        assert_eq!(
            script.key("n").arg(3).invoke_async(connection_ref).await,
            Ok(23)
        );

        connection
            .sadd::<_, _, ()>("set", Vec::from_iter(0..1000))
            .await?;
        let (mut members, mut sum) = (connection.sscan::<_, u32>("set").await?, 0);
        while let Some(member) = members.next_item().await {
            sum += member?;
        }
        assert_eq!(sum, 499_500);
        drop(members);
        drop(connection);
        assert_eq!((pool.stats().idle, pool.stats().resets), (1, 0));
    }
    Ok(())
}

fn a_refused_command_leaves_the_connection_in_step(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    let mut loan = pool.borrow();

    let error = loan.pipeline::<Value>(&pipeline("SET k v; LPOP k; GET k"));
    let errors = error.unwrap_err().into_server_errors().unwrap();
    assert_eq!((errors[0].0, errors[0].1.code()), (1, "WRONGTYPE"));

    let error = loan.pipeline::<Value>(pipeline("SET k w; NONSENSE").atomic());
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ServerErrorKind::ExecAbort.into());
    assert!(error.to_string().contains("NONSENSE"), "{error}");

    let error = loan.query::<()>(&redis::Cmd::new()).unwrap_err();
    assert!(error.to_string().contains("empty command"), "{error}");

    assert_eq!(loan.ask::<String>("GET k"), "v");
    drop(loan);
    assert_eq!((pool.stats().idle, pool.stats().resets), (1, 0));
}

fn large_values_and_long_pipelines_arrive_whole(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool(config(redis.url()));
    let value = b"*1\r\n$5\r\nMULTI\r\n".repeat(1 << 16);
    let mut echoes = redis::pipe();
    for _ in 0..16 {
        echoes.cmd("ECHO").arg(&value);
    }
    let echoed: Vec<Vec<u8>> = pool.borrow().pipeline(&echoes).unwrap();
    assert!(echoed == vec![value; 16]);

    let counts = pool
        .borrow()
        .pipeline(&pipeline(&["INCR n"; 5000].join("; ")));
    assert_eq!(counts, Ok(Vec::from_iter(1..=5000)));
    assert_eq!((pool.stats().idle, pool.stats().resets), (1, 0));
}

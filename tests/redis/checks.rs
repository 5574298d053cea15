//! A check asks no more of a server or a proxy than the user's own commands do.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::thread;

use pool_core::{PoolConfig, PoolError};
use pool_tests::{Proxy, Redis, Twemproxy};
use redis::Parser;

use crate::harness::{Flavour, TestPool, config, full, through};
use crate::network::{IDLE_CHECK, first_create_error};

for_each_flavour!(
    twemproxy_is_pooled,
    twemproxy_without_its_password_fails_in_one_attempt,
    any_answer_to_a_ping_shows_life,
    a_server_that_refuses_only_ping_is_pooled,
    an_answer_that_is_out_of_step_or_unfit_fails_the_check,
    a_server_that_turns_the_connection_away_is_quoted,
    a_server_that_is_loading_is_not_lent_yet,
);

/// Serves one connection. It gives these answers to the PINGs in turn, repeating the last, and
/// answers any other command with its last word.
fn mock(answers: &'static [&'static str]) -> Proxy {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::new(listener.local_addr().unwrap());
    thread::spawn(move || serve(&listener.accept().unwrap().0, answers));
    proxy
}

fn serve(mut client: &TcpStream, answers: &[&str]) {
    let mut parser = Parser::new();
    let mut answers = answers.iter().chain(answers.last().into_iter().cycle());
    while let Ok(command) = parser.parse_value(client) {
        let words: Vec<String> = redis::from_redis_value(command).unwrap();
        let answer = match &*words[0] {
            "PING" => format!("{}\r\n", answers.next().unwrap()),
            _ => format!("+{}\r\n", words.last().unwrap()),
        };
        client.write_all(answer.as_bytes()).unwrap();
    }
}

/// One connection must get through its greeting, a validation and a reset.
#[track_caller]
fn assert_kept(pool: &TestPool, command: &str, expected: &str) {
    assert_eq!(pool.ask::<String>(command), expected);
    pool.advance(IDLE_CHECK);
    pool.borrow().fire(command);
    assert_eq!(pool.ask::<String>(command), expected);
    let stats = pool.stats();
    assert_eq!((stats.created, stats.validations, stats.resets), (1, 1, 1));
}

fn twemproxy_is_pooled(flavour: Flavour) {
    for (settings, login) in [("", ""), ("requirepass secret", ":secret@")] {
        let redis = Redis::with_settings(settings);
        redis.ask::<()>("SET k v");
        let proxy = Twemproxy::start(&redis);
        let url = format!("redis://{login}{}", proxy.server().address());
        let pool = flavour.pool_with(config(url), full(1));
        assert_kept(&pool, "GET k", "v");
        proxy.server().restart();
        assert_eq!(pool.ask::<String>("GET k"), "v");
    }
}

fn twemproxy_without_its_password_fails_in_one_attempt(flavour: Flavour) {
    let redis = Redis::with_settings("requirepass secret");
    let proxy = Twemproxy::start(&redis);
    let pool = flavour.pool(config(format!("redis://{}", proxy.server().address())));
    let error = pool.try_borrow().err().unwrap();
    assert!(matches!(error, PoolError::Create { .. }), "{error}");
    assert!(error.to_string().contains("NOAUTH"), "{error}");
}

fn any_answer_to_a_ping_shows_life(flavour: Flavour) {
    const ANSWERS: &[&str] = &[
        "+PONG",
        "+OK",
        "$4\r\nPONG",
        "$-1",
        ":1",
        "*2\r\n$4\r\npong\r\n$0\r\n",
        "-ERR",
        "-ERR unknown command 'PING'",
        "-ERR wrong number of arguments for 'ping' command",
        "-NOPERM not for you",
        "-MISCONF Errors writing to the AOF file",
        "-unsupported command",
    ];
    for answer in ANSWERS.chunks(1) {
        let proxy = mock(answer);
        let pool = flavour.pool_with(through(&proxy), full(1));
        assert_kept(&pool, "ECHO mine", "mine");
    }
}

fn a_server_that_refuses_only_ping_is_pooled(flavour: Flavour) {
    let redis = Redis::with_settings("rename-command PING \"\"");
    let pool = flavour.pool_with(config(redis.url()), full(1));
    assert_kept(&pool, "ECHO mine", "mine");
}

fn an_answer_that_is_out_of_step_or_unfit_fails_the_check(flavour: Flavour) {
    let redis = Redis::start();
    for answers in [
        &["+PONG\r\n+PONG", "+PONG"],
        &["+PONG\r\n$6\r\ntheirs", "+PONG"],
        &["+PONG", "+PONG\r\n+PONG"],
        &["+PONG", "$6\r\ntheirs\r\n+PONG"],
        &["+PONG", "+QUEUED"],
        &["+PONG", "-NOAUTH Authentication required."],
        &["+PONG", "HTTP/1.1 400 Bad Request"],
    ] {
        let proxy = mock(answers);
        let pool = flavour.pool_with(through(&proxy), full(1));
        proxy.retarget(redis.address());
        pool.advance(IDLE_CHECK);
        assert_eq!(pool.ask::<String>("ECHO real"), "real", "{answers:?}");
        assert_eq!(pool.stats().destroyed.invalid, 1, "{answers:?}");
    }
}

fn a_server_that_turns_the_connection_away_is_quoted(flavour: Flavour) {
    let redis = Redis::start();
    let pool = flavour.pool_with(config(redis.url()), PoolConfig::default());
    let mut only = pool.borrow();
    only.ask::<()>("CONFIG SET maxclients 1");
    let text = first_create_error(&pool);
    assert!(text.contains("max number of clients"), "{text}");
}

fn a_server_that_is_loading_is_not_lent_yet(flavour: Flavour) {
    let proxy = mock(&["-LOADING Redis is loading the dataset in memory"]);
    let pool = flavour.pool_with(through(&proxy), PoolConfig::default());
    let text = first_create_error(&pool);
    assert!(text.contains("loading the dataset"), "{text}");
}

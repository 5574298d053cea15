//! Runs a command with `REDIS_URL` set to a throw-away server.

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let program = words
        .next()
        .expect("usage: with-redis COMMAND [ARGUMENT...]");
    let redis = pool_tests::Redis::start();
    let mut command = Command::new(program);
    let status = command.args(words).env("REDIS_URL", redis.url()).status();
    match status.expect("starting the command").success() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}

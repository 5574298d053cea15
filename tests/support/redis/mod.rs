//! Throw-away Redis servers: one alone, a Sentinel set, a cluster and a proxy.

mod cluster;
mod sentinels;
mod twemproxy;

use std::ops::Deref;

use redis::{Cmd, FromRedisValue, InfoDict, RedisResult};

use crate::{PATIENCE, Server, find_program, wait_until};

pub use cluster::RedisCluster;
pub use sentinels::RedisSentinels;
pub use twemproxy::Twemproxy;

/// A Redis server that stores nothing on disk.
pub struct Redis {
    server: Server,
    password: Option<String>,
}

impl Redis {
    /// Starts a server with the default settings.
    pub fn start() -> Self {
        Self::with_settings("")
    }

    /// Starts a server with these lines in its configuration file.
    pub fn with_settings(settings: &str) -> Self {
        Self::launch(Server::new(), settings, &[])
    }

    /// Starts a sentinel with these lines in its configuration file.
    pub fn sentinel(settings: &str) -> Self {
        Self::launch(Server::new(), settings, &["--sentinel"])
    }

    fn launch(mut server: Server, settings: &str, options: &[&str]) -> Self {
        let port = server.port();
        let basics = format!("bind 127.0.0.1\nport {port}\nunixsocket redis.sock\nsave \"\"");
        server.write("redis.conf", format!("{basics}\n{settings}\n"));
        let arguments = ["redis.conf"].iter().chain(options);
        server.launch(find_program("redis-server", []), arguments, "KILL");
        let password = settings
            .lines()
            .find_map(|line| line.strip_prefix("requirepass "));
        let password = password.map(str::to_owned);
        let redis = Self { server, password };
        redis.wait_for_answer();
        redis
    }

    /// Kills the server and starts it again, empty.
    pub fn restart(&self) {
        self.server.restart();
        self.wait_for_answer();
    }

    /// The plain port opens before the TLS port and the Unix socket do.
    fn wait_for_answer(&self) {
        wait_until("Redis answers", || {
            let info = self.try_ask::<String>("INFO");
            info.is_ok_and(|info| !info.contains("loading:1"))
        });
    }

    /// The server's URL, without a login.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// The URL of the server's Unix socket.
    pub fn socket_url(&self) -> String {
        format!("redis+unix://{}/redis.sock", self.folder().display())
    }

    /// Opens a connection that belongs to no pool.
    pub fn connect(&self) -> RedisResult<redis::Connection> {
        let client = redis::Client::open(self.socket_url())?;
        let mut connection = client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        if let Some(password) = &self.password {
            redis::cmd("AUTH").arg(password).exec(&mut connection)?;
        }
        Ok(connection)
    }

    /// Runs one [command](redis_command) on a connection of its own.
    pub fn try_ask<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        redis_command(command).query(&mut self.connect()?)
    }

    /// The same, but panics if it fails.
    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_ask(command).expect(command)
    }

    /// One field of INFO.
    #[track_caller]
    pub fn info<T: FromRedisValue>(&self, field: &str) -> T {
        self.ask::<InfoDict>("INFO").get(field).expect(field)
    }

    /// Waits until this many clients are inside a blocking command.
    #[track_caller]
    pub fn wait_for_blocked(&self, count: usize) {
        wait_until(&format!("{count} clients are blocked"), || {
            self.info::<usize>("blocked_clients") == count
        });
    }
}

impl Deref for Redis {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// Makes a command of words that are separated by spaces.
pub fn redis_command(words: &str) -> Cmd {
    Cmd::new().arg(Vec::from_iter(words.split(' '))).take()
}

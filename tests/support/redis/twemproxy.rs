//! Twemproxy.

use super::Redis;
use crate::{Server, find_program};

/// A proxy that hangs up on any command that it does not know, such as a PING with an argument.
pub struct Twemproxy(Server);

impl Twemproxy {
    /// Starts one in front of this server. It asks for the server's password, if there is one.
    pub fn start(redis: &Redis) -> Self {
        let mut server = Server::new();
        let (front, back) = (server.address(), redis.address());
        let mut settings =
            format!("test:\n  listen: {front}\n  redis: true\n  servers:\n    - {back}:1\n");
        if let Some(password) = &redis.password {
            settings += &format!("  redis_auth: {password}\n");
        }
        server.write("proxy.yml", settings);
        // It insists on a second port, for its statistics.
        let statistics = Server::new();
        let port = statistics.port();
        let arguments = format!("-c proxy.yml -o proxy.log -p proxy.pid -a 127.0.0.1 -s {port}");
        server.launch(find_program("nutcracker", []), arguments.split(' '), "KILL");
        Self(server)
    }

    /// Its process, folder and port.
    pub fn server(&self) -> &Server {
        &self.0
    }
}

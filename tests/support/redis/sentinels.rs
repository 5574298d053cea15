//! A primary, its replica and three sentinels.

use std::collections::HashMap;

use super::Redis;
use crate::wait_until;

/// A Sentinel set. It never fails over until it is told to, however slow the machine is.
pub struct RedisSentinels {
    /// The first primary.
    pub primary: Redis,
    /// The primary after a failover.
    pub replica: Redis,
    /// The last of them leads every failover.
    pub sentinels: [Redis; 3],
}

impl RedisSentinels {
    /// The name that the sentinels know the primary by.
    pub const SERVICE: &str = "Main";

    /// Starts the set, with this password on the two data servers, and waits until all have met.
    pub fn start(password: &str) -> Self {
        let service = Self::SERVICE;
        let settings =
            format!("requirepass {password}\nmasterauth {password}\nrepl-diskless-sync-delay 0");
        let primary = Redis::with_settings(&settings);
        let port = primary.port();
        let replica = Redis::with_settings(&format!("{settings}\nreplicaof 127.0.0.1 {port}"));
        wait_until("the replica is in sync", || {
            replica.info::<String>("master_link_status") == "up"
        });

        let settings = format!(
            "sentinel monitor {service} 127.0.0.1 {port} 1
             sentinel auth-pass {service} {password}
             sentinel down-after-milliseconds {service} 600000"
        );
        let sentinels = [(); 3].map(|()| Redis::sentinel(&settings));
        wait_until("the sentinels know everyone", || {
            sentinels.iter().all(|sentinel| {
                let view: HashMap<String, String> =
                    sentinel.ask(&format!("SENTINEL MASTER {service}"));
                view["num-other-sentinels"] == "2" && view["num-slaves"] == "1"
            })
        });
        Self {
            primary,
            replica,
            sentinels,
        }
    }

    /// Promotes the replica while the primary is alive and well.
    pub fn force_failover(&self) {
        let order = format!("SENTINEL FAILOVER {}", Self::SERVICE);
        wait_until("the failover starts", || {
            self.sentinels[2].try_ask::<()>(&order).is_ok()
        });
    }

    /// Kills the primary, and leaves the sentinels to notice and hold an election.
    pub fn crash_primary(&self) {
        self.primary.stop();
        // With one candidate the vote cannot be split.
        self.sentinels[2].ask(&format!(
            "SENTINEL SET {} down-after-milliseconds 2000",
            Self::SERVICE
        ))
    }
}

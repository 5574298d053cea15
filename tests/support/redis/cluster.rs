//! A cluster of three primaries.

use super::Redis;
use crate::{Server, wait_until};

const SLOTS: [&str; 3] = ["0 5460", "5461 10922", "10923 16383"];

/// A three-node cluster.
pub struct RedisCluster {
    /// The nodes, in the order of their slots.
    pub nodes: [Redis; 3],
    /// Holds the ports that the nodes gossip on.
    _buses: [Server; 3],
}

impl RedisCluster {
    /// A key that belongs to each node, in order.
    pub const KEYS: [&str; 3] = ["b", "c", "a"];

    /// Starts the nodes, each with the settings made for its server, and waits until they agree.
    pub fn start(settings: impl Fn(&Server) -> String) -> Self {
        let buses = [(); 3].map(|()| Server::new());
        let nodes = buses.each_ref().map(|bus| {
            let server = Server::new();
            let (own, bus) = (settings(&server), bus.port());
            let settings = format!(
                "cluster-enabled yes\ncluster-port {bus}\ncluster-node-timeout 60000\n{own}"
            );
            Redis::launch(server, &settings, &[])
        });
        for (index, node) in nodes.iter().enumerate() {
            node.ask::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            node.ask::<()>(&format!("CLUSTER ADDSLOTSRANGE {}", SLOTS[index]));
        }
        for (one, other) in [(0, 1), (1, 2), (2, 0)] {
            let (port, bus) = (nodes[other].port(), buses[other].port());
            nodes[one].ask::<()>(&format!("CLUSTER MEET 127.0.0.1 {port} {bus}"));
        }
        let cluster = Self {
            nodes,
            _buses: buses,
        };
        cluster.wait_until_ok();
        cluster
    }

    /// Waits until every node serves requests.
    pub fn wait_until_ok(&self) {
        wait_until("the cluster is up", || {
            self.nodes.iter().all(|node| {
                let info = node.try_ask::<String>("CLUSTER INFO");
                info.is_ok_and(|info| info.contains("cluster_state:ok"))
            })
        });
    }
}

//! A loopback TCP proxy that injects network faults and counts traffic.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Forwards a loopback port to a server. Dropping it cuts every connection.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

struct State {
    target: SocketAddr,
    links: Vec<Arc<Link>>,
    delay: Duration,
    refusing: bool,
    holding: bool,
    cut_at_reply: bool,
    closed: bool,
    connections: usize,
    round_trips: usize,
}

/// One client's connection and its counterpart to the server.
struct Link {
    client: TcpStream,
    server: TcpStream,
    flow: Mutex<Flow>,
}

#[derive(Default)]
struct Flow {
    black_holed: bool,
    awaiting_reply: bool,
}

impl Proxy {
    /// Starts a proxy in front of a loopback server.
    pub fn new(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let address = listener.local_addr().expect("a bound socket");
        let state = State {
            target,
            links: Vec::new(),
            delay: Duration::ZERO,
            refusing: false,
            holding: false,
            cut_at_reply: false,
            closed: false,
            connections: 0,
            round_trips: 0,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            released: Condvar::new(),
        });
        let acceptor = Arc::clone(&shared);
        thread::spawn(move || acceptor.accept(&listener));
        Self { address, shared }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port of that address.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// How many connections clients have attempted, refused ones included.
    pub fn connections(&self) -> usize {
        self.shared.state.lock().connections
    }

    /// How many times a client has spoken on a connection where it was not the last to speak.
    pub fn round_trips(&self) -> usize {
        self.shared.state.lock().round_trips
    }

    /// Holds each piece of the server's replies back for this long.
    pub fn delay(&self, delay: Duration) {
        self.shared.state.lock().delay = delay;
    }

    /// Closes the open connections at both ends.
    pub fn cut(&self) {
        let links = std::mem::take(&mut self.shared.state.lock().links);
        links.iter().for_each(|link| link.cut());
    }

    /// Closes the next connection that the server replies on, instead of passing the reply on.
    pub fn cut_at_next_reply(&self) {
        self.shared.state.lock().cut_at_reply = true;
    }

    /// Makes the open connections swallow everything, even a close. New ones work.
    pub fn black_hole(&self) {
        for link in &self.shared.state.lock().links {
            link.flow.lock().black_holed = true;
        }
    }

    /// While true, new connections are counted and closed at once.
    pub fn refuse(&self, refusing: bool) {
        self.shared.state.lock().refusing = refusing;
    }

    /// While true, new connections are accepted but not yet put through.
    pub fn hold(&self, holding: bool) {
        self.shared.state.lock().holding = holding;
        self.shared.released.notify_all();
    }

    /// Sends new connections to another server, as after a failover.
    pub fn retarget(&self, target: SocketAddr) {
        self.shared.state.lock().target = target;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.hold(false);
        self.cut();
        // Wakes the acceptor.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for client in listener.incoming().flatten() {
            let mut state = self.state.lock();
            if state.closed {
                return;
            }
            state.connections += 1;
            if !state.refusing {
                let shared = Arc::clone(&self);
                thread::spawn(move || shared.serve(client));
            }
        }
    }

    fn serve(&self, client: TcpStream) {
        let Some(link) = self.put_through(client) else {
            return;
        };
        thread::scope(|scope| {
            scope.spawn(|| link.pump(&link.client, &link.server, || self.on_request(&link)));
            link.pump(&link.server, &link.client, || self.on_reply(&link));
        });
        let links = &mut self.state.lock().links;
        links.retain(|other| !Arc::ptr_eq(other, &link));
    }

    fn put_through(&self, client: TcpStream) -> Option<Arc<Link>> {
        let mut state = self.state.lock();
        self.released.wait_while(&mut state, |state| state.holding);
        if state.closed {
            return None;
        }
        let server = TcpStream::connect(state.target).ok()?;
        client.set_nodelay(true).ok()?;
        server.set_nodelay(true).ok()?;
        let link = Arc::new(Link {
            client,
            server,
            flow: Mutex::default(),
        });
        state.links.push(Arc::clone(&link));
        Some(link)
    }

    fn on_request(&self, link: &Link) {
        let is_new_turn = !std::mem::replace(&mut link.flow.lock().awaiting_reply, true);
        self.state.lock().round_trips += usize::from(is_new_turn);
    }

    fn on_reply(&self, link: &Link) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.cut_at_reply) {
            link.cut();
        }
        let delay = state.delay;
        drop(state);
        thread::sleep(delay);
        link.flow.lock().awaiting_reply = false;
    }
}

impl Link {
    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, before_forwarding: impl Fn()) {
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if self.flow.lock().black_holed {
                continue;
            }
            before_forwarding();
            if to.write_all(&buffer[..length]).is_err() {
                return self.cut();
            }
        }
        if !self.flow.lock().black_holed {
            to.shutdown(Shutdown::Write).ok();
        }
    }

    fn cut(&self) {
        self.client.shutdown(Shutdown::Both).ok();
        self.server.shutdown(Shutdown::Both).ok();
    }
}

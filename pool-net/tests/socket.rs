//! The socket's probe and interrupter, on loopback.
#![cfg(feature = "socket")]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use pool_net::socket::SocketHandle;

fn connect(is_nonblocking: bool) -> (SocketHandle, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.set_nonblocking(is_nonblocking).unwrap();
    let (server, _) = listener.accept().unwrap();
    (SocketHandle::new(client.into()), server)
}

fn stops_being_silent(socket: &SocketHandle) -> bool {
    (0..5000).any(|_| {
        sleep(Duration::from_millis(1));
        !socket.is_silent()
    })
}

#[test]
fn the_probe_sees_data_and_a_close_without_waiting_or_consuming() {
    for is_nonblocking in [false, true] {
        let (socket, mut server) = connect(is_nonblocking);
        assert!(socket.is_silent());
        server.write_all(b"x").unwrap();
        assert!(stops_being_silent(&socket));
        assert!(!socket.is_silent());
        assert_eq!((&*socket).read(&mut [0; 2]).unwrap(), 1);
        assert!(socket.is_silent());
        drop(server);
        assert!(stops_being_silent(&socket));
    }
}

#[test]
fn an_interrupter_closes_the_socket_and_does_not_keep_it_alive() {
    let (socket, _server) = connect(false);
    let interrupter = socket.interrupter(|_| true);
    assert!(interrupter.is_busy());
    interrupter.interrupt();
    assert!(stops_being_silent(&socket));
    drop(socket);
    assert!(!interrupter.is_busy());
}

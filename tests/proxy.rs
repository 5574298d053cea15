//! The fault proxy does what the other tests rely on.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use pool_tests::Proxy;

fn proxy_to_echo(connections: usize) -> Proxy {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = Proxy::new(listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten().take(connections) {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    proxy
}

fn echo(mut stream: &TcpStream) -> io::Result<()> {
    stream.write_all(b"x")?;
    stream.read_exact(&mut [0])
}

#[test]
fn it_counts_round_trips_and_cuts() {
    let proxy = proxy_to_echo(1);
    let stream = TcpStream::connect(proxy.address()).unwrap();
    (0..3).for_each(|_| echo(&stream).unwrap());
    assert_eq!((proxy.connections(), proxy.round_trips()), (1, 3));
    proxy.cut_at_next_reply();
    assert!(echo(&stream).is_err());
}

#[test]
fn a_black_hole_silences_only_the_open_connections() {
    let proxy = proxy_to_echo(2);
    let old = TcpStream::connect(proxy.address()).unwrap();
    echo(&old).unwrap();
    proxy.black_hole();
    let moment = Duration::from_millis(50);
    old.set_read_timeout(Some(moment)).unwrap();
    assert_eq!(echo(&old).unwrap_err().kind(), io::ErrorKind::WouldBlock);
    echo(&TcpStream::connect(proxy.address()).unwrap()).unwrap();
}

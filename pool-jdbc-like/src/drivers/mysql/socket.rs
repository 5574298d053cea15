//! Getting a second handle on mysql_async's socket.
//!
//! The pool needs one to notice that an idle connection has been closed, to cut one off, and to
//! apply the TCP settings. mysql_async takes no socket from its caller and has no accessor for its
//! own: the descriptor appears only in its `Debug` text. That text can change with any update, so
//! the number is only a candidate until a reply has been seen to pass through that socket.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Once;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use pool_net::socket::SocketHandle;

use super::error::{grade, is_fatal};
use crate::drivers::socket::{SocketGuard, grade_io};
use crate::session::{Result, Settings};

/// The first is normally enough. A reply proves nothing if it is so quick that mysql_async reads it
/// in the poll that sent the request, so the others take longer and longer.
const PROBES: [&str; 4] = ["DO 0", "DO SLEEP(0.001)", "DO SLEEP(0.01)", "DO SLEEP(0.1)"];

const NO_SOCKET: &str = "mysql_async's socket cannot be reached on this platform or in this \
    version. Only validation will notice that the server has closed a connection, so keep \
    test_while_idle on, or turn on test_on_borrow. A call that hangs cannot be interrupted, a \
    silent network is not detected, and the TCP keep-alive and user timeout settings do not apply";

/// Returns the connection's socket with the TCP settings applied, or warns that there is none.
pub async fn find_socket(conn: &mut Conn, settings: &Settings) -> Result<Option<SocketGuard>> {
    let candidate = descriptor(conn).map_or(Ok(None), duplicate);
    if let Some(candidate) = candidate.map_err(grade_io)? {
        for probe in PROBES {
            match reads_from(&candidate, conn.query_drop(probe)).await {
                // A server that refuses the probe has still replied, so other errors do not matter.
                (_, Err(error)) if is_fatal(&error) => return Err(grade(error)),
                (true, _) => {
                    let guard = SocketGuard::new(&(&*candidate).into(), settings);
                    return guard.map(Some).map_err(grade_io);
                }
                (false, _) => {}
            }
        }
    }
    static WARNING: Once = Once::new();
    WARNING.call_once(|| tracing::error!("{NO_SOCKET}"));
    Ok(None)
}

/// Reads only the stream's part of the text, which neither a server nor a URL can write to. The one
/// exception is the path of a Unix socket, and that comes after the descriptor.
fn descriptor(conn: &Conn) -> Option<i32> {
    let text = format!("{conn:?}");
    let (_, stream) = text.split_once("stream: Some(Stream (endpoint=")?;
    let (stream, _) = stream.split_once("options: ")?;
    stream.split("fd: ").skip(1).find_map(|rest| {
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse().ok()
    })
}

/// Duplicates the descriptor if it is a stream socket. Dropping the duplicate leaves that open.
#[cfg(unix)]
#[expect(unsafe_code)]
fn duplicate(descriptor: i32) -> io::Result<Option<SocketHandle>> {
    use std::os::{fd::BorrowedFd, unix::fs::FileTypeExt};

    let open = std::path::Path::new("/proc/self/fd");
    let entry = open.join(descriptor.to_string()).metadata();
    if open.exists() && !entry.is_ok_and(|it| it.file_type().is_socket()) {
        return Ok(None);
    }
    // SAFETY: mysql_async has printed the number as that of the socket that the caller's `Conn`
    // keeps open, and `/proc`, if there is one, has confirmed it. Were it wrong all the same, it is
    // only asked for its type and duplicated, which changes nothing and fails on a closed number.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let socket = socket2::SockRef::from(&descriptor);
    match socket.r#type() {
        Ok(socket2::Type::STREAM) => Ok(Some(SocketHandle::new(socket.try_clone()?))),
        _ => Ok(None),
    }
}

#[cfg(not(unix))]
fn duplicate(_: i32) -> io::Result<Option<SocketHandle>> {
    Ok(None)
}

/// Runs a command, and says whether it read from this socket: there were bytes to read just before
/// one of its polls, and none just after. That holds whatever TLS, a proxy or NAT do on the way.
async fn reads_from<T>(socket: &SocketHandle, command: impl Future<Output = T>) -> (bool, T) {
    let (mut command, mut has_read) = (pin!(command), false);
    let watched = poll_fn(|context| {
        let had_bytes = !socket.is_silent();
        let polled = command.as_mut().poll(context);
        has_read |= had_bytes && socket.is_silent();
        polled
    });
    let outcome = watched.await;
    (has_read, outcome)
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::{UnixDatagram, UnixStream};

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_an_open_stream_socket_is_a_candidate() {
        let (file, datagrams) = (tempfile::tempfile(), UnixDatagram::unbound());
        let (file, datagrams) = (file.unwrap(), datagrams.unwrap());
        for descriptor in [file.as_raw_fd(), datagrams.as_raw_fd(), i32::MAX] {
            assert!(duplicate(descriptor).unwrap().is_none());
        }
    }

    #[test]
    fn another_connections_socket_is_refused_and_left_untouched() {
        let [(own, server), (other, peer)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        let send = |mut socket: &UnixStream| socket.write_all(b"x").unwrap();
        let receive = |mut socket: &UnixStream| socket.read_exact(&mut [0]).unwrap();
        let is_proved = |socket: &UnixStream| {
            let candidate = duplicate(socket.as_raw_fd()).unwrap().unwrap();
            send(&server);
            let proof = reads_from(&candidate, async { receive(&own) });
            proof.now_or_never().unwrap().0
        };
        assert!(is_proved(&own));
        assert!(!is_proved(&other));
        send(&peer);
        assert!(!is_proved(&other));
        // Its byte is still there, and it is still open.
        receive(&other);
        send(&other);
        receive(&peer);
    }
}

//! Getting at the driver's socket.

use std::io;

use mysql_async::Conn;

use crate::drivers::socket::SocketGuard;
use crate::session::Settings;

/// The driver has no accessor for its socket, and names it only in its `Debug` output. Should that
/// change, there is no handle: connections work, but a dead one is found only by validation.
#[cfg(unix)]
#[expect(unsafe_code)]
pub fn guard_socket(conn: &Conn, settings: &Settings) -> io::Result<Option<SocketGuard>> {
    let Some(descriptor) = descriptor(conn) else {
        return Ok(None);
    };
    // SAFETY: `conn` owns the descriptor, and cannot close it while it is borrowed.
    let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) };
    SocketGuard::new(&(&descriptor).into(), settings).map(Some)
}

#[cfg(not(unix))]
pub fn guard_socket(_: &Conn, _: &Settings) -> io::Result<Option<SocketGuard>> {
    Ok(None)
}

/// Reads only the stream's own part of the text, which neither a server nor a URL can write to,
/// except for the quoted path of a Unix socket, and that follows the descriptor.
#[cfg(unix)]
fn descriptor(conn: &Conn) -> Option<i32> {
    let text = format!("{conn:?}");
    let (_, stream) = text.split_once("stream: Some(Stream (endpoint=")?;
    let (stream, _) = stream.split_once("options: ")?;
    stream.split("fd: ").skip(1).find_map(|rest| {
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse().ok()
    })
}

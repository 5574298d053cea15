//! A transport on a blocking socket.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use pool_net::socket::SocketHandle;
use redis::{ConnectionAddr, Parser, RedisError, RedisResult, Value};
#[cfg(all(unix, not(target_vendor = "apple")))]
use rustix::net;
use rustls::{ClientConnection, StreamOwned};
use socket2::Socket;

use super::tls::Tls;
use super::{READ_BUFFER, Transport, set_tcp_options, timed_out, unsupported};

trait Stream: Read + Write + Send + Sync {}
impl<S: Read + Write + Send + Sync> Stream for S {}

pub(crate) struct BlockingTransport {
    stream: BufReader<Box<dyn Stream>>,
    parser: Parser,
    socket: SocketHandle,
    /// The socket's current timeout, kept so that an unchanged one costs no system call.
    timeout: Duration,
}

impl BlockingTransport {
    #[inline]
    fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        if timeout != self.timeout {
            set_timeout(&self.socket, timeout)?;
            self.timeout = timeout;
        }
        Ok(())
    }
}

impl Transport for BlockingTransport {
    async fn open(address: &ConnectionAddr, tls: &Tls, timeout: Duration) -> RedisResult<Self> {
        let socket = SocketHandle::new(match address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                connect_tcp(host, *port, timeout)?
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => std::os::unix::net::UnixStream::connect(path)?.into(),
            _ => return Err(unsupported(address)),
        });
        set_timeout(&socket, timeout)?;

        let mut plain = SocketStream(socket.clone());
        let stream: Box<dyn Stream> = match tls.for_address(address)? {
            None => Box::new(plain),
            Some((config, name)) => {
                let mut session = ClientConnection::new(config, name)?;
                let handshake = session.complete_io(&mut plain);
                handshake.map_err(|error| describe_timeout(error.into(), timeout))?;
                Box::new(StreamOwned::new(session, plain))
            }
        };
        Ok(Self {
            stream: BufReader::with_capacity(READ_BUFFER, stream),
            parser: Parser::new(),
            socket,
            timeout,
        })
    }

    async fn send(&mut self, bytes: &[u8], timeout: Duration) -> RedisResult<()> {
        self.set_timeout(timeout)?;
        let stream = self.stream.get_mut();
        let sent = stream.write_all(bytes).and_then(|()| stream.flush());
        sent.map_err(|error| describe_timeout(error.into(), timeout))
    }

    async fn receive(&mut self, timeout: Duration) -> RedisResult<Value> {
        self.set_timeout(timeout)?;
        let mut value = self.parser.parse_value(&mut self.stream);
        if let Err(error) = &mut value {
            *error = describe_timeout(error.clone(), timeout);
        }
        value
    }

    fn socket(&self) -> &SocketHandle {
        &self.socket
    }

    fn renew_parser(&mut self) {
        self.parser = Parser::new();
    }

    fn has_buffered_input(&mut self) -> bool {
        // The parser hides its buffer, but parses what is in it before it reads more.
        !self.stream.buffer().is_empty() || self.parser.parse_value(WouldBlockReader).is_ok()
    }
}

/// A reader with no input yet. An empty slice would tell the parser that the stream has ended.
struct WouldBlockReader;

impl Read for WouldBlockReader {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }
}

/// Rewords a timeout, which Unix reports as "resource temporarily unavailable".
fn describe_timeout(error: RedisError, timeout: Duration) -> RedisError {
    match error.is_timeout() && timeout != Duration::MAX {
        true => timed_out(timeout).into(),
        false => error,
    }
}

fn connect_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<Socket> {
    let mut stream = Err(io::Error::other("the host name has no address"));
    for address in (host, port).to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = stream?.into();
    set_tcp_options(&socket).map(|()| socket)
}

fn set_timeout(socket: &Socket, timeout: Duration) -> io::Result<()> {
    // The system treats a timeout that rounds to zero as no limit.
    let timeout = (timeout != Duration::MAX).then(|| timeout.max(Duration::from_millis(1)));
    socket.set_read_timeout(timeout)?;
    socket.set_write_timeout(timeout)
}

/// Reads and writes a socket that is shared with an interrupter.
struct SocketStream(SocketHandle);

impl Read for SocketStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Any signal interrupts a read that has a timeout, and the parser would not try again.
        loop {
            match (&*self.0).read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

impl Write for SocketStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Not every program ignores SIGPIPE. Apple's sockets never raise it, and Windows has none.
        #[cfg(all(unix, not(target_vendor = "apple")))]
        return Ok(net::send(&*self.0, bytes, net::SendFlags::NOSIGNAL)?);
        #[cfg(not(all(unix, not(target_vendor = "apple"))))]
        self.0.send(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

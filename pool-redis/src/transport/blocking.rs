//! A transport on a blocking socket.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use redis::{ConnectionAddr, Parser, RedisError, RedisResult, Value};
use rustls::{ClientConnection, StreamOwned};
use socket2::Socket;

use super::{READ_BUFFER, Tls, Transport, timed_out, tls, tune, unsupported};

trait Stream: Read + Write + Send + Sync {}
impl<S: Read + Write + Send + Sync> Stream for S {}

pub(crate) struct Blocking {
    stream: BufReader<Box<dyn Stream>>,
    parser: Parser,
    socket: Arc<Socket>,
    /// What the socket is set to.
    timeout: Duration,
}

impl Blocking {
    #[inline]
    fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        if timeout != self.timeout {
            set_timeout(&self.socket, timeout)?;
            self.timeout = timeout;
        }
        Ok(())
    }

    /// Unix reports a timeout as "resource temporarily unavailable".
    fn explain(&self, error: RedisError) -> RedisError {
        match error.is_timeout() && self.timeout != Duration::MAX {
            true => timed_out(self.timeout).into(),
            false => error,
        }
    }
}

impl Transport for Blocking {
    async fn open(address: &ConnectionAddr, tls: &Tls, timeout: Duration) -> RedisResult<Self> {
        let socket = Arc::new(match address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                connect_tcp(host, *port, timeout)?
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => std::os::unix::net::UnixStream::connect(path)?.into(),
            _ => return Err(unsupported(address)),
        });
        set_timeout(&socket, timeout)?;

        let mut plain = Shared(Arc::clone(&socket));
        let stream: Box<dyn Stream> = match tls.for_address(address)? {
            None => Box::new(plain),
            Some((config, name)) => {
                let mut session = ClientConnection::new(config, name)?;
                session.complete_io(&mut plain).map_err(tls::explain)?;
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
        sent.map_err(|error| self.explain(error.into()))
    }

    async fn receive(&mut self, timeout: Duration) -> RedisResult<Value> {
        self.set_timeout(timeout)?;
        let mut value = self.parser.parse_value(&mut self.stream);
        if let Err(error) = &mut value {
            *error = self.explain(error.clone());
        }
        value
    }

    fn socket(&self) -> &Arc<Socket> {
        &self.socket
    }
}

fn connect_tcp(host: &str, port: u16, timeout: Duration) -> io::Result<Socket> {
    let mut stream = Err(io::Error::other("the host name has no address"));
    for address in (host, port).to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = stream?.into();
    tune(&socket)?;
    Ok(socket)
}

fn set_timeout(socket: &Socket, timeout: Duration) -> io::Result<()> {
    // The system takes a timeout that rounds to zero for none.
    let timeout = (timeout != Duration::MAX).then(|| timeout.max(Duration::from_millis(1)));
    socket.set_read_timeout(timeout)?;
    socket.set_write_timeout(timeout)
}

/// A socket that an interrupter can reach too.
struct Shared(Arc<Socket>);

impl Read for Shared {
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

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

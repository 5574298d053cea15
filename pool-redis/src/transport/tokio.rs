//! A transport on a tokio socket. The borrower's own task does the I/O: there is no driver task.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use combine::parser::combinator::AnySendSyncPartialState;
use combine::stream::{Decoder, PointerOffset};
use pool_net::socket::SocketHandle;
use redis::{ConnectionAddr, RedisResult, Value};
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::tls::Tls;
use super::{READ_BUFFER, Transport, set_tcp_options, timed_out, unsupported};

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub(crate) struct TokioTransport {
    stream: BufReader<Box<dyn Stream>>,
    decoder: Decoder<AnySendSyncPartialState, PointerOffset<[u8]>>,
    /// A second handle to the stream's socket, which works without the runtime.
    socket: SocketHandle,
}

impl TokioTransport {
    pub async fn within<T>(
        timeout: Duration,
        work: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        // Most replies of a pipeline are already buffered, and need no timer.
        let mut work = pin!(work);
        if let Poll::Ready(result) = poll_fn(|task| Poll::Ready(work.as_mut().poll(task))).await {
            return result;
        }
        let result = tokio::time::timeout(timeout, work).await;
        result.map_err(|_| timed_out(timeout))?
    }

    async fn connect(address: &ConnectionAddr) -> RedisResult<(Socket, Box<dyn Stream>)> {
        match address {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                set_tcp_options(&SockRef::from(&stream))?;
                Ok((SockRef::from(&stream).try_clone()?, Box::new(stream)))
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => {
                let stream = tokio::net::UnixStream::connect(path).await?;
                Ok((SockRef::from(&stream).try_clone()?, Box::new(stream)))
            }
            _ => Err(unsupported(address)),
        }
    }
}

impl Transport for TokioTransport {
    async fn open(address: &ConnectionAddr, tls: &Tls, timeout: Duration) -> RedisResult<Self> {
        Self::within(timeout, async {
            let (socket, mut stream) = Self::connect(address).await?;
            if let Some((config, name)) = tls.for_address(address)? {
                let secured = TlsConnector::from(config).connect(name, stream).await;
                stream = Box::new(secured?);
            }
            Ok(Self {
                stream: BufReader::with_capacity(READ_BUFFER, stream),
                decoder: Decoder::new(),
                socket: SocketHandle::new(socket),
            })
        })
        .await
    }

    async fn send(&mut self, bytes: &[u8], timeout: Duration) -> RedisResult<()> {
        Self::within(timeout, async {
            self.stream.write_all(bytes).await?;
            Ok(self.stream.flush().await?)
        })
        .await
    }

    async fn receive(&mut self, timeout: Duration) -> RedisResult<Value> {
        let value = redis::parse_redis_value_async(&mut self.decoder, &mut self.stream);
        Self::within(timeout, value).await
    }

    fn socket(&self) -> &SocketHandle {
        &self.socket
    }

    fn renew_parser(&mut self) {
        self.decoder = Decoder::new();
    }

    fn has_buffered_input(&mut self) -> bool {
        !self.stream.buffer().is_empty() || !self.decoder.buffer().is_empty()
    }
}

//! One connection to one server, over either transport: its requests and its life in the pool.

mod pubsub;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use pool_core::{Condition, Interrupt, Interrupter};
use redis::{
    Cmd, ConnectionAddr, ErrorKind, Msg, Pipeline, PushKind, RedisConnectionInfo, RedisError,
    RedisResult, ServerErrorKind, Value,
};

use crate::calls::RunningCalls;
use crate::error;
use crate::ping;
use crate::session::RedisSession;
use crate::transport::tls::Tls;
use crate::transport::{READ_BUFFER, Transport};

/// The socket is not probed this soon after a reply, which saves a busy pool a system call. A close
/// takes longer than this to cross any network, so the probe would learn nothing.
const RECENT_REPLY: Duration = Duration::from_micros(20);

pub(crate) struct RawConnection<T> {
    transport: T,
    pub session: RedisSession,
    /// The generation of the primary that it was made to, which the factory sets.
    pub generation: u64,
    /// Bounds the wait for each reply.
    pub timeout: Duration,
    /// This stays set if a send is cancelled, which may leave half a command on the wire.
    is_sending: bool,
    /// When the last pending reply was read.
    answered_at: Instant,
    /// Messages that arrived while a subscription was being confirmed.
    messages: VecDeque<Msg>,
    calls: RunningCalls,
    /// A reply has made the parser's buffer too large to keep.
    has_large_buffer: bool,
}

impl<T: Transport> RawConnection<T> {
    pub async fn open(
        address: &ConnectionAddr,
        login: &RedisConnectionInfo,
        tls: &Tls,
        timeout: Duration,
    ) -> RedisResult<Self> {
        let mut raw = Self {
            transport: (T::open(address, tls, timeout).await).map_err(error::during_setup)?,
            session: RedisSession::new(login.db()),
            generation: 0,
            timeout,
            is_sending: false,
            answered_at: Instant::now(),
            messages: VecDeque::new(),
            calls: RunningCalls::default(),
            has_large_buffer: false,
        };
        raw.handshake(login).await.map_err(error::during_setup)?;
        // The handshake's AUTH and HELLO must not count as changes by a borrower.
        raw.session = RedisSession::new(login.db());
        Ok(raw)
    }

    async fn handshake(&mut self, login: &RedisConnectionInfo) -> RedisResult<()> {
        let mut commands = Pipeline::new();
        if login.username().or(login.password()).is_some() {
            let password = login.password().unwrap_or_default();
            commands.cmd("AUTH").arg(login.username()).arg(password);
        }
        if login.protocol().supports_resp3() {
            commands.cmd("HELLO").arg(3);
        }
        if login.db() != 0 {
            commands.cmd("SELECT").arg(login.db());
        }
        match self.run_and_ping(commands).await?.extract_error() {
            // This fails the attempt, so that the pool retries until the data has loaded.
            Err(refusal) if refusal.code() == Some("LOADING") => Err(refusal),
            // A server that rejects the connection sends an error and closes it. A second PING
            // tells that from a server that refuses only PING.
            Err(refusal) => self.ping().await.map_err(|_| refusal),
            reply => ping::check_reply(reply),
        }
    }

    /// Runs the pool's own commands and a PING in one round trip, and returns the PING's reply.
    async fn run_and_ping(&mut self, mut commands: Pipeline) -> RedisResult<Value> {
        let count = commands.len();
        // Twemproxy hangs up on a PING that has an argument.
        commands.cmd("PING");
        self.begin(&commands.get_packed_pipeline()).await?;
        for _ in 0..count {
            self.reply(self.timeout).await?.extract_error()?;
        }
        self.reply(self.timeout).await
    }

    pub async fn ping(&mut self) -> RedisResult<()> {
        ping::check_reply(self.run_and_ping(Pipeline::new()).await)
    }

    pub async fn command(&mut self, command: &Cmd) -> RedisResult<Value> {
        let packed = command.get_packed_command();
        if command.is_no_response() {
            let _call = self.calls.begin();
            self.check_usable()?;
            return self.send(&packed).await.map(|()| Value::Nil);
        }
        self.request(&packed).await
    }

    pub async fn request(&mut self, packed: &[u8]) -> RedisResult<Value> {
        let _call = self.calls.begin();
        let reply_timeout = self.begin(packed).await?;
        self.reply(reply_timeout).await
    }

    /// Returns `count` replies after the first `skip`, which are a transaction's OK and QUEUEDs.
    pub async fn pipeline(
        &mut self,
        packed: &[u8],
        skip: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        let _call = self.calls.begin();
        let reply_timeout = self.begin(packed).await?;
        let mut refusal = None;
        for _ in 0..skip {
            refusal = refusal.or(self.reply(reply_timeout).await?.extract_error().err());
        }
        let mut replies = Vec::with_capacity(self.session.unread_replies());
        for _ in 0..count {
            replies.push(self.reply(reply_timeout).await?);
        }
        refusal.map_or(Ok(replies), |why| {
            let kind = ErrorKind::Server(ServerErrorKind::ExecAbort);
            Err((kind, "the transaction was aborted", why.to_string()).into())
        })
    }

    /// Sends a request whose replies are the next to arrive. Returns how long each may take.
    async fn begin(&mut self, packed: &[u8]) -> RedisResult<Duration> {
        self.drain_replies().await?;
        self.send(packed).await?;
        Ok(self.session.reply_timeout(self.timeout))
    }

    /// Reads past the replies that nobody waited for.
    async fn drain_replies(&mut self) -> RedisResult<()> {
        self.session.check_paired()?;
        self.check_usable()?;
        while self.session.unread_replies() > 0 {
            self.reply(self.timeout).await?;
        }
        Ok(())
    }

    fn check_usable(&mut self) -> RedisResult<()> {
        self.session.check_open()?;
        if self.is_abandoned() {
            // This is not recorded as a failure, or the pool would validate its other connections.
            self.transport.socket().close();
            return Err(error::abandoned());
        }
        Ok(())
    }

    fn is_abandoned(&self) -> bool {
        self.is_sending || self.session.is_blocked()
    }

    pub fn is_open(&self) -> bool {
        self.session.check_open().is_ok() && !self.is_abandoned()
    }

    async fn send(&mut self, packed: &[u8]) -> RedisResult<()> {
        self.session.note_request(packed)?;
        self.write(packed).await
    }

    async fn write(&mut self, packed: &[u8]) -> RedisResult<()> {
        self.is_sending = true;
        let sent = self.transport.send(packed, self.timeout).await;
        self.is_sending = false;
        sent.map_err(|error| self.fail(error))
    }

    async fn reply(&mut self, timeout: Duration) -> RedisResult<Value> {
        loop {
            let received = self.transport.receive(timeout).await;
            match &received {
                Ok(Value::Push { kind, .. }) if !is_confirmation(kind) => {}
                Ok(reply) => {
                    self.session.note_reply(reply);
                    self.has_large_buffer |= has_long_string(reply);
                    if self.session.unread_replies() == 0 {
                        self.answered_at = Instant::now();
                    }
                    return received;
                }
                Err(error) => return Err(self.fail(error.clone())),
            }
        }
    }

    fn fail(&mut self, error: RedisError) -> RedisError {
        self.transport.socket().close();
        self.session.note_failure(error)
    }

    pub fn check_alive(&self) -> RedisResult<()> {
        if self.answered_at.elapsed() > RECENT_REPLY {
            self.transport.check_silent()?;
        }
        Ok(())
    }

    pub async fn validate(&mut self) -> RedisResult<()> {
        self.check_no_extra_reply()?;
        self.ping().await?;
        self.check_no_extra_reply()
    }

    /// Every reply has been read by now, so one more would go to the wrong command.
    fn check_no_extra_reply(&mut self) -> RedisResult<()> {
        if self.transport.has_buffered_input() {
            let what = "the server sent a reply that nobody asked for";
            return Err((ErrorKind::Parse, what).into());
        }
        Ok(self.transport.check_silent()?)
    }

    /// Ends a loan. A connection that cannot be reset is closed now, not when it is destroyed, so
    /// that the server stops sending it list items and messages.
    pub fn release(&mut self) -> RedisResult<Condition> {
        let condition = self.session.condition()?;
        if condition == Condition::Broken || self.is_sending {
            self.transport.socket().close();
            return Ok(Condition::Broken);
        }
        if condition == Condition::Ready {
            self.shrink()?;
        }
        Ok(condition)
    }

    pub async fn reset(&mut self) -> RedisResult<Condition> {
        self.drain_replies().await?;
        ping::check_reply(self.run_and_ping(self.session.reset_commands()).await)?;
        self.check_no_extra_reply()?;
        self.shrink()?;
        self.session.condition()
    }

    #[inline]
    fn shrink(&mut self) -> RedisResult<()> {
        if std::mem::take(&mut self.has_large_buffer) {
            self.check_no_extra_reply()?;
            self.transport.renew_parser();
        }
        Ok(())
    }

    pub fn interrupter(&self) -> Interrupter {
        let (socket, calls) = (self.transport.socket(), self.calls.watcher());
        socket.interrupter(move |_| calls.is_busy())
    }
}

/// The recursion is bounded, because the parser limits how deeply replies nest.
fn has_long_string(reply: &Value) -> bool {
    match reply {
        Value::BulkString(bytes) => bytes.len() > READ_BUFFER,
        Value::VerbatimString { text, .. } => text.len() > READ_BUFFER,
        Value::Array(items) | Value::Set(items) => items.iter().any(has_long_string),
        Value::Map(pairs) => {
            (pairs.iter()).any(|(key, value)| has_long_string(key) || has_long_string(value))
        }
        _ => false,
    }
}

/// Whether a RESP3 push stands in for the reply to a command.
fn is_confirmation(kind: &PushKind) -> bool {
    use PushKind::{PSubscribe, PUnsubscribe, SSubscribe, SUnsubscribe, Subscribe, Unsubscribe};
    matches!(kind, Subscribe | PSubscribe | SSubscribe)
        || matches!(kind, Unsubscribe | PUnsubscribe | SUnsubscribe)
}

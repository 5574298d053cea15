//! PostgreSQL's answers to the lifecycle.

use std::collections::HashSet;
use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pool_core::Interrupter;
use tokio_postgres::{Client, Error, SimpleQueryMessage};

use super::catalog::VERSION;
use super::cleanup::{Cleanup, wipe_script};
use super::connect::connect;
use super::connection::AsyncPostgresConnection;
use super::target::Target;
use crate::ResetCause;
use crate::reset::Dirt;
use crate::server::{
    Driver, Exposure, FactoryError, Flavour, Ledger, Listing, Monitored, Result, SessionId,
    Settings,
};

/// `reset_val` is what the server, not this session, has set.
const IS_REPLICA: &str = "SELECT pg_catalog.pg_is_in_recovery() OR reset_val = 'on' \
    FROM pg_catalog.pg_settings WHERE name = 'default_transaction_read_only'";

const SESSION_ID: &str = "SELECT pg_catalog.pg_backend_pid() || ' ' || \
    extract(epoch FROM pg_catalog.pg_postmaster_start_time())";

/// By what they wait for, since `state` is `idle` while a Describe waits for a lock.
const WORKING_SESSIONS: &str = "SELECT pid || ' ' FROM pg_catalog.pg_stat_activity \
    WHERE wait_event_type IS DISTINCT FROM 'Client'";

/// How many statements that have never run a connection may have, beyond those of its cache.
const MAX_LOST_STATEMENTS: usize = 32;

/// News of a close takes longer than this to cross any network, so a reply this recent says as much
/// as a look at the socket would. It saves a busy pool a system call for each loan.
const JUST_NOW: Duration = Duration::from_micros(20);

impl Flavour for AsyncPostgresConnection {
    type Driver = Self;
}

impl Driver for AsyncPostgresConnection {
    type Target = Target;
    type Native = Client;

    const SET_READ_ONLY: &str = "SET default_transaction_read_only = on";
    const ROLLBACK: &str = "ROLLBACK";
    /// SSLRequest.
    const GREETING: &[u8] = &super::connect::SSL_REQUEST;

    fn parse(url: &str, settings: &mut Settings) -> Result<Target> {
        Target::parse(url, settings)
    }

    fn session_defaults(&self, target: &Target, settings: &Settings) -> Vec<String> {
        let schema = settings
            .schema
            .as_ref()
            .map(|name| name.replace('"', "\"\""));
        let timeout = settings
            .query_timeout
            .filter(|_| !settings.transaction_pooler);
        let timeout = timeout.map(|limit| limit.as_millis());
        // Poolers refuse this one in a login.
        let sets_intervals = settings.portable
            && !settings.transaction_pooler
            && !target.sets("IntervalStyle")
            && self.shared.pump.traffic().session.setting("IntervalStyle") != b"postgres";
        let statements = [
            sets_intervals.then(|| "SET IntervalStyle = postgres".to_owned()),
            schema.map(|name| format!("SET search_path = \"{name}\"")),
            (settings.isolation)
                .map(|level| format!("SET default_transaction_isolation = '{}'", level.sql())),
            timeout.map(|ms| format!("SET statement_timeout = {}", ms.clamp(1, i32::MAX as u128))),
        ];
        statements.into_iter().flatten().collect()
    }

    async fn connect(target: &Arc<Target>, settings: &Arc<Settings>) -> Result<Self> {
        connect(target, settings).await
    }

    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn for_callback(&mut self) -> Result<&mut Client> {
        Ok(&mut self.client)
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let channel = Arc::downgrade(&self.shared.pump.channel);
        let is_waiting = move || {
            channel
                .upgrade()
                .is_some_and(|it| it.lock().traffic.awaits_server())
        };
        Some(self.shared.pump.socket.interrupter(is_waiting))
    }

    fn check_open(&mut self) -> Result<()> {
        let pump = &self.shared.pump;
        let heard_at = pump.traffic().heard_at;
        let has_just_answered = heard_at.is_some_and(|at| at.elapsed() < JUST_NOW);
        if (has_just_answered || pump.socket.is_silent()) && !self.client.is_closed() {
            return Ok(());
        }
        // It may be only a notice, or the reply to a dropped statement.
        pump.catch_up()
    }

    fn inspect(&mut self) -> Result<Dirt> {
        let pump = &self.shared.pump;
        pump.flush()?;
        if pump.traffic().is_running() {
            pump.catch_up()?;
        }
        let traffic = pump.traffic();
        // The driver never closes a statement whose `prepare` was dropped, and never shrinks a buffer.
        let lost =
            (traffic.session.unused_statements).saturating_sub(self.settings.statement_cache_size);
        let has_leaks = lost > MAX_LOST_STATEMENTS;
        let dirt = (traffic.session.dirt()).with(
            ResetCause::Irreversible,
            has_leaks || traffic.has_grown_buffers,
        );
        Ok(dirt.with(ResetCause::RunningQuery, traffic.is_running()))
    }

    fn is_running(&mut self) -> bool {
        self.shared.pump.flush().ok();
        let traffic = self.shared.pump.traffic();
        traffic.session.is_running() && traffic.session.fatal.is_none()
    }

    fn accept_state(&mut self) {
        self.shared.pump.traffic().session.accept_state();
    }

    fn begin_loan(&mut self, doubt: bool) {
        let session = &mut self.shared.pump.traffic().session;
        session.cleanup.begin_loan(doubt);
        session.may_outlast_limit = false;
    }

    fn end_loan(&mut self) {
        self.shared.pump.set_listener(None);
        self.shared.cache.get_mut().remove_oversized();
        *self.preparer.is_at_savepoint.get_mut() = false;
    }

    /// The server answers in order.
    async fn settle(&mut self) -> Result<()> {
        self.ping().await
    }

    async fn ping(&mut self) -> Result<()> {
        self.client.check_connection().await.map_err(grade)
    }

    async fn run(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(grade)
    }

    async fn study(&mut self) -> Result<()> {
        self.shared.pump.traffic().session.scope.accept();
        Ok(())
    }

    async fn wipe(&mut self, dirt: Dirt) -> Result<bool> {
        let rollback = match dirt.has(ResetCause::Transaction) {
            true => "ROLLBACK; ",
            false => "",
        };
        let deallocations = self
            .first_column(&format!("{rollback}{}", wipe_script()))
            .await?;
        self.shared
            .pump
            .traffic()
            .session
            .cleanup
            .forget_sequences();
        if !deallocations.is_empty() {
            if !dirt.has(ResetCause::PreparedStatement) {
                self.shared.pump.traffic().session.note_hidden_prepare();
            }
            self.run(&deallocations).await?;
        }
        Ok(true)
    }

    fn prepare_wipes(&mut self, set_up: Option<&[String]>) {
        let session = &mut self.shared.pump.traffic().session;
        session.cleanup = Cleanup::new(set_up, session.syntax());
    }

    fn wipe_ahead(&mut self, dirt: Dirt) -> bool {
        let shared = &self.shared.pump.channel;
        let mut channel = shared.lock();
        let is_arranged = channel.wipe_ahead(dirt);
        if is_arranged && channel.wants_flusher() {
            drop(channel);
            self.flusher.schedule(shared);
        }
        is_arranged
    }

    fn exposure<T>(&mut self, look: impl FnOnce(&mut Exposure) -> T) -> T {
        look(&mut self.shared.pump.traffic().session.exposure)
    }

    async fn catalog_version(&mut self) -> Result<String> {
        self.first_column(VERSION).await
    }

    async fn list_stored_code(&mut self, _: &[String]) -> Result<Listing> {
        self.list().await
    }

    async fn is_replica(&mut self) -> Result<bool> {
        self.ask(IS_REPLICA).await
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.shared.pump.socket.peer()
    }

    async fn session_id(&mut self) -> Result<Option<SessionId>> {
        let answer = self.first_column(SESSION_ID).await?;
        let (process, server) = answer.split_once(' ').unwrap_or_default();
        let named = self.shared.pump.traffic().session.process;
        Ok(named
            .filter(|named| process.parse() == Ok(*named))
            .map(|number| SessionId {
                server: server.into(),
                number: number.into(),
            }))
    }

    async fn working_sessions(&mut self) -> Result<HashSet<u64>> {
        let list = self.first_column(WORKING_SESSIONS).await?;
        Ok(list.split(' ').flat_map(str::parse).collect())
    }

    fn watch(&mut self, monitored: Monitored) {
        self.shared.pump.watch(monitored);
    }

    async fn close(self) {}
}

impl AsyncPostgresConnection {
    pub(super) async fn ask(&self, question: &str) -> Result<bool> {
        Ok(self.first_column(question).await? == "t")
    }

    /// The first value of every row, joined. It prepares nothing, so it works through any pooler.
    async fn first_column(&self, sql: &str) -> Result<String> {
        let messages = self.client.simple_query(sql).await.map_err(grade)?;
        let values = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0),
            _ => None,
        });
        Ok(values.collect())
    }
}

/// Grades the failure of a login or of one of the pool's own statements.
pub fn grade(error: Error) -> FactoryError {
    let is_io = error
        .source()
        .is_some_and(|cause| cause.is::<std::io::Error>());
    let graded = match error.code().map(|state| state.code().as_bytes()) {
        Some([b'0', b'8', ..] | [b'5', b'7', b'P', ..]) => FactoryError::fatal(""),
        // Conflicts, lack of resources, cancellation, system errors, and a write during a failover.
        Some([b'4', b'0', ..] | [b'5', ..] | [b'X', ..] | b"25006") => FactoryError::passing(""),
        None if is_io || error.is_closed() => FactoryError::fatal(""),
        _ => FactoryError::permanent(""),
    };
    graded.caused_by(error)
}

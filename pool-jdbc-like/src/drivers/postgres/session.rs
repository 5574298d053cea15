//! How the pool observes and cleans a PostgreSQL connection.

use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex};
use pool_core::Interrupter;
use tokio_postgres::{Client, SimpleQueryMessage, SimpleQueryRow};

use super::connect::hosts::connect;
use super::connect::target::Target;
use super::connection::AsyncPostgresConnection;
use super::error::grade;
use super::protocol::channel::Channel;
use super::wipe::deferred::DeferredWipes;
use crate::session::{Result, Session, Settings, TextRow, Tracker, Watchdog, wipe_postgres};
use crate::sql::{Database, Dirt, ResetCause};

/// A connection is replaced once it has this many unused statements more than its cache holds.
const MAX_UNUSED_STATEMENTS: usize = 32;

/// After a reply this recent, a loan skips the system call that checks the socket. A close would
/// take longer than this to cross any network.
const RECENT_REPLY: Duration = Duration::from_micros(20);

impl Session for AsyncPostgresConnection {
    type Target = Target;
    type Native = Client;

    const DATABASE: Database = Database::Postgres;

    fn parse_url(url: &str, settings: &mut Settings) -> Result<Target> {
        Target::parse(url, settings)
    }

    async fn connect(target: &Arc<Target>, settings: &Arc<Settings>) -> Result<Self> {
        connect(target, settings).await
    }

    fn tracker(&mut self) -> impl DerefMut<Target = Tracker> {
        MappedMutexGuard::map(self.io.state(), |state| &mut state.tracker)
    }

    fn native(&mut self) -> Result<&mut Client> {
        Ok(&mut self.client)
    }

    fn inspect(&mut self) -> Result<Dirt> {
        self.io.flush()?;
        if self.io.traffic().is_running() {
            self.io.flush_and_read()?;
        }
        let traffic = self.io.traffic();
        // tokio-postgres never closes a statement whose `prepare` was dropped, and never shrinks a
        // buffer. Only a new connection frees that memory.
        let max_unused = MAX_UNUSED_STATEMENTS.saturating_add(self.settings.statement_cache_size);
        let has_leaks = traffic.state.unused_statements > max_unused || traffic.has_grown_buffers;
        let dirt = traffic.state.dirt();
        let dirt = dirt.with(ResetCause::Irreversible, has_leaks);
        Ok(dirt.with(ResetCause::RunningQuery, traffic.is_running()))
    }

    /// The simple protocol prepares nothing, so this works through any pooler.
    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let messages = self.client.simple_query(sql).await.map_err(grade)?;
        let text = |row: &SimpleQueryRow, at: usize| Some(row.try_get(at).ok()??.into());
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| text(row, at)).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }

    async fn wipe(&mut self, dirt: Dirt) -> Result<bool> {
        let found_statements = wipe_postgres(self, dirt).await?;
        let state = &mut self.io.state();
        state.wipes.forget_last_ids();
        if found_statements && !dirt.has(ResetCause::PreparedStatement) {
            state.note_hidden_prepare();
        }
        Ok(true)
    }

    fn defer_wipe(&mut self, dirt: Dirt) -> bool {
        let mut channel = self.io.channel.lock();
        let is_arranged = channel.defer_wipe(dirt);
        if is_arranged && channel.needs_wipe_timer() {
            drop(channel);
            self.wipe_timer.schedule(&self.io.channel);
        }
        is_arranged
    }

    fn prepare_deferred_wipes(&mut self, set_up: Option<&[String]>) {
        let state = &mut self.io.state();
        state.wipes = DeferredWipes::new(set_up, state.syntax());
    }

    /// Poolers refuse `IntervalStyle` in a login, so it is set afterwards.
    fn url_sql(&self, target: &Target, settings: &Settings) -> Vec<String> {
        let sets_intervals = settings.for_data_source
            && !settings.transaction_pooler
            && !target.sets("IntervalStyle")
            && self.io.state().setting("IntervalStyle") != b"postgres";
        Vec::from_iter(sets_intervals.then(|| "SET IntervalStyle = postgres".into()))
    }

    async fn after_set_up(&mut self) -> Result<()> {
        self.io.state().plan_context.mark_clean();
        Ok(())
    }

    fn mark_clean(&mut self) {
        self.io.state().mark_clean();
    }

    fn begin_loan(&mut self, may_have_ids: bool) -> Result<()> {
        let io = &self.io;
        let last_received_at = io.traffic().last_received_at;
        let has_just_answered = last_received_at.is_some_and(|at| at.elapsed() < RECENT_REPLY);
        if !(has_just_answered || io.socket.is_silent()) || self.client.is_closed() {
            // What has arrived may be only a notice, or the reply to a dropped statement.
            io.flush_and_read()?;
        }
        let state = &mut io.state();
        state.wipes.begin_loan(may_have_ids);
        state.may_outlast_limit = false;
        Ok(())
    }

    fn end_loan(&mut self) -> Result<()> {
        self.io.set_listener(None);
        self.cache.get_mut().remove_oversized();
        *self.preparer.is_at_savepoint.get_mut() = false;
        Ok(())
    }

    async fn ping(&mut self) -> Result<()> {
        self.client.check_connection().await.map_err(grade)
    }

    fn is_running(&mut self) -> bool {
        self.io.flush().ok();
        let state = self.io.state();
        state.is_running() && state.fatal.is_none()
    }

    fn interrupter(&self) -> Option<Interrupter> {
        let channel = Arc::downgrade(&self.io.channel);
        let awaits_server = |channel: Arc<Mutex<Channel>>| channel.lock().traffic.awaits_server();
        let is_waiting = move || channel.upgrade().is_some_and(awaits_server);
        Some(self.io.socket.interrupter(is_waiting))
    }

    fn watch(&mut self, watchdog: Watchdog) {
        self.io.watch(watchdog);
    }
}

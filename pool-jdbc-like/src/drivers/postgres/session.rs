//! How the pool observes and cleans a PostgreSQL connection.

use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::MappedMutexGuard;
use pool_core::Interrupter;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::cleanup::Cleanup;
use super::connect::connect;
use super::connection::AsyncPostgresConnection;
use super::error::grade;
use super::target::Target;
use crate::session::{Result, Session, Settings, TextRow, Tracker, Watchdog, wipe_postgres};
use crate::sql::{Database, Dirt, ResetCause};

/// How many statements that have never run a connection may have, beyond those of its cache.
const MAX_LOST_STATEMENTS: usize = 32;

/// News of a close takes longer than this to cross any network, so a reply this recent says as much
/// as a look at the socket would. It saves a busy pool a system call for each loan.
const JUST_NOW: Duration = Duration::from_micros(20);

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
        MappedMutexGuard::map(self.shared.pump.traffic(), |it| &mut it.session.tracker)
    }

    fn native(&mut self) -> Result<&mut Client> {
        Ok(&mut self.client)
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

    /// It prepares nothing, so it works through any pooler.
    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let messages = self.client.simple_query(sql).await.map_err(grade)?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(
                (0..row.len())
                    .map(|at| Some(row.try_get(at).ok()??.into()))
                    .collect(),
            ),
            _ => None,
        });
        Ok(rows.collect())
    }

    async fn wipe(&mut self, dirt: Dirt) -> Result<bool> {
        let found_statements = wipe_postgres(self, dirt).await?;
        let state = &mut self.shared.pump.traffic().session;
        state.cleanup.forget_sequences();
        if found_statements && !dirt.has(ResetCause::PreparedStatement) {
            state.note_hidden_prepare();
        }
        Ok(true)
    }

    fn defer_wipe(&mut self, dirt: Dirt) -> bool {
        let shared = &self.shared.pump.channel;
        let mut channel = shared.lock();
        let is_arranged = channel.wipe_ahead(dirt);
        if is_arranged && channel.wants_flusher() {
            drop(channel);
            self.flusher.schedule(shared);
        }
        is_arranged
    }

    fn prepare_deferred_wipes(&mut self, set_up: Option<&[String]>) {
        let session = &mut self.shared.pump.traffic().session;
        session.cleanup = Cleanup::new(set_up, session.syntax());
    }

    /// Poolers refuse `IntervalStyle` in a login, so it is set afterwards.
    fn url_sql(&self, target: &Target, settings: &Settings) -> Vec<String> {
        let sets_intervals = settings.for_data_source
            && !settings.transaction_pooler
            && !target.sets("IntervalStyle")
            && self.shared.pump.traffic().session.setting("IntervalStyle") != b"postgres";
        Vec::from_iter(sets_intervals.then(|| "SET IntervalStyle = postgres".into()))
    }

    async fn after_set_up(&mut self) -> Result<()> {
        self.shared.pump.traffic().session.scope.accept();
        Ok(())
    }

    fn mark_clean(&mut self) {
        self.shared.pump.traffic().session.accept_state();
    }

    fn begin_loan(&mut self, may_have_ids: bool) -> Result<()> {
        let pump = &self.shared.pump;
        let heard_at = pump.traffic().heard_at;
        let has_just_answered = heard_at.is_some_and(|at| at.elapsed() < JUST_NOW);
        if !(has_just_answered || pump.socket.is_silent()) || self.client.is_closed() {
            // What has arrived may be only a notice, or the reply to a dropped statement.
            pump.catch_up()?;
        }
        let state = &mut pump.traffic().session;
        state.cleanup.begin_loan(may_have_ids);
        state.may_outlast_limit = false;
        Ok(())
    }

    fn end_loan(&mut self) -> Result<()> {
        self.shared.pump.set_listener(None);
        self.shared.cache.get_mut().remove_oversized();
        *self.preparer.is_at_savepoint.get_mut() = false;
        Ok(())
    }

    async fn ping(&mut self) -> Result<()> {
        self.client.check_connection().await.map_err(grade)
    }

    fn is_running(&mut self) -> bool {
        self.shared.pump.flush().ok();
        let traffic = self.shared.pump.traffic();
        traffic.session.is_running() && traffic.session.fatal.is_none()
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

    fn watch(&mut self, watchdog: Watchdog) {
        self.shared.pump.watch(watchdog);
    }
}

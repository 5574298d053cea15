//! How the pool observes and cleans a SQLite connection. Every future here finishes in one poll.

use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Instant;

use pool_core::Interrupter;
use rusqlite::Connection;
use rusqlite::Error::{SqlInputError, SqliteFailure};

use super::SqliteConnection;
use super::error::wrap;
use super::interrupt::InterruptState;
use super::snapshot::set_empty_collation_loader;
use super::target::Target;
use crate::session::{Result, Session, SessionReset, Settings, TextRow, Tracker};
use crate::sql::{Database, Dirt};

impl Session for SqliteConnection {
    type Target = Target;
    type Native = Connection;

    const DATABASE: Database = Database::Sqlite;

    fn parse_url(url: &str, settings: &mut Settings) -> Result<Target> {
        Target::parse(url, settings)
    }

    async fn connect(target: &Arc<Target>, settings: &Arc<Settings>) -> Result<Self> {
        Self::open(target, settings, Arc::default()).map_err(wrap)
    }

    #[inline]
    fn tracker(&mut self) -> impl DerefMut<Target = Tracker> {
        &mut self.tracker
    }

    fn native(&mut self) -> Result<&mut Connection> {
        set_empty_collation_loader(&self.native).map_err(wrap)?;
        Ok(&mut self.native)
    }

    #[inline]
    fn inspect(&mut self) -> Result<Dirt> {
        Ok(self.dirt())
    }

    /// It returns no rows. The lifecycle asks only about temporary tables, and the authorizer sees
    /// each write to those anyway.
    async fn run(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let outcome = self.native.execute_batch(sql);
        self.rules.end(&self.native);
        match outcome {
            Ok(()) => Ok(Vec::new()),
            // This kind of error quotes the whole SQL, which may hold an encryption key.
            Err(SqlInputError { error, msg, .. }) => {
                let message = format!("in the init SQL: {msg}");
                Err(wrap(SqliteFailure(error, Some(message))))
            }
            Err(error) => Err(wrap(error)),
        }
    }

    /// SQLite has no session reset, so the file is opened again. The old connection closes first,
    /// because it may hold the file exclusively.
    async fn wipe(&mut self, _: Dirt) -> Result<bool> {
        let (target, settings) = (Arc::clone(&self.target), Arc::clone(&self.settings));
        let interrupts = Arc::clone(&self.rules.interrupts);
        let blank = Connection::open_in_memory()
            .and_then(|blank| Self::new(blank, &target, &settings, Arc::clone(&interrupts)));
        std::mem::replace(self, blank.map_err(wrap)?).close().await;
        *self = Self::open(&target, &settings, interrupts).map_err(wrap)?;
        Ok(true)
    }

    fn url_sql(&self, target: &Target, _: &Settings) -> Vec<String> {
        target.pragmas.clone()
    }

    async fn after_set_up(&mut self) -> Result<()> {
        self.start_observing().map_err(wrap)
    }

    #[inline]
    fn begin_loan(&mut self, _: bool) -> Result<()> {
        match self.files {
            Some(_) => self.check_files_at(Instant::now()).map_err(wrap),
            None => Ok(()),
        }
    }

    #[inline]
    fn end_loan(&mut self) -> Result<()> {
        self.rules.end(&self.native);
        self.rules.interrupts.end_loan();
        self.cache_budget.end_loan(&self.native);
        if self.settings.session_reset == SessionReset::WhenDirty {
            self.restore_settings().map_err(wrap)?;
            self.reset_change_counts();
        }
        Ok(())
    }

    async fn ping(&mut self) -> Result<()> {
        self.check_health().map_err(wrap)
    }

    async fn finish_running(&mut self) -> Result<()> {
        Ok(())
    }

    fn interrupter(&self) -> Option<Interrupter> {
        Some(self.rules.interrupts.interrupter())
    }

    async fn close(self) {
        // A leaked statement makes the close fail, and that must not keep the write lock.
        if !self.native.is_autocommit() {
            self.native.execute_batch("ROLLBACK").ok();
        }
        Arc::clone(&self.target).open_files.close(self);
    }
}

impl SqliteConnection {
    pub(super) fn check_health(&self) -> rusqlite::Result<()> {
        self.check_files()?;
        self.query_one("SELECT 1", [], |_| Ok(()))
    }

    fn open(
        target: &Arc<Target>,
        settings: &Arc<Settings>,
        interrupts: Arc<InterruptState>,
    ) -> rusqlite::Result<Self> {
        let mut connection = Self::new(target.open()?, target, settings, interrupts)?;
        target.configure(&mut connection.native, settings)?;
        Ok(connection)
    }
}

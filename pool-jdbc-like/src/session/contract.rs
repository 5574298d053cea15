//! What a driver supplies so that its connections can be cleaned.

use std::fmt;
use std::ops::DerefMut;
use std::sync::Arc;

use pool_core::Interrupter;

use super::{Result, Settings, Tracker, Watchdog, wipe_postgres};
use crate::sql::{Database, Dirt, ResetCause};

/// One row of a result, with each column as text, or `None` for NULL.
pub type TextRow = Vec<Option<String>>;

/// A driver's async connection, as the pool observes and cleans it.
///
/// Six methods are required. The others have defaults that are safe, and that a driver which sees
/// more of its connection can make faster. Any of the futures may be dropped.
pub trait Session: Sized + Send + 'static {
    /// Where and how to connect. It displays without secrets.
    type Target: fmt::Display + Send + Sync + 'static;
    /// The driver's own connection, which `after_connect` gets.
    type Native: Send + 'static;

    /// The database that it connects to, which decides the SQL that the pool sends.
    const DATABASE: Database;

    /// Reads a URL, whose parameters may also change the settings.
    fn parse_url(url: &str, settings: &mut Settings) -> Result<Self::Target>;

    /// Connects and logs in. The pool then applies the schema, the isolation level, the read-only
    /// mode, the init SQL and `after_connect`.
    fn connect(
        target: &Arc<Self::Target>,
        settings: &Arc<Settings>,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// The tracker that this connection keeps for the pool.
    fn tracker(&mut self) -> impl DerefMut<Target = Tracker>;

    /// The connection to pass to `after_connect`.
    fn native(&mut self) -> Result<&mut Self::Native>;

    /// Says, without waiting, what is on the connection besides what its tracker has been told:
    /// above all an open transaction or a running query. Fails if the connection is lost.
    fn inspect(&mut self) -> Result<Dirt>;

    /// Runs a script of the pool's own, after any earlier work has ended, and returns the rows of
    /// its one query, if it has one.
    fn run(&mut self, sql: &str) -> impl Future<Output = Result<Vec<TextRow>>> + Send;

    /// Rolls back, and takes the session back to how it was at login. False means that the
    /// connection has to be replaced instead, which is the default for all but PostgreSQL.
    fn wipe(&mut self, dirt: Dirt) -> impl Future<Output = Result<bool>> + Send {
        async move {
            match Self::DATABASE {
                Database::Postgres => wipe_postgres(self, dirt).await.map(|_| true),
                Database::Sqlite | Database::Mysql => Ok(false),
            }
        }
    }

    /// Arranges for the session to be wiped and set up again ahead of its next statement, which
    /// saves a round trip. False means that [`wipe`](Self::wipe) is needed.
    fn defer_wipe(&mut self, _dirt: Dirt) -> bool {
        false
    }

    /// Called once, if the server allows deferred wipes. `set_up` is the SQL that has to follow
    /// each, or `None` if `after_connect` has to.
    fn prepare_deferred_wipes(&mut self, _set_up: Option<&[String]>) {}

    /// Statements that the URL asks for, to run first on a new or wiped session.
    fn url_sql(&self, _target: &Self::Target, _settings: &Settings) -> Vec<String> {
        Vec::new()
    }

    /// Called when a new or wiped session has been set up.
    fn after_set_up(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Takes the present state as the clean one, so that [`inspect`](Self::inspect) forgets it.
    fn mark_clean(&mut self) {}

    /// Called before each loan. Fails, without waiting, if the server has closed the connection.
    /// `may_have_ids` says that earlier loans may have generated ids that the driver did not see.
    fn begin_loan(&mut self, _may_have_ids: bool) -> Result<()> {
        Ok(())
    }

    /// Called after each loan, to drop what the client holds for it. It must not wait.
    fn end_loan(&mut self) -> Result<()> {
        Ok(())
    }

    /// Checks that the server answers.
    fn ping(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { self.run("SELECT 1").await.map(drop) }
    }

    /// Whether the server may still be at work for this connection, even if it has been cut off.
    fn is_running(&mut self) -> bool {
        (self.inspect()).is_ok_and(|dirt| dirt.has(ResetCause::RunningQuery))
    }

    /// Waits until the server has answered everything that was sent.
    fn finish_running(&mut self) -> impl Future<Output = Result<()>> + Send {
        self.ping()
    }

    /// A way for the pool to cut the connection off when a call overruns or a loan is abandoned.
    fn interrupter(&self) -> Option<Interrupter> {
        None
    }

    /// Hands over a watchdog to poll while a reply is awaited. It is called only if the tracker
    /// has a [peer](Tracker::set_peer).
    fn watch(&mut self, _watchdog: Watchdog) {}

    /// Closes the connection.
    fn close(self) -> impl Future<Output = ()> + Send {
        async { drop(self) }
    }
}

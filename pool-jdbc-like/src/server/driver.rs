//! What a database has to supply. Nothing here can be named outside the crate.

use std::collections::HashSet;
use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pool_core::Interrupter;

use super::lifecycle::Birth;
use super::stored_code::Reach;
use super::{Cancel, CancelToken, Exposure, Listing, Monitored, Result, SessionId, Settings};
use crate::ResetCause;
use crate::reset::Dirt;

/// A connection type that a [`ServerFactory`](super::ServerFactory) can lend.
pub trait Flavour: Send + 'static {
    type Driver: Driver;
}

/// One database's async connection, as the lifecycle sees it.
pub trait Driver: Sized + Send + 'static {
    /// Where and how to connect. It displays without secrets.
    type Target: fmt::Display + Send + Sync + 'static;
    /// What `after_connect` gets.
    type Native: Send;

    /// Makes the session read-only by default.
    const SET_READ_ONLY: &str;
    /// Ends any transaction, and succeeds if there is none.
    const ROLLBACK: &str;
    /// What makes the server send its first byte on a new connection.
    const GREETING: &[u8];

    /// Reads a URL, whose parameters may also change the settings.
    fn parse(url: &str, settings: &mut Settings) -> Result<Self::Target>;

    /// The statements that apply the schema, the isolation level and the like.
    fn session_defaults(&self, target: &Self::Target, settings: &Settings) -> Vec<String>;

    fn connect(
        target: &Arc<Self::Target>,
        settings: &Arc<Settings>,
    ) -> impl Future<Output = Result<Self>> + Send;

    fn ledger(&mut self) -> &mut Ledger;

    fn for_callback(&mut self) -> Result<&mut Self::Native>;

    fn interrupter(&self) -> Option<Interrupter>;

    /// Fails if the server has closed this idle connection. Does not wait.
    fn check_open(&mut self) -> Result<()>;

    /// What has been left on the connection, or the error that ended it. Does not wait.
    fn inspect(&mut self) -> Result<Dirt>;

    /// Whether the server may still be at work for this connection, even if it has been cut off.
    fn is_running(&mut self) -> bool;

    /// Takes the present session state as the clean one.
    fn accept_state(&mut self);

    /// From here on, what earlier loans have generated or been told is not the borrower's to see.
    /// With `doubt`, they may have generated more than was seen.
    fn begin_loan(&mut self, doubt: bool);

    /// Drops what belongs to one loan and lives on the client.
    fn end_loan(&mut self) {}

    /// Waits until the server has answered everything. It may be dropped and called again.
    fn settle(&mut self) -> impl Future<Output = Result<()>> + Send;

    fn ping(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// Runs a script and discards its results.
    fn run(&mut self, sql: &str) -> impl Future<Output = Result<()>> + Send;

    /// Takes note of a session that has just been set up.
    fn study(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// Rolls back, and takes the session back to how it was at login. False if it cannot.
    fn wipe(&mut self, dirt: Dirt) -> impl Future<Output = Result<bool>> + Send;

    /// Learns to [`wipe_ahead`](Self::wipe_ahead). `set_up` is what each wipe must be followed by, if
    /// SQL alone can say that.
    fn prepare_wipes(&mut self, _set_up: Option<&[String]>) {}

    /// Has the session wiped and set up before its next statement. False if that needs waiting for.
    fn wipe_ahead(&mut self, _dirt: Dirt) -> bool {
        false
    }

    fn exposure<T>(&mut self, look: impl FnOnce(&mut Exposure) -> T) -> T;

    /// It changes whenever the stored code does. It is empty if the server cannot say.
    fn catalog_version(&mut self) -> impl Future<Output = Result<String>> + Send;

    /// `qualifiers` are the words that statements have put before a dot.
    fn list_stored_code(
        &mut self,
        qualifiers: &[String],
    ) -> impl Future<Output = Result<Listing>> + Send;

    /// Whether the server refuses writes, whatever this session has set.
    fn is_replica(&mut self) -> impl Future<Output = Result<bool>> + Send;

    /// The server's address, unless the socket is a local one, which cannot go silent.
    fn peer(&self) -> Option<SocketAddr>;

    /// `None` if something between here and the server has sessions of its own.
    fn session_id(&mut self) -> impl Future<Output = Result<Option<SessionId>>> + Send;

    /// The numbers of the server's sessions that are not known to wait for their clients.
    fn working_sessions(&mut self) -> impl Future<Output = Result<HashSet<u64>>> + Send;

    /// From now on, gives the connection up if it goes silent.
    fn watch(&mut self, monitored: Monitored);

    /// Says goodbye, if the connection is in a state to.
    fn close(self) -> impl Future<Output = ()> + Send;
}

/// What running some SQL may do to the session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub dirt: Dirt,
    /// It may open a transaction. The server says whether it did, except after an error.
    pub may_begin: bool,
}

/// What the lifecycle keeps with each connection.
pub struct Ledger {
    pub(super) line: Arc<dyn Cancel>,
    pub(super) birth: Birth,
    /// The running query has had its time to finish.
    pub(super) overdue: bool,
    /// Of the statements since the last wipe.
    pub(super) reach: Reach,
    /// The catalog has to be read before the next loan.
    pub(super) owes_reading: bool,
    token: OnceLock<CancelToken>,
    /// What the driver has not observed, but the lifecycle has found.
    pub(super) suspected: Dirt,
    marked: AtomicBool,
}

impl Ledger {
    pub fn new(line: Arc<dyn Cancel>) -> Self {
        Self {
            line,
            birth: Birth::now(),
            overdue: false,
            reach: Reach::default(),
            owes_reading: false,
            token: OnceLock::new(),
            suspected: Dirt::NONE,
            marked: AtomicBool::new(false),
        }
    }

    pub fn cancel_token(&self) -> CancelToken {
        let new = || CancelToken::new(Arc::clone(&self.line));
        self.token.get_or_init(new).clone()
    }

    pub fn mark_dirty(&self) {
        self.marked.store(true, Relaxed);
    }

    pub(super) fn dirt(&mut self) -> Dirt {
        self.suspected
            .with(ResetCause::Marked, *self.marked.get_mut())
    }

    pub(super) fn unmark(&mut self) {
        (*self.marked.get_mut(), self.suspected) = (false, Dirt::NONE);
    }

    /// Disarms the loan's cancel tokens, and says whether one was used.
    pub(super) fn end_loan(&mut self) -> bool {
        self.token.take().is_some_and(CancelToken::end_loan)
    }
}

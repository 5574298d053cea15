//! A SQLite connection that knows what its borrower has changed.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rusqlite::hooks::AuthContext;
use rusqlite::{Connection, Error, Result, Statement};

use super::cache_budget::CacheBudget;
use super::error::files_moved;
use super::files::Files;
use super::hooks::HookState;
use super::interrupt::InterruptState;
use super::rules::StatementRules;
use super::snapshot::{ExpiryProbe, InitialSettings, Snapshot};
use super::target::Target;
use crate::backend::TransactionEnds;
use crate::session::{Settings, Tracker};
use crate::sql::{Dirt, ResetCause};

/// Loans that only read share one check of the files for this long, because a check costs about as
/// much as a point query.
const FILE_CHECK_INTERVAL: Duration = Duration::from_micros(100);

/// What a [`SqliteFactory`](crate::SqliteFactory) lends. It dereferences to a
/// [`rusqlite::Connection`].
///
/// It has the driver's common methods itself, and they cost nothing more. After a loan that has had
/// the driver's connection, also through a transaction, its settings, functions, collations and
/// modules are compared with a fresh one's. Dereferencing it mutably allows changes that cannot be
/// observed, such as setting a hook, so that counts as [`mark_dirty`](Self::mark_dirty).
pub struct SqliteConnection {
    /// This is set once the loan has used `native` directly. It is the first field because it must
    /// be dropped before `native`.
    expiry_probe: OnceCell<ExpiryProbe>,
    pub(super) native: Connection,
    pub(super) target: Arc<Target>,
    pub(super) settings: Arc<Settings>,
    pub(super) tracker: Tracker,
    pub(super) hooks: Arc<HookState>,
    pub(super) rules: StatementRules,
    pub(super) cache_budget: CacheBudget,
    initial: InitialSettings,
    /// This is taken before a borrower first uses `native` directly. `None` means that it failed.
    clean_snapshot: OnceCell<Option<Snapshot>>,
    pub(super) files: Option<Arc<Files>>,
    /// This dies if `after_connect` replaces our commit hook, and then every loan checks the files.
    commit_hook: Weak<()>,
    next_file_check: Option<Instant>,
    /// This loan began without a check of the files, so its first write has to make one.
    skipped_file_check: Cell<bool>,
}

impl SqliteConnection {
    /// Has the connection opened afresh when this loan ends.
    pub fn mark_dirty(&self) {
        *self.hooks.dirt.lock() |= ResetCause::Marked;
    }

    /// Sets the callbacks that come before the set-up, so that `after_connect` may replace them.
    pub(super) fn new(
        mut native: Connection,
        target: &Arc<Target>,
        settings: &Arc<Settings>,
        interrupts: Arc<InterruptState>,
    ) -> Result<Self> {
        let hooks = Arc::<HookState>::default();
        interrupts.set_progress_handler(&mut native)?;
        hooks.replace_counters(&native)?;

        let (commits, rollbacks, alive) = (Arc::clone(&hooks), Arc::clone(&hooks), Arc::new(()));
        let commit_hook = Arc::downgrade(&alive);
        native.commit_hook(Some(move || {
            let _alive = &alive;
            !commits.allow_commit()
        }))?;
        // A data source needs this hook for its transactions. Otherwise it is left to the user.
        if settings.for_data_source {
            native.rollback_hook(Some(move || rollbacks.ends.lock().rolled_back = true))?;
        }
        Ok(Self {
            expiry_probe: OnceCell::new(),
            native,
            target: Arc::clone(target),
            settings: Arc::clone(settings),
            tracker: Tracker::default(),
            hooks,
            rules: StatementRules::new(target, settings, interrupts),
            cache_budget: CacheBudget::default(),
            initial: InitialSettings::default(),
            clean_snapshot: OnceCell::new(),
            files: None,
            commit_hook,
            next_file_check: None,
            skipped_file_check: false.into(),
        })
    }

    /// Takes the connection's present state as the clean one.
    pub(super) fn start_observing(&mut self) -> Result<()> {
        let initial = InitialSettings::of(&self.native, &self.settings)?;
        let files = (self.target.open_files).add(&self.native, &self.target.path)?;
        let mut private = Vec::new();
        self.native.pragma_query(None, "database_list", |row| {
            let (number, name, file): (i64, String, String) = row.try_into()?;
            private.extend((number > 1 && file.is_empty()).then_some(name));
            Ok(())
        })?;
        self.hooks.private_databases.get_or_init(|| private);
        let hooks = Arc::clone(&self.hooks);
        let authorize = move |context: AuthContext<'_>| hooks.authorize(context);
        self.native.authorizer(Some(authorize))?;
        if let Some(files) = &files {
            self.hooks.files.get_or_init(|| Arc::downgrade(files));
        }
        *self.hooks.ends.lock() = TransactionEnds::default();
        *self.rules.interrupts.handle.lock() = Some(self.native.get_interrupt_handle());
        self.rules.set_busy_timeout(initial.busy_timeout);
        (self.initial, self.files) = (initial, files);
        self.reset_change_counts();
        Ok(())
    }

    pub(super) fn dirt(&self) -> Dirt {
        (*self.hooks.dirt.lock()).with(ResetCause::Transaction, !self.native.is_autocommit())
    }

    /// Prepares to detect what the borrower changes through the driver's own connection.
    #[inline]
    #[expect(unsafe_code)]
    pub(super) fn before_native_use(&self) {
        self.block_writes_if_files_moved();
        (self.clean_snapshot).get_or_init(|| Snapshot::of(&self.native).ok());
        // SAFETY: the field is dropped before `native`, and emptied before that is lent mutably.
        (self.expiry_probe).get_or_init(|| unsafe { ExpiryProbe::new(&self.native) });
    }

    /// Dereferencing cannot fail, so a connection that has lost its files becomes read-only instead.
    #[inline]
    fn block_writes_if_files_moved(&self) {
        if self.check_files_if_skipped().is_err() {
            self.native.pragma_update(None, "query_only", true).ok();
        }
    }

    /// Restores the settings that can be restored, and marks the session dirty if any other
    /// differs.
    #[inline]
    pub(super) fn restore_settings(&mut self) -> Result<()> {
        let Some(expiry_probe) = self.expiry_probe.take() else {
            return Ok(());
        };
        self.initial.restore(&self.native)?;
        let is_same = |clean: &Snapshot| Snapshot::of(&self.native).is_ok_and(|now| now == *clean);
        let clean = self.clean_snapshot.get().and_then(Option::as_ref);
        let has_changed = || expiry_probe.has_expired() || !clean.is_some_and(is_same);
        if !self.dirt().touches_session() && has_changed() {
            *self.hooks.dirt.lock() |= ResetCause::Variable;
        }
        Ok(())
    }

    /// Zeroes `last_insert_rowid()` and the counts of changes, which would reveal an earlier loan.
    #[inline]
    #[expect(unsafe_code)]
    pub(super) fn reset_change_counts(&mut self) {
        (self.hooks.changes_before_loan).store(self.native.total_changes(), Relaxed);
        // SAFETY: the handle is open and borrowed exclusively, and the call only stores a number.
        unsafe { rusqlite::ffi::sqlite3_set_last_insert_rowid(self.native.handle(), 0) }
    }

    /// Checks the files at the start of a loan. Loans that only read may share a recent check,
    /// because the commit hook checks again before any write takes effect.
    #[inline]
    pub(super) fn check_files_at(&mut self, now: Instant) -> Result<()> {
        let may_skip = self.next_file_check.is_some_and(|due| now < due)
            && !self.hooks.has_committed.load(Relaxed)
            && !self.has_lost_files()
            && self.commit_hook.strong_count() > 0;
        self.skipped_file_check.set(may_skip);
        if may_skip {
            return Ok(());
        }
        self.next_file_check = Some(now + FILE_CHECK_INTERVAL);
        self.hooks.has_committed.store(false, Relaxed);
        self.check_files()
    }

    pub(super) fn check_files(&self) -> Result<()> {
        let are_current = self.files.as_ref().is_none_or(|files| files.are_current());
        if are_current && !self.has_lost_files() {
            return Ok(());
        }
        self.hooks.has_lost_files.store(true, Relaxed);
        Err(files_moved())
    }

    /// Checks the files before a write. The commit hook is not enough, because rusqlite ignores a
    /// refused commit when a statement with `RETURNING` is not read to its end.
    #[inline]
    pub(super) fn check_files_for(&self, statement: &Statement<'_>) -> Result<()> {
        match statement.readonly() {
            true => Ok(()),
            false if self.has_lost_files() => Err(files_moved()),
            false => self.check_files_if_skipped(),
        }
    }

    fn check_files_if_skipped(&self) -> Result<()> {
        match self.skipped_file_check.take() {
            true => self.check_files(),
            false => Ok(()),
        }
    }

    #[inline]
    pub(super) fn has_lost_files(&self) -> bool {
        self.hooks.has_lost_files.load(Relaxed)
    }

    /// Makes one of the driver's calls, and reports a commit that was refused during it.
    #[inline]
    pub(super) fn run<T, E: From<Error>>(
        &self,
        call: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let _call = self.rules.interrupts.begin_call();
        let outcome = call(&self.native);
        match self.has_lost_files() {
            true => Err(files_moved().into()),
            false => outcome,
        }
    }
}

impl Deref for SqliteConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.before_native_use();
        &self.native
    }
}

impl DerefMut for SqliteConnection {
    fn deref_mut(&mut self) -> &mut Connection {
        self.mark_dirty();
        self.block_writes_if_files_moved();
        // The borrower may move the connection away.
        self.expiry_probe.take();
        &mut self.native
    }
}

/// SQLite frees the driver's hooks first when it closes, and would then call the freed rollback
/// hook for an open transaction.
impl Drop for SqliteConnection {
    fn drop(&mut self) {
        self.native.rollback_hook(None::<fn()>).ok();
    }
}

impl fmt::Debug for SqliteConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteConnection").finish_non_exhaustive()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use pool_core::PooledObjectFactory;

    use super::*;
    use crate::drivers::sqlite::SqliteFactory;

    /// A connection whose files were deleted just after a loan began at this time.
    fn deleted_after(now: Instant, set_up: fn(&mut Connection) -> Result<()>) -> SqliteConnection {
        let folder = tempfile::tempdir().unwrap();
        let factory = SqliteFactory::new(folder.path().join("test.db"));
        let factory = factory.init_sql("CREATE TABLE t (n)").after_connect(set_up);
        let mut connection = factory.create().unwrap();
        connection.check_files_at(now).unwrap();
        connection
    }

    #[test]
    fn a_check_of_the_files_holds_only_briefly() {
        let now = Instant::now();
        let mut connection = deleted_after(now, |_| Ok(()));
        let (early, due) = (now + FILE_CHECK_INTERVAL / 2, now + FILE_CHECK_INTERVAL);
        assert_eq!(connection.check_files_at(early), Ok(()));
        assert_eq!(connection.check_files_at(due), Err(files_moved()));
    }

    #[test]
    fn a_loan_that_began_without_a_check_cannot_write_to_deleted_files() {
        const INSERT: &str = "INSERT INTO t VALUES (1), (2) RETURNING n";
        let writes: [fn(&mut SqliteConnection) -> Result<()>; 7] = [
            |c| c.execute("INSERT INTO t VALUES (1)", []).map(drop),
            |c| c.execute_batch(INSERT),
            |c| c.query_row(INSERT, [], |_| Ok(())),
            |c| c.prepare(INSERT)?.query_row([], |_| Ok(())),
            |c| c.prepare_cached(INSERT)?.query_row([], |_| Ok(())),
            |c| Connection::query_row(c, INSERT, [], |_| Ok(())),
            |c| c.commit_hook(Some(|| false)).and(c.execute_batch(INSERT)),
        ];
        for write in writes {
            let now = Instant::now();
            let mut connection = deleted_after(now, |_| Ok(()));
            connection.check_files_at(now).unwrap();
            let code = write(&mut connection).unwrap_err().sqlite_error_code();
            assert_eq!(code, Some(rusqlite::ErrorCode::ReadOnly));
            assert_eq!(connection.check_files_at(now), Err(files_moved()));
        }
    }

    #[test]
    fn with_a_commit_hook_from_after_connect_every_loan_checks() {
        let now = Instant::now();
        let mut connection = deleted_after(now, |native| native.commit_hook(Some(|| false)));
        assert_eq!(connection.check_files_at(now), Err(files_moved()));
    }
}

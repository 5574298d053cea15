//! The driver's methods that a [`SqliteConnection`] has itself.
//!
//! Most of them change no setting, so a loan that uses only those needs no snapshot. The rest
//! change what no snapshot can see, so they mark the connection dirty.

use rusqlite::vtab::{Module, VTab};
use rusqlite::{
    CachedStatement, Connection, Error, FileControl, InterruptHandle, Name, Params, PrepFlags,
    Result, Row, Savepoint, Statement, Transaction, TransactionBehavior, ffi,
};

use super::SqliteConnection;

impl SqliteConnection {
    /// [`Connection::execute`].
    ///
    /// # Errors
    ///
    /// SQLite's, here and in the methods below.
    #[inline]
    pub fn execute<P: Params>(&self, sql: &str, params: P) -> Result<usize> {
        self.run(|native| native.execute(sql, params))
    }

    /// [`Connection::execute_batch`].
    pub fn execute_batch(&self, sql: &str) -> Result<()> {
        self.run(|native| native.execute_batch(sql))
    }

    /// [`Connection::query_row`].
    #[inline]
    pub fn query_row<T, P, F>(&self, sql: &str, params: P, read: F) -> Result<T>
    where
        P: Params,
        F: FnOnce(&Row<'_>) -> Result<T>,
    {
        self.run(|native| native.query_row(sql, params, read))
    }

    /// [`Connection::query_one`].
    #[inline]
    pub fn query_one<T, P, F>(&self, sql: &str, params: P, read: F) -> Result<T>
    where
        P: Params,
        F: FnOnce(&Row<'_>) -> Result<T>,
    {
        self.run(|native| native.query_one(sql, params, read))
    }

    /// [`Connection::query_row_and_then`].
    #[inline]
    pub fn query_row_and_then<T, E, P, F>(&self, sql: &str, params: P, read: F) -> Result<T, E>
    where
        P: Params,
        F: FnOnce(&Row<'_>) -> Result<T, E>,
        E: From<Error>,
    {
        self.run(|native| native.query_row_and_then(sql, params, read))
    }

    /// [`Connection::prepare`].
    #[inline]
    pub fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        self.prepare_with_flags(sql, PrepFlags::default())
    }

    /// [`Connection::prepare_with_flags`].
    #[inline]
    pub fn prepare_with_flags(&self, sql: &str, flags: PrepFlags) -> Result<Statement<'_>> {
        let statement = self.native.prepare_with_flags(sql, flags)?;
        self.check_files_for(&statement)?;
        Ok(statement)
    }

    /// [`Connection::prepare_cached`].
    #[inline]
    pub fn prepare_cached(&self, sql: &str) -> Result<CachedStatement<'_>> {
        let (statement, _) = self.cache_budget.prepare(&self.native, sql)?;
        self.check_files_for(&statement)?;
        Ok(statement)
    }

    /// [`Connection::is_autocommit`].
    pub fn is_autocommit(&self) -> bool {
        self.native.is_autocommit()
    }

    /// [`Connection::last_insert_rowid`].
    pub fn last_insert_rowid(&self) -> i64 {
        self.native.last_insert_rowid()
    }

    /// [`Connection::changes`], which is 0 until this loan has changed a row.
    pub fn changes(&self) -> u64 {
        self.hooks.changes(&self.native)
    }

    /// [`Connection::total_changes`], counted from the start of this loan.
    pub fn total_changes(&self) -> u64 {
        self.hooks.total_changes(&self.native)
    }

    /// [`Connection::transaction`].
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        self.before_native_use();
        self.native.transaction()
    }

    /// [`Connection::transaction_with_behavior`].
    pub fn transaction_with_behavior(
        &mut self,
        behavior: TransactionBehavior,
    ) -> Result<Transaction<'_>> {
        self.before_native_use();
        self.native.transaction_with_behavior(behavior)
    }

    /// [`Connection::savepoint`].
    pub fn savepoint(&mut self) -> Result<Savepoint<'_>> {
        self.before_native_use();
        self.native.savepoint()
    }

    /// [`Connection::savepoint_with_name`].
    pub fn savepoint_with_name(&mut self, name: &str) -> Result<Savepoint<'_>> {
        self.before_native_use();
        self.native.savepoint_with_name(name)
    }

    /// [`Connection::get_interrupt_handle`]. The connection is opened afresh after this loan, so
    /// that the handle cannot stop the next borrower's statements.
    pub fn get_interrupt_handle(&self) -> InterruptHandle {
        self.dirty_native().get_interrupt_handle()
    }

    /// [`Connection::create_module`]. The connection is opened afresh after this loan.
    pub fn create_module<'vtab, T: VTab<'vtab>, M: Name>(
        &self,
        name: M,
        module: &'static Module<'vtab, T>,
        aux: Option<T::Aux>,
    ) -> Result<()> {
        self.dirty_native().create_module(name, module, aux)
    }

    /// [`Connection::collation_needed`]. The connection is opened afresh after this loan.
    pub fn collation_needed(&self, load: fn(&Connection, &str) -> Result<()>) -> Result<()> {
        self.dirty_native().collation_needed(load)
    }

    /// [`Connection::file_control`]. Unless it asks for the data version, the connection is opened
    /// afresh after this loan.
    pub fn file_control<N: Name>(&self, name: Option<N>, control: FileControl<'_>) -> Result<()> {
        match control {
            FileControl::DataVersion(_) => self.native.file_control(name, control),
            _ => self.dirty_native().file_control(name, control),
        }
    }

    /// [`Connection::handle`]. The connection is opened afresh after this loan.
    ///
    /// # Safety
    ///
    /// As for the driver's method.
    #[expect(unsafe_code)]
    pub unsafe fn handle(&self) -> *mut ffi::sqlite3 {
        // SAFETY: the caller takes on the driver's conditions.
        unsafe { self.dirty_native().handle() }
    }

    fn dirty_native(&self) -> &Connection {
        self.mark_dirty();
        self
    }
}

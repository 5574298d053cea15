//! Detects and undoes what a borrower changes through `&rusqlite::Connection`, which the authorizer
//! does not see.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::time::Duration;

use rusqlite::{Connection, FileControl, Result, Row, ffi};

use crate::session::Settings;
use crate::sql::Token;

/// SQLite registers these modules, and those named `pragma_...`, when a statement first uses them.
const LAZY_MODULES: &str = "json_each json_tree jsonb_each jsonb_tree";
/// The largest statement cache that is worth filling to learn its size.
const MAX_MEASURED_CACHE: usize = 4096;

thread_local! {
    static WAS_ASKED_FOR_COLLATION: Cell<bool> = const { Cell::new(false) };
}

/// The settings that are restored without being compared, because that is cheaper or they cannot be
/// read.
#[derive(Default)]
pub struct InitialSettings {
    pub busy_timeout: Duration,
    cache_size: usize,
    has_collation_loader: bool,
}

impl InitialSettings {
    /// Reads the settings back after the set-up, because `after_connect` may have changed any.
    pub fn of(native: &Connection, settings: &Settings) -> Result<Self> {
        let (mut cache_size, mut has_collation_loader) = (settings.statement_cache_size, false);
        if settings.after_connect.is_some() {
            cache_size = measure_cache(native, cache_size)?;
            WAS_ASKED_FOR_COLLATION.set(false);
            _ = native.prepare("SELECT '' < '' COLLATE no_such_collation");
            has_collation_loader = !WAS_ASKED_FOR_COLLATION.get();
        }
        Ok(Self {
            busy_timeout: Duration::from_millis(busy_timeout(native)?.into()),
            cache_size,
            has_collation_loader,
        })
    }

    pub fn restore(&self, native: &Connection) -> Result<()> {
        native.set_prepared_statement_cache_capacity(self.cache_size);
        // Zero may stand for a busy handler from `after_connect`, which this would remove.
        if !self.busy_timeout.is_zero() {
            native.busy_timeout(self.busy_timeout)?;
        }
        if !self.has_collation_loader {
            set_empty_collation_loader(native)?;
        }
        Ok(())
    }
}

/// Sets a loader that only records its call. If it is not called after `after_connect`,
/// [`InitialSettings::of`] knows that the callback has set a loader of its own.
pub fn set_empty_collation_loader(native: &Connection) -> Result<()> {
    native.collation_needed(|_, _| {
        WAS_ASKED_FOR_COLLATION.set(true);
        Ok(())
    })
}

/// rusqlite does not tell its cache's capacity, so this fills the cache until it stops growing.
fn measure_cache(native: &Connection, configured: usize) -> Result<usize> {
    native.flush_prepared_statement_cache();
    let others = count_statements(native);
    let mut capacity = configured.max(MAX_MEASURED_CACHE);
    for offered in 1..=MAX_MEASURED_CACHE {
        native.prepare_cached(&format!("SELECT {offered}"))?;
        if offered.is_power_of_two() && count_statements(native) - others < offered {
            capacity = count_statements(native) - others;
            break;
        }
    }
    native.flush_prepared_statement_cache();
    Ok(capacity)
}

#[expect(unsafe_code)]
fn count_statements(native: &Connection) -> usize {
    // SAFETY: the handle is open, and each statement is one that SQLite has just given for it.
    let after = |statement| unsafe { ffi::sqlite3_next_stmt(native.handle(), statement) };
    let next = |statement| Some(after(statement)).filter(|next| !next.is_null());
    std::iter::successors(next(ptr::null_mut()), |&statement| next(statement)).count()
}

fn busy_timeout(native: &Connection) -> Result<u32> {
    native.pragma_query_value(None, "busy_timeout", |row| row.get(0))
}

/// The settings that can be read. Two snapshots of a connection differ if one of them has changed.
#[derive(PartialEq)]
pub struct Snapshot {
    numeric_settings: Vec<i64>,
    functions: Vec<String>,
    collations: Vec<String>,
    modules: Vec<String>,
}

impl Snapshot {
    pub fn of(native: &Connection) -> Result<Self> {
        let function = |row: &Row<'_>| {
            let is_built_in: bool = row.get(1)?;
            if is_built_in {
                return Ok(None);
            }
            let (name, arguments): (String, i64) = (row.get(0)?, row.get(4)?);
            Ok(Some(format!("{name}/{arguments}")))
        };
        let module = |row: &Row<'_>| {
            let name: String = row.get(0)?;
            let is_word = |text: &str, words| Token::Word(text.as_bytes()).is(words);
            let is_pragma = name.get(..7).is_some_and(|start| is_word(start, "pragma_"));
            Ok((!is_pragma && !is_word(&name, LAZY_MODULES)).then_some(name))
        };
        Ok(Self {
            numeric_settings: numeric_settings(native)?,
            functions: sorted_names(native, "PRAGMA function_list", function)?,
            collations: sorted_names(native, "PRAGMA collation_list", |row| row.get(1))?,
            modules: sorted_names(native, "PRAGMA module_list", module)?,
        })
    }
}

fn sorted_names(
    native: &Connection,
    pragma: &str,
    name: impl Fn(&Row<'_>) -> Result<Option<String>>,
) -> Result<Vec<String>> {
    let mut statement = native.prepare(pragma)?;
    let names = statement.query_map([], name)?.filter_map(Result::transpose);
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

/// Reads every switch, limit and file control, and how the connection waits for a lock. A negative
/// argument asks SQLite for a value without changing it.
#[expect(unsafe_code)]
fn numeric_settings(native: &Connection) -> Result<Vec<i64>> {
    let switches = ffi::SQLITE_DBCONFIG_ENABLE_FKEY..=ffi::SQLITE_DBCONFIG_FP_DIGITS;
    let switches = switches.map(|switch| {
        let mut value: c_int = 0;
        // SAFETY: the handle is open, and each option in this range takes an `int` and an `int*`.
        unsafe { ffi::sqlite3_db_config(native.handle(), switch, -1, &raw mut value) };
        value
    });
    // SAFETY: the handle is open, and SQLite answers -1 for a limit that does not exist.
    let limits = (0..).map(|limit| unsafe { ffi::sqlite3_limit(native.handle(), limit, -1) });
    let limits = limits.take_while(|&value| value >= 0);

    let (mut persist, mut overwrite, mut reserve, mut mapped) = (-1, -1, -1, -1);
    for control in [
        FileControl::PersistWal(&mut persist),
        FileControl::PowerSafeOverwrite(&mut overwrite),
        FileControl::ReserveBytes(&mut reserve),
        FileControl::MMapSize(&mut mapped),
    ] {
        // A database in memory has only some of them.
        native.file_control(None::<&str>, control).ok();
    }

    // rusqlite keeps a busy handler under this name, until a timeout takes its place.
    let name = c"sqlite3_busy_handler".as_ptr();
    // SAFETY: the handle is open, and the result is only compared with null.
    let handler = unsafe { ffi::sqlite3_get_clientdata(native.handle(), name) };

    let small = switches.chain(limits).chain([persist, overwrite, reserve]);
    let (timeout, lacks_handler) = (busy_timeout(native)?, handler.is_null());
    let others = [mapped, timeout.into(), lacks_handler.into()];
    Ok(small.map(i64::from).chain(others).collect())
}

/// A statement that is prepared only to see whether it expires. Replacing a function or a collation
/// leaves the snapshot the same, but expires every statement. Some changes of schema do so too,
/// which costs a needless reset.
pub struct ExpiryProbe(*mut ffi::sqlite3_stmt);

// SAFETY: it is kept beside its connection, and so moves between threads only with it.
#[expect(unsafe_code)]
unsafe impl Send for ExpiryProbe {}

#[expect(unsafe_code)]
impl ExpiryProbe {
    /// # Safety
    ///
    /// It must be dropped before the connection is, or is moved away from it.
    pub unsafe fn new(native: &Connection) -> Self {
        let (sql, mut statement) = (c"SELECT 1".as_ptr(), ptr::null_mut());
        let (out, tail) = (&raw mut statement, ptr::null_mut());
        // SAFETY: the handle is open. A failure leaves null, which counts as expired.
        unsafe { ffi::sqlite3_prepare_v2(native.handle(), sql, -1, out, tail) };
        Self(statement)
    }

    pub fn has_expired(&self) -> bool {
        // SAFETY: the statement is live or null.
        unsafe { ffi::sqlite3_expired(self.0) != 0 }
    }
}

impl Drop for ExpiryProbe {
    #[expect(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the statement is live or null, and is not used again.
        unsafe { ffi::sqlite3_finalize(self.0) };
    }
}

//! Notices that a database's files have been deleted or replaced under its connections.
//!
//! SQLite finds the log and its index by name. So a new database at the same path would take the
//! old one's log for its own, and replay it over its pages.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::{fs, io};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Result, ffi};

use super::error::failure;

/// A device and an inode. No other file gets them while a connection has this one open.
type FileId = (u64, u64);

/// A path, and the file that was there when the connection opened.
struct TrackedFile {
    path: PathBuf,
    file: Option<FileId>,
}

impl TrackedFile {
    fn new(path: PathBuf) -> Self {
        let file = file_at(&path).unwrap_or_default();
        Self { path, file }
    }

    fn is_unchanged(&self) -> bool {
        file_at(&self.path).is_ok_and(|file| file == self.file)
    }

    /// If the path cannot be read, both this and [`is_unchanged`](Self::is_unchanged) are false.
    fn is_changed(&self) -> bool {
        file_at(&self.path).is_ok_and(|file| file != self.file)
    }

    fn has_its_file(&self) -> bool {
        self.file.is_some() && self.is_unchanged()
    }
}

/// The files of one connection.
pub struct Files {
    /// The factory's path, which may lead through a symbolic link.
    as_given: TrackedFile,
    database: TrackedFile,
    log: TrackedFile,
    index: TrackedFile,
    /// The borrower has asked for a journal mode that removes the log.
    pub may_lose_log: AtomicBool,
}

impl Files {
    /// Returns `None` for a database in memory.
    fn of(native: &Connection, path: &Path) -> Result<Option<Self>> {
        if has_moved(native).is_none() {
            return Ok(None);
        }
        // The first read opens the log, which nobody else can then remove by closing.
        let first_read = native.execute_batch("PRAGMA schema_version");
        let real: PathBuf = match native.path() {
            Some(real) => real.into(),
            None => fs::canonicalize(path).unwrap_or_else(|_| path.into()),
        };
        let is_uri = path.to_string_lossy().starts_with("file:");
        let beside = |suffix| {
            let mut path = real.clone();
            path.as_mut_os_string().push(suffix);
            TrackedFile::new(path)
        };
        let files = Self {
            as_given: TrackedFile::new(if is_uri { real.clone() } else { path.into() }),
            log: beside("-wal"),
            index: beside("-shm"),
            database: TrackedFile::new(real),
            may_lose_log: false.into(),
        };
        // The borrower's own read will report any other failure, such as a missing key.
        if let Err(error) = first_read
            && error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
            && files.log.file.is_some()
        {
            return Err(error);
        }
        if has_moved(native) == Some(true) || files.as_given.file != files.database.file {
            let message = "the database file was replaced while it was being opened";
            return Err(failure(ffi::SQLITE_BUSY, message));
        }
        Ok(Some(files))
    }

    /// Whether a write would reach the database at the factory's path.
    pub fn are_in_place(&self) -> bool {
        self.as_given.is_unchanged() && !self.has_lost_log()
    }

    /// Whether a new connection would open these same files. Unlike `are_in_place`, this also
    /// notices a log that has appeared since.
    pub fn are_current(&self) -> bool {
        self.are_in_place() && (self.log.file.is_some() || self.log.is_unchanged())
    }

    fn has_lost_log(&self) -> bool {
        self.log.file.is_some() && !self.may_lose_log.load(Relaxed) && !self.log.is_unchanged()
    }

    /// Removes the log of a database that has left its path. Says whether a new connection can
    /// safely work beside this one.
    fn remove_stale_log(&self) -> bool {
        /// Another pool must not start a new log between the check and the removal.
        static REMOVING: Mutex<()> = Mutex::new(());

        if !self.database.is_changed() {
            return !self.has_lost_log();
        }
        // Without a log, each connection would take the other's journal for one left by a crash.
        if self.log.file.is_none() {
            return false;
        }
        let _lock = REMOVING.lock();
        // If somebody has started a new log, they use the index too, so both have to stay.
        if file_at(&self.log.path).is_ok_and(|file| file.is_none() || file == self.log.file) {
            for tracked in [&self.index, &self.log] {
                if tracked.has_its_file() {
                    fs::remove_file(&tracked.path).ok();
                }
            }
        }
        !self.log.has_its_file() && !self.index.has_its_file()
    }

    /// SQLite makes no checkpoint when it closes a file that has moved, so one that was renamed
    /// would lack its last transactions. The open handles still reach it and its own log.
    fn prepare_to_close(&self, native: &Connection) {
        if self.database.is_changed() {
            let no_checkpoint = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
            native.set_db_config(no_checkpoint, true).ok();
            if self.remove_stale_log() {
                native.execute_batch("PRAGMA main.wal_checkpoint").ok();
            }
        }
    }
}

/// The files of all of a factory's connections.
#[derive(Default)]
pub struct OpenFiles(Mutex<Vec<Weak<Files>>>);

impl OpenFiles {
    /// Call this before a new connection's first read, which would replay an old database's log.
    pub fn remove_stale_log(&self) -> Result<()> {
        let mut open = self.0.lock();
        open.retain(|files| files.strong_count() > 0);
        if (open.iter().filter_map(Weak::upgrade)).all(|files| files.remove_stale_log()) {
            return Ok(());
        }
        let message = "the database's files were deleted or replaced, and a connection to the old \
                       ones is still open";
        Err(failure(ffi::SQLITE_BUSY, message))
    }

    pub fn add(&self, native: &Connection, path: &Path) -> Result<Option<Arc<Files>>> {
        let files = Files::of(native, path)?.map(Arc::new);
        self.0.lock().extend(files.iter().map(Arc::downgrade));
        Ok(files)
    }

    /// The last connection to close removes the log, but two that close together each leave that to
    /// the other. So they close one at a time.
    pub fn close(&self, connection: super::SqliteConnection) {
        let _lock = self.0.lock();
        if let Some(files) = &connection.files {
            files.prepare_to_close(&connection.native);
        }
        drop(connection);
    }
}

#[cfg(unix)]
fn file_at(path: &Path) -> io::Result<Option<FileId>> {
    use std::os::unix::fs::MetadataExt;

    match fs::metadata(path) {
        Ok(file) => Ok(Some((file.dev(), file.ino()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Returns `None` if the database is not in a file.
#[cfg(unix)]
fn has_moved(native: &Connection) -> Option<bool> {
    let mut has_moved = 0;
    let control = rusqlite::FileControl::HasMoved(&mut has_moved);
    native.file_control(None::<&str>, control).ok()?;
    Some(has_moved != 0)
}

#[cfg(not(unix))]
fn file_at(_: &Path) -> io::Result<Option<FileId>> {
    Ok(None)
}

/// Windows refuses to delete or replace a database that is open.
#[cfg(not(unix))]
fn has_moved(_: &Connection) -> Option<bool> {
    None
}

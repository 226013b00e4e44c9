//! The archive's files: creating, opening, copying and replacing them.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{
    Connection, OpenFlags,
    backup::{Backup, Progress, StepResult},
    config::DbConfig,
};

use super::{
    bloom_filter::BloomFilters,
    error::ArchiveError,
    metadata::ArchiveMetadata,
    reader::Archive,
    schema::{self, APPLICATION_ID, VERSION, read_pragma},
    writer::{ArchiveWriter, write_metadata},
};
use crate::{
    progress::ProgressReporter,
    storage::files::{IfExists, write_atomically},
};

/// The extension of the file that marks the archive as corrupt, and contains the reason.
const CORRUPTION_MARKER_EXTENSION: &str = "condemned";
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const STATEMENT_CACHE_CAPACITY: usize = 64;
/// Progress is reported after this many pages are copied.
const COPY_BATCH_PAGES: i32 = 1024;

/// The path of an `archive.db`, which may not exist yet.
#[derive(Clone)]
pub struct ArchiveFile(PathBuf);

impl ArchiveFile {
    pub fn in_directory(data_dir: &Path) -> ArchiveFile {
        ArchiveFile(data_dir.join("archive.db"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the paths of the database and of its auxiliary files, whether or not they exist.
    pub fn list_paths(&self) -> [PathBuf; 4] {
        ["db", "db-wal", "db-shm", CORRUPTION_MARKER_EXTENSION]
            .map(|extension| self.get_sibling_path(extension))
    }

    /// Reads the metadata on a temporary connection. Fails if the archive is marked as corrupt.
    pub fn read_metadata(&self) -> Result<ArchiveMetadata, ArchiveError> {
        self.check_not_marked_corrupt()?;
        self.open_reader(BloomFilters::default())?.read_metadata()
    }

    /// Durably marks the archive as corrupt, for `reason`. Startup reads only part of the archive,
    /// so it might otherwise miss corruption that a running server found.
    pub fn mark_corrupt(&self, reason: &str) -> io::Result<()> {
        let marker_path = self.get_sibling_path(CORRUPTION_MARKER_EXTENSION);
        write_atomically(&marker_path, reason.as_bytes(), IfExists::Replace)
    }

    /// Opens a connection for a server's reads, which share the writer's `bloom_filters`. It
    /// accepts every supported schema version.
    pub fn open_reader(&self, bloom_filters: BloomFilters) -> Result<Archive, ArchiveError> {
        self.open_and_validate(bloom_filters, || connect_read_write(&self.0))
    }

    /// Opens a connection that creates and modifies no file, and returns it with the metadata. The
    /// connection stays in one read transaction, so a running server's journal grows until the
    /// connection is dropped.
    pub fn open_read_only(&self) -> Result<(Archive, ArchiveMetadata), ArchiveError> {
        self.check_not_marked_corrupt()?;
        let archive =
            self.open_and_validate(BloomFilters::default(), || self.connect_read_only())?;
        archive.connection.execute_batch("BEGIN")?;
        let metadata = archive.read_metadata()?;
        Ok((archive, metadata))
    }

    /// Opens the writing connection, and migrates the file to the current schema version.
    pub fn open_writer(&self) -> Result<ArchiveWriter, ArchiveError> {
        let archive = self.open_reader(BloomFilters::default())?;
        // The low `wal_autocheckpoint` copies the journal into the database after every transaction
        // of significant size, so that no sync is large. Rows and index entries are written in
        // sorted order, so the small page cache is sufficient, and spills during the transaction.
        archive.connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 134217728; PRAGMA wal_autocheckpoint = 32;
             PRAGMA temp_store = MEMORY",
        )?;
        schema::migrate(&archive.connection)?;
        ArchiveWriter::new(archive)
    }

    /// Creates an empty archive for the log with `log_id`. An existing archive is renamed to
    /// `archive.damaged`.
    pub fn replace_with_empty(&self, log_id: u128) -> Result<ArchiveWriter, ArchiveError> {
        self.create_atomically(|connection| {
            connection.execute_batch(format!(
                "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;
                 PRAGMA application_id = {APPLICATION_ID}"
            ))?;
            schema::migrate(connection)?;
            write_metadata(connection, &ArchiveMetadata { log_id, ..ArchiveMetadata::default() })
        })?;
        remove_if_exists(&self.get_sibling_path(CORRUPTION_MARKER_EXTENSION))?;
        self.open_writer()
    }

    /// Makes this file a page-by-page copy of `source`. Each page is one unit of `progress`.
    pub(super) fn copy_pages_from(
        &self,
        source: &Archive,
        progress: &dyn ProgressReporter,
    ) -> Result<(), ArchiveError> {
        self.create_atomically(|connection| {
            let backup = Backup::new(&source.connection, connection)?;
            while backup.step(COPY_BATCH_PAGES)? != StepResult::Done {
                let Progress { remaining, pagecount } = backup.progress();
                progress.set_progress((pagecount - remaining) as u64, pagecount as u64);
            }
            drop(backup);
            // In this mode the copy is a single file, and reading it creates no auxiliary files.
            Ok(connection.execute_batch("PRAGMA journal_mode = DELETE")?)
        })
    }

    fn get_sibling_path(&self, extension: &str) -> PathBuf {
        self.0.with_extension(extension)
    }

    fn check_not_marked_corrupt(&self) -> Result<(), ArchiveError> {
        match fs::read_to_string(self.get_sibling_path(CORRUPTION_MARKER_EXTENSION)) {
            Ok(reason) => Err(ArchiveError::Corrupt(reason)),
            Err(_) => Ok(()),
        }
    }

    fn connect_read_only(&self) -> Result<Connection, ArchiveError> {
        // By default, SQLite would create a missing journal or shared-memory file. A running server
        // always has both, so if either is missing, no locking is needed.
        let has_journal = self.get_sibling_path("db-wal").exists();
        let has_shared_memory = self.get_sibling_path("db-shm").exists();
        let uri_parameters = match (has_journal, has_shared_memory) {
            (true, true) => "readonly_shm=1",
            (true, false) => "vfs=unix-none",
            (false, _) => "immutable=1",
        };
        let path = std::path::absolute(&self.0)?;
        let encoded_path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection =
            connect_with_flags(format!("file:{encoded_path}?{uri_parameters}"), flags)?;
        if has_journal && !has_shared_memory {
            // In this mode, SQLite keeps the journal's index on the heap.
            connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        }
        Ok(connection)
    }

    /// Calls `connect`, and checks that the file is an archive of a supported schema version.
    fn open_and_validate(
        &self,
        bloom_filters: BloomFilters,
        connect: impl FnOnce() -> Result<Connection, ArchiveError>,
    ) -> Result<Archive, ArchiveError> {
        if !self.0.try_exists()? {
            return Err(ArchiveError::Missing);
        }
        // SQLite would delete the journal of an empty database file.
        if self.0.metadata()?.len() == 0 {
            return Err(ArchiveError::Corrupt("the file is empty".into()));
        }
        // SQLite does not report why it cannot open a file.
        rustix::fs::access(&self.0, rustix::fs::Access::READ_OK).map_err(io::Error::from)?;
        let connection = connect()?;
        // Keep the auxiliary files on close, so that a startup on a full disk need not create them.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let application_id = read_pragma(&connection, "application_id")?;
        let version = read_pragma(&connection, "user_version")?;
        if application_id != APPLICATION_ID || version == 0 {
            return Err(ArchiveError::Corrupt(format!(
                "the file is not a Docket archive: application_id={application_id:#x}, \
                 user_version={version}"
            )));
        }
        if version > VERSION {
            return Err(ArchiveError::UnsupportedVersion(version));
        }
        connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA cache_size = -4096")?;
        Ok(Archive { connection, bloom_filters })
    }

    /// Runs `populate` on a temporary database, and renames that database to `archive.db`. A crash
    /// never leaves a partly written `archive.db`. An existing one is renamed to `archive.damaged`.
    fn create_atomically(
        &self,
        populate: impl FnOnce(&mut Connection) -> Result<(), ArchiveError>,
    ) -> Result<(), ArchiveError> {
        for extension in ["tmp", "tmp-wal", "tmp-shm"] {
            remove_if_exists(&self.get_sibling_path(extension))?;
        }
        let temporary_path = self.get_sibling_path("tmp");
        let file =
            File::options().write(true).create_new(true).mode(0o600).open(&temporary_path)?;
        let mut connection = connect_read_write(&temporary_path)?;
        connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        populate(&mut connection)?;
        drop(connection);
        file.sync_all()?;

        for (old_extension, new_extension) in [("db", "damaged"), ("db-wal", "damaged-wal")] {
            let old_path = self.get_sibling_path(old_extension);
            if old_path.try_exists()? {
                fs::rename(old_path, self.get_sibling_path(new_extension))?;
            }
        }
        remove_if_exists(&self.get_sibling_path("db-shm"))?;
        let directory = File::open(self.0.parent().expect("the archive path has a parent"))?;
        directory.sync_all()?;
        fs::rename(temporary_path, &self.0)?;
        Ok(directory.sync_all()?)
    }
}

fn remove_if_exists(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

fn connect_read_write(path: &Path) -> Result<Connection, ArchiveError> {
    // SQLite could parse a relative path that starts with `file:` as a URI.
    connect_with_flags(std::path::absolute(path)?, OpenFlags::SQLITE_OPEN_READ_WRITE)
}

fn connect_with_flags(
    path_or_uri: impl AsRef<Path>,
    flags: OpenFlags,
) -> Result<Connection, ArchiveError> {
    let connection =
        Connection::open_with_flags(path_or_uri, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_CAPACITY);
    Ok(connection)
}

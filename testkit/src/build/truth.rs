//! Plays a script, and keeps everything that there is to know about the result.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rusqlite::{Connection, Result};

use super::{Moment, Script, Settings};
use crate::contents::{Contents, Role, Row, read_tables};
use crate::{Files, Layout, layout, logs};

/// How the application left its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Closed, in rollback mode.
    Closed,
    /// Closed, in WAL mode.
    Checkpointed,
    /// The recent steps are only in the WAL, followed by the unfinished one.
    PendingWal,
    /// The last step is only in the WAL, ahead of frames from before a checkpoint.
    ResetWal,
    /// The unfinished step has reached the main file.
    HotJournal,
    /// The last step was committed in PERSIST mode.
    ColdJournal,
}

impl Ending {
    pub const ALL: [Self; 6] =
        [Self::Closed, Self::Checkpointed, Self::PendingWal, Self::ResetWal, Self::HotJournal, Self::ColdJournal];

    fn uses_wal(self) -> bool {
        matches!(self, Self::Checkpointed | Self::PendingWal | Self::ResetWal)
    }
}

/// Versions of rows, by table.
#[derive(Clone, Debug, Default)]
pub struct Versions(pub BTreeMap<String, BTreeSet<Row>>);

impl Versions {
    /// Whether the table ever had this row, perhaps before columns were added.
    pub fn contains(&self, table: &str, row: &Row) -> bool {
        let first = Row { key: row.key.clone(), values: Vec::new() };
        let versions = self.0.get(table).into_iter().flat_map(|rows| rows.range(&first..));
        versions.take_while(|version| version.key == row.key).any(|version| row.values.starts_with(&version.values))
    }

    fn record(&mut self, connection: &Connection) -> Result<()> {
        for (name, table) in read_tables(connection, |role| role == Role::Data)? {
            self.0.entry(name).or_default().extend(table.rows);
        }
        Ok(())
    }
}

/// A healthy database.
#[derive(Clone)]
pub struct Truth {
    pub settings: Settings,
    pub ending: Ending,
    /// As the application left them.
    pub files: Files,
    /// The committed state as one file: what SQLite makes of `files`.
    pub image: Vec<u8>,
    /// Of `image`.
    pub contents: Contents,
    /// Of `image`.
    pub layout: Layout,
    /// A copy from before the recent steps.
    pub older: Vec<u8>,
    /// In a closed database, the WAL or hot journal of the first recent step, if others followed.
    pub stale_log: Option<Vec<u8>>,
    /// Every row version that was ever committed, those of dropped tables included.
    pub versions: Versions,
    /// The rows as the unfinished transaction saw them.
    pub uncommitted: Versions,
    /// The state after each step, the unfinished one included.
    pub(crate) moments: Vec<Moment>,
}

impl Truth {
    /// A closed database from a few lines of SQL.
    pub fn from_sql(settings: Settings, sql: &str) -> Self {
        Self::build(&Script::from_sql(settings, sql), Ending::Closed)
    }

    /// The same script always gives the same bytes. Panics if its SQL fails.
    pub fn build(script: &Script, ending: Ending) -> Self {
        Self::try_build(script, ending).unwrap_or_else(|error| panic!("the script failed: {error}"))
    }

    pub(crate) fn try_build(script: &Script, ending: Ending) -> Result<Self> {
        let folder = tempfile::tempdir().expect("there is room for a temporary folder");
        Self::play(script, ending, folder.path())
    }

    fn play(script: &Script, ending: Ending, folder: &Path) -> Result<Self> {
        let mut player = Player::start(script.settings, ending, folder)?;
        for step in &script.past {
            player.commit(step)?;
        }
        player.run("PRAGMA wal_checkpoint(TRUNCATE)")?;
        let older = player.files().main.unwrap_or_default();
        let stale_log = player.commit_recent(&script.recent, ending)?;
        let mut uncommitted = Versions::default();
        match ending {
            Ending::PendingWal | Ending::HotJournal => {
                player.begin(&script.unfinished)?;
                uncommitted.record(&player.connection)?;
                player.moments.push(Moment::unfinished(&player.connection));
            }
            Ending::Checkpointed => player.run("PRAGMA wal_checkpoint(TRUNCATE)")?,
            _ => {}
        }
        let mut files = player.files();
        files.wal = files.wal.filter(|_| ending != Ending::Checkpointed);
        let ((contents, roots), settled) = files.with_sqlite(|copy| (Contents::read(copy), layout::roots(copy)));
        let image = settled.main.unwrap_or_default();
        let layout = Layout::with_roots(&image, roots);
        let (settings, contents, versions, moments) = (script.settings, contents?, player.versions, player.moments);
        Ok(Self { settings, ending, files, image, contents, layout, older, stale_log, versions, uncommitted, moments })
    }
}

struct Player<'a> {
    connection: Connection,
    folder: &'a Path,
    page_size: usize,
    versions: Versions,
    moments: Vec<Moment>,
}

impl<'a> Player<'a> {
    fn start(settings: Settings, ending: Ending, folder: &'a Path) -> Result<Self> {
        let connection = crate::open(&Files::main_path(folder))?;
        settings.apply(&connection)?;
        connection.pragma_update(None, "journal_mode", if ending.uses_wal() { "wal" } else { "delete" })?;
        Ok(Self {
            connection,
            folder,
            page_size: settings.page_size,
            versions: Versions::default(),
            moments: Vec::new(),
        })
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql)
    }

    /// A step that may open its own transaction, or hold what cannot run in one, is run as it is.
    fn commit(&mut self, step: &str) -> Result<()> {
        let manages_itself = ["COMMIT", "VACUUM", "PRAGMA"].iter().any(|word| step.to_ascii_uppercase().contains(word));
        if manages_itself {
            self.run(step)?
        } else {
            self.run(&format!("BEGIN; {step}\n; COMMIT"))?
        }
        let Files { main, wal, .. } = Files::read(self.folder);
        let image = logs::checkpointed(main.unwrap_or_default(), &wal.unwrap_or_default(), self.page_size);
        self.moments.push(Moment::committed(&self.connection, image));
        self.versions.record(&self.connection)
    }

    /// Runs a step and forces its pages to disk, without committing it.
    fn begin(&self, step: &str) -> Result<()> {
        // Only a journal that is synced has a record count and more than one segment.
        self.run(&format!("PRAGMA synchronous = NORMAL; BEGIN; {step}"))?;
        self.connection.cache_flush()
    }

    /// Returns the log that the first step had, if it is stale by the end.
    fn commit_recent(&mut self, steps: &[String], ending: Ending) -> Result<Option<Vec<u8>>> {
        let mut stale_log = None;
        for (index, step) in steps.iter().enumerate() {
            let last = index + 1 == steps.len();
            match ending {
                Ending::ResetWal if last => self.run("PRAGMA wal_checkpoint(RESTART)")?,
                Ending::ColdJournal if last => self.run("PRAGMA journal_mode = PERSIST")?,
                Ending::Checkpointed if index == 1 => stale_log = self.files().wal,
                Ending::Closed if index == 0 && !last => {
                    self.begin(step)?;
                    stale_log = self.files().journal;
                    self.run("ROLLBACK; PRAGMA synchronous = OFF")?;
                }
                _ => {}
            }
            self.commit(step)?;
        }
        Ok(stale_log)
    }

    fn files(&self) -> Files {
        let mut files = Files::read(self.folder);
        files.wal.iter_mut().for_each(|wal| logs::fix_salts(wal, self.page_size));
        files.journal.iter_mut().for_each(|journal| logs::fix_nonces(journal, self.page_size));
        files
    }
}

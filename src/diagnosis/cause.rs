//! The one table of causes.

macro_rules! causes {
    ($($variant:ident $name:literal $title:literal $likely:literal;)*) => {
        /// A kind of event. Of incidents that cost as much, the earlier in this table is told first.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Cause { $($variant),* }

        impl Cause {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in JSON and in the manual.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title),* }
            }

            /// What usually lies behind it.
            pub fn likely(self) -> &'static str {
                match self { $(Self::$variant => $likely),* }
            }
        }
    };
}

causes! {
    ReadErrors "read-errors" "Read errors"
        "The disk or the connection to it is probably failing. Copy the file off it before anything else.";
    ChangedWhileRead "changed-while-read" "The file is being written to"
        "A process still has the database open. Other findings may be only the effect of that.";
    TextMode "text-mode" "Saved as text"
        "It went through an editor, a script, FTP in ASCII mode or Git's autocrlf. Copy databases as binary files, and mark them `binary` in .gitattributes.";
    Checkpoint "checkpoint" "An earlier state was overwritten"
        "This is no damage. A checkpoint has copied later commits into the main file, over pages that the earlier state needs.";
    StrayWrite "stray-write" "Another writer's bytes"
        "Most often a descriptor was closed, SQLite was given the same number, and its former user kept writing to it.";
    Encryption "encryption" "Bytes that look encrypted"
        "Part of the file may have been encrypted, as ransomware does. Blocks of a compressed file would look the same.";
    Truncation "truncation" "The file was cut short"
        "Usually a copy or download that was interrupted, a full disk, or a crash before the file's new size was stored.";
    DamagedArchive "damaged-archive" "A cut-off or damaged archive"
        "The archive was cut off or changed after it was made, usually in a copy or download. It may have held more, such as a log.";
    ShiftedBytes "shifted-bytes" "Bytes inserted or removed"
        "SQLite never moves bytes, so another program rewrote the file: a resumed transfer, a wrapper or an editor.";
    ZeroedRun "zeroed-run" "Zeroed blocks"
        "Usually blocks that never reached the disk before a crash, a file-system repair, or a copy that skipped unreadable blocks.";
    FailedChecks "failed-checks" "Pages that fail their checks"
        "Bytes changed after the page was written. Failing storage or faulty memory are the usual causes.";
    Overwritten "overwritten" "Overwritten bytes"
        "The bytes do not show who wrote them. Failing storage, faulty memory or another program's write could each do this.";
    PageCopy "page-copy" "A page written to the wrong place"
        "Usually a misdirected write in the storage, or two writers that did not see each other's locks.";
    MixedAges "mixed-ages" "Pages of two ages"
        "Usually a copy made while the database was being written to, a log that was deleted or left behind, or lost writes.";
    ForeignWal "foreign-wal" "Another database's WAL"
        "Probably the database file was replaced or renamed, and the WAL of the earlier file stayed beside it.";
    StaleWal "stale-wal" "A WAL of another age"
        "Probably the database and its WAL were copied or restored at different moments.";
    StaleJournal "stale-journal" "A journal that does not fit"
        "Probably the database file was replaced or restored, and an earlier journal stayed beside it.";
    DamagedLog "damaged-log" "A damaged log"
        "The WAL or journal was probably cut short or overwritten, by a crash, a copy made too early or failing storage.";
    DeletedLog "deleted-log" "A log deleted while in use"
        "Usually a clean-up script or a restore removed the -wal, or another connection closed without seeing this one's lock.";
    UnpairedLog "unpaired-log" "A log that may belong to it"
        "A disk keeps the logs of other databases and of earlier days too, and only its file system knows which file is which.";
    MissingMain "missing-main" "No main file"
        "The database file was deleted or emptied, or only its log was copied.";
    MisplacedPages "misplaced-pages" "Sound pages in the wrong place"
        "Possibly lost or misdirected writes, or two writers that did not see each other's locks.";
    BadPointer "bad-pointer" "Wrong pointers"
        "Possibly faulty memory, a lost write, or two writers that did not see each other's locks.";
    WrongHeader "wrong-header" "A wrong header"
        "Possibly an edit by hand or by the application, or a first page from another moment than the rest.";
    BadSchema "bad-schema" "A damaged schema"
        "Often an edit under PRAGMA writable_schema, or two connections that changed the schema without seeing each other's locks.";
    IndexDrift "index-drift" "Indexes out of step"
        "Possibly lost writes, or a collation or function that has changed since the index was built.";
    SearchDrift "search-drift" "A search index out of step"
        "Possibly lost writes, or changes to the content that the search table's triggers did not see.";
    BadBookkeeping "bad-bookkeeping" "Wrong records of free pages"
        "Possibly a lost write, or a crash while journalling or syncing was turned off.";
    Unexplained "unexplained" "Damage without a pattern"
        "The findings fit no known cause.";
}

impl Cause {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|cause| cause.name() == name)
    }
}

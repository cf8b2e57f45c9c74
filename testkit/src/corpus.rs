//! The cases in `corpus/`, and what is expected of each.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::layout::RowPlace;
use crate::{
    Choices, Conversion, Damage, Encoding, Ending, Files, Fill, HeaderField, Pointer, Script, Settings, Truth, Vacuum,
    Wreck,
};

/// The version of the format of `expected.json`.
pub const VERSION: u32 = 1;
const EXPECTED: &str = "expected.json";

/// `expected.json`. Every figure comes from the healthy database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expected {
    pub version: u32,
    pub description: String,
    /// There is something wrong with the files.
    pub damaged: bool,
    /// Nothing can be salvaged, so the answer is an error.
    pub refused: bool,
    pub must_be_complete: bool,
    /// The cause of an incident that the report must have.
    pub cause: Option<String>,
    pub tables: BTreeMap<String, ExpectedTable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExpectedTable {
    pub rows: usize,
    /// [`crate::Table::digest`] of those rows.
    pub digest: String,
    /// How many of them still have all their bytes.
    pub surviving_rows: usize,
    pub definition_survives: bool,
}

impl Expected {
    pub fn read(case_folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(case_folder.join(EXPECTED))?)?)
    }
}

/// How one case is made.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: &'static str,
    description: &'static str,
    settings: Settings,
    ending: Ending,
    damage: Vec<Damage>,
    cause: Option<&'static str>,
    form: Form,
}

/// What becomes of the files last.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Plain,
    TarGz,
    SavedAsUtf8,
}

impl Case {
    fn new(name: &'static str, description: &'static str, damage: &[Damage]) -> Self {
        let ending = damage.iter().find_map(Damage::needs).unwrap_or(Ending::Checkpointed);
        let settings = Settings { user_version: 3, ..Settings::with_page_size(1024) };
        Self { name, description, settings, ending, damage: damage.to_vec(), cause: None, form: Form::Plain }
    }

    fn cause(self, cause: &'static str) -> Self {
        Self { cause: Some(cause), ..self }
    }

    fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// The files as they are before they are packed or saved as text.
    pub fn build(&self) -> (Truth, Wreck) {
        // A WAL holds its pages several times over, so those stores are smaller.
        let with_wal = self.ending == Ending::PendingWal || self.damage.iter().any(|damage| damage.needs().is_some());
        let sessions = if self.settings.encoding == Encoding::Utf8 { 32 } else { 24 };
        let script = if with_wal {
            Script::chat(Settings::with_page_size(512), 12)
        } else {
            Script::chat(self.settings, sessions)
        };
        let truth = Truth::build(&script, self.ending);
        let wreck = Wreck::new(&truth, &self.damage, &mut Choices::seeded(1));
        assert_eq!(wreck.applied, self.damage, "the damage of {} found nothing to hit", self.name);
        (truth, wreck)
    }

    /// Writes the case's folder inside `corpus`, in place of any that is there.
    pub fn write(&self, corpus: &Path) -> io::Result<()> {
        let (truth, wreck) = self.build();
        let tables = truth.contents.data_tables().map(|(name, table)| {
            let is_ascii = |row: &&RowPlace| row.spans.iter().all(|span| truth.image[span.clone()].is_ascii());
            let surviving_rows = match self.form {
                Form::SavedAsUtf8 => truth.layout.rows[name].iter().filter(is_ascii).count(),
                _ => wreck.surviving_rows(name),
            };
            let (rows, digest) = (table.rows.len(), table.digest());
            let definition_survives = !wreck.lost_definitions.contains(name);
            (name.to_owned(), ExpectedTable { rows, digest, surviving_rows, definition_survives })
        });
        let expected = Expected {
            version: VERSION,
            description: self.description.to_owned(),
            damaged: !self.damage.is_empty() || self.form == Form::SavedAsUtf8,
            refused: self.damage.contains(&Damage::Encrypted),
            must_be_complete: wreck.traits().provable && self.form != Form::SavedAsUtf8,
            cause: self.cause.map(str::to_owned),
            tables: tables.collect(),
        };
        let folder = corpus.join(self.name);
        if folder.join(EXPECTED).exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        let files = match self.form {
            Form::Plain => wreck.files.clone(),
            Form::TarGz => Files::single(&wreck.files.tar_gz()),
            Form::SavedAsUtf8 => Files::single(&Conversion::SavedAsUtf8.apply(&truth.image)),
        };
        files.write(&folder);
        fs::write(folder.join(EXPECTED), serde_json::to_string_pretty(&expected)? + "\n")
    }
}

/// Every case. Each is a chat store.
pub fn cases() -> Vec<Case> {
    use self::HeaderField as Field;
    use Damage::*;
    use Fill::{Noise, TlsRecord, Zeros};
    let root = |table| Root { table: Some(table), fill: Zeros };
    let unusual = Settings {
        encoding: Encoding::Utf16be,
        reserved: 12,
        vacuum: Vacuum::Incremental,
        ..Settings::with_page_size(512)
    };
    let tls = StrayWrite { offset: Some(5), len: 24, fill: TlsRecord };
    vec![
        Case::new("healthy", "Nothing is wrong; deleted rows lie on free pages.", &[]),
        Case::new("pending-wal", "Commits are only in the WAL, ahead of an unfinished one.", &[])
            .ending(Ending::PendingWal),
        Case::new("hot-journal", "An unfinished transaction has reached the main file.", &[])
            .ending(Ending::HotJournal),
        Case::new("cold-journal", "A PERSIST journal holds pages from before the last commit.", &[])
            .ending(Ending::ColdJournal),
        Case::new("lost-root", "The root page of sessions is zeroed; every row is still there.", &[root("sessions")]),
        Case::new("lost-header", "A UTF-16 file with reserved bytes and pointer maps has no header.", &[Header(Zeros)])
            .settings(unusual),
        Case::new("wrong-page-size", "The header names the wrong page size.", &[HeaderField(Field::PageSize)]),
        Case::new("tls-in-header", "A TLS record was written over the header.", &[tls]).cause("stray-write"),
        Case::new("lost-first-page", "Page 1 is noise; the schema's leaves survive.", &[FirstPage(Noise)]),
        Case::new("crossed-pointer", "A child pointer leads into another table.", &[ChildPointer(Pointer::OtherTree)]),
        Case::new(
            "lost-leaves",
            "Two leaves of messages are zeroed.",
            &[Leaves { table: Some("messages"), count: 2, fill: Zeros }],
        ),
        Case::new(
            "lost-root-and-freelist",
            "Detached leaves lie among freed ones.",
            &[root("messages"), FreelistTrunk(Zeros)],
        ),
        Case::new("torn-sector", "Half of a leaf is noise.", &[TornSector(Noise)]),
        Case::new("lost-overflow", "An overflow page is zeroed.", &[OverflowPage(Zeros)]),
        Case::new("zeroed-run", "Eight pages in a row are zeroed.", &[DeadRun { pages: 8, fill: Zeros }])
            .cause("zeroed-run"),
        Case::new("truncated", "The file ends inside a page, at 70%.", &[Truncation { percent: 70, mid_page: true }])
            .cause("truncation"),
        Case::new("page-copy", "A leaf was written over another.", &[PageCopy]).cause("page-copy"),
        Case::new("torn-copy", "The file was copied while it was being written.", &[TornCopy]).cause("mixed-ages"),
        Case::new("stale-index", "Writes to the indexes were lost.", &[StaleIndex]).cause("index-drift"),
        Case::new("stale-search", "Writes to the full-text index were lost.", &[StaleSearch]).cause("search-drift"),
        Case::new("inserted-bytes", "37 bytes were inserted.", &[InsertedBytes { len: 37 }]).cause("shifted-bytes"),
        Case::new("text-mode", "A transfer turned every LF into CRLF.", &[LfToCrlf]).cause("text-mode"),
        Case::new("saved-as-utf8", "An editor replaced every byte that is not valid UTF-8.", &[])
            .form(Form::SavedAsUtf8)
            .cause("text-mode"),
        Case::new("tar-gz", "The file is a tar.gz of the database and its WAL.", &[])
            .ending(Ending::PendingWal)
            .form(Form::TarGz),
        Case::new("duplicate-schema-row", "The schema defines a table twice.", &[DuplicateSchemaRow]),
        Case::new("headless-wal", "The header of a WAL with commits is zeroed.", &[WalHeader(Zeros)]),
        Case::new("stale-wal", "An old WAL lies beside a newer main file.", &[StaleWal]).cause("stale-wal"),
        Case::new("foreign-wal", "The WAL belongs to another database.", &[ForeignWal]).cause("foreign-wal"),
        Case::new("encrypted", "Every byte looks random.", &[Encrypted]).cause("encryption"),
    ]
}

//! The numbers that tip a decision about pages, rows or logs, each with its reason.
//!
//! The weights of the evidence for a page's owner are in `survey::claims`, and the bounds on hostile input in
//! `format::limits`.

/// A fraction of some count.
#[derive(Clone, Copy, Debug)]
pub struct Share(u64, u64);

impl Share {
    pub fn is_reached(self, part: impl TryInto<u64>, whole: impl TryInto<u64>) -> bool {
        let [part, whole] = [part.try_into().unwrap_or(u64::MAX), whole.try_into().unwrap_or(u64::MAX)];
        u128::from(part) * u128::from(self.1) >= u128::from(whole) * u128::from(self.0)
    }

    pub fn is_passed(self, part: impl TryInto<u64>, whole: impl TryInto<u64>) -> bool {
        !Self(self.1, self.0).is_reached(whole, part)
    }
}

// Samples. They only choose among owners; no proof rests on one.

/// Records that are read from a page to stand for it. One could be a chance match.
pub const SAMPLED_RECORDS: usize = 4;
/// Records that are read from a page where their values are compared with a table's.
pub const COMPARED_RECORDS: usize = 8;
/// Records in a row that are read from a page to see how they are sorted.
pub const NEIGHBOURS_COMPARED: usize = 32;
/// Steps against a tree's order that show a page to be another's. One changed key makes one.
pub const STEPS_OUT_OF_ORDER: usize = 2;
/// Pages that stand for a table, spread over it so that old and new rows both count.
pub const SAMPLED_PAGES: usize = 16;
/// Pages that are asked about a setting of the whole file, on which all of them agree.
pub const PAGES_FOR_A_SETTING: usize = 64;
/// Pages or tables that are examined for one kind of conflict. One find is enough, and a hostile file has millions.
pub const MOST_EXAMINED: usize = 256;

// Where the pages lie.

/// Wrong pointers that may stay wrong under shifts of which the file's length shows nothing. A real one mends nearly all.
pub const LEFT_WRONG: Share = Share(1, 2);
/// An overflow chain mostly goes on within so many pages, so a link that near shows where a page starts.
pub const NEARBY_PAGES: u32 = 64;

// Whose page it is.

/// How many times its length a file can be taken to grow while it is copied. A pointer past that is garbled.
pub const MOST_GROWTH: u32 = 1_000;
/// The lead with which a claim wins outright: what one pointer, or one run of rowids, is worth.
pub const WINNING_LEAD: i32 = 3;
/// Leaves with no more rows than this continue any table's rowids half the time, which cannot outweigh odd types.
pub const ROWS_THAT_MEET_BY_CHANCE: u16 = 2;
/// How many more values of a record must lie in one table's usual range than in any other's. Less is chance.
pub const CLEAR_RESEMBLANCE: f64 = 0.4;
/// The share of its values that a record of odd types must have in a table's usual ranges, if it could be another's.
pub const USUAL_VALUES: f64 = 0.5;
/// Sampled records that an index and a table must share. One match can be chance in a column with few values.
pub const MOST_SAMPLES: Share = Share(1, 2);
/// Sampled entries that must fail before a root is suspected. A stale index still has more right than that.
pub const INDEX_AT_ODDS: Share = Share(3, 4);
/// Pages that make their lost parent an interior page. A single one could be the parent's own older copy.
pub const CHILDREN_OF_AN_INTERIOR_PAGE: usize = 2;
/// Children that must be free, or in use elsewhere, for their parent to count as freed. Damage spoils only a few.
pub const CHILDREN_OF_A_FREED_PAGE: Share = Share(1, 2);
/// Noise makes a record with fewer fields than this too easily, so such a record needs the usual types.
pub const FIELDS_THAT_NOISE_LACKS: usize = 3;
/// Bytes of records that noise does not form by chance, and that two tables do not share by chance.
pub const TELLING_BYTES: usize = 24;
/// How many cells that may be deleted rows one live cell is worth, in choosing a damaged page's kind.
pub const LIVE_CELL_WORTH: usize = 3;
/// Zero bytes for each byte of text from which the text is UTF-16. Its spaces and digits alone give more.
pub const ZEROS_IN_UTF16: Share = Share(1, 32);

// Overflow pages.

/// Bytes of an overflow page that are tested for noise: enough to tell it from text.
pub const NOISE_SAMPLE: usize = 256;
/// How many of the different bytes expected of noise a sample must have. Text has under a third.
pub const NOISE_VARIETY: f64 = 0.85;
/// Records that end in zeros, above which the application pads them. Then one more before a zeroed page is no surprise.
pub const PADDED_RECORDS: Share = Share(1, 10);
/// Zeros at the start of a page that show it wiped, and the shortest stretch of junk that is told from a stray byte.
pub const JUNK_STRETCH: usize = 16;

/// An interior page that is neither a root nor a last child has a child for this many of its bytes. A cell takes at
/// most 15, and SQLite keeps such a page a third full.
pub const BYTES_FOR_EACH_CHILD: usize = 48;
/// If more of an index's entries than this have one value, a few of a like table's rows can match it by chance.
pub const USUAL_IN_AN_INDEX: Share = Share(1, 4);
/// The chance below which matches with such an index count all the same.
pub const MATCHING_BY_CHANCE: f64 = 1.0 / 32.0;
/// An application that has its file grow in chunks makes them a multiple of this. Most slow copies have another length.
pub const PAGES_OF_A_CHUNK: usize = 4;
/// The smallest chunk that is assumed in a damaged file. Only one slow copy in eight has a multiple of this many pages.
pub const PAGES_OF_A_LIKELY_CHUNK: u32 = 8;
/// Other chunks, in bytes, of which people choose a multiple.
pub const ROUND_CHUNKS: [u64; 2] = [1 << 20, 100_000];

// Whether a row is live and exact.

/// Rows of a page that an index must list for the page to be live. A stale index remembers only a few deleted rows.
pub const LISTED_ON_A_LIVE_PAGE: Share = Share(1, 3);
/// Rows of a page against which something speaks, past which the page itself may be of another moment.
pub const DISPUTED_ON_AN_OUTDATED_PAGE: Share = Share(1, 2);
/// Overlapping leaves from which a dropped copy of the table is suspected. The index lists that copy's rowids too.
pub const OVERLAPS_OF_A_DROPPED_COPY: Share = Share(1, 4);
/// Rows that an index of two moments lacks before that shows a leaf of its own overwritten, and not the rows deleted.
pub const ENTRIES_OF_A_LOST_LEAF: usize = 64;
/// Bytes at one end of a value that two records with one key share if they are versions of one row.
pub const BYTES_THAT_VERSIONS_SHARE: usize = 12;
/// Parents that are looked up to see whether an application enforces a foreign key. Few rows name more.
pub const PARENTS_LOOKED_UP: usize = 100_000;
/// Rowids that two writers can be taken to share. Below them, a row on a free page was deleted.
pub const OLD_ROWIDS: Share = Share(3, 4);
/// Texts of a table or column that may be odd before that counts as what the application stores.
pub const ODD_TEXTS: Share = Share(1, 20);
/// Odd texts that may meet a sector's edge by chance, in a table full of them.
pub const ON_A_SECTOR_BY_CHANCE: Share = Share(1, 4);
/// If more rows than this have zeros at the edge of a page or sector, the application pads them. Damage spoils fewer.
pub const PADDED_ALIKE: Share = Share(1, 2);
/// Faulty bytes that set a stretch of noise apart from the binary headers that applications put in text.
pub const FAULTS_IN_NOISE: usize = 4;
/// Identical leaves with which one table is plainly a copy of another. A write goes astray one page at a time.
pub const LEAVES_OF_A_COPIED_TABLE: usize = 2;

/// Open gaps that must lead to other sound pages before that is more than one of several kinds of damage.
pub const GAPS_IN_CONFLICT: Share = Share(1, 2);

// Logs and backups.

/// How many times the contradictions of another reading of the logs make a reading the worse. Damage elsewhere adds
/// about as many to both.
pub const WORSE_READING: Share = Share(3, 2);
/// What the cells of a leaf fill at least, unless it is a root or the last one. SQLite merges those below a third.
pub const FILL_OF_A_CHILD: Share = Share(1, 4);
/// What must be left of a main file with a damaged header after a log is applied. Only VACUUM cuts off more.
pub const LEFT_BY_ITS_OWN_LOG: Share = Share(1, 2);
/// The most of a WAL's pages that can equal the main file's because commits left them as they were. More mean a checkpoint.
pub const LOGGED_UNCHANGED: Share = Share(1, 2);
/// The least of a journal's pages that a commit has changed. It leaves those that it freed or only touched as they were.
pub const WRITTEN_BY_A_COMMIT: Share = Share(1, 2);
/// Rounds in which pages are given out under one reading of the logs. Each kind of conflict needs one or two.
pub const MOST_ROUNDS: usize = 6;
/// Rows that a backup must share with the source before their differences prove anything.
pub const TELLING_ROWS: usize = 4;
/// Shared rows that must be alike for a file to be a backup of the source. Updates rarely change more.
pub const ALIKE_IN_A_BACKUP: Share = Share(1, 4);
/// Columns, or values of a row, that must be the same in the source and in a backup.
pub const SAME_IN_A_BACKUP: Share = Share(1, 2);
/// Root numbers of another file that must be right for the others to be believed. DROP and CREATE change only a few.
pub const ROOTS_IN_PLACE: Share = Share(2, 3);
/// Smaller numbers and shorter texts than these are the same in any two databases of one application.
pub const TELLING_NUMBER: u64 = 1_000;
pub const TELLING_TEXT: usize = 6;

// Signs that the application has replaced NOCASE. Each counts neighbouring keys that SQLite's own puts out of order.

/// Such pairs for each that the other collation does not explain either. Damage beside an override leaves a few.
pub const PAIRS_PER_UNEXPLAINED: u64 = 4;
/// For a collation that is none of the likely ones. A misplaced page or cell leaves at most four.
pub const LEAST_LOCALE_PAIRS: u64 = 8;
/// On pages that no tree reaches, which may be another index's and agree by chance.
pub const LEAST_ORPHAN_PAIRS: u64 = 3;

// Merging.

/// How many of a table's last rows an application deletes in ordinary use, as when an entry is taken back.
pub const FEW_LAST_ROWS: i64 = 16;
/// Rows from which a table shows which of its columns vary, and a base shows whether a file descends from it.
pub const ROWS_THAT_SHOW_DESCENT: usize = 8;

//! Random schemas with random histories.

use super::prose::prose;
use super::{Script, Settings};
use crate::Choices;
use crate::sqlite::{identifier, literal};

const TABLE_NAMES: [&str; 6] = ["items", "events", "order lines", "größen", "say \"when\"", "group"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keying {
    Alias,
    AutoIncrement,
    /// An alias whose values are far apart, and negative at first.
    Sparse,
    /// `INTEGER PRIMARY KEY DESC`, which is no alias.
    NotAnAlias,
    None,
    Text,
    WithoutRowid,
    /// WITHOUT ROWID, with a descending key of two columns that are not declared first.
    Composite,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Integer,
    Real,
    Word,
    /// Text that now and then overflows.
    Prose,
    Blob,
    Anything,
}

impl Kind {
    const ALL: [Self; 6] = [Self::Integer, Self::Real, Self::Word, Self::Prose, Self::Blob, Self::Anything];

    fn declared(self) -> &'static str {
        ["INT", "REAL", "VARCHAR(20) COLLATE NOCASE", "TEXT", "BLOB", ""][self as usize]
    }
}

#[derive(Clone)]
struct Table {
    name: &'static str,
    keying: Keying,
    /// Of the columns `c0`, `c1` and so on. Every table has `id` as well.
    kinds: Vec<Kind>,
    generated: Option<&'static str>,
    /// Rows ever inserted.
    written: usize,
    /// The most rows that one statement inserts.
    batch: usize,
}

impl Table {
    fn random(name: &'static str, choices: &mut Choices) -> Self {
        use Keying::{Alias, AutoIncrement, Composite, NotAnAlias, Sparse, Text, WithoutRowid};
        let keying = choices.among(&[
            Alias,
            Alias,
            AutoIncrement,
            Sparse,
            NotAnAlias,
            Keying::None,
            Text,
            WithoutRowid,
            Composite,
        ]);
        let mut kinds = vec![Kind::Prose];
        kinds.extend((0..choices.within(1..=4)).map(|_| choices.among(&Kind::ALL)));
        let last = kinds.len() - 1;
        kinds.swap(0, choices.within(0..=last));
        let generated = choices.among(&[None, None, None, Some("VIRTUAL"), Some("STORED")]);
        Self { name, keying, kinds, generated, written: 0, batch: usize::MAX }
    }

    fn create(&self) -> String {
        let mut columns: Vec<_> =
            self.kinds.iter().enumerate().map(|(index, kind)| format!("c{index} {}", kind.declared())).collect();
        if let Some(storage) = self.generated {
            columns.insert(1, format!("size INT AS (length(c0) + 1) {storage}"));
        }
        let id = match self.keying {
            Keying::Alias | Keying::Sparse => "id INTEGER PRIMARY KEY",
            Keying::AutoIncrement => "id INTEGER PRIMARY KEY AUTOINCREMENT",
            Keying::NotAnAlias => "id INTEGER PRIMARY KEY DESC",
            Keying::None => "id INT NOT NULL /* no key, (yet) */",
            Keying::Text | Keying::WithoutRowid => "[id] TEXT PRIMARY KEY",
            Keying::Composite => "id INT, shelf TEXT DEFAULT 'top', PRIMARY KEY (shelf, id DESC)",
        };
        columns.insert(if self.keying == Keying::Composite { columns.len() } else { 0 }, id.to_owned());
        let suffix =
            if matches!(self.keying, Keying::WithoutRowid | Keying::Composite) { " WITHOUT ROWID" } else { "" };
        format!("CREATE TABLE {} ({}){suffix};", identifier(self.name), columns.join(", "))
    }

    fn index(&self, number: usize, choices: &mut Choices) -> String {
        let column = format!("c{}", choices.below(self.kinds.len()));
        let (unique, keys) = match choices.below(5) {
            0 => ("", format!("({column})")),
            1 => ("UNIQUE ", format!("({column}, id)")),
            2 => ("", format!("({column} DESC, id)")),
            3 => ("", format!("(length({column}), id)")),
            _ => ("", format!("({column}) WHERE length({column}) % 2 = 0")),
        };
        format!(
            "CREATE {unique}INDEX {} ON {} {keys};",
            identifier(&format!("{}_{number}", self.name)),
            identifier(self.name)
        )
    }

    fn id(&self, ordinal: usize) -> String {
        match self.keying {
            Keying::Sparse => (ordinal as i64 * 1_000_003 - 20_000_060).to_string(),
            Keying::Text => format!("'{:08x}'", (ordinal as u32).wrapping_mul(0x9e37_79b1)),
            Keying::WithoutRowid => format!("'key-{ordinal:05}'"),
            Keying::NotAnAlias => (ordinal * 3 + 70).to_string(),
            _ => (ordinal + 1).to_string(),
        }
    }

    fn ids(&self, ordinals: impl Iterator<Item = usize>) -> String {
        ordinals.map(|ordinal| self.id(ordinal)).collect::<Vec<_>>().join(", ")
    }
}

/// Writes the statements of a history.
struct Author<'a> {
    choices: &'a mut Choices,
    /// For the values, which are too many to spend a fuzzer's bytes on.
    data: Choices,
    page_size: usize,
    tables: Vec<Table>,
}

impl Author<'_> {
    fn value(&mut self, kind: Kind) -> String {
        let data = &mut self.data;
        let long = data.one_in(40).then(|| data.within(self.page_size..=3 * self.page_size));
        match kind {
            _ if data.one_in(14) => "NULL".to_owned(),
            Kind::Integer => (data.among(&[0, 1, -1, 300, 70_000, 1 << 31, 1 << 40, i64::MIN / 200])
                * data.within(1..=99) as i64)
                .to_string(),
            Kind::Real => format!("{}.{}", data.below(100_000), data.among(&[0, 5, 125, 37])),
            Kind::Word => literal(&prose(data, 6)),
            Kind::Prose => {
                let len = long.unwrap_or_else(|| data.within(10..=50 + self.page_size / 32));
                literal(&prose(data, len))
            }
            Kind::Blob => {
                let len = long.unwrap_or_else(|| data.below(24));
                format!("x'{}'", hex::encode(data.noise(len)))
            }
            Kind::Anything => {
                let kind = data.among(&[Kind::Integer, Kind::Real, Kind::Word, Kind::Blob]);
                self.value(kind)
            }
        }
    }

    fn insert(&mut self, index: usize, count: usize) -> String {
        let table = self.tables[index].clone();
        let count = count.min(table.batch);
        if count == 0 {
            return String::new();
        }
        self.tables[index].written += count;
        let columns: String = (0..table.kinds.len()).map(|column| format!(", c{column}")).collect();
        let row = |ordinal| {
            let values: Vec<_> = table.kinds.iter().map(|&kind| self.value(kind)).collect();
            format!("({}, {})", table.id(ordinal), values.join(", "))
        };
        let rows: Vec<_> = (table.written..table.written + count).map(row).collect();
        format!("INSERT INTO {} (id{columns}) VALUES {};", identifier(table.name), rows.join(", "))
    }

    fn update(&mut self, index: usize) -> String {
        let table = self.tables[index].clone();
        let column = self.choices.below(table.kinds.len());
        let ordinals = self.data.several(self.choices.within(3..=12), 0..table.written);
        let statement = |ordinal| {
            let value = self.value(table.kinds[column]);
            format!("UPDATE {} SET c{column} = {value} WHERE id = {};", identifier(table.name), table.id(ordinal))
        };
        ordinals.into_iter().map(statement).collect()
    }

    /// Deletes a run, which frees whole pages, or every few rows, which leaves free blocks.
    fn delete(&mut self, index: usize, run: bool) -> String {
        let table = &self.tables[index];
        let first = self.choices.below(table.written * 2 / 3);
        let ids = if run {
            table.ids(first..first + table.written / 3)
        } else {
            table.ids((first..table.written).step_by(self.choices.within(3..=9)))
        };
        format!("DELETE FROM {} WHERE id IN ({ids});", identifier(table.name))
    }

    fn add_column(&mut self, index: usize) -> String {
        let (kind, default) =
            self.choices.among(&[(Kind::Integer, "DEFAULT '7'"), (Kind::Word, "DEFAULT 'none'"), (Kind::Real, "")]);
        let table = &mut self.tables[index];
        table.kinds.push(kind);
        let column = format!("c{} {} {default}", table.kinds.len() - 1, kind.declared());
        format!("ALTER TABLE {} ADD COLUMN {column};", identifier(table.name)) + &self.insert(index, 8)
    }

    fn change(&mut self) -> String {
        let index = self.choices.below(self.tables.len());
        match self.choices.below(7) {
            0 | 1 => self.update(index),
            2 => self.delete(index, true),
            3 => self.delete(index, false),
            4 => self.add_column(index),
            _ => self.insert(index, 25),
        }
    }

    fn for_each_table(&mut self, mut write: impl FnMut(&mut Self, usize) -> String) -> String {
        (0..self.tables.len()).map(|index| write(self, index)).collect()
    }

    /// At most one virtual table or dropped table, as the statements that create it and that end its history.
    fn extra(&mut self) -> (String, &'static str) {
        let texts: Vec<_> = (0..30).map(|_| format!("({})", literal(&prose(&mut self.data, 70)))).collect();
        let texts = texts.join(", ");
        let search =
            |module| format!("CREATE VIRTUAL TABLE notes USING {module}(body); INSERT INTO notes VALUES {texts};");
        match self.choices.below(8) {
            4 => (search("fts5"), "DELETE FROM notes WHERE rowid % 7 = 0;"),
            5 => (search("fts4"), "DELETE FROM notes WHERE rowid % 7 = 0;"),
            6 => {
                let boxes: Vec<_> = (1..60).map(|id| format!("({id}, {0}, {0} + 2.5)", self.data.below(500))).collect();
                let create = "CREATE VIRTUAL TABLE spans USING rtree(id, low, high); INSERT INTO spans VALUES";
                (format!("{create} {};", boxes.join(", ")), "DELETE FROM spans WHERE id % 7 = 0;")
            }
            7 => (
                format!("CREATE TABLE scratch (body TEXT); INSERT INTO scratch VALUES {texts};"),
                "DROP TABLE scratch;",
            ),
            _ => (String::new(), ""),
        }
    }
}

impl Script {
    /// Two to four tables of a hundred rows or so, with random settings, indexes and history.
    pub fn random(choices: &mut Choices) -> Self {
        Self::random_with(Settings::random(choices), choices)
    }

    pub fn random_with(settings: Settings, choices: &mut Choices) -> Self {
        let count = choices.within(2..=3);
        let names = choices.several(count + 1, TABLE_NAMES);
        let mut tables: Vec<_> = names[..count].iter().map(|name| Table::random(name, choices)).collect();
        if choices.one_in(3) {
            tables.push(Table { name: names[count], ..tables[0].clone() });
        }
        Self::with_tables(settings, tables, &[0, 1, 2], choices)
    }

    /// Two to five tables that are empty or have a few leaves at most. Many are alike, and few have an index.
    pub fn small(choices: &mut Choices) -> Self {
        let (settings, count) = (Settings::random(choices), choices.within(2..=5));
        let mut tables: Vec<Table> = Vec::new();
        for name in choices.several(count, TABLE_NAMES) {
            let model = choices.pick(tables.clone()).filter(|_| choices.one_in(2));
            // A row has about a hundred bytes, and a table gets three to five batches.
            let batch = choices.among(&[0, 1, 1, settings.page_size / 400, settings.page_size / 170]);
            tables.push(Table { name, batch, ..model.unwrap_or_else(|| Table::random(name, choices)) });
        }
        Self::with_tables(settings, tables, &[0, 0, 0, 1], choices)
    }

    /// Each table gets one of `index_counts` indexes.
    fn with_tables(settings: Settings, tables: Vec<Table>, index_counts: &[usize], choices: &mut Choices) -> Self {
        let mut schema = String::new();
        for table in &tables {
            schema += &table.create();
            schema.extend((0..choices.among(index_counts)).map(|number| table.index(number, choices)));
        }
        let mut author = Author { data: choices.fork(), choices, page_size: settings.page_size, tables };
        let (extra, end_of_extra) = author.extra();
        // Filling the tables in turns interleaves their pages, as in a file that has been in use.
        let fill = |author: &mut Author, index| {
            let count = author.choices.within(15..=60);
            author.insert(index, count)
        };
        let filling = author.for_each_table(fill) + &extra + &author.for_each_table(fill);
        let past = vec![schema + &filling, author.change(), author.change()];
        let recent = vec![
            author.for_each_table(|author, index| author.update(index) + &author.insert(index, 12)),
            author.change(),
            author.delete(0, true) + end_of_extra,
            author.insert(1, 2),
        ];
        let unfinished = author.delete(1, false) + &author.update(0) + &author.insert(0, 15);
        Self { settings, past, recent, unfinished }
    }
}

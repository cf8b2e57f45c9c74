//! Damage to the rows of the schema.

use super::Fill;
use super::site::Site;
use crate::files::{number_at, put_number};
use crate::layout::{SCHEMA, varint};
use crate::{Role, RowPlace};

impl<'a> Site<'a> {
    pub fn ruin_schema_leaf(&mut self, fill: Fill) -> Option<()> {
        self.ruin_some(self.table_pages(Some(SCHEMA), |page| page.kind.is_leaf() && page.number != 1), 1, fill)
    }

    /// The schema rows of users' tables that lie in the main file.
    fn definitions(&self) -> Vec<&'a RowPlace> {
        let truth = self.truth;
        let is_users = |index: usize| {
            let name = &truth.contents.schema[index].0;
            truth.contents.tables.get(name).is_some_and(|table| table.role == Role::Data) && !name.ends_with("_content")
        };
        truth.layout.rows[SCHEMA]
            .iter()
            .enumerate()
            .filter(|&(index, row)| is_users(index) && self.page(row.page).is_some())
            .map(|(_, row)| row)
            .collect()
    }

    /// Where the root page's number and the SQL of a schema row start.
    fn root_and_sql(&self, row: &RowPlace) -> (usize, usize) {
        let (image, mut at) = (&self.truth.image, row.local.start);
        let mut root = row.local.start + varint(image, &mut at) as usize;
        for _ in ["type", "name", "table"] {
            root += (varint(image, &mut at) as usize - 13) / 2;
        }
        (root, root + varint(image, &mut at) as usize)
    }

    pub fn garble_keyword(&mut self) -> Option<()> {
        let encoding = self.truth.settings.encoding;
        let row = self.choices.pick(self.definitions())?;
        let garbled = encoding.encode(self.choices.among(&["CREATE TA#LE", "CR\0\0\0\0 TABLE", "XREATE TABLE"]));
        let sql = Some(self.root_and_sql(row).1).filter(|sql| sql + garbled.len() <= row.local.end)?;
        self.mendable.push(sql..sql + garbled.len());
        self.put(sql, &garbled)
    }

    pub fn falsify_root(&mut self) -> Option<()> {
        let row = self.choices.pick(self.definitions())?;
        let (root, sql) = Some(self.root_and_sql(row)).filter(|&(_, sql)| sql <= row.local.end)?;
        self.mendable.push(root..sql);
        self.overwrite(root..sql, Fill::Zeros)
    }

    pub fn duplicate_schema_row(&mut self) -> Option<()> {
        let whole = self.definitions().into_iter().filter(|row| row.overflow.is_empty());
        let shortest = whole.min_by_key(|row| row.local.len())?;
        self.append_schema_row(&self.truth.image[shortest.local.clone()])
    }

    pub fn add_dangling_index(&mut self) -> Option<()> {
        let encode = |text| self.truth.settings.encoding.encode(text);
        let [kind, name, table, sql] = ["index", "ix", "gone", "CREATE INDEX ix ON gone(a)"].map(encode);
        let serial = |text: &[u8]| 13 + 2 * text.len() as u8;
        let header = [6, serial(&kind), serial(&name), serial(&table), 2, serial(&sql)];
        self.append_schema_row(&[&header[..], &kind, &name, &table, &[0x7f, 0xff], &sql].concat())
    }

    /// Puts a record in the gap of the schema's last leaf, if it fits there.
    fn append_schema_row(&mut self, record: &[u8]) -> Option<()> {
        let layout = &self.truth.layout;
        let last = layout.rows[SCHEMA].last()?;
        let page = self.page(last.page)?;
        let (start, header) = (layout.span(page.number).start, layout.header_offset(page.number));
        if self.main[header..header + 8] != self.truth.image[header..header + 8] {
            return None;
        }
        let cell = [&short_varint(record.len())?[..], &short_varint(last.rowid? as usize + 1)?, record].concat();
        let pointer = header + 8 + 2 * page.cells;
        let offset = number_at(&self.main, header + 5, 2)
            .checked_sub(cell.len())
            .filter(|offset| start + offset >= pointer + 2)?;
        put_number(&mut self.main, header + 3, 2, page.cells + 1);
        put_number(&mut self.main, header + 5, 2, offset);
        put_number(&mut self.main, pointer, 2, offset);
        self.put(start + offset, &cell)
    }
}

fn short_varint(number: usize) -> Option<Vec<u8>> {
    match number {
        0..0x80 => Some(vec![number as u8]),
        0x80..0x4000 => Some(vec![0x80 | (number >> 7) as u8, number as u8 & 0x7f]),
        _ => None,
    }
}

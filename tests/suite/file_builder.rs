//! Files that SQLite would never write, put together page by page.

pub const TABLE_LEAF: u8 = 0x0d;
pub const TABLE_INTERIOR: u8 = 0x05;
pub const INDEX_LEAF: u8 = 0x0a;
pub const INDEX_INTERIOR: u8 = 0x02;

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Null,
    Int(i32),
    Text(&'a str),
}

pub fn varint(value: u64) -> Vec<u8> {
    let len = (64 - value.leading_zeros()).div_ceil(7).max(1);
    (0..len).rev().map(|at| (value >> (7 * at)) as u8 & 0x7f | u8::from(at > 0) << 7).collect()
}

pub fn record(fields: &[Field]) -> Vec<u8> {
    let (mut types, mut body) = (Vec::new(), Vec::new());
    for field in fields {
        let (serial, bytes) = match field {
            Field::Null => (0, Vec::new()),
            Field::Int(number) => (4, number.to_be_bytes().to_vec()),
            Field::Text(text) => (13 + 2 * text.len() as u64, text.as_bytes().to_vec()),
        };
        types.extend(varint(serial));
        body.extend(bytes);
    }
    let header_len = (types.len() + 1..).find(|&len| varint(len as u64).len() + types.len() == len).unwrap();
    [varint(header_len as u64), types, body].concat()
}

/// A cell of a table's leaf, for a record that needs no overflow.
pub fn row(rowid: u64, fields: &[Field]) -> Vec<u8> {
    let record = record(fields);
    [varint(record.len() as u64), varint(rowid), record].concat()
}

/// A cell of a table's interior page.
pub fn pointer(child: u32, last_rowid: u64) -> Vec<u8> {
    [child.to_be_bytes().to_vec(), varint(last_rowid)].concat()
}

pub struct FileBuilder {
    pub page_size: usize,
    pages: Vec<Vec<u8>>,
    schema: Vec<Vec<u8>>,
}

impl FileBuilder {
    pub fn new(page_size: usize) -> Self {
        Self { page_size, pages: vec![Vec::new()], schema: Vec::new() }
    }

    /// The number that the next page gets.
    pub fn next(&self) -> u32 {
        self.pages.len() as u32 + 1
    }

    /// Adds a page that starts with these bytes.
    pub fn raw(&mut self, start: &[u8]) -> u32 {
        self.pages.push([start, &vec![0; self.page_size - start.len()]].concat());
        self.next() - 1
    }

    /// Adds a well-formed page. `right` is an interior page's last child.
    pub fn page(&mut self, kind: u8, cells: &[Vec<u8>], right: Option<u32>) -> u32 {
        self.raw(&self.lay_out(0, kind, cells, right))
    }

    fn lay_out(&self, header_at: usize, kind: u8, cells: &[Vec<u8>], right: Option<u32>) -> Vec<u8> {
        let (mut page, mut top, mut pointers) = (vec![0; self.page_size], self.page_size, Vec::new());
        for cell in cells {
            top -= cell.len().max(4);
            page[top..][..cell.len()].copy_from_slice(cell);
            pointers.extend((top as u16).to_be_bytes());
        }
        let mut header =
            [&[kind, 0, 0][..], &(cells.len() as u16).to_be_bytes(), &(top as u16).to_be_bytes(), &[0]].concat();
        header.extend(right.into_iter().flat_map(u32::to_be_bytes).chain(pointers));
        page[header_at..top][..header.len()].copy_from_slice(&header);
        page
    }

    /// Adds interior pages above children and their last rowids, and returns the topmost.
    pub fn tree(&mut self, children: &[(u32, u64)]) -> u32 {
        if let [(only, _)] = children {
            return *only;
        }
        let parents = children.chunks(children.len().div_ceil(children.len().div_ceil(self.page_size / 12)));
        let parents = parents.map(|children| {
            let (&(right, last), rest) = children.split_last().unwrap();
            let cells: Vec<_> = rest.iter().map(|&(child, rowid)| pointer(child, rowid)).collect();
            (self.page(TABLE_INTERIOR, &cells, Some(right)), last)
        });
        let parents: Vec<_> = parents.collect();
        self.tree(&parents)
    }

    pub fn define(&mut self, kind: &str, name: &str, table: &str, root: u32, sql: &str) {
        let fields =
            [Field::Text(kind), Field::Text(name), Field::Text(table), Field::Int(root as i32), Field::Text(sql)];
        self.schema.push(row(self.schema.len() as u64 + 1, &fields));
    }

    pub fn table(&mut self, name: &str, columns: &str, root: u32) {
        self.define("table", name, name, root, &format!("CREATE TABLE {name}({columns})"));
    }

    /// The file, with its schema and a sound header.
    pub fn finish(mut self) -> Vec<u8> {
        let schema = std::mem::take(&mut self.schema);
        let widest = schema.iter().map(Vec::len).max().unwrap();
        let mut rowid = 0;
        let leaves = schema.chunks((self.page_size - 8) / (widest + 2)).map(|cells| {
            rowid += cells.len() as u64;
            (self.page(TABLE_LEAF, cells, None), rowid)
        });
        let leaves: Vec<_> = leaves.collect();
        let top = self.tree(&leaves);
        let mut first = self.lay_out(100, TABLE_INTERIOR, &[], Some(top));
        first[..16].copy_from_slice(b"SQLite format 3\0");
        first[16..24].copy_from_slice(&[
            (self.page_size >> 8) as u8,
            (self.page_size >> 16) as u8,
            1,
            1,
            0,
            64,
            32,
            32,
        ]);
        for (at, word) in [(24, 1), (28, self.next() - 1), (44, 4), (56, 1), (92, 1)] {
            first[at..at + 4].copy_from_slice(&word.to_be_bytes());
        }
        self.pages[0] = first;
        self.pages.concat()
    }
}

/// A WAL with right checksums. Each frame is a page's number, the page count if it commits, and its bytes.
pub fn wal(page_size: usize, frames: &[(u32, u32, &[u8])]) -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let mut sum = [0_u32; 2];
    let mut seal = |bytes: &[u8]| {
        for (index, word) in bytes.as_chunks().0.iter().enumerate() {
            sum[index % 2] = sum[0].wrapping_add(sum[1]).wrapping_add(u32::from_be_bytes(*word));
        }
        words(&sum)
    };
    let mut log = words(&[0x377f_0683, 3_007_000, page_size as u32, 0, 7, 9]);
    log.extend(seal(&log));
    for &(page, commit, bytes) in frames {
        let checksum = seal(&[&words(&[page, commit]), bytes].concat());
        log.extend([&words(&[page, commit, 7, 9]), &checksum, bytes].concat());
    }
    log
}

/// A hot journal without records, which says how many pages there were and may name a super-journal.
pub fn journal(page_size: usize, pages: u32, super_journal: Option<&[u8]>) -> Vec<u8> {
    const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
    let mut log = [&MAGIC[..], [0, 7, pages, 512, page_size as u32].map(u32::to_be_bytes).as_flattened()].concat();
    log.resize(512, 0);
    if let Some(name) = super_journal {
        let (lock_page, sum) = ((1 << 30) / page_size as u32 + 1, name.iter().map(|&byte| u32::from(byte)).sum());
        let tail = [name.len() as u32, sum].map(u32::to_be_bytes);
        log.extend([&lock_page.to_be_bytes(), name, tail.as_flattened(), &MAGIC].concat());
    }
    log
}

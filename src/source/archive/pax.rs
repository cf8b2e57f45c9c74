//! What tar's extension headers say of the member after them.

/// The values that matter to us. The `tar` crate splits records at line ends, which macOS's binary attributes contain.
#[derive(Default)]
pub struct Extensions {
    pub name: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub modified: Option<u64>,
    /// The name and size of a sparse file, which replace the others.
    pub sparse_name: Option<Vec<u8>>,
    pub sparse_size: Option<u64>,
    /// An offset and a length for each stored piece.
    pub sparse_map: Vec<u64>,
    /// The map comes before the member's data instead.
    pub has_map_in_data: bool,
}

impl Extensions {
    /// Takes in the records of a pax header, each `LENGTH KEY=VALUE\n`. `None` if one is malformed.
    pub fn read(&mut self, mut records: &[u8]) -> Option<()> {
        while records.first().is_some_and(|&byte| byte != 0) {
            let space = memchr::memchr(b' ', records)?;
            let (record, rest) = records.split_at_checked(decimal(&records[..space])?.try_into().ok()?)?;
            let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = memchr::memchr(b'=', record)?;
            self.set(&record[..equals], &record[equals + 1..])?;
            records = rest;
        }
        Some(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        match key {
            b"path" => self.name = Some(value.into()),
            b"linkpath" => self.link = Some(value.into()),
            b"size" => self.size = Some(decimal(value)?),
            b"mtime" => self.modified = value.split(|&byte| byte == b'.').next().and_then(decimal),
            b"GNU.sparse.name" => self.sparse_name = Some(value.into()),
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => self.sparse_size = Some(decimal(value)?),
            b"GNU.sparse.offset" | b"GNU.sparse.numbytes" => self.sparse_map.push(decimal(value)?),
            b"GNU.sparse.map" => self.sparse_map = value.split(|&it| it == b',').map(decimal).collect::<Option<_>>()?,
            b"GNU.sparse.major" => self.has_map_in_data = value == b"1",
            _ => {}
        }
        Some(())
    }
}

pub fn decimal(digits: &[u8]) -> Option<u64> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}

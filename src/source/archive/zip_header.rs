//! The header before each member of a zip archive, which is all that is left to go by when the directory is lost.

use std::ops::Range;

use nom::bytes::complete::tag;
use nom::multi::length_data;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser};

use super::member::{Member, Packing};
use super::zip_data::{Method, Totals, ZipData};
use crate::format::ByteSource;
use crate::source::content::ZIP_MARK;
use crate::source::window::Window;

pub const FIXED_LEN: u64 = 30;
/// The mark of the totals that follow a member's data if it was written to a pipe.
const DESCRIPTOR_MARK: &[u8] = b"PK\x07\x08";
pub const DESCRIPTOR_LEN: u64 = 16;
const ENCRYPTED: u16 = 1;
const HAS_DESCRIPTOR: u16 = 1 << 3;
const ZIP64_FIELD: u16 = 0x0001;
const UNIX_TIME_FIELD: u16 = 0x5455;

/// What a header or the directory says of a member.
pub struct Entry {
    pub name: Vec<u8>,
    pub flags: u16,
    pub method: u16,
    /// Seconds since 1970.
    pub modified: Option<u64>,
    pub totals: Option<Totals>,
    pub data: Range<u64>,
}

impl Entry {
    /// The member whose header is at `offset`. If its size follows its data, `data` is empty and `totals` are missing.
    pub fn read(file: &dyn ByteSource, offset: u64) -> Option<Self> {
        let fixed = file.read(offset, FIXED_LEN as usize);
        let parsed: IResult<_, _, ()> =
            (tag(ZIP_MARK), le_u16, le_u16, le_u16, le_u16, le_u16, le_u32, le_u32, le_u32, le_u16, le_u16)
                .parse(&*fixed);
        let (_, _version, flags, method, time, date, crc, stored_size, size, name_len, extra_len) = parsed.ok()?.1;
        let len = usize::from(name_len) + usize::from(extra_len);
        let variable = Some(file.read(offset + FIXED_LEN, len)).filter(|bytes| bytes.len() == len)?;
        let (name, extra) = variable.split_at(name_len.into());

        let long_sizes =
            field(extra, ZIP64_FIELD, (le_u64, le_u64)).filter(|_| [size, stored_size].contains(&u32::MAX));
        let (size, stored_size) = long_sizes.unwrap_or((size.into(), stored_size.into()));
        let unix_time = field(extra, UNIX_TIME_FIELD, (le_u8, le_u32)).filter(|(which, _)| which & 1 != 0);
        let (start, is_sized) = (offset + FIXED_LEN + len as u64, flags & HAS_DESCRIPTOR == 0);
        Some(Self {
            name: name.into(),
            flags,
            method,
            modified: unix_time.map(|(_, seconds)| seconds.into()).or_else(|| dos_time(date, time)),
            totals: is_sized.then_some(Totals { size, crc }),
            data: start..start.checked_add(if is_sized { stored_size } else { 0 })?,
        })
    }

    pub fn has_descriptor(&self) -> bool {
        self.flags & HAS_DESCRIPTOR != 0
    }

    /// Ends the data at the descriptor that states its very length, or else at `end`.
    pub fn find_descriptor(&mut self, file: &dyn ByteSource, end: u64) {
        let start = self.data.start;
        let descriptor_at = |offset: u64| {
            let bytes = file.read(offset + DESCRIPTOR_MARK.len() as u64, 20);
            let (rest, (crc, short)) = (le_u32::<_, ()>, le_u32).parse(&*bytes).ok()?;
            let (rest, next) = le_u32::<_, ()>(rest).ok()?;
            // With sizes of eight bytes, `next` is the upper half of the stored size.
            let is_long = u64::from(next) == (offset - start) >> 32 && short != 0;
            let size = if is_long { le_u64::<_, ()>(rest).ok()?.1 } else { next.into() };
            (short == (offset - start) as u32).then_some((offset, Totals { size, crc }))
        };
        let found = Window::new(file, &(start..end)).find(DESCRIPTOR_MARK).find_map(descriptor_at);
        (self.data.end, self.totals) = (found.map_or(end.max(start), |(offset, _)| offset), found.map(|it| it.1));
    }

    /// `None` for a folder.
    pub fn into_member(self) -> Option<Member> {
        let closed = |reason| Packing::Closed { reason, size: self.totals.map(|totals| totals.size) };
        let packing = match Method::numbered(self.method) {
            _ if self.flags & ENCRYPTED != 0 => closed("encrypted"),
            Ok(method) => Packing::Zip(ZipData { method, totals: self.totals }),
            Err(reason) => closed(reason),
        };
        // Some Windows programs write their own separator.
        let name: Vec<_> = self.name.into_iter().map(|byte| if byte == b'\\' { b'/' } else { byte }).collect();
        (!name.ends_with(b"/")).then(|| Member::new(&name, self.data, packing, self.modified))
    }
}

/// The start of the extra field with this number.
fn field<'a, P: Parser<&'a [u8], Error = ()>>(extra: &'a [u8], number: u16, mut parser: P) -> Option<P::Output> {
    let mut fields = nom::combinator::iterator(extra, (le_u16::<_, ()>, length_data(le_u16)));
    let (_, data) = fields.find(|&(found, _)| found == number)?;
    parser.parse(data).ok().map(|(_, value)| value)
}

/// Such a time has no zone, and is read as UTC.
pub fn dos_time(date: u16, time: u16) -> Option<u64> {
    let time = zip::DateTime::try_from_msdos(date, time).ok()?;
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
    let civil = jiff::civil::DateTime::new(time.year() as i16, month, day, hour, minute, second, 0).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(civil).ok()?.as_second().try_into().ok()
}

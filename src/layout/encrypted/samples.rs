//! The pages on which a key and its settings are tried. Any of them may be damaged, so they come from all over.

use std::borrow::Cow;

use crate::format::{ByteSource, PageNo, PageSize};
use crate::source::{Source, SourceFile};
use crate::wal::{Journal, Wal};

/// Pages at the start of the main file, where the roots are.
const LEADING: u64 = 32;
/// Pages that are spread over the rest of a file.
const SPREAD: u64 = 128;

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// What its place suggests.
    pub page: PageNo,
    pub size: PageSize,
    file: &'a SourceFile,
    offset: u64,
}

impl<'a> Sample<'a> {
    pub fn stored(&self) -> Cow<'a, [u8]> {
        self.file.read(self.offset, self.size.bytes())
    }
}

pub struct Samples<'a> {
    pub main: &'a SourceFile,
    logged: Vec<Sample<'a>>,
}

impl<'a> Samples<'a> {
    pub fn new(source: &'a Source, main: &'a SourceFile) -> Self {
        let mut logged = Vec::new();
        let mut add = |file: &'a SourceFile, size, images: Vec<(Option<PageNo>, u64)>| {
            let images = images.iter().filter_map(|&(page, offset)| Some(Sample { page: page?, size, file, offset }));
            let (first, others): (Vec<_>, Vec<_>) = images.partition(|it| it.page == PageNo::FIRST);
            for list in [first, others] {
                logged.extend(list.iter().step_by(list.len() / SPREAD as usize + 1));
            }
        };
        if let Some((file, wal)) = source.wal.as_ref().and_then(|file| Some((file, Wal::parse(file, None)?))) {
            add(file, wal.page_size, wal.frames.iter().map(|it| (it.page, it.data_offset)).collect());
        }
        if let Some((file, log)) = source.journal.as_ref().and_then(|file| Some((file, Journal::parse(file, None)?))) {
            add(file, log.page_size, log.records.iter().map(|it| (it.page, it.data_offset)).collect());
        }
        Self { main, logged }
    }

    /// The main file's pages of this size first. If bytes were inserted or removed, those behind that place lie
    /// whole pages before its end.
    pub fn of_size(&self, size: PageSize) -> impl Iterator<Item = Sample<'a>> {
        let (file, len) = (self.main, u64::from(size.get()));
        let (pages, rest) = (file.size() / len, file.size() % len);
        let indexes = (0..pages.min(LEADING)).chain((LEADING..pages).step_by((pages / SPREAD).max(1) as usize));
        let sample = move |index: u64, shift| Sample {
            page: PageNo::from_index(index as usize),
            size,
            file,
            offset: index * len + shift,
        };
        let shifts = [0].into_iter().chain(Some(rest).filter(|&rest| rest > 0));
        let in_main = shifts.flat_map(move |shift| indexes.clone().map(move |index| sample(index, shift)));
        in_main.chain(self.logged.iter().copied().filter(move |it| it.size == size))
    }

    /// The images of page 1 in the logs.
    pub fn logged_first_pages(&self) -> impl Iterator<Item = &Sample<'a>> {
        self.logged.iter().filter(|it| it.page == PageNo::FIRST)
    }
}

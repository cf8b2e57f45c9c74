//! The words of deleted texts that a full-text index still has.
//!
//! A deletion leaves a row's terms in their segment, and adds a mark for each to a newer one. They go only when those
//! segments are merged, and may then still lie in freed blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::fts3;
use super::fts5::{self, Detail, LeafReader};
use super::posting::Posting;
use crate::btree::Field;
use crate::carve::cell_layout::Hit;
use crate::carve::dedupe::Kept;
use crate::carve::evidence::Evidence;
use crate::carve::fate::Fate;
use crate::carve::live_rows::{each_in_table, rowids};
use crate::carve::record::{Confidence, Location, Region, Status};
use crate::format::{Value, limits};
use crate::schema::{Content, Module, ObjectId, VirtualTable};
use crate::survey::{Key, Survey, mix};

/// Takes a row's rowid, place, fields and record.
type RowReader<'a> = dyn FnMut(i64, Location, &[Field], &[u8]) + 'a;

/// The levels of FTS4's prefix indexes and further languages start here.
const FTS3_LEVELS: i64 = 1024;
/// The age of the terms in freed blocks.
const FREED: usize = usize::MAX;

/// What is left of one text.
pub struct Words {
    pub table: ObjectId,
    pub rowid: i64,
    /// For each column, its terms in their order.
    pub texts: Vec<Option<String>>,
    pub status: Status,
    pub confidence: Confidence,
    pub place: Location,
    pub more_places: Vec<Location>,
}

/// A full-text table.
pub struct Search<'a> {
    id: ObjectId,
    table: &'a VirtualTable,
}

/// The full-text tables that are asked for, by their own names or by that of the table that they follow.
pub fn searches(survey: &Survey, is_asked_for: impl Fn(&str) -> bool) -> Vec<Search<'_>> {
    let all =
        survey.schema.objects().filter_map(|(id, _)| Some(Search { id, table: survey.schema.virtual_table(id)? }));
    all.filter(|search| matches!(search.table.module, Module::Fts3 | Module::Fts4 | Module::Fts5))
        .filter(|search| {
            [search.id].into_iter().chain(search.text_tables(survey)).any(|id| is_asked_for(survey.schema.name(id)))
        })
        .collect()
}

/// The terms of one row in one segment.
#[derive(Default)]
struct Terms {
    /// Each with its column and position.
    found: BTreeSet<(usize, u64, Rc<str>)>,
    blocks: Vec<Location>,
    /// A newer segment marks one of them as deleted.
    is_outdated: bool,
}

/// `blocks` are the dead rows of search indexes. Texts that are whole among `rows` are left out.
pub fn words(evidence: &Evidence, search: &Search<'_>, blocks: &[Hit], rows: &[(Kept, Fate)]) -> Vec<Words> {
    let survey = evidence.survey;
    let term_hash = |posting: &Posting<'_>| mix(posting.rowid as u64, &Value::Blob(posting.term.into()));
    // For each term of a row, the age of its newest mark.
    let (mut marks, mut marked) = (HashMap::<u64, usize>::default(), HashSet::default());
    search.read_live(evidence, &mut |age, _, posting| {
        if posting.positions.next().is_none() {
            marks.entry(term_hash(&posting)).and_modify(|newest| *newest = age.min(*newest)).or_insert(age);
            marked.insert(posting.rowid);
        }
    });
    let list = search.list_of_rows(survey);
    let live = list.map(|table| rowids(survey, table));
    let is_gone = |rowid: i64| live.as_ref().is_some_and(|live| live.binary_search(&rowid).is_err());
    let tables = search.text_tables(survey);
    let whole = rows.iter().filter(|(Kept { hit, .. }, _)| {
        let is_text =
            hit.sole_model().and_then(|id| evidence.models.get(id).tree).is_some_and(|it| tables.contains(&it));
        is_text && hit.is_uncut() && (hit.layout.cell.overflow.is_none() || evidence.chains.has(hit))
    });
    let carved: HashSet<_> = whole.filter_map(|(kept, fate)| fate.rowid(kept)).collect();

    let (mut texts, mut last_term) = (BTreeMap::<(i64, usize), Terms>::new(), Rc::<str>::from(""));
    let mut collect = |age: usize, block: Location, posting: Posting<'_>| {
        let is_wanted = is_gone(posting.rowid) || (age != FREED && marked.contains(&posting.rowid));
        if !is_wanted || carved.contains(&posting.rowid) {
            return;
        }
        if last_term.as_bytes() != posting.term {
            last_term = String::from_utf8_lossy(posting.term).into();
        }
        let is_outdated = marks.get(&term_hash(&posting)).is_some_and(|&newest| newest < age);
        for (column, position) in posting.positions.filter(|&(column, _)| column < limits::COLUMNS) {
            let terms = texts.entry((posting.rowid, age)).or_default();
            terms.is_outdated |= is_outdated;
            if terms.found.insert((column, position, last_term.clone())) && terms.blocks.last() != Some(&block) {
                terms.blocks.push(block);
            }
        }
    };
    search.read_live(evidence, &mut collect);
    search.read_freed(evidence, blocks, &mut collect);

    let (mut words, is_trigram) = (Vec::<Words>::new(), search.has_option("tokenize", "trigram"));
    let is_ordered = search.table.module != Module::Fts5 || search.detail() == Detail::Position;
    for ((rowid, age), terms) in
        texts.into_iter().filter(|&((rowid, _), ref terms)| is_gone(rowid) || terms.is_outdated)
    {
        let is_repeat = age == FREED && words.last().is_some_and(|last| last.rowid == rowid);
        let Some((&place, more_places)) = terms.blocks.split_first().filter(|_| !is_repeat) else { continue };
        let is_deleted = is_gone(rowid) && list.is_some_and(|it| !evidence.may_be_lost(it, Some(&Key::Rowid(rowid))));
        words.push(Words {
            table: search.id,
            rowid,
            texts: terms.texts(search.table.columns.len(), is_trigram && is_ordered),
            status: if is_deleted { Status::Deleted } else { Status::Undetermined },
            confidence: if age == FREED { Confidence::Low } else { Confidence::Medium },
            place,
            more_places: more_places.to_vec(),
        });
    }
    words
}

impl Terms {
    /// `overlap` says that each term repeats the one before but for its last character.
    fn texts(&self, columns: usize, overlap: bool) -> Vec<Option<String>> {
        let columns = if columns == 0 { self.found.last().map_or(0, |(column, ..)| column + 1) } else { columns };
        let (mut texts, mut last) = (vec![None::<String>; columns], None::<u64>);
        for (column, position, term) in &self.found {
            let Some(text) = texts.get_mut(*column) else { break };
            let step = last.replace(*position).and_then(|last| position.checked_sub(last));
            match (text, step) {
                (Some(text), Some(1)) if overlap => text.extend(term.chars().last()),
                (Some(text), Some(0 | 1)) => text.extend([" ", term]),
                (Some(text), _) => text.extend([" … ", term]),
                (text, _) => *text = Some(term.to_string()),
            }
        }
        texts
    }
}

/// Takes the age of a posting's segment, of which 0 is the newest, and the place of its block.
type Visit<'a> = &'a mut dyn FnMut(usize, Location, Posting<'_>);

impl Search<'_> {
    fn shadow(&self, suffix: &str) -> Option<ObjectId> {
        self.table.shadows.iter().find(|(own, _)| own == suffix).map(|&(_, id)| id)
    }

    fn has_option(&self, name: &str, value: &str) -> bool {
        let arguments = self.table.arguments.iter().map(|argument| argument.to_ascii_lowercase());
        arguments
            .into_iter()
            .any(|it| it.split_once('=').is_some_and(|(key, rest)| key.trim() == name && rest.contains(value)))
    }

    fn detail(&self) -> Detail {
        let given =
            [("col", Detail::Column), ("none", Detail::None)].into_iter().find(|it| self.has_option("detail", it.0));
        given.map_or(Detail::Position, |(_, detail)| detail)
    }

    /// The table that has its external content under the same rowids.
    fn external(&self, survey: &Survey) -> Option<ObjectId> {
        let Content::External { table, rowid } = &self.table.content else { return None };
        let (id, table) = survey.schema.find(table).and_then(|id| Some((id, survey.schema.table(id)?)))?;
        let mut names = table.rowid_alias.iter().map(|&alias| table.columns[alias].name.as_str()).chain(["rowid"]);
        (table.key.is_none() && names.any(|name| name.eq_ignore_ascii_case(rowid))).then_some(id)
    }

    /// The tables that have its texts under the same rowids.
    fn text_tables(&self, survey: &Survey) -> Vec<ObjectId> {
        let mirrored = self.table.mirror.as_ref().map(|mirror| mirror.table);
        [self.external(survey), self.shadow("content"), mirrored].into_iter().flatten().collect()
    }

    /// A table that has the rowid of each live text.
    fn list_of_rows(&self, survey: &Survey) -> Option<ObjectId> {
        self.external(survey).or(self.shadow("docsize")).or(self.shadow("content"))
    }

    fn read_live(&self, evidence: &Evidence, visit: Visit<'_>) {
        let each = |suffix, read: &mut RowReader<'_>| {
            let Some(table) = self.shadow(suffix) else { return };
            each_in_table(evidence.survey, table, |fields, record, page, cell| {
                let place = evidence.survey.pages.pager.place(page);
                read(
                    cell.rowid.unwrap_or(0),
                    evidence.locate(Some(page), place, cell.start, Region::LiveCell),
                    fields,
                    record,
                );
            });
        };
        if self.table.module == Module::Fts5 {
            let (mut reader, mut ages) = (LeafReader::new(self.detail()), HashMap::default());
            return each("data", &mut |id, place, fields, record| {
                if id == fts5::STRUCTURE_ROWID {
                    ages =
                        fts5::segments(last_value(fields, record)).unwrap_or_default().into_iter().zip(0..).collect();
                } else if let Some(segment) = fts5::segment_of(id) {
                    let age = ages.get(&segment).copied().unwrap_or(FREED);
                    reader.read(id, last_value(fields, record), &mut |posting| visit(age, place, posting));
                }
            });
        }
        // By their first block, the last leaf and the age of the segments that are more than a root.
        let (mut segments, descending) = (BTreeMap::new(), self.has_option("order", "desc"));
        each("segdir", &mut |_, place, fields, record| {
            let number = |at: usize| fields.get(at)?.value(record)?.whole_number();
            let [Some(level @ 0..FTS3_LEVELS), Some(index), Some(first), Some(last)] = [0, 1, 2, 3].map(number) else {
                return;
            };
            let age = (level << 16 | (0xffff - index.clamp(0, 0xffff))) as usize;
            segments.extend((first > 0).then_some((first, (last, age))));
            fts3::read_leaf(last_value(fields, record), descending, &mut |posting| visit(age, place, posting));
        });
        each("segments", &mut |id, place, fields, record| {
            if let Some((_, &(_, age))) = segments.range(..=id).next_back().filter(|(_, (last, _))| id <= *last) {
                fts3::read_leaf(last_value(fields, record), descending, &mut |posting| visit(age, place, posting));
            }
        });
    }

    fn read_freed(&self, evidence: &Evidence, blocks: &[Hit], visit: Visit<'_>) {
        let tables = ["data", "segments", "segdir"].map(|suffix| self.shadow(suffix));
        let is_own = |hit: &&Hit| {
            hit.models.iter().any(|&id| evidence.models.get(id).tree.is_some_and(|it| tables.contains(&Some(it))))
        };
        for hit in blocks.iter().filter(is_own).filter(|hit| !evidence.image_ref(hit).uncommitted) {
            let place = evidence.location(hit);
            let visit = &mut |posting: Posting<'_>| visit(FREED, place, posting);
            evidence.with_record(hit, |fields, record| {
                let block = last_value(&fields, record);
                // Segment numbers are used again, so one freed leaf does not continue another.
                if self.table.module != Module::Fts5 {
                    fts3::read_leaf(block, self.has_option("order", "desc"), visit);
                } else if hit.layout.cell.rowid.is_none_or(|id| fts5::segment_of(id).is_some()) {
                    LeafReader::new(self.detail()).read(0, block, visit);
                }
            });
        }
    }
}

fn last_value<'a>(fields: &[Field], record: &'a [u8]) -> &'a [u8] {
    fields.last().and_then(|field| record.get(field.range())).unwrap_or_default()
}

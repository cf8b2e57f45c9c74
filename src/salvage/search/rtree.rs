//! Rebuilds an R-tree from the leaves among its surviving nodes.

use std::collections::{BTreeMap, BTreeSet};

use byteorder::{BigEndian, ByteOrder};

use super::Search;
use crate::finding::{Code, Finding};
use crate::format::{Value, u16_at};
use crate::plan::{Contents, NewRow, Row, TableEdits};
use crate::report::Origin;
use crate::salvage::sqlite::{Db, Failure, Outcome, Streams, list};
use crate::schema::{Module, ObjectId, Schema};

const ROOT: i64 = 1;
const NODE_HEADER: usize = 4;
/// SQLite's own limits on the cells of a node and the depth of a tree.
const MAX_CELLS: usize = 51;
const MAX_DEPTH: u16 = 40;
/// What SQLite leaves of a page for the cell that holds a node.
const PAGE_OVERHEAD: usize = 64;
/// The highest nodes may be lost, so a number up to this many times the highest that survives can still be a node's.
const NODE_NUMBER_MARGIN: i64 = 2;

struct Tree<'a> {
    contents: &'a dyn Contents,
    search: Search<'a>,
    coordinates: usize,
    /// Columns that are kept in `_rowid`, not in the nodes.
    auxiliary: usize,
}

impl<'a> Tree<'a> {
    fn new(contents: &'a dyn Contents, search: Search<'a>) -> Self {
        if search.table.module == Module::Geopoly {
            return Self { contents, search, coordinates: 4, auxiliary: search.table.columns.len() };
        }
        let arguments = &search.table.arguments;
        let auxiliary = arguments.iter().filter(|argument| argument.trim_start().starts_with('+')).count();
        Self { contents, search, coordinates: (arguments.len() - auxiliary).saturating_sub(1), auxiliary }
    }

    fn cell_len(&self) -> usize {
        8 + 4 * self.coordinates
    }

    fn is_exact(&self, suffix: &str) -> bool {
        self.search.shadow(suffix).is_some_and(|id| self.contents.table_state(id).exact)
    }

    fn rows(&self, suffix: &str, sink: impl FnMut(Row<'_>) -> Outcome<()>) -> Outcome<()> {
        self.search.shadow(suffix).map_or(Ok(()), |id| self.contents.each_row(id, sink))
    }

    /// Each node's number and bytes, and whether they are exact.
    fn nodes(&self, mut sink: impl FnMut(i64, &[u8], bool) -> Outcome<()>) -> Outcome<()> {
        self.rows("node", |row| match (row.rowid, row.values.get(1)) {
            (Some(number), Some(Value::Blob(bytes))) => sink(number, bytes, row.note.is_none()),
            _ => Ok(()),
        })
    }

    /// The id and the coordinates' bytes of each cell.
    fn cells<'n>(&self, node: &'n [u8]) -> impl Iterator<Item = (i64, &'n [u8])> + use<'n> {
        let cells = node.get(NODE_HEADER..).unwrap_or_default().chunks_exact(self.cell_len());
        cells.take(u16_at(node, 2).unwrap_or(0).into()).map(|cell| (BigEndian::read_i64(cell), &cell[8..]))
    }

    /// The node numbers that a table which maps something to nodes names.
    fn named_by(&self, suffix: &str) -> Outcome<BTreeSet<i64>> {
        let mut nodes = BTreeSet::new();
        self.rows(suffix, |row| {
            nodes.extend(row.values.get(1).and_then(Value::whole_number));
            Ok(())
        })?;
        Ok(nodes)
    }

    /// A node does not say whether it is a leaf. Its depth below the root does, or else the other two tables.
    fn leaves(&self) -> Outcome<BTreeSet<i64>> {
        let (mut depth, mut highest) = (None, ROOT);
        self.nodes(|number, bytes, _| {
            highest = highest.max(number);
            depth = depth.or(u16_at(bytes, 0).filter(|&depth| number == ROOT && depth <= MAX_DEPTH));
            Ok(())
        })?;
        let (mut level, mut interior) = (BTreeSet::from_iter(depth.map(|_| ROOT)), BTreeSet::new());
        for _ in 0..depth.unwrap_or(0) {
            let mut below = BTreeSet::new();
            self.nodes(|number, bytes, _| {
                below.extend(
                    level.contains(&number).then(|| self.cells(bytes).map(|(child, _)| child)).into_iter().flatten(),
                );
                Ok(())
            })?;
            interior.append(&mut level);
            level = &below - &interior;
        }

        let (holders, parents) = (self.named_by("rowid")?, self.named_by("parent")?);
        let mut leaves = BTreeSet::new();
        self.nodes(|number, bytes, _| {
            let is_leaf = if holders.contains(&number) {
                !parents.contains(&number)
            } else if self.is_exact("rowid") && self.is_exact("parent")
                || interior.contains(&number)
                || parents.contains(&number)
            {
                level.contains(&number) && !parents.contains(&number)
            } else {
                let names_no_node = |(id, _)| id <= ROOT || id > highest.saturating_mul(NODE_NUMBER_MARGIN);
                level.contains(&number) || self.is_exact("parent") || self.cells(bytes).any(names_no_node)
            };
            leaves.extend(is_leaf.then_some(number));
            Ok(())
        })?;
        Ok(leaves)
    }

    fn coordinate(&self, bytes: &[u8]) -> Value<'static> {
        match self.search.table.module {
            Module::RTreeI32 => Value::Integer(BigEndian::read_i32(bytes).into()),
            _ => Value::Real(BigEndian::read_f32(bytes).into()),
        }
    }
}

/// Visits each entry of an R-tree in the order of their ids. Its values are NULL for the id, and then its other columns.
pub fn each_box(contents: &dyn Contents, id: ObjectId, visit: &mut dyn FnMut(i64, &[Value<'_>])) -> crate::Result<()> {
    let Some(tree) = Search::new(contents.schema(), id).map(|search| Tree::new(contents, search)) else {
        return Ok(());
    };
    let mut boxes = BTreeMap::<_, Vec<_>>::new();
    let mut read = || {
        let leaves = tree.leaves()?;
        tree.nodes(|number, bytes, is_exact| {
            for (id, bounds) in tree.cells(bytes).filter(|_| is_exact && leaves.contains(&number)) {
                let bounds = bounds.chunks_exact(4).map(|bytes| tree.coordinate(bytes));
                boxes.insert(id, [Value::Null].into_iter().chain(bounds).collect());
            }
            Ok(())
        })?;
        tree.rows("rowid", |row| {
            let auxiliary = row.values.iter().skip(2).map(|value| value.clone().into_owned());
            row.rowid
                .and_then(|id| boxes.get_mut(&id))
                .into_iter()
                .zip([auxiliary])
                .for_each(|(it, more)| it.extend(more));
            Ok(())
        })
    };
    read().map_err(Failure::into_error)?;
    boxes.iter().for_each(|(&id, values)| visit(id, values));
    Ok(())
}

/// Edits that leave an R-tree with these entries, as [`each_box`] gives them: leaves without a root, from which the
/// writer builds the tree.
pub fn tables_of_boxes(schema: &Schema, id: ObjectId, boxes: &[NewRow]) -> Vec<(String, TableEdits)> {
    let Some(search) = Search::new(schema, id) else { return Vec::new() };
    let coordinates = search.table.arguments.iter().skip(1).filter(|it| !it.trim_start().starts_with('+')).count();
    let row = |rowid, values| NewRow { rowid, values, origin: Origin::Other, note: None };
    let (mut nodes, mut map) = (Vec::new(), Vec::new());
    for (leaf, number) in boxes.chunks(MAX_CELLS).zip(ROOT + 1..) {
        let mut bytes = (leaf.len() as u32).to_be_bytes().to_vec();
        for entry in leaf {
            bytes.extend(entry.rowid.unwrap_or(0).to_be_bytes());
            bytes.extend(entry.values.iter().skip(1).take(coordinates).flat_map(|value| {
                match (value, &search.table.module) {
                    (Value::Real(real), Module::RTree) => (*real as f32).to_be_bytes(),
                    (whole, Module::RTree) => (whole.whole_number().unwrap_or(0) as f32).to_be_bytes(),
                    (whole, _) => (whole.whole_number().unwrap_or(0) as i32).to_be_bytes(),
                }
            }));
            let auxiliary = entry.values.iter().skip(1 + coordinates).cloned();
            map.push(row(entry.rowid, [Value::Null, Value::Integer(number)].into_iter().chain(auxiliary).collect()));
        }
        nodes.push(row(Some(number), vec![Value::Null, Value::Blob(bytes.into())]));
    }
    let edits = |(suffix, rows)| {
        (format!("{}_{suffix}", search.name), TableEdits { drops_source_rows: true, rows, ..TableEdits::default() })
    };
    [("node", nodes), ("rowid", map), ("parent", Vec::new())].map(edits).into()
}

/// The entries that a rebuilt R-tree has without their exact auxiliary values, which are kept apart from their boxes.
pub fn entries_without_values(contents: &dyn Contents, id: ObjectId) -> Outcome<Option<LostValues>> {
    let search =
        Search::new(contents.schema(), id).filter(|it| matches!(it.table.module, Module::RTree | Module::RTreeI32));
    let tree = search.map(|search| Tree::new(contents, search));
    let Some(tree) = tree.filter(|tree| tree.auxiliary > 0 && !tree.is_exact("rowid")) else { return Ok(None) };
    let (leaves, mut ids) = (tree.leaves()?, BTreeSet::new());
    tree.nodes(|number, bytes, is_exact| {
        ids.extend(tree.cells(bytes).filter(|_| is_exact && leaves.contains(&number)).map(|(id, _)| id));
        Ok(())
    })?;
    tree.rows("rowid", |row| {
        row.rowid.filter(|_| row.note.is_none()).map(|id| ids.remove(&id));
        Ok(())
    })?;
    let auxiliary = tree.search.table.arguments.iter().filter_map(|it| it.trim_start().strip_prefix('+'));
    let columns = list(auxiliary.filter_map(|it| it.split_whitespace().next()), str::to_owned);
    Ok(Some(LostValues { ids, columns }))
}

pub struct LostValues {
    pub ids: BTreeSet<i64>,
    pub columns: String,
}

/// Gives an R-tree without nodes its empty root, of the size that SQLite would choose.
pub(super) fn clear(db: &Db, contents: &dyn Contents, search: Search<'_>) -> Outcome<()> {
    let full = NODE_HEADER + Tree::new(contents, search).cell_len() * MAX_CELLS;
    let size = full.min(contents.settings().geometry.page_size.bytes() - PAGE_OVERHEAD);
    db.run(&format!("INSERT INTO {} VALUES ({ROOT}, zeroblob({size}))", search.shadow_sql("node")))
}

/// Returns a finding if entries are known to be lost, or may have been deleted.
pub(super) fn rebuild(db: &Db, contents: &dyn Contents, search: Search<'_>) -> Outcome<Option<Finding>> {
    let (tree, encoding) = (Tree::new(contents, search), contents.settings().geometry.encoding);
    clear(db, contents, search)?;
    let columns = |prefix: &str, count| (0..count).map(|at| format!(", {prefix}{at}")).collect::<String>();
    let (coordinates, auxiliary) = (columns("x", tree.coordinates), columns("a", tree.auxiliary));
    let marks = |count| list(0..count, |_| "?".to_owned());
    db.run(&format!(
        "CREATE TEMP TABLE salvage_map(id INTEGER PRIMARY KEY, node{auxiliary});
         CREATE TEMP TABLE salvage_cells(id, node, exact{coordinates}); BEGIN"
    ))?;

    let mut insert = db
        .prepare(&format!("INSERT OR IGNORE INTO temp.salvage_map VALUES ({})", marks(2 + tree.auxiliary)), encoding)?;
    tree.rows("rowid", |row| {
        let rest = row.values.iter().skip(1).take(1 + tree.auxiliary).map(Value::borrowed);
        insert.execute_from(row.rowid.map(Value::Integer).into_iter().chain(rest)).map(drop)
    })?;
    let mut insert =
        db.prepare(&format!("INSERT INTO temp.salvage_cells VALUES ({})", marks(3 + tree.coordinates)), encoding)?;
    let leaves = tree.leaves()?;
    tree.nodes(|number, bytes, exact| {
        for (id, bounds) in tree.cells(bytes).filter(|_| leaves.contains(&number)) {
            let bounds = bounds.chunks_exact(4).map(|bytes| tree.coordinate(bytes));
            insert.execute_from([id, number, exact.into()].map(Value::Integer).into_iter().chain(bounds))?;
        }
        Ok(())
    })?;

    // A cell of a doubtful node counts only if the map confirms it, and of two with one id the confirmed one wins.
    // A node that lacks an id which the map gives it is doubtful too: that id has turned into another.
    let present: String = (0..tree.coordinates).map(|at| format!(" AND x{at} NOT NULL")).collect();
    db.run(&format!(
        "INSERT OR IGNORE INTO {} SELECT cell.id{coordinates}{auxiliary}
         FROM temp.salvage_cells AS cell LEFT JOIN temp.salvage_map AS map USING (id)
         WHERE (map.node = cell.node OR exact AND (map.id NOT NULL OR cell.node NOT IN (
             SELECT node FROM temp.salvage_map WHERE node NOT NULL AND id NOT IN (SELECT id FROM temp.salvage_cells))))
         {present} ORDER BY map.node IS NOT cell.node, cell.rowid;
         COMMIT",
        search.sql()
    ))?;
    let lost = db.count(&format!(
        "SELECT count(*) FROM (
             SELECT id FROM temp.salvage_map UNION SELECT id FROM temp.salvage_cells)
         WHERE id NOT IN (SELECT rowid FROM {})",
        search.shadow_sql("rowid")
    ))?;
    let unlisted = db.count(&format!(
        "SELECT count(*) FROM {} WHERE rowid NOT IN (SELECT id FROM temp.salvage_map)",
        search.shadow_sql("rowid")
    ))?;
    let name = search.name;
    let finding = match () {
        () if lost > 0 => Finding::new(
            Code::RowsLost,
            format!("{name} lacks up to {lost} of its entries, whose nodes are lost or damaged."),
        ),
        () if unlisted > 0 && tree.is_exact("rowid") => {
            let message =
                format!("The list of ids in {name} lacks {unlisted} of its entries, which may have been deleted.");
            Finding::new(Code::SearchDrift, message).loss_if(true)
        }
        () => return Ok(None),
    };
    Ok(Some(finding.owner(name)))
}

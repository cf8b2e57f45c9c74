//! Geopoly tables, which the bundled SQLite lacks. Each is stored as an R-tree of its shapes' boxes.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::{Search, rtree};
use crate::format::{Value, quote_identifier};
use crate::plan::Contents;
use crate::salvage::sqlite::{Db, Outcome, Streams, list, quote_text};

/// A shape starts with its byte order and its number of corners.
const SHAPE_HEADER: usize = 4;
const CORNER_BYTES: usize = 8;

/// Defines the table as the R-tree that it is stored as.
pub(super) fn declare_as_rtree(db: &Db, search: Search<'_>) -> Outcome<()> {
    let auxiliary = list(0..search.table.columns.len(), |at| format!("+a{at}"));
    let name = quote_identifier(search.name);
    search.redefine(db, &format!("CREATE VIRTUAL TABLE {name} USING rtree(id, x0, x1, y0, y1, {auxiliary})"))
}

/// Makes the nodes anew from the shapes.
pub(super) fn rebuild(db: &Db, contents: &dyn Contents, search: Search<'_>) -> Outcome<()> {
    let row = format!("type = 'table' AND name = {}", quote_text(search.name));
    db.run(&format!("CREATE TEMP TABLE salvage_definition AS SELECT sql FROM main.sqlite_schema WHERE {row}"))?;
    rtree::clear(db, contents, search)?;
    declare_as_rtree(db, search)?;

    db.run("BEGIN")?;
    let marks = list(0..5 + search.table.columns.len(), |_| "?".to_owned());
    let sql = format!("INSERT OR IGNORE INTO {} VALUES ({marks})", search.sql());
    let mut insert = db.prepare(&sql, contents.settings().geometry.encoding)?;
    if let Some(shapes) = search.shadow("rowid") {
        contents.each_row(shapes, |row| {
            let (Some(rowid), Some(own)) = (row.rowid, row.values.get(2..)) else { return Ok(()) };
            // Geopoly itself gives a value that is no shape a box of zeros.
            let bounds = own.first().and_then(bounding_box).unwrap_or_default().map(|it| Value::Real(it.into()));
            let own = own.iter().take(search.table.columns.len()).map(Value::borrowed);
            insert.execute_from([Value::Integer(rowid)].into_iter().chain(bounds).chain(own)).map(drop)
        })?;
    }
    drop(insert);
    db.run("COMMIT")?;
    db.edit_schema(|| {
        db.run(&format!("UPDATE main.sqlite_schema SET sql = (SELECT sql FROM temp.salvage_definition) WHERE {row}"))
    })
}

/// The least and greatest x, and the same of y.
fn bounding_box(shape: &Value<'_>) -> Option<[f32; 4]> {
    let Value::Blob(bytes) = shape else { return None };
    let (header, corners) = bytes.split_at_checked(SHAPE_HEADER)?;
    let read = [BigEndian::read_f32, LittleEndian::read_f32].into_iter().nth(header[0].into())?;
    (corners.len() == BigEndian::read_u24(&header[1..]) as usize * CORNER_BYTES).then_some(())?;
    let points = corners.chunks_exact(CORNER_BYTES).map(|corner| (read(corner), read(&corner[4..])));
    points
        .map(|(x, y)| [x, x, y, y])
        .reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].max(b[3])])
        .filter(|bounds| !bounds.iter().any(|bound| bound.is_nan()))
}

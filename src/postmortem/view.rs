//! What the template shows. The template escapes all of it but our own script, style and packed data.

use std::error::Error;
use std::path::Path;
use std::time::SystemTime;

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::budget::{self, PAGE_BYTES};
use super::findings::{Group, groups};
use super::map::MapData;
use super::owners::Owners;
use super::tables::Tables;
use super::timeline::Timeline;
use crate::diagnosis::Cause;
use crate::dump::PageFacts;
use crate::plan::Plan;
use crate::report::{Assessment, FileRole, Incident, InputFile};
use crate::words::{counted, number, runs, size_text};

const STYLE: &str = include_str!("page/style.css");
/// One module, in the order of their imports. Those lines serve only the type checker, and are left out.
const SCRIPTS: [&str; 4] = [
    include_str!("page/data.js"),
    include_str!("page/grid.js"),
    include_str!("page/details.js"),
    include_str!("page/main.js"),
];
const PAGE_LINKS: usize = 8;

#[derive(Template)]
#[template(path = "postmortem.html")]
struct Page<'a> {
    name: String,
    banner: Banner,
    figures: Vec<(String, &'static str)>,
    incidents: Vec<IncidentView>,
    owners: &'a Owners,
    tables: Tables,
    timeline: Option<Timeline>,
    findings: Vec<Group>,
    files: Vec<FileRow>,
    made: String,
    include_data: bool,
    script: String,
    script_hash: String,
    data: String,
}

struct Banner {
    /// A class of the stylesheet.
    class: &'static str,
    headline: &'static str,
    detail: String,
}

struct IncidentView {
    title: &'static str,
    cause: String,
    summary: String,
    likely_cause: String,
    evidence: Vec<String>,
    pages: Vec<u32>,
}

struct FileRow {
    path: String,
    role: &'static str,
    bytes: String,
    modified: String,
    sha256: String,
}

pub fn render(plan: &Plan, found: &Assessment, include_data: bool) -> Result<String, Box<dyn Error + Send + Sync>> {
    let facts = PageFacts::with_findings(&plan.survey, &plan.pages, &plan.findings);
    let (owners, tables) = (Owners::of(&facts), Tables::of(found, include_data));
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    let script = Vec::from_iter(lines).join("\n");
    let mut page = Page {
        name: file_name(plan.survey.pages.pager.source.main.path()),
        banner: banner(found, &tables),
        figures: figures(&facts, found, &tables),
        incidents: found.incidents.iter().map(incident).collect(),
        owners: &owners,
        tables,
        timeline: Timeline::of(&facts),
        findings: groups(&found.findings, &plan.findings),
        files: found.source.files.iter().map(|it| file(it, plan)).collect(),
        made: time_text(SystemTime::now()),
        include_data,
        script_hash: STANDARD.encode(Sha256::digest(&script)),
        script,
        data: String::new(),
    };
    let room = PAGE_BYTES.saturating_sub(page.render()?.len());
    page.data = MapData::new(&facts, &owners, include_data, room)?.to_script()?;
    Ok(page.render()?)
}

fn file_name(path: &Path) -> String {
    budget::name(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy())
}

fn banner(found: &Assessment, tables: &Tables) -> Banner {
    let rows = counted(tables.rows_back, "row");
    let (class, headline, detail) = if !found.source.unchanged {
        let detail = "This may not be its true state. Stop the processes that write to it, and look again.";
        ("damage", "The file changed while it was being read", detail.to_owned())
    } else if !found.damaged {
        ("sound", "No damage found", format!("Its structure is sound, and it holds {rows}."))
    } else if !found.loss_detected {
        ("damage", "Damaged, but nothing is lost", format!("A salvage returns everything: {rows}."))
    } else {
        let mut detail = format!("A salvage returns {rows}.");
        let losses = [
            (tables.rows_lost, format!(" It cannot return {}.", counted(tables.rows_lost, "row"))),
            (tables.uncounted, format!(" Rows may be missing from {}.", counted(tables.uncounted, "table"))),
            (tables.rows_noted, format!(" It notes {} as possibly inexact.", counted(tables.rows_noted, "row"))),
        ];
        detail.extend(losses.iter().filter(|(count, _)| *count > 0).map(|(_, sentence)| sentence.as_str()));
        let headline =
            if tables.rows_lost > 0 { "Damaged, and rows are lost" } else { "Damaged, and data may be lost" };
        ("loss", headline, detail)
    };
    Banner { class, headline, detail }
}

fn figures(facts: &PageFacts<'_>, found: &Assessment, tables: &Tables) -> Vec<(String, &'static str)> {
    let lost = match (tables.rows_lost, tables.uncounted) {
        (0, 1..) => "unknown".to_owned(),
        (lost, 1..) => format!("{}+", number(lost)),
        (lost, 0) => number(lost),
    };
    vec![
        (number(tables.rows_back), "rows come back"),
        (lost, "rows lost"),
        (number(facts.last_page().into()), "pages"),
        (number(facts.survey.catalog.settings.geometry.page_size.get().into()), "bytes a page"),
        (size_text(found.source.files.first().map_or(0, |file| file.bytes)), "on disk"),
    ]
}

fn incident(incident: &Incident) -> IncidentView {
    IncidentView {
        title: Cause::named(&incident.cause).map_or("", Cause::title),
        cause: incident.cause.clone(),
        summary: budget::sentence(&incident.summary),
        likely_cause: incident.likely_cause.clone(),
        evidence: incident.evidence.iter().map(|it| budget::sentence(it)).collect(),
        pages: runs(incident.pages.iter().copied()).iter().map(|run| *run.start()).take(PAGE_LINKS).collect(),
    }
}

fn time_text(time: SystemTime) -> String {
    Timestamp::try_from(time).map(|time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()).unwrap_or_default()
}

fn file(file: &InputFile, plan: &Plan) -> FileRow {
    let role = match file.role {
        FileRole::Main => "database",
        FileRole::Wal => "WAL",
        FileRole::Wal2 => "second WAL",
        FileRole::Journal => "journal",
        FileRole::Shm => "WAL index",
        FileRole::Backup => "backup",
    };
    let opened = plan.files().find(|it| it.path().to_string_lossy() == file.path);
    let modified = opened.and_then(|it| it.modified()).map(time_text).unwrap_or_default();
    FileRow {
        path: budget::sentence(&file.path),
        role,
        bytes: number(file.bytes),
        modified,
        sha256: file.sha256.clone(),
    }
}

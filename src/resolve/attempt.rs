//! The readings of the logs that have been tried, and how well the pages fit together in each.

use std::cell::OnceCell;

use crate::audit::{PageAudit, RowCheck, check_rows};
use crate::pager::Replay;
use crate::progress::Progress;
use crate::survey::Survey;
use crate::thresholds::WORSE_READING;

pub struct Attempt {
    pub survey: Survey,
    pub pages: PageAudit,
    rows: OnceCell<RowCheck>,
}

impl Attempt {
    /// Whether both have tables of their own, and none by the same name.
    pub fn shares_no_table_with(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|it| &it.survey.catalog);
        let has_own = [a, b].map(|it| it.schema.tables().any(|(id, _)| !it.schema.object(id).entry.borrowed));
        let mut names = a.schema.tables().map(|(id, _)| a.schema.name(id)).filter(|name| !name.starts_with("sqlite_"));
        has_own == [true; 2] && (a.is_whole || b.is_whole) && names.all(|name| b.schema.find(name).is_none())
    }
}

pub struct Attempts<'a> {
    made: Vec<Attempt>,
    progress: &'a dyn Progress,
}

impl<'a> Attempts<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { made: Vec::new(), progress }
    }

    pub fn add(&mut self, (survey, pages): (Survey, PageAudit)) {
        self.made.push(Attempt { survey, pages, rows: OnceCell::new() });
    }

    /// The error asks for this reading to be tried.
    pub fn get(&self, replay: Replay) -> Result<&Attempt, Replay> {
        self.made.iter().find(|it| it.survey.pages.pager.replay() == replay).ok_or(replay)
    }

    /// The attempt with this reading, which must have been made.
    pub fn take(mut self, replay: Replay) -> (Survey, PageAudit, Option<RowCheck>) {
        let at = self.made.iter().position(|it| it.survey.pages.pager.replay() == replay).unwrap_or(0);
        let Attempt { survey, pages, rows } = self.made.swap_remove(at);
        (survey, pages, rows.into_inner())
    }

    /// Places where sound pages contradict each other, or an index its table.
    pub fn contradictions(&self, it: &Attempt) -> usize {
        it.pages.contradictions
            + it.rows.get_or_init(|| check_rows(&it.survey, &it.pages, self.progress)).contradictions()
    }

    /// The contradictions, and the places where a page is absent or left over.
    pub fn flaws(&self, it: &Attempt) -> usize {
        let gaps: usize = it.survey.all_trees().map(|tree| tree.gaps.len()).sum();
        self.contradictions(it)
            + gaps
            + usize::from(it.pages.has_stray_pages)
            + usize::from(it.pages.has_outgrown_header)
    }

    pub fn is_worse(&self, a: &Attempt, b: &Attempt) -> bool {
        WORSE_READING.is_passed(self.contradictions(a), self.contradictions(b))
    }
}

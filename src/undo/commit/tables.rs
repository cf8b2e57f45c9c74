//! Which table of the output a table of an earlier time has become.

use foldhash::HashMap;

use super::columns::{Columns, by_name, identity};
use super::draft::Draft;
use crate::plan::{Contents, Plan};
use crate::schema::Table;

/// Where a table's rows belong in the output.
#[derive(Clone)]
pub struct Place {
    /// A position in [`Tables::drafts`].
    pub draft: usize,
    /// For each column of the draft, where the table of that time has it.
    pub columns: Columns,
    /// Why rows of that time cannot be matched with today's for sure.
    pub doubt: Option<&'static str>,
}

pub struct Tables<'a> {
    plan: &'a Plan,
    pub drafts: Vec<Draft<'a>>,
    /// By the names, in lower case, at the commit that has been reached. A name that is not here is today's table's.
    places: HashMap<String, Option<Place>>,
}

impl<'a> Tables<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, drafts: Vec::new(), places: HashMap::default() }
    }

    /// `None` if nothing in the output has come of the table with this name.
    pub fn place(&mut self, name: &str) -> Option<Place> {
        let key = name.to_ascii_lowercase();
        if !self.places.contains_key(&key) {
            let schema = self.plan.schema();
            let today = schema.find(name).and_then(|id| Some((id, schema.table(id)?)));
            let place = today.map(|(id, table)| self.add(Draft::new(self.plan, schema.name(id), table, Some(id))));
            self.places.insert(key.clone(), place);
        }
        self.places[&key].clone()
    }

    pub fn set_place(&mut self, name: &str, place: Option<Place>) {
        // Today's table of this name must have its draft first.
        self.place(name);
        self.places.insert(name.to_ascii_lowercase(), place);
    }

    /// The place of a table whose definition is the draft's own.
    pub fn own_place(&self, draft: usize) -> Place {
        Place { draft, columns: identity(&self.drafts[draft].table), doubt: None }
    }

    fn add(&mut self, draft: Draft<'a>) -> Place {
        self.drafts.push(draft);
        self.own_place(self.drafts.len() - 1)
    }

    /// An empty table that today's database lacks.
    pub fn create(&mut self, name: &str, table: &Table) -> Place {
        self.add(Draft::new(self.plan, name, table, None))
    }

    /// The output's table that has taken over the name of a dropped one, if they have a column in common.
    pub fn successor(&mut self, name: &str, dropped: &Table, doubt: Option<&'static str>) -> Option<Place> {
        self.place(name);
        let draft = self.drafts.iter().position(|draft| !draft.is_dropped && draft.name.eq_ignore_ascii_case(name))?;
        let columns = by_name(dropped, &self.drafts[draft].table);
        columns.iter().any(Option::is_some).then_some(Place { draft, columns, doubt })
    }
}

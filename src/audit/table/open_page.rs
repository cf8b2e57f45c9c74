//! A page whose rows must be judged one by one, and why.

use crate::survey::Unit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Own,
    /// `seamless` says that its rowids meet those of both its neighbours exactly. A freed leaf is cut along the lines
    /// of an older tree, so it seldom does, unless its neighbours were freed with it. `continues` says that it fills a
    /// gap and goes on where the leaf before it ends.
    MayBeFreed {
        seamless: bool,
        continues: bool,
    },
    MayBeAnothers,
    /// The pointers have no place for it, and nothing shows that they are the ones out of date.
    MayBeOlder,
    /// A log has another version of it, and nothing shows which is the committed one.
    Undecided,
}

/// A unit that is not among the settled ones.
#[derive(Clone, Copy)]
pub struct OpenPage {
    pub unit: Unit,
    pub trust: Trust,
    /// Its records are all sound, so it can be settled again if its rows are all judged alike.
    pub is_plain: bool,
}

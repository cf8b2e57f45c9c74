//! The error for a page, image or tree that the source does not have.

use crate::error::{Error, ErrorKind};
use crate::survey::Survey;

pub fn not_there(survey: &Survey, cause: String, next_step: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, survey.pages.pager.source.main.path(), cause, next_step)
}

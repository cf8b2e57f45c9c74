//! The values of a record in which some bytes are only guesses.

use super::Unknown;
use crate::btree::{Class, Field};
use crate::format::{Value, parts_within, varint, varint_len};
use crate::survey::Payload;

/// Adds each field with a guessed byte to `unknown`. A text or blob keeps its bytes; a number becomes NULL.
pub fn mark(
    payload: &Payload,
    fields: &[Field],
    alias: Option<usize>,
    values: &mut [Value<'static>],
    unknown: &mut Vec<Unknown>,
) {
    if payload.unknown.is_empty() {
        return;
    }
    let first_guess = |range| parts_within(&payload.unknown, range).next().map(|part| part.start);
    let mut type_at = varint(&payload.bytes).map_or(0, |(_, len)| len);
    for (at, (field, value)) in fields.iter().zip(values).enumerate() {
        let type_bytes = type_at..type_at + varint_len(field.serial);
        type_at = type_bytes.end;
        let guessed = match (first_guess(type_bytes), first_guess(field.range())) {
            _ if Some(at) == alias => continue,
            (Some(_), _) => Unknown::entirely(at),
            (None, Some(trusted)) => Unknown { stored: Some(*field), trusted, ..Unknown::entirely(at) },
            (None, None) => continue,
        };
        if !matches!(field.class(), Class::Text | Class::Blob) {
            *value = Value::Null;
        }
        match unknown.iter_mut().find(|it| it.field == at) {
            Some(it) => (it.stored, it.trusted, it.is_junk) = (guessed.stored, it.trusted.min(guessed.trusted), false),
            None => unknown.push(guessed),
        }
    }
}

/// Why a row as a whole may be wrong. Its guessed values say so for themselves, unless an index supplies them.
pub fn doubt(payload: &Payload) -> Option<&'static str> {
    payload.has_unknown_key.then_some("its rowid or its place in the table is the likeliest of several that fit")
}

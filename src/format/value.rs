use std::borrow::Cow;

use super::Encoding;

/// One stored value. Text is raw bytes in the database's encoding, and need not be valid.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    /// This value of a file in the encoding `from`, for one in the encoding `to`.
    pub fn recoded(self, from: Encoding, to: Encoding) -> Self {
        match self {
            Self::Text(text) if from != to => Self::Text(to.encode(&from.decode(&text)).into()),
            value => value,
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(number),
            Self::Real(number) => Value::Real(number),
            Self::Text(bytes) => Value::Text(Cow::Owned(bytes.into_owned())),
            Self::Blob(bytes) => Value::Blob(Cow::Owned(bytes.into_owned())),
        }
    }

    /// The same value without a copy of its bytes.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(*number),
            Self::Real(number) => Value::Real(*number),
            Self::Text(bytes) => Value::Text(Cow::Borrowed(bytes)),
            Self::Blob(bytes) => Value::Blob(Cow::Borrowed(bytes)),
        }
    }

    /// The value as an integer, if it is a number without a fraction. SQLite stores 3.0 as 3.
    #[inline]
    pub fn whole_number(&self) -> Option<i64> {
        match *self {
            Self::Integer(number) => Some(number),
            Self::Real(number) if number as i64 as f64 == number && number < i64::MAX as f64 => Some(number as i64),
            _ => None,
        }
    }

    /// The value as an SQL literal, for people to read. Long text and blobs are cut short.
    pub fn literal(&self, encoding: Encoding) -> String {
        const SHOWN: usize = 200;
        let more = |bytes: &[u8]| if bytes.len() > SHOWN { "…" } else { "" };
        match self {
            Self::Null => "NULL".to_owned(),
            Self::Integer(number) => number.to_string(),
            Self::Real(number) => format!("{number:?}"),
            Self::Text(bytes) => {
                format!("'{}{}'", encoding.decode(&bytes[..bytes.len().min(SHOWN)]).replace('\'', "''"), more(bytes))
            }
            Self::Blob(bytes) => format!("x'{}{}'", hex::encode(&bytes[..bytes.len().min(SHOWN)]), more(bytes)),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }
}

//! The likely ways in which an application's SQLite computes other results than the bundled one.

use std::cell::OnceCell;
use std::ffi::{CStr, c_int};
use std::ptr;
use std::rc::Rc;

use rusqlite::limits::Limit;
use rusqlite::types::Value as Owned;
use rusqlite::{Connection, ffi, params_from_iter};

use super::functions::{Argument, text};
use super::{Db, Outcome};
use crate::format::Value;

/// Significant digits of a real as text: in the bundled SQLite, and up to 3.51.
const DIGITS: c_int = 17;
const OLD_DIGITS: c_int = 15;
const FIRST_WITH_NEW_DIGITS: u32 = 3_052_000;
/// From here on, the header's number is not that of an SQLite 3.
const NO_VERSION: u32 = 4_000_000;
/// Old versions add this share of a number before they round it, so that 2.675 gives 2.68 although it is stored as
/// 2.67499….
const ROUNDING_ALLOWANCE: f64 = 3e-16;
/// The longest text that the old `printf` makes here. Its widths would let a short call fill memory.
const MOST_RESULT_BYTES: i32 = 1 << 20;
const TIME_FUNCTIONS: [&CStr; 6] = [c"date", c"time", c"datetime", c"julianday", c"unixepoch", c"strftime"];
const DAY_LEN: usize = "2000-01-01".len();

/// The default is the bundled SQLite as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    /// Reals have 15 digits as text; `round`, `printf`, the logarithms and the date and time functions give what they
    /// did in SQLite 3.40.
    pub old_numbers: bool,
    /// `lower` and `upper` know Unicode.
    pub unicode_case: bool,
    pub case_sensitive_like: bool,
    /// `log` has the base e, as in the math extension that came before SQLite's own functions.
    pub natural_log: bool,
}

impl Dialect {
    pub const OLD_NUMBERS: Self =
        Self { old_numbers: true, unicode_case: false, case_sensitive_like: false, natural_log: false };

    /// That of an application without overrides, going by the version that last wrote its file.
    pub fn of_version(version: u32) -> Self {
        if (FIRST_WITH_NEW_DIGITS..NO_VERSION).contains(&version) { Self::default() } else { Self::OLD_NUMBERS }
    }

    /// With the differences of both.
    pub fn union(self, other: Self) -> Self {
        Self {
            old_numbers: self.old_numbers || other.old_numbers,
            unicode_case: self.unicode_case || other.unicode_case,
            case_sensitive_like: self.case_sensitive_like || other.case_sensitive_like,
            natural_log: self.natural_log || other.natural_log,
        }
    }

    /// What the application itself has changed, as against what comes with its version of SQLite.
    pub fn overrides(self) -> Self {
        Self { old_numbers: false, ..self }
    }

    /// Sets what needs no function of ours.
    pub(super) fn configure(self, connection: &Connection) -> rusqlite::Result<()> {
        set_digits(connection, self.old_numbers);
        if self.case_sensitive_like { connection.execute_batch("PRAGMA case_sensitive_like = ON") } else { Ok(()) }
    }
}

impl Db {
    pub(super) fn apply_dialect(&self) -> Outcome<()> {
        self.dialect.configure(&self.connection).map_err(|error| self.failure(error))?;
        self.define_math(self.dialect)?;
        if self.dialect.case_sensitive_like {
            // The pragma leaves a `like` that no index may use, and its guard is one that they may.
            self.guard_quadratic_functions()?;
        }
        if self.dialect.unicode_case {
            self.define_unicode_case(c"lower", c"upper")?;
        }
        if self.dialect.old_numbers {
            self.define(c"round", 2, |arguments| match arguments.iter().any(|it| it.value().is_null()) {
                true => Value::Null,
                false => Value::Real(old_round(arguments[0].real(), arguments[1].real() as i32)),
            })?;
            let real = Rc::new(RealFunctions::default());
            for name in [c"printf", c"format"] {
                let real = real.clone();
                self.define(name, -1, move |arguments| real.call("printf", arguments.iter().map(with_allowance)))?;
            }
            for name in TIME_FUNCTIONS {
                let real = real.clone();
                self.define(name, -1, move |arguments| old_time(&real, &name.to_string_lossy(), arguments))?;
            }
        }
        Ok(())
    }

    /// Defines, under these names, a `lower` and an `upper` that know Unicode.
    pub fn define_unicode_case(&self, lower: &CStr, upper: &CStr) -> Outcome<()> {
        self.define(lower, 1, |it| it[0].text().map_or(Value::Null, |it| text(it.to_lowercase())))?;
        self.define(upper, 1, |it| it[0].text().map_or(Value::Null, |it| text(it.to_uppercase())))
    }

    /// Switches how reals are spelled, and nothing else of the dialect.
    pub fn use_old_digits(&self, is_old: bool) {
        set_digits(&self.connection, is_old);
    }
}

fn set_digits(connection: &Connection, is_old: bool) {
    /// The bindings of older SQLite versions lack this name.
    const FP_DIGITS: c_int = 36;
    let digits = if is_old { OLD_DIGITS } else { DIGITS };
    // SAFETY: these are the arguments of this operation: an open connection, the digits, and no place for an answer.
    unsafe { ffi::sqlite3_test_control(FP_DIGITS, connection.handle(), digits, ptr::null_mut::<c_int>()) };
}

fn old_round(number: f64, places: i32) -> f64 {
    /// The highest power of ten that a real holds exactly, and the size from which it holds no fraction.
    const MOST_PLACES: i32 = 22;
    const WHOLE_FROM: f64 = (1_u64 << 52) as f64;
    let (size, scale) = (number.abs(), 10_f64.powi(places.clamp(0, MOST_PLACES)));
    let scaled = size * scale;
    if scaled >= WHOLE_FROM || places > MOST_PLACES {
        return number;
    } else if places <= 0 {
        return (size + 0.5).floor().copysign(number) + 0.0;
    }
    // SQLite worked in extended precision, so what the product loses must be added back.
    let past_half = (scaled - scaled.floor() - 0.5) + size.mul_add(scale, -scaled);
    let exponent = (size.to_bits() >> 52) as i32 - 1023;
    let allowance = if places + exponent / 3 < OLD_DIGITS { scaled * ROUNDING_ALLOWANCE } else { 0.0 };
    ((scaled.floor() + f64::from(past_half + allowance >= 0.0)) / scale).copysign(number)
}

fn with_allowance(argument: &Argument) -> Owned {
    match owned(argument) {
        Owned::Real(number) => Owned::Real(number.mul_add(ROUNDING_ALLOWANCE, number)),
        other => other,
    }
}

/// Old versions round a time up into the next second, where new ones stop at its last millisecond, and give a day such
/// as the 31st of February back as it is.
fn old_time(real: &RealFunctions, name: &str, arguments: &[Argument]) -> Value<'static> {
    let (mut values, at) = (arguments.iter().map(owned).collect::<Vec<_>>(), usize::from(name == "strftime"));
    // Without a modifier, the fields of a time are printed as they were read, and only a count is rounded.
    let is_rounded = match (name, values.first()) {
        ("julianday" | "unixepoch", _) => true,
        ("strftime", Some(Owned::Text(format))) if format.contains("%s") || format.contains("%J") => true,
        _ => values.len() > at + 1,
    };
    if is_rounded && matches!(values.get(at), Some(Owned::Text(time)) if rounds_to_next_second(time)) {
        values.insert(at + 1, Owned::Text("+0.001 seconds".to_owned()));
    }
    let day = match values.as_slice() {
        [Owned::Text(time)] if name.starts_with("date") => time
            .split_at_checked(DAY_LEN)
            .filter(|(day, rest)| day.split('-').map(str::len).eq([4, 2, 2]) && !rest.contains(['+', '-'])),
        _ => None,
    };
    match (real.call(name, values.iter().cloned()), day) {
        (Value::Text(result), Some((day, _))) if result.len() >= DAY_LEN => {
            Value::Text([day.as_bytes(), &result[DAY_LEN..]].concat().into())
        }
        (result, _) => result,
    }
}

fn rounds_to_next_second(time: &str) -> bool {
    let fraction = time.split_once('.').filter(|(before, _)| before.contains(':')).map(|(_, after)| after.as_bytes());
    matches!(fraction, Some([b'9', b'9', b'9', b'5'..=b'9', ..]))
}

fn owned(argument: &Argument) -> Owned {
    match argument.value() {
        Value::Integer(number) => Owned::Integer(number),
        Value::Real(number) => Owned::Real(number),
        _ => argument.text().map_or(Owned::Null, Owned::Text),
    }
}

/// SQLite's own functions, on a connection of their own, for those that stand in for them to call.
#[derive(Default)]
struct RealFunctions(OnceCell<Option<Connection>>);

impl RealFunctions {
    /// NULL if the call fails.
    fn call(&self, name: &str, arguments: impl ExactSizeIterator<Item = Owned>) -> Value<'static> {
        let open = || {
            let connection = Connection::open_in_memory().ok()?;
            set_digits(&connection, true);
            connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MOST_RESULT_BYTES).ok().map(|_| connection)
        };
        let sql = format!("SELECT {name}({})", vec!["?"; arguments.len()].join(", "));
        let connection = self.0.get_or_init(open).as_ref();
        match connection.and_then(|it| it.query_row(&sql, params_from_iter(arguments), |row| row.get(0)).ok()) {
            Some(Owned::Integer(number)) => Value::Integer(number),
            Some(Owned::Real(number)) => Value::Real(number),
            Some(Owned::Text(result)) => text(result),
            _ => Value::Null,
        }
    }
}

//! SQLite's math functions. Its own builds have them, but the bundled one does not, and a compiler flag would not
//! reach those who use this crate as a library.

use std::f64::consts::{LN_2, LN_10, PI};
use std::ffi::CStr;

use super::functions::Argument;
use super::{Db, Dialect, Outcome};
use crate::format::Value;

// Rust computes these by formulas of its own, and an index needs the very bits that the C library gives.
// SAFETY: every C library has them, and they take any number.
unsafe extern "C" {
    safe fn acosh(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
}

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

/// These leave an integer as it is.
const ROUNDING: [(&CStr, Unary); 4] =
    [(c"ceil", f64::ceil), (c"ceiling", f64::ceil), (c"floor", f64::floor), (c"trunc", f64::trunc)];
const UNARY: [(&CStr, Unary); 16] = [
    (c"acos", f64::acos),
    (c"acosh", |x| acosh(x)),
    (c"asin", f64::asin),
    (c"asinh", |x| asinh(x)),
    (c"atan", f64::atan),
    (c"atanh", |x| atanh(x)),
    (c"cos", f64::cos),
    (c"cosh", f64::cosh),
    (c"degrees", |x| x * (180.0 / PI)),
    (c"exp", f64::exp),
    (c"radians", |x| x * (PI / 180.0)),
    (c"sin", f64::sin),
    (c"sinh", f64::sinh),
    (c"sqrt", f64::sqrt),
    (c"tan", f64::tan),
    (c"tanh", f64::tanh),
];
const BINARY: [(&CStr, Binary); 4] =
    [(c"atan2", f64::atan2), (c"mod", |x, y| x % y), (c"pow", f64::powf), (c"power", f64::powf)];

impl Db {
    /// SQLite turns a result that is not a number into NULL.
    pub(super) fn define_math(&self, dialect: Dialect) -> Outcome<()> {
        let real = |argument: &Argument| argument.number().map(|_| argument.real());
        let result = |number: Option<f64>| number.map_or(Value::Null, Value::Real);
        for (name, function) in ROUNDING {
            self.define(name, 1, move |arguments| match arguments[0].number() {
                Some(Value::Real(number)) => Value::Real(function(number)),
                other => other.unwrap_or_default(),
            })?;
        }
        for (name, function) in UNARY {
            self.define(name, 1, move |arguments| result(real(&arguments[0]).map(function)))?;
        }
        for (name, function) in BINARY {
            self.define(name, 2, move |it| result(real(&it[0]).zip(real(&it[1])).map(|(x, y)| function(x, y))))?;
        }
        let (log10, log2): (Unary, Unary) = match dialect.old_numbers {
            true => (|x| x.ln() / LN_10, |x| x.ln() / LN_2),
            false => (f64::log10, f64::log2),
        };
        let log = if dialect.natural_log { f64::ln } else { log10 };
        for (name, function) in [(c"ln", f64::ln as Unary), (c"log", log), (c"log10", log10), (c"log2", log2)] {
            self.define(name, 1, move |arguments| result(real(&arguments[0]).filter(|&x| x > 0.0).map(function)))?;
        }
        self.define(c"log", 2, move |arguments| {
            let (base, x) = (real(&arguments[0]).filter(|&base| base > 1.0), arguments[1].real());
            result(base.filter(|_| x > 0.0).map(|base| x.ln() / base.ln()))
        })?;
        self.define(c"pi", 0, |_| Value::Real(PI))
    }
}

//! Sprig's functions on numbers.

use super::arguments::{
    Arguments, Result, Table, as_float, as_integer, exactly, failed, first_and_rest, integer, ok, texts,
};
use super::decimal::Decimal;
use super::value::Value;

/// A float is written and read again on its way to a decimal, and on the way back.
const STEPS_FOR_A_DECIMAL: usize = 16;

pub const FUNCTIONS: Table = &[
    ("atoi", |all| texts(all).and_then(|[text]| ok(text.parse::<i64>().unwrap_or(0)))),
    ("int int64", |all| exactly(all).and_then(|[value]| ok(as_integer(value)))),
    ("float64", |all| exactly(all).and_then(|[value]| ok(as_float(value)))),
    ("toDecimal", |all| exactly(all).and_then(|[value]| ok(i64::from_str_radix(&all.as_text(value)?, 8).unwrap_or(0)))),
    ("add", |all| ok(all.iter().map(as_integer).fold(0, i64::wrapping_add))),
    ("add1", |all| exactly(all).and_then(|[value]| ok(as_integer(value).wrapping_add(1)))),
    ("sub", |all| exactly(all).and_then(|[a, b]| ok(as_integer(a).wrapping_sub(as_integer(b))))),
    ("mul", |all| reduce(all, as_integer, i64::wrapping_mul)),
    ("div", |all| divide(all, i64::wrapping_div)),
    ("mod", |all| divide(all, i64::wrapping_rem)),
    ("max biggest", |all| reduce(all, as_integer, i64::max)),
    ("min", |all| reduce(all, as_integer, i64::min)),
    ("addf", |all| if all.is_empty() { ok(0.0) } else { calculate(all, all, Decimal::add, |a, b| a + b) }),
    ("add1f", |all| {
        exactly(all).and_then(|[value]| calculate(all, &[value.clone(), 1.0.into()], Decimal::add, |a, b| a + b))
    }),
    ("subf", |all| calculate(all, all, Decimal::subtract, |a, b| a - b)),
    ("mulf", |all| calculate(all, all, Decimal::multiply, |a, b| a * b)),
    ("divf", |all| {
        if all.iter().skip(1).any(|divisor| as_float(divisor) == 0.0) {
            return Err(failed("it divides by zero"));
        }
        calculate(all, all, Decimal::divide, |a, b| a / b)
    }),
    ("maxf", |all| reduce(all, as_float, f64::max)),
    ("minf", |all| reduce(all, as_float, f64::min)),
    ("floor", |all| exactly(all).and_then(|[value]| ok(as_float(value).floor()))),
    ("ceil", |all| exactly(all).and_then(|[value]| ok(as_float(value).ceil()))),
    ("round", |all| round(all)),
    ("until", |all| exactly(all).and_then(|[end]| list_from(all, 0, integer(end)?, integer(end)?.signum()))),
    ("untilStep", |all| exactly(all).and_then(|[a, b, step]| list_from(all, integer(a)?, integer(b)?, integer(step)?))),
    ("seq", sequence),
];

fn reduce<T: Into<Value>>(all: &[Value], read: fn(&Value) -> T, combine: fn(T, T) -> T) -> Result {
    ok(all.iter().map(read).reduce(combine).ok_or_else(|| failed("it takes an argument"))?)
}

/// `roughly` is for numbers that are too long for `exact`.
fn calculate(
    all: &Arguments<'_>,
    values: &[Value],
    exact: fn(Decimal, Decimal) -> Option<Decimal>,
    roughly: fn(f64, f64) -> f64,
) -> Result {
    all.budget.spend(STEPS_FOR_A_DECIMAL * (1 + values.len()))?;
    if values.iter().any(|value| !as_float(value).is_finite()) {
        return Err(failed("it takes finite numbers"));
    }
    let (first, rest) = first_and_rest(values)?;
    let decimal = |value| Decimal::new(as_float(value));
    let result = decimal(first).and_then(|first| rest.iter().try_fold(first, |a, b| exact(a, decimal(b)?)));
    result.and_then(Decimal::to_float).map_or_else(|| reduce(values, as_float, roughly), ok)
}

fn divide(all: &[Value], operation: fn(i64, i64) -> i64) -> Result {
    match exactly(all)?.each_ref().map(as_integer) {
        [_, 0] => Err(failed("it divides by zero")),
        [a, b] => ok(operation(a, b)),
    }
}

fn round(all: &[Value]) -> Result {
    let [value, places, rest @ ..] = all else { return Err(failed("it takes a number and its places")) };
    let factor = 10_f64.powf(integer(places)? as f64);
    let scaled = as_float(value) * factor;
    ok(if scaled.fract() >= rest.first().map_or(0.5, as_float) { scaled.ceil() } else { scaled.floor() } / factor)
}

/// From `start`, and short of `end`.
fn steps(start: i64, end: i64, step: i64) -> impl ExactSizeIterator<Item = i64> {
    let is_towards_end = (step > 0 && start < end) || (step < 0 && start > end);
    let count = if is_towards_end { start.abs_diff(end).div_ceil(step.unsigned_abs()) } else { 0 };
    (0..usize::try_from(count).unwrap_or(usize::MAX))
        .map(move |index| start.wrapping_add(step.wrapping_mul(index as i64)))
}

fn list_from(all: &Arguments<'_>, start: i64, end: i64, step: i64) -> Result {
    let numbers = steps(start, end, step);
    all.budget.check_room(numbers.len().saturating_mul(size_of::<Value>()))?;
    Ok(Value::list(numbers))
}

fn sequence(all: &Arguments<'_>) -> Result {
    let (start, step, end) = match all.iter().map(integer).collect::<Result<Vec<_>>>()?[..] {
        [end] => (1, None, end),
        [start, end] => (start, None, end),
        [start, step, end] => (start, Some(step), end),
        _ => return ok(""),
    };
    let (direction, mut writer) = (if end < start { -1 } else { 1 }, all.writer());
    for (index, number) in steps(start, end.saturating_add(direction), step.unwrap_or(direction)).enumerate() {
        writer.repeat(" ", index.min(1))?;
        writer.value(&number.into())?;
    }
    writer.finish()
}

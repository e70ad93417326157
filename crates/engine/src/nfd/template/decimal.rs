//! Sprig calculates with floats in decimal, so that 0.1 and 0.2 give 0.3.

use super::writer::Scientific;

/// Sprig rounds a quotient to this many places.
const PLACES: i64 = 16;

/// `digits` times ten to the power of `exponent`. An operation gives None where it needs more than 38 digits.
#[derive(Clone, Copy)]
pub struct Decimal {
    digits: i128,
    exponent: i64,
}

impl Decimal {
    pub fn new(number: f64) -> Option<Self> {
        let Scientific { digits, exponent } = Scientific::new(number.abs(), None);
        let sign = if number < 0.0 { -1 } else { 1 };
        Some(Self { digits: sign * digits.parse::<i128>().ok()?, exponent: exponent + 1 - digits.len() as i64 })
    }

    pub fn to_float(self) -> Option<f64> {
        format!("{}e{}", self.digits, self.exponent).parse().ok()
    }

    pub fn add(self, other: Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |number: Self| shifted(number.digits, number.exponent - exponent);
        Some(Self { digits: aligned(self)?.checked_add(aligned(other)?)?, exponent })
    }

    pub fn subtract(self, other: Self) -> Option<Self> {
        self.add(Self { digits: -other.digits, ..other })
    }

    pub fn multiply(self, other: Self) -> Option<Self> {
        Some(Self { digits: self.digits.checked_mul(other.digits)?, exponent: self.exponent + other.exponent })
    }

    /// A half is rounded away from zero.
    pub fn divide(self, other: Self) -> Option<Self> {
        let shift = self.exponent - other.exponent + PLACES;
        let (dividend, divisor) = (shifted(self.digits, shift.max(0))?, shifted(other.digits, (-shift).max(0))?);
        let twice = dividend.checked_mul(2)?.checked_div(divisor)?;
        Some(Self { digits: twice / 2 + twice % 2, exponent: -PLACES })
    }
}

fn shifted(digits: i128, places: i64) -> Option<i128> {
    digits.checked_mul(10_i128.checked_pow(u32::try_from(places).ok()?)?)
}

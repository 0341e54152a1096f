//! The exact decimal arithmetic behind `addf` and its kin, where 0.1 + 0.2 is 0.3.

use num_bigint::{BigInt, Sign};

use crate::Error;

/// The decimal places that a quotient keeps.
const QUOTIENT_PLACES: i32 = 16;

/// `digits` × 10^`exponent`
pub(super) struct Decimal {
    digits: BigInt,
    exponent: i32,
}

impl Decimal {
    /// The shortest decimal that reads back as `float`.
    pub fn new(float: f64) -> Result<Self, Error> {
        let read = |text: String| {
            let (mantissa, exponent) = text.split_once('e')?;
            let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
            Some(Self {
                digits: mantissa.replace('.', "").parse().ok()?,
                exponent: exponent.parse::<i32>().ok()? - places,
            })
        };
        read(format!("{float:e}")).ok_or_else(|| Error::new("cannot calculate with NaN or infinity"))
    }

    pub fn to_float(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or_default()
    }

    /// The digits for an `exponent` no larger than this number's own.
    fn scaled(&self, exponent: i32) -> BigInt {
        &self.digits * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    pub fn add(self, other: Self) -> Result<Self, Error> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { digits: self.scaled(exponent) + other.scaled(exponent), exponent })
    }

    pub fn subtract(self, other: Self) -> Result<Self, Error> {
        self.add(Self { digits: -other.digits, ..other })
    }

    pub fn multiply(self, other: Self) -> Result<Self, Error> {
        let exponent =
            self.exponent.checked_add(other.exponent).ok_or_else(|| Error::new("the product is out of range"))?;
        Ok(Self { digits: self.digits * other.digits, exponent })
    }

    /// Rounds halves away from zero.
    pub fn divide(mut self, other: Self) -> Result<Self, Error> {
        if other.digits.sign() == Sign::NoSign {
            return Err(Error::new("decimal division by 0"));
        }
        self.exponent += QUOTIENT_PLACES;
        let exponent = self.exponent.min(other.exponent);
        let (dividend, divisor) = (self.scaled(exponent), other.scaled(exponent));
        let size = (dividend.magnitude() * 2u8 + divisor.magnitude()) / (divisor.magnitude() * 2u8);
        Ok(Self { digits: BigInt::from_biguint(dividend.sign() * divisor.sign(), size), exponent: -QUOTIENT_PLACES })
    }
}

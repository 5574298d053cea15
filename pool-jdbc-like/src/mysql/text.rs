//! The text that is prepared, where the borrower's own would be misread.

use std::fmt::Write;
use std::sync::Arc;

use crate::Value;
use crate::datasource::Sets;
use crate::server::{Dialect, Token, tokens};

const MAX_DIGITS: usize = 65;
const MAX_SCALE: usize = 38;

/// For each parameter that is to be cast to a decimal, its scale. Empty if there is none.
pub type Scales = Vec<Option<usize>>;

/// What a session contributes to the meaning of a statement.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Reading {
    /// How often it has changed its current database.
    pub moves: u32,
    pub no_backslash_escapes: bool,
}

impl Reading {
    pub fn text(self, sql: &Arc<str>, scales: &[Option<usize>]) -> Arc<str> {
        let (mut text, mut copied, mut scales) = (String::new(), 0, scales.iter());
        // A prepared statement stays in its database, and the driver finds it again by its text.
        if self.moves > 0 {
            write!(text, "/* {} */ ", self.moves).ok();
        }
        for (token, end) in tokens(sql.as_bytes(), Dialect::Mysql, !self.no_backslash_escapes) {
            match token {
                Token::Symbol(b'?') if let Some(Some(scale)) = scales.next() => {
                    let before = &sql[copied..end - 1];
                    write!(text, "{before} CAST(? AS DECIMAL({MAX_DIGITS}, {scale}))").ok();
                }
                // The driver would miss the quote, and look for `:name` inside the next string.
                Token::Symbol(b'-' | b'/') if sql[end..].starts_with(['\'', '"', '`']) => {
                    write!(text, "{}+", &sql[copied..end]).ok();
                }
                _ => continue,
            }
            copied = end;
        }
        match text.is_empty() {
            true => Arc::clone(sql),
            false => (text + &sql[copied..]).into(),
        }
    }
}

/// The driver sends a decimal as a string, and MariaDB computes with strings as floats.
pub fn scales(sets: Sets<'_>) -> Scales {
    let width = sets.values.len() / sets.count;
    (0..width)
        .map(|at| scale(sets.values[at..].iter().step_by(width)))
        .collect()
}

/// The scale that holds all of these values, if they need a decimal and fit one.
fn scale<'a>(values: impl Iterator<Item = &'a Value<'a>>) -> Option<usize> {
    let (mut widest, mut scale) = (0, None);
    for value in values {
        match value {
            Value::Null | Value::Int(_) => {}
            Value::Decimal(digits) | Value::BigInt(digits) => {
                let digits = digits.strip_prefix('-').unwrap_or(digits);
                let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
                let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
                (is_digits(whole) && is_digits(fraction)).then_some(())?;
                (widest, scale) = (widest.max(whole.len()), scale.max(Some(fraction.len())));
            }
            _ => return None,
        }
    }
    scale.filter(|scale| *scale <= MAX_SCALE && widest + scale <= MAX_DIGITS)
}

//! Binds values, and rewrites the SQL where a bound value would not act as its literal does.

use std::fmt::Write;
use std::sync::Arc;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Statement};

use super::error::translate;
use super::schema::{named_columns, schema_version, stored_without_affinity};
use crate::backend::refusals::check_parameters;
use crate::backend::uuids::{NamedColumn, check_uuids, compared_uuids};
use crate::backend::{Error, Result, Value};
use crate::sql::{Database, Lexemes, Placeholder, Placeholders, Role, Syntax};

pub const SYNTAX: Syntax = Syntax::default_for(Database::Sqlite);

/// What is known about one statement's parameters.
#[derive(Clone, Default)]
pub struct Parameters {
    layout: Option<Arc<Layout>>,
    /// The rewritten SQL for the latest values, if they need any.
    text: Option<Arc<str>>,
    /// The columns that UUIDs are checked against. They are read again after a refusal.
    columns_for_uuids: Option<Arc<[NamedColumn]>>,
    /// The result of [`stored_without_affinity`], and the schema version that it was read at.
    without_affinity: Option<(Arc<[usize]>, i64)>,
    /// The schema version has been read in this call, so its further parameter sets skip that.
    pub is_schema_checked: bool,
}

struct Layout {
    placeholders: Placeholders,
    /// The placeholders first appear in the order of their numbers. Others need a rewrite, because
    /// SQLite takes `$2` for a name and numbers names as they appear.
    is_in_order: bool,
    has_sort_key: bool,
}

impl Parameters {
    #[inline]
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// Checks the values and chooses the SQL text for them. Returns whether the text has changed.
    #[inline]
    pub fn choose(&mut self, native: &Connection, sql: &str, params: &[Value<'_>]) -> Result<bool> {
        let is_simple = |layout: &Layout| layout.is_in_order && !layout.has_sort_key;
        let needs_check = |value: &Value<'_>| matches!(value, Value::Decimal(_) | Value::Uuid(_));
        if params.is_empty()
            || self.layout.as_deref().is_some_and(is_simple) && !params.iter().any(needs_check)
        {
            return Ok(self.text.take().is_some());
        }
        self.analyse(native, sql, params)
    }

    fn analyse(&mut self, native: &Connection, sql: &str, params: &[Value<'_>]) -> Result<bool> {
        let layout = self.layout.get_or_insert_with(|| Arc::new(Layout::of(sql)));
        let placeholders = &layout.placeholders;
        check_parameters(placeholders, params)?;
        if compared_uuids(placeholders, params).next().is_some() {
            let (columns, is_conclusive) = match self.columns_for_uuids.take() {
                Some(columns) => (columns, true),
                None => named_columns(native, sql).map_err(translate)?,
            };
            check_uuids(sql, placeholders, params, &columns)?;
            self.columns_for_uuids = is_conclusive.then_some(columns);
        }
        let is_decimal = |it: &&Placeholder| matches!(params[it.index], Value::Decimal(_));
        let decimals = || placeholders.list.iter().filter(is_decimal);
        if !self.is_schema_checked && decimals().any(|it| it.role == Role::Stored) {
            let version = schema_version(native).map_err(translate)?;
            if !matches!(self.without_affinity, Some((_, known)) if known == version) {
                let starts = stored_without_affinity(native, sql, placeholders);
                self.without_affinity = Some((starts.map_err(translate)?.into(), version));
            }
            self.is_schema_checked = true;
        }
        let starts = self.without_affinity.as_ref().map_or(&[][..], |it| &it.0);
        let is_number = |it: &Placeholder| {
            it.role != Role::Stored || starts.binary_search(&it.span.start).is_ok()
        };
        let text = match layout.is_in_order && !decimals().any(is_number) {
            true => None,
            false => Some(rewrite(sql, placeholders, params, is_number)?),
        };
        let is_other = text.as_deref() != self.text();
        if is_other {
            self.text = text.map(Arc::from);
        }
        Ok(is_other)
    }
}

impl Layout {
    fn of(sql: &str) -> Self {
        let placeholders = Placeholders::find(sql, &Lexemes::new(sql, SYNTAX), Database::Sqlite);
        let mut seen = 0;
        Self {
            is_in_order: placeholders.list.iter().all(|it| {
                seen += usize::from(it.index == seen);
                it.index < seen
            }),
            has_sort_key: placeholders.list.iter().any(|it| it.role == Role::SortKey),
            placeholders,
        }
    }
}

/// Numbers the placeholders, and casts decimals where needed. A decimal is bound as text, which a
/// `TEXT` column keeps whole and a numeric one converts. Elsewhere text compares greater than any
/// number, so it is cast. The cast also makes SQLite compare a text column as a number.
fn rewrite(
    sql: &str,
    placeholders: &Placeholders,
    params: &[Value<'_>],
    is_number: impl Fn(&Placeholder) -> bool,
) -> Result<String> {
    let mut rounded = None;
    let text = placeholders.rewrite(sql, |text, it| {
        let number = it.index + 1;
        let (ty, is_exact) = match &params[it.index] {
            Value::Decimal(digits) if is_number(it) => numeric_type(digits),
            _ => return *text += &format!("?{number}"),
        };
        _ = match it.role {
            // As a float it would also equal nearby decimals, so it stays text.
            Role::Equated | Role::Listed if !is_exact => write!(text, "?{number}"),
            // In an `IN` list a cast does not convert the column, so both forms are listed.
            Role::Listed => write!(text, "?{number}, CAST(?{number} AS {ty})"),
            role => {
                if !is_exact && !matches!(role, Role::Compared | Role::Operand | Role::NullTest) {
                    rounded = Some(it.index);
                }
                write!(text, "CAST(?{number} AS {ty})")
            }
        };
    });
    let reason = "SQLite computes with floats, which would round this decimal: round it first, or \
                  bind its text";
    rounded.map_or(Ok(text), |index| Err(Error::parameter(index, reason)))
}

/// The type that SQLite gives this literal, and whether that holds all of its digits.
fn numeric_type(digits: &str) -> (&'static str, bool) {
    if digits.parse::<i64>().is_ok() {
        return ("INTEGER", true);
    }
    let significant = digits.trim_matches(['-', '0', '.']).bytes();
    let count = significant.filter(u8::is_ascii_digit).count();
    ("REAL", count <= f64::DIGITS as usize)
}

#[inline]
pub fn bind(statement: &mut Statement<'_>, params: &[Value<'_>]) -> Result<()> {
    Error::check_parameter_count(statement.parameter_count(), params.len())?;
    for (at, param) in params.iter().enumerate() {
        let refuse = |reason| Err(Error::parameter(at, reason));
        let text;
        let value = match param {
            Value::Null => ValueRef::Null,
            Value::Bool(value) => ValueRef::Integer((*value).into()),
            Value::Int(int) => ValueRef::Integer(*int),
            Value::Float(float) if float.is_nan() => {
                return refuse("SQLite would store NaN as NULL");
            }
            Value::Float(float) => ValueRef::Real(*float),
            Value::Text(text) | Value::Json(text) => ValueRef::Text(text.as_bytes()),
            Value::Bytes(bytes) | Value::Encoded(bytes) => ValueRef::Blob(bytes),
            // As text, a numeric column would round it to a float.
            Value::BigInt(_) => return refuse("SQLite's integers have 64 bits and a sign"),
            other if !other.is_on_the_calendar() => return refuse("there is no such date or time"),
            other => {
                text = other.spelling().to_string();
                ValueRef::Text(text.as_bytes())
            }
        };
        let bound = statement.raw_bind_parameter(at + 1, ToSqlOutput::Borrowed(value));
        bound.map_err(translate)?;
    }
    Ok(())
}

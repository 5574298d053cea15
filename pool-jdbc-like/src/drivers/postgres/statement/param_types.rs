//! Which type each parameter is declared as, so that it acts as a literal of its value would.
//!
//! Text is left to the server, as a quoted literal is. So is a value that goes straight into a
//! column: one statement then serves every value, and one that the column would change is refused.

use std::collections::HashMap;
use std::fmt::Write;
use std::iter::zip;

use postgres_protocol::Oid;
use smallvec::SmallVec;
use tokio_postgres::error::ErrorPosition;
use tokio_postgres::types::Type;

use self::ParamPlace::*;
use super::encode::{Param, encode};
use super::types::{TypeInfo, Types};
use crate::backend::{Error, Result, Value};
use crate::drivers::postgres::error::db_error;
use crate::sql::{Lexemes, Placeholder, Placeholders, Role, Syntax, Token};

/// Leaves a parameter's type to the server.
const INFER: Oid = 0;

/// These functions take any type, so the server can infer none. The list only saves a refusal.
const UNTYPED_FUNCTIONS: &str = "concat concat_ws format num_nulls num_nonnulls json_build_object \
    json_build_array jsonb_build_object jsonb_build_array";

/// Where a parameter stands, as far as its type depends on that.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ParamPlace {
    Stored,
    Compared,
    Operand,
    /// Here and in `Untyped` the server can infer nothing, so a string is declared as `text`.
    NullTest,
    Untyped,
    Other,
}

impl ParamPlace {
    fn of(sql: &str, placeholder: &Placeholder) -> Self {
        let function = Token::Word(sql[placeholder.partner.clone()].as_bytes());
        match placeholder.role {
            Role::Stored => Self::Stored,
            Role::Equated | Role::Compared | Role::Listed => Self::Compared,
            Role::Operand => Self::Operand,
            Role::NullTest => Self::NullTest,
            Role::Argument if function.is(UNTYPED_FUNCTIONS) => Self::Untyped,
            _ => Self::Other,
        }
    }

    /// The type of this value's literal. That of text is `UNKNOWN`, and NULL's is `VOID`.
    #[inline]
    fn literal_type(self, value: &Value<'_>) -> Type {
        match value {
            Value::Null => Type::VOID,
            Value::Text(_) | Value::Encoded(_) => Type::UNKNOWN,
            Value::Bool(_) => Type::BOOL,
            Value::Int(int) if i32::try_from(*int).is_ok() => Type::INT4,
            Value::Int(_) => Type::INT8,
            Value::BigInt(_) | Value::Decimal(_) => Type::NUMERIC,
            Value::Float(_) => Type::FLOAT8,
            Value::Bytes(_) => Type::BYTEA,
            Value::Date(_) => Type::DATE,
            Value::Time(_) => Type::TIME,
            Value::Timestamp(..) | Value::TimestampLocal(..) => Type::TIMESTAMP,
            Value::TimestampUtc(..) => Type::TIMESTAMPTZ,
            Value::Uuid(_) => Type::UUID,
            // Only `jsonb` has most operators, and only `json` keeps a document's text.
            Value::Json(_) if matches!(self, Self::Compared | Self::Operand) => Type::JSONB,
            Value::Json(_) => Type::JSON,
        }
    }
}

/// Whether this column would store one thing for the typed value and another for its text.
#[inline]
fn needs_cast(value: &Value<'_>, column: &Type) -> bool {
    match value {
        Value::Float(_) => is_string(column) || *column == Type::NUMERIC,
        Value::Bool(_)
        | Value::Date(_)
        | Value::Time(_)
        | Value::Timestamp(..)
        | Value::TimestampUtc(..)
        | Value::TimestampLocal(..) => is_string(column),
        _ => false,
    }
}

#[inline]
fn is_string(ty: &Type) -> bool {
    matches!(*ty, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME)
}

/// Whether a value of the type `literal` means the same when it is sent as `ty`.
fn keeps_meaning_as(literal: &Type, ty: &Type) -> bool {
    match *literal {
        _ if literal == ty => true,
        Type::INT4 | Type::INT8 => matches!(*ty, Type::INT2 | Type::INT4 | Type::BOOL),
        Type::FLOAT8 => matches!(*ty, Type::NUMERIC | Type::FLOAT4),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => matches!(*ty, Type::DATE | Type::TIMESTAMP),
        Type::UUID => is_string(ty),
        Type::JSON | Type::JSONB => is_string(ty) || matches!(*ty, Type::JSON | Type::JSONB),
        _ => false,
    }
}

/// What to declare instead of each literal's type.
type Fallback = fn(&Type) -> Option<Oid>;

/// A parameter tries these in turn, for as long as the server refuses its type.
const FALLBACKS: &[Fallback] = &[
    |literal| (*literal == Type::JSON).then(|| Type::JSONB.oid()),
    // An `i64` does not fit a function that takes `smallint`, for example.
    |_| Some(INFER),
    // An array of small integers does not fit a `bigint[]`.
    |literal| (*literal == Type::INT4).then(|| Type::INT8.oid()),
];

/// After this many refusals of single expressions, all parameters fall back together. Each refusal
/// takes time in proportion to the statement.
const MAX_REFUSALS: usize = 16;

/// One parameter of a prepared statement.
struct ParamType {
    /// Which of the borrower's values it takes.
    index: usize,
    place: ParamPlace,
    literal: Type,
    declared: Oid,
    /// The type that the server has described it as.
    oid: Oid,
    ty: Option<TypeInfo>,
    /// How many of the [`FALLBACKS`] it has had.
    fallbacks: usize,
}

impl ParamType {
    #[inline]
    fn fits(&self, value: &Value<'_>) -> bool {
        match (self.place, &self.ty) {
            // A NULL's type changes nothing in these places, so one plan serves with and without
            // it.
            (Stored | Compared | NullTest, _) if *value == Value::Null => true,
            _ if *value == Value::Null && self.is_inferred() && !self.is_typed() => true,
            (Stored, Some(column)) if self.is_inferred() => !needs_cast(value, &column.base),
            _ => self.place.literal_type(value) == self.literal,
        }
    }

    /// Declares the next type that there is to try, and says whether there was one.
    fn fall_back(&mut self) -> bool {
        while let Some(fallback) = FALLBACKS.get(self.fallbacks).filter(|_| self.is_typed()) {
            self.fallbacks += 1;
            if let Some(declared) = fallback(&self.literal).filter(|&it| it != self.declared) {
                self.declared = declared;
                return true;
            }
        }
        false
    }

    fn is_inferred(&self) -> bool {
        self.declared == INFER
    }

    /// Whether the literal `NULL` is written in its place.
    fn is_null(&self) -> bool {
        self.literal == Type::VOID && self.place != Stored
    }

    /// Whether its value has a type of its own, which it may give up if the server refuses that.
    fn is_typed(&self) -> bool {
        self.place != Stored && !matches!(self.literal, Type::VOID | Type::UNKNOWN)
    }
}

/// A statement's parameters, while their types are agreed with the server and afterwards.
#[derive(Default)]
pub struct ParamTypes {
    list: Vec<ParamType>,
    /// How many values the borrower gives.
    count: usize,
    refusals: usize,
}

impl ParamTypes {
    /// Returns the first types to try, and the SQL with PostgreSQL's placeholders.
    ///
    /// A `$1` that stands in several places becomes several parameters, since each literal would
    /// get a type of its own. Places of one kind share one, so that `GROUP BY` finds its expression
    /// again.
    pub fn new(sql: &str, placeholders: &Placeholders, params: &[Value<'_>]) -> (Self, String) {
        let (mut all, mut numbers) = (Self::default(), HashMap::new());
        all.count = params.len();
        let text = placeholders.rewrite(sql, |text, it| {
            let place = ParamPlace::of(sql, it);
            let literal = place.literal_type(&params[it.index]);
            let declared = match (place, &literal) {
                (Stored, _) => INFER,
                (_, &Type::VOID) | (NullTest | Untyped, &Type::UNKNOWN) => Type::TEXT.oid(),
                (_, &Type::UNKNOWN) => INFER,
                _ => literal.oid(),
            };
            let param = ParamType {
                index: it.index,
                place,
                literal,
                declared,
                oid: declared,
                ty: None,
                fallbacks: 0,
            };
            let is_null = param.is_null();
            let partner = sql[it.partner.clone()].to_ascii_lowercase();
            let own_column = (place == Stored).then_some(it.span.start);
            let key = (it.index, place, partner, own_column);
            let number = *numbers.entry(key).or_insert_with(|| {
                all.list.push(param);
                all.list.len()
            });
            match is_null {
                true => text.push_str("(NULL)"),
                false => _ = write!(text, "${number}"),
            }
        });
        (all, text)
    }

    pub fn declared(&self) -> impl Iterator<Item = Oid> {
        self.list.iter().map(|param| param.declared)
    }

    pub fn described(&self) -> impl Iterator<Item = Oid> {
        self.list.iter().map(|param| param.oid)
    }

    /// Whether the server chose any of the types, from the schema as it was then.
    pub fn has_inferred(&self) -> bool {
        self.list.iter().any(ParamType::is_inferred)
    }

    #[inline]
    pub fn fit(&self, params: &[Value<'_>]) -> bool {
        self.count == params.len() && self.list.iter().all(|it| it.fits(&params[it.index]))
    }

    /// Chooses other types after the server has refused these. False means that none are left.
    pub fn adjust(&mut self, error: &Error, text: &str, syntax: Syntax) -> bool {
        match error.sql_state() {
            // The server could not infer a parameter's type.
            Some("42P18" | "42P08") => self.declare_uninferred(error).is_some(),
            // No function, operator or cast takes these types.
            Some("42883" | "42725" | "42804" | "42846") => self.fall_back(error, text, syntax),
            _ => false,
        }
    }

    /// Only the message says which parameter it is. If it names none, the borrower gets the error.
    fn declare_uninferred(&mut self, error: &Error) -> Option<()> {
        let mut words = db_error(error)?.message().split(['$', ' ']);
        let number: usize = words.find_map(|word| word.parse().ok())?;
        let param = self.list.get_mut(number.checked_sub(1)?);
        let param = param.filter(|param| param.is_inferred())?;
        param.declared = match param.literal {
            Type::VOID | Type::UNKNOWN => Type::TEXT.oid(),
            ref literal => literal.oid(),
        };
        Some(())
    }

    /// Moves the parameters of the refused expression on to their next types, if any has one.
    fn fall_back(&mut self, error: &Error, text: &str, syntax: Syntax) -> bool {
        self.refusals += 1;
        let lexemes = Lexemes::new(text, syntax);
        let offset = position(error, text).filter(|_| self.refusals <= MAX_REFUSALS);
        let expression = offset.map_or(0..text.len(), |offset| lexemes.expression_at(offset));
        let mut is_inside = vec![false; self.list.len()];
        for it in Placeholders::find(text, &lexemes, syntax.database).list {
            is_inside[it.index] |= expression.contains(&it.span.start);
        }
        // The expression's operands may come from elsewhere, as from a subquery.
        let has_typed = zip(&self.list, &is_inside).any(|(param, &it)| it && param.is_typed());
        let mut has_changed = false;
        for (param, is_inside) in zip(&mut self.list, is_inside) {
            has_changed |= (is_inside || !has_typed) && param.fall_back();
        }
        has_changed
    }

    /// Takes the types that the server describes. False means that one would change its value, so
    /// the statement has to be prepared again with the types that are now declared.
    pub fn accept(&mut self, described: &[Oid], types: &Types, params: &[Value<'_>]) -> bool {
        let mut will_do = true;
        for (param, &oid) in zip(&mut self.list, described) {
            let ty = types.get(oid);
            let is_wrong = match param.place {
                _ if !param.is_inferred() => false,
                Stored => needs_cast(&params[param.index], &ty.base),
                _ => param.is_typed() && !keeps_meaning_as(&param.literal, &ty.base),
            };
            if is_wrong {
                (param.declared, will_do) = (param.literal.oid(), false);
            }
            (param.oid, param.ty) = (oid, Some(ty));
        }
        will_do
    }

    #[inline]
    pub fn encode<'a>(
        &self,
        params: &'a [Value<'a>],
        is_in_utc: impl Fn() -> bool,
    ) -> Result<SmallVec<[Param<'a>; 8]>> {
        let mut encoded = SmallVec::with_capacity(params.len());
        for param in &self.list {
            let Some(ty) = &param.ty else { continue };
            let value = &params[param.index];
            let Some(wire_value) = encode(value, &ty.base, &is_in_utc) else {
                return Err(conversion_error(param.index, value, ty, is_in_utc()));
            };
            encoded.push(wire_value);
        }
        Ok(encoded)
    }
}

/// The offset in the text at which the server's error points.
fn position(error: &Error, text: &str) -> Option<usize> {
    let &ErrorPosition::Original(position) = db_error(error)?.position()? else {
        return None;
    };
    let (offset, _) = text.char_indices().nth(position.checked_sub(1)? as usize)?;
    Some(offset)
}

#[cold]
fn conversion_error(at: usize, value: &Value<'_>, ty: &TypeInfo, is_in_utc: bool) -> Error {
    let advice = match value {
        Value::TimestampUtc(..) if !is_in_utc => {
            " in a session whose time zone is not UTC: bind a type without a zone"
        }
        _ => "",
    };
    let (noun, name) = (value.noun(), &ty.name);
    let message = format_args!("the value is {noun} that does not fit {name}{advice}");
    Error::parameter(at, message)
}

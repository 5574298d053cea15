//! Which type each parameter is declared as, so that it acts as a literal of its value would.
//!
//! Text is left to the server, as a quoted literal is. So is a value that goes straight into a
//! column: one statement then serves every value, and one that the column would change is refused.

use std::fmt::Write;

use postgres_protocol::Oid;
use smallvec::SmallVec;
use tokio_postgres::types::Type;

use super::types::TypeInfo;
use super::values::{Param, encode};
use crate::sql::{Placeholders, Role};
use crate::{Error, Result, Value};

/// Leaves a parameter's type to the server.
const INFER: Oid = 0;

/// Their arguments have any type, so the server infers none. This only saves it saying so.
const TAKE_ANYTHING: &str = "concat concat_ws format num_nulls num_nonnulls json_build_object \
    json_build_array jsonb_build_object jsonb_build_array";

/// Where a parameter stands, as far as its type depends on that.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Stored,
    Operand,
    /// Text is `text` there.
    Untyped,
    Other,
}

impl Place {
    /// For each parameter.
    pub fn all(sql: &str, placeholders: &Placeholders) -> Vec<Self> {
        let mut places = vec![None; placeholders.count];
        for it in &placeholders.list {
            let function = crate::sql::Token::Word(sql[it.partner.clone()].as_bytes());
            let place = match it.role {
                Role::Stored => Self::Stored,
                Role::Equated | Role::Compared | Role::Listed | Role::Operand => Self::Operand,
                Role::NullTest => Self::Untyped,
                Role::Argument if function.is(TAKE_ANYTHING) => Self::Untyped,
                _ => Self::Other,
            };
            let known = &mut places[it.index];
            *known = Some(if known.is_none() { place } else { Self::Other });
        }
        places
            .into_iter()
            .map(|it| it.unwrap_or(Self::Untyped))
            .collect()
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
            Value::Json(_) if self == Self::Operand => Type::JSONB,
            Value::Json(_) => Type::JSON,
        }
    }
}

/// Whether a column of this type makes something else of the value's literal than of its text.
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

/// Whether a value means the same as this type, where the server refuses its literal's type.
fn may_become(literal: &Type, ty: &Type) -> bool {
    match *literal {
        Type::INT4 | Type::INT8 => matches!(*ty, Type::INT2 | Type::INT4 | Type::BOOL),
        Type::FLOAT8 => matches!(*ty, Type::NUMERIC | Type::FLOAT4),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => matches!(*ty, Type::DATE | Type::TIMESTAMP),
        Type::UUID => is_string(ty),
        Type::JSON | Type::JSONB => is_string(ty) || matches!(*ty, Type::JSON | Type::JSONB),
        _ => false,
    }
}

/// What to declare instead of each literal's type.
type Fallback = fn(&Type) -> Oid;

/// They are tried in turn, while the server refuses the types.
const FALLBACKS: &[Fallback] = &[
    |literal| {
        if *literal == Type::JSON {
            Type::JSONB.oid()
        } else {
            literal.oid()
        }
    },
    // An `i64` is no `smallint`, for one.
    |_| INFER,
    // Nor is an array of small ones a `bigint[]`.
    |literal| {
        if *literal == Type::INT4 {
            Type::INT8.oid()
        } else {
            literal.oid()
        }
    },
];

/// One parameter of a prepared statement.
pub struct Slot {
    place: Place,
    literal: Type,
    declared: Oid,
    /// What the server has made of that.
    pub oid: Oid,
    ty: Option<TypeInfo>,
}

impl Slot {
    #[inline]
    fn fits(&self, value: &Value<'_>) -> bool {
        match (self.place, &self.ty) {
            (Place::Stored, _) if *value == Value::Null => true,
            (Place::Stored, Some(column)) if self.is_inferred() => !needs_cast(value, &column.base),
            _ => self.place.literal_type(value) == self.literal,
        }
    }

    fn is_inferred(&self) -> bool {
        self.declared == INFER
    }

    /// The literal `NULL` is written in its place.
    fn is_null(&self) -> bool {
        self.literal == Type::VOID && self.place != Place::Stored
    }

    /// Whether its value has a type of its own, which it may give up if the server refuses that.
    fn is_typed(&self) -> bool {
        self.place != Place::Stored && !matches!(self.literal, Type::VOID | Type::UNKNOWN)
    }
}

/// A statement's parameters, while their types are agreed with the server and afterwards.
pub struct Slots {
    list: Vec<Slot>,
    fallbacks: std::slice::Iter<'static, Fallback>,
}

impl Slots {
    pub fn new(places: &[Place], params: &[Value<'_>]) -> Self {
        let slot = |(&place, value): (&Place, _)| {
            let literal = place.literal_type(value);
            let declared = match (place, &literal) {
                (Place::Stored, _) => INFER,
                (_, &Type::VOID) | (Place::Untyped, &Type::UNKNOWN) => Type::TEXT.oid(),
                (_, &Type::UNKNOWN) => INFER,
                _ => literal.oid(),
            };
            Slot {
                place,
                literal,
                declared,
                oid: declared,
                ty: None,
            }
        };
        Self {
            list: places.iter().zip(params).map(slot).collect(),
            fallbacks: FALLBACKS.iter(),
        }
    }

    /// The statement in the server's spelling.
    pub fn text(&self, sql: &str, placeholders: &Placeholders) -> String {
        placeholders.rewrite(sql, |text, it| match self.list[it.index].is_null() {
            true => text.push_str("(NULL)"),
            false => _ = write!(text, "${}", it.index + 1),
        })
    }

    pub fn declared(&self) -> impl Iterator<Item = Oid> {
        self.list.iter().map(|slot| slot.declared)
    }

    pub fn described(&self) -> impl Iterator<Item = Oid> {
        self.list.iter().map(|slot| slot.oid)
    }

    /// Whether the server chose any of the types, from the schema as it was then.
    pub fn has_inferred(&self) -> bool {
        self.list.iter().any(Slot::is_inferred)
    }

    #[inline]
    pub fn fit(&self, params: &[Value<'_>]) -> bool {
        self.list.len() == params.len()
            && self
                .list
                .iter()
                .zip(params)
                .all(|(slot, value)| slot.fits(value))
    }

    /// After the server has refused the types. Says whether there are others to try.
    pub fn adjust(&mut self, error: &Error) -> bool {
        match error.sql_state() {
            // It could not infer a type for the parameter that it names.
            Some("42P18" | "42P08") => {
                let message = error.to_string();
                let number = message
                    .split(['$', ' '])
                    .find_map(|word| word.parse::<usize>().ok());
                let slot = number.and_then(|number| self.list.get_mut(number.checked_sub(1)?));
                let Some(slot) = slot.filter(|slot| slot.is_inferred()) else {
                    return false;
                };
                slot.declared = match slot.literal {
                    Type::VOID | Type::UNKNOWN => Type::TEXT.oid(),
                    ref literal => literal.oid(),
                };
                true
            }
            // No function, operator or cast takes them.
            Some("42883" | "42725" | "42804" | "42846") => {
                for fallback in self.fallbacks.by_ref() {
                    let typed = self.list.iter_mut().filter(|slot| slot.is_typed());
                    let is_other = |slot: &mut Slot| {
                        let declared = fallback(&slot.literal);
                        std::mem::replace(&mut slot.declared, declared) != declared
                    };
                    if typed
                        .map(is_other)
                        .fold(false, |any, is_other| any | is_other)
                    {
                        return true;
                    }
                }
                false
            }
            _ => false,
        }
    }

    /// Takes the types that the server describes. Says whether they will do, or else declares others.
    pub fn accept(&mut self, described: Vec<(Oid, TypeInfo)>, params: &[Value<'_>]) -> bool {
        let mut will_do = true;
        for ((slot, (oid, ty)), value) in self.list.iter_mut().zip(described).zip(params) {
            let is_wrong = match slot.place {
                _ if !slot.is_inferred() => false,
                Place::Stored => needs_cast(value, &ty.base),
                _ => {
                    slot.is_typed()
                        && ty.base != slot.literal
                        && !may_become(&slot.literal, &ty.base)
                }
            };
            if is_wrong {
                (slot.declared, will_do) = (slot.literal.oid(), false);
            }
            (slot.oid, slot.ty) = (oid, Some(ty));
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
        let types = self.list.iter().filter_map(|slot| slot.ty.as_ref());
        for (at, (value, ty)) in params.iter().zip(types).enumerate() {
            let Some(param) = encode(value, &ty.base, &is_in_utc) else {
                return Err(misfit(at, value, ty, is_in_utc()));
            };
            encoded.push(param);
        }
        Ok(encoded)
    }
}

#[cold]
fn misfit(at: usize, value: &Value<'_>, ty: &TypeInfo, is_in_utc: bool) -> Error {
    let advice = match value {
        Value::TimestampUtc(..) if !is_in_utc => {
            " in a session whose time zone is not UTC: bind a type without a zone"
        }
        _ => "",
    };
    let (noun, name) = (value.noun(), &ty.name);
    Error::parameter(
        at,
        format_args!("the value is {noun} that does not fit {name}{advice}"),
    )
}

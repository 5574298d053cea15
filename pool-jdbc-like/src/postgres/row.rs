//! A result's rows, as the server sent them.

use std::sync::Arc;

use bytes::Bytes;
use pool_core::BoxError;
use postgres_protocol::Oid;
use postgres_protocol::message::backend::Message;
use smallvec::SmallVec;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::Type;

use super::error::malformed;
use super::framing::HEADER;
use super::request::BINARY;
use super::types::Types;
use super::values::decode;
use crate::row::{Cells, Columns};
use crate::{Column, Result, Row, Value};

/// The name and the type of each column of a result.
#[derive(Default, PartialEq)]
pub struct Fields(pub Vec<(String, Oid)>);

impl Fields {
    /// From a RowDescription, or from NoData.
    pub fn read(message: &[u8]) -> Result<Self> {
        let Ok(Some(Message::RowDescription(body))) = Message::parse(&mut message.into()) else {
            return Ok(Self::default());
        };
        let fields = body
            .fields()
            .map(|it| Ok((it.name().into(), it.type_oid())));
        fields.collect().map(Self).map_err(|_| malformed())
    }

    pub fn types(&self) -> impl Iterator<Item = Oid> {
        self.0.iter().map(|&(_, oid)| oid)
    }
}

/// How to ask for a result's columns, and how to read them.
pub struct Layout {
    pub fields: Fields,
    pub columns: Arc<Columns>,
    pub formats: Box<[i16]>,
    types: Box<[Type]>,
}

impl Layout {
    pub fn new(fields: Fields, known: &Types) -> Arc<Self> {
        let infos: Vec<_> = fields.types().map(|oid| known.get(oid)).collect();
        let columns = fields
            .0
            .iter()
            .zip(&infos)
            .map(|((name, _), ty)| Column::new(name, &ty.name));
        let read_as = infos.iter().map(|ty| {
            if ty.has_binary {
                ty.base.clone()
            } else {
                Type::TEXT
            }
        });
        Arc::new(Self {
            columns: Arc::new(columns.collect()),
            formats: match infos.iter().all(|ty| ty.has_binary) {
                true => BINARY.into(),
                false => infos.iter().map(|ty| ty.has_binary.into()).collect(),
            },
            types: read_as.collect(),
            fields,
        })
    }
}

#[derive(Clone)]
pub struct PostgresRow {
    layout: Arc<Layout>,
    message: Bytes,
    /// Where each cell starts, with its length.
    cells: SmallVec<[u32; 4]>,
}

impl PostgresRow {
    /// From a DataRow.
    #[inline]
    pub fn read(layout: &Arc<Layout>, message: Bytes) -> Result<Row> {
        let mut cells = SmallVec::with_capacity(layout.types.len());
        let mut at = HEADER + size_of::<i16>();
        for _ in 0..layout.types.len() {
            cells.push(at as u32);
            at = cell(&message, at).ok_or_else(malformed)?.1;
        }
        let layout = Arc::clone(layout);
        Ok(Row(Cells::Postgres(Self {
            layout,
            message,
            cells,
        })))
    }

    #[inline]
    pub fn columns(&self) -> &Columns {
        &self.layout.columns
    }

    #[inline(always)]
    pub fn value(&self, at: usize) -> Result<Value<'_>, BoxError> {
        match cell(&self.message, self.cells[at] as usize) {
            Some((Some(bytes), _)) => decode(&self.layout.types[at], bytes),
            _ => Ok(Value::Null),
        }
    }
}

/// The bytes of the cell that starts here unless it is NULL, and where it ends.
#[inline(always)]
fn cell(message: &[u8], start: usize) -> Option<(Option<&[u8]>, usize)> {
    let (length, rest) = message.get(start..)?.split_first_chunk()?;
    let start = start + length.len();
    match usize::try_from(i32::from_be_bytes(*length)) {
        Ok(length) => Some((Some(rest.get(..length)?), start + length)),
        Err(_) => Some((None, start)),
    }
}

/// The first cells of a DataRow in text format. A NULL is empty.
pub fn texts<const N: usize>(message: &[u8]) -> [&str; N] {
    let mut at = HEADER + size_of::<i16>();
    [(); N].map(|()| {
        let (bytes, end) = cell(message, at).unwrap_or_default();
        at = end;
        str::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    })
}

//! A result's columns, and the format in which to ask for each.

use std::iter::zip;
use std::sync::Arc;

use postgres_protocol::Oid;
use postgres_protocol::message::backend::{Field, Message};
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::Type;

use super::types::Types;
use crate::backend::row::postgres::{RowFormat, malformed};
use crate::backend::{Column, Result};
use crate::drivers::postgres::protocol::request::BINARY;

/// The name and the type of each column of a result.
#[derive(Default, PartialEq)]
pub struct ResultColumns(pub Vec<(String, Oid)>);

impl ResultColumns {
    /// Reads a RowDescription, or NoData.
    pub fn read(message: &[u8]) -> Result<Self> {
        let Ok(Some(Message::RowDescription(body))) = Message::parse(&mut message.into()) else {
            return Ok(Self::default());
        };
        let to_pair = |field: Field<'_>| Ok((field.name().into(), field.type_oid()));
        let fields = body.fields().map(to_pair).collect();
        fields.map(Self).map_err(|_| malformed())
    }

    pub fn types(&self) -> impl Iterator<Item = Oid> {
        self.0.iter().map(|&(_, oid)| oid)
    }
}

/// How to ask for a result's columns, and how to read them.
pub struct ResultLayout {
    pub fields: ResultColumns,
    pub formats: Box<[i16]>,
    pub row: Arc<RowFormat>,
}

impl ResultLayout {
    pub fn new(fields: ResultColumns, known: &Types) -> Arc<Self> {
        let infos: Vec<_> = fields.types().map(|oid| known.get(oid)).collect();
        let columns = zip(&fields.0, &infos).map(|((name, _), ty)| Column::new(name, &ty.name));
        let read_as = infos.iter().map(|ty| match ty.has_binary {
            true => ty.base.clone(),
            false => Type::TEXT,
        });
        Arc::new(Self {
            row: Arc::new(RowFormat {
                columns: Arc::new(columns.collect()),
                types: read_as.collect(),
            }),
            formats: match infos.iter().all(|ty| ty.has_binary) {
                true => BINARY.into(),
                false => infos.iter().map(|ty| ty.has_binary.into()).collect(),
            },
            fields,
        })
    }
}

//! Messages of the extended query protocol, up to one Sync.

use std::io;

use bytes::BytesMut;
use postgres_protocol::message::frontend::{self, BindError};
use postgres_protocol::{IsNull, Oid};

use crate::backend::{Error, ErrorKind, Result};
use crate::drivers::postgres::statement::encode::Param;

/// The statement and the portal that each new one replaces.
const UNNAMED: &str = "";
/// A result's formats: every column as text, or as binary.
pub const TEXT: &[i16] = &[0];
pub const BINARY: &[i16] = &[1];

/// The messages to send. After an error the server skips the rest of them, and rolls back what ran
/// outside a transaction.
pub struct Request(BytesMut);

impl Request {
    pub fn new() -> Self {
        Self(BytesMut::with_capacity(256))
    }

    /// Here and below, a statement without a name is the unnamed one.
    pub fn parse(
        &mut self,
        name: Option<&str>,
        sql: &str,
        types: impl IntoIterator<Item = Oid>,
    ) -> Result<()> {
        frontend::parse(name.unwrap_or(UNNAMED), sql, types, &mut self.0).map_err(unsendable)
    }

    /// The server first checks the statement against the schema.
    pub fn describe_statement(&mut self, name: Option<&str>) -> Result<()> {
        frontend::describe(b'S', name.unwrap_or(UNNAMED), &mut self.0).map_err(unsendable)
    }

    #[inline]
    pub fn bind(
        &mut self,
        name: Option<&str>,
        params: &[Param<'_>],
        results: &[i16],
    ) -> Result<()> {
        let formats = params.iter().map(|param| param.is_binary().into());
        let write = |param: &Param<'_>, out: &mut BytesMut| {
            param.write(out)?;
            Ok(match param {
                Param::Null => IsNull::Yes,
                _ => IsNull::No,
            })
        };
        let (name, results) = (name.unwrap_or(UNNAMED), results.iter().copied());
        match frontend::bind(UNNAMED, name, formats, params, write, results, &mut self.0) {
            Ok(()) => Ok(()),
            Err(BindError::Conversion(reason)) => Err(Error::wrap(ErrorKind::Conversion, reason)),
            Err(BindError::Serialization(reason)) => Err(unsendable(reason)),
        }
    }

    pub fn describe_portal(&mut self) -> Result<()> {
        frontend::describe(b'P', UNNAMED, &mut self.0).map_err(unsendable)
    }

    #[inline]
    pub fn execute(&mut self) -> Result<()> {
        frontend::execute(UNNAMED, 0, &mut self.0).map_err(unsendable)
    }

    /// Adds a whole run of a statement. The server infers its parameters' types and returns text.
    pub fn run(&mut self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.parse(None, sql, [])?;
        self.bind(None, params, TEXT)?;
        self.execute()
    }

    /// Returns the messages without a Sync, so that they can go ahead of another request.
    pub fn into_bytes(self) -> BytesMut {
        self.0
    }

    pub fn finish(mut self) -> BytesMut {
        frontend::sync(&mut self.0);
        self.0
    }
}

#[cold]
fn unsendable(reason: io::Error) -> Error {
    let message = format_args!(
        "PostgreSQL takes no NUL in SQL, and at most 65,535 parameters and 1 GiB: {reason}"
    );
    Error::new(ErrorKind::Misuse, message).caused_by(reason)
}

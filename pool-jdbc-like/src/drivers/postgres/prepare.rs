//! Having the server prepare a statement for some values.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::BytesMut;
use parking_lot::Mutex;
use postgres_protocol::Oid;
use postgres_protocol::message::frontend;

use super::connection::AsyncPostgresConnection;
use super::exchange::{DATA_ROW, NO_DATA, PARAMETER_DESCRIPTION, ROW_DESCRIPTION};
use super::framing::HEADER;
use super::parameters::Slots;
use super::plan::{Plan, Reuse, Shape};
use super::request::{BINARY, Request, UNNAMED};
use super::row::{Fields, Layout};
use super::schema_check::{LOOK_UP, SchemaCheck, Subjects};
use super::types::Types;
use crate::backend::{Error, ErrorKind, Result, TransactionState, Value};
use crate::sql::postgres::scope::Scope;

/// One connection's prepared statements.
#[derive(Default)]
pub struct Preparer {
    pub types: Mutex<Types>,
    /// An attempt in a transaction is under way, or was when its future was dropped.
    pub is_at_savepoint: AtomicBool,
    names: AtomicU64,
    dropped: Arc<Mutex<Vec<Box<str>>>>,
    /// [`LOOK_UP`], with the session's losses when it was prepared.
    look_up: Mutex<Option<(Named, u64)>>,
}

/// The name of a prepared statement, which is closed with the next request after this is dropped.
pub struct Named(Box<str>, Arc<Mutex<Vec<Box<str>>>>);

impl Deref for Named {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        self.1.lock().push(std::mem::take(&mut self.0));
    }
}

impl Preparer {
    /// Puts the Close of each dropped statement first, where no error can skip it.
    #[inline]
    pub fn with_closes(&self, request: BytesMut) -> BytesMut {
        let mut closes = BytesMut::new();
        for name in std::mem::take(&mut *self.dropped.lock()) {
            frontend::close(b'S', &name, &mut closes).ok();
        }
        closes.unsplit(request);
        closes
    }
}

/// What the server has said to one attempt.
#[derive(Default)]
struct Description {
    parameters: Vec<Oid>,
    fields: Option<Fields>,
    check: Option<SchemaCheck>,
}

/// In a transaction, a refusal of the parameters' types must leave room for another attempt.
#[derive(Clone, Copy, PartialEq)]
enum Savepoint {
    Unneeded,
    Make,
    ReturnTo,
}

impl AsyncPostgresConnection {
    /// `None` behind a pooler, where the next transaction may get another session.
    pub(super) fn new_name(&self) -> Option<Named> {
        let Preparer { names, dropped, .. } = &self.preparer;
        let name = || format!("pool_{}", names.fetch_add(1, Relaxed)).into();
        (!self.settings.transaction_pooler).then(|| Named(name(), Arc::clone(dropped)))
    }

    /// If it fails in a transaction, that is left failed, as it would be by the statement itself.
    pub(super) async fn plan(
        &self,
        sql: &str,
        shape: &Shape,
        params: &[Value<'_>],
        is_trusted: bool,
    ) -> Result<Plan> {
        let (scope, state) = {
            let session = &self.shared.pump.traffic().session;
            (session.scope.current(), session.transaction)
        };
        let (mut slots, text) = Slots::new(sql, &shape.placeholders, params);
        let is_checked = matches!(shape.reuse, Reuse::Checked | Reuse::Reparsed);
        let mut subjects = is_checked
            .then(|| Subjects::of(sql, shape.syntax))
            .flatten();
        let mut is_reusable = is_trusted && shape.reuse != Reuse::Never;
        let may_retry = subjects.is_some() || !params.is_empty();
        let first = match may_retry && state == TransactionState::Open {
            true => Savepoint::Make,
            false => Savepoint::Unneeded,
        };
        let (mut savepoint, mut first_error) = (first, None::<Error>);
        loop {
            let name = self.new_name().filter(|_| shape.reuse != Reuse::Reparsed);
            let mut request = Request::new();
            match savepoint {
                Savepoint::Unneeded => {}
                Savepoint::Make => request.run("SAVEPOINT pool_prepare", &[])?,
                Savepoint::ReturnTo => request.run("ROLLBACK TO SAVEPOINT pool_prepare", &[])?,
            }
            let target = name.as_deref().unwrap_or(UNNAMED);
            request.parse(target, &text, slots.declared())?;
            request.describe_statement(target)?;
            let mut look_up = None;
            if let Some(subjects) = &subjects {
                look_up = self.prepare_look_up(&mut request, scope)?;
                let name = look_up.as_deref().unwrap_or(UNNAMED);
                subjects.ask(&mut request, name, slots.has_inferred())?;
            }
            if savepoint != Savepoint::Unneeded {
                request.run("RELEASE SAVEPOINT pool_prepare", &[])?;
            }

            let mut description = Description::default();
            self.preparer
                .is_at_savepoint
                .store(first == Savepoint::Make, Relaxed);
            if let Err(error) = self.read_description(request, &mut description).await {
                let is_refusal = error.kind() == ErrorKind::Database;
                if is_refusal && description.fields.is_some() && subjects.take().is_some() {
                    // This server's catalog cannot be asked, so the plan serves one run.
                    is_reusable = false;
                } else if !slots.adjust(&error, &text, shape.syntax) {
                    self.preparer.is_at_savepoint.store(false, Relaxed);
                    return Err(first_error.filter(|_| is_refusal).unwrap_or(error));
                } else if !matches!(error.sql_state(), Some("42P18" | "42P08")) {
                    first_error.get_or_insert(error);
                }
                if first == Savepoint::Make {
                    savepoint = Savepoint::ReturnTo;
                }
                continue;
            }
            savepoint = first;
            self.preparer.is_at_savepoint.store(false, Relaxed);
            if let Some(name) = look_up {
                *self.preparer.look_up.lock() = Some((name, scope.losses));
            }

            let Description {
                parameters,
                fields,
                check,
            } = description;
            Error::check_parameter_count(parameters.len(), slots.declared().count())?;
            let fields = fields.unwrap_or_default();
            self.look_up_types(fields.types().chain(parameters.clone()).collect())
                .await?;
            let types = self.preparer.types.lock();
            if slots.accept(
                parameters
                    .iter()
                    .map(|&oid| (oid, types.get(oid)))
                    .collect(),
                params,
            ) {
                let layout = Layout::new(fields, &types);
                return Ok(Plan {
                    // A text that is sent again may have other columns than these formats are for.
                    is_reusable: is_reusable && (name.is_some() || *layout.formats == *BINARY),
                    text: if name.is_some() { String::new() } else { text },
                    name,
                    slots,
                    layout,
                    check,
                    scope,
                });
            }
        }
    }

    /// Waits for the server, and undoes a refused attempt that nobody followed up.
    #[inline]
    pub(super) async fn catch_up(&self) -> Result<()> {
        self.quiesce().await?;
        if self.preparer.is_at_savepoint.load(Relaxed) {
            let has_failed =
                self.shared.pump.traffic().session.transaction == TransactionState::Failed;
            let undo = "ROLLBACK TO SAVEPOINT pool_prepare; RELEASE SAVEPOINT pool_prepare";
            if has_failed {
                Box::pin(self.client.batch_execute(undo)).await.ok();
            }
            self.preparer.is_at_savepoint.store(false, Relaxed);
        }
        Ok(())
    }

    /// Takes the prepared [`LOOK_UP`], to be put back once the request has shown that it exists.
    fn prepare_look_up(&self, request: &mut Request, scope: Scope) -> Result<Option<Named>> {
        if let Some((name, losses)) = self.preparer.look_up.lock().take()
            && losses == scope.losses
        {
            return Ok(Some(name));
        }
        let name = self.new_name();
        request.parse(name.as_deref().unwrap_or(UNNAMED), LOOK_UP, [])?;
        Ok(name)
    }

    async fn read_description(
        &self,
        request: Request,
        description: &mut Description,
    ) -> Result<()> {
        let mut reply = self.send(request).await?;
        while let Some(message) = reply.next().await? {
            match message[0] {
                PARAMETER_DESCRIPTION => {
                    let types = message.get(HEADER + size_of::<i16>()..).unwrap_or_default();
                    description.parameters = types
                        .as_chunks()
                        .0
                        .iter()
                        .map(|oid| Oid::from_be_bytes(*oid))
                        .collect();
                }
                ROW_DESCRIPTION | NO_DATA => description.fields = Some(Fields::read(&message)?),
                DATA_ROW => description.check.get_or_insert_default().add(&message),
                _ => {}
            }
        }
        Ok(())
    }
}

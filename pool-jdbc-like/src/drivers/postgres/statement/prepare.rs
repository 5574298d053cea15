//! Having the server prepare a statement for some values.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::BytesMut;
use parking_lot::Mutex;
use postgres_protocol::Oid;
use postgres_protocol::message::{backend::*, frontend};

use super::columns::{ResultColumns, ResultLayout};
use super::param_types::ParamTypes;
use super::plan::{ParsedSql, Plan, Reuse};
use super::schema_check::{LOOK_UP, ReferencedNames, SchemaCheck};
use super::types::Types;
use crate::backend::{Error, ErrorKind, Result, TransactionState, Value};
use crate::drivers::postgres::connection::AsyncPostgresConnection;
use crate::drivers::postgres::protocol::framing::HEADER;
use crate::drivers::postgres::protocol::request::{BINARY, Request};
use crate::sql::postgres::plan_context::PlanContext;

/// One connection's prepared statements.
#[derive(Default)]
pub struct Preparer {
    pub types: Mutex<Types>,
    /// The savepoint around a prepare may still exist, as it does if the future was dropped.
    pub is_at_savepoint: AtomicBool,
    names: AtomicU64,
    dropped: Arc<Mutex<Vec<Box<str>>>>,
    /// The prepared [`LOOK_UP`], and the count of deallocations at which it was prepared.
    look_up: Mutex<Option<(PreparedName, u64)>>,
}

/// The name of a prepared statement, which is closed with the next request after this is dropped.
pub struct PreparedName(Box<str>, Arc<Mutex<Vec<Box<str>>>>);

impl Deref for PreparedName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Drop for PreparedName {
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
    fields: Option<ResultColumns>,
    check: Option<SchemaCheck>,
}

impl AsyncPostgresConnection {
    /// Returns `None` behind a pooler, where the next transaction may get another session.
    pub(crate) fn new_name(&self) -> Option<PreparedName> {
        let Preparer { names, dropped, .. } = &self.preparer;
        let name = || format!("pool_{}", names.fetch_add(1, Relaxed)).into();
        (!self.settings.transaction_pooler).then(|| PreparedName(name(), Arc::clone(dropped)))
    }

    /// Prepares a statement, and tries other parameter types until the server accepts them. If none
    /// will do, an open transaction is left failed, as it would be by the statement itself.
    pub(crate) async fn prepare_plan(
        &self,
        sql: &str,
        parsed: &ParsedSql,
        params: &[Value<'_>],
        is_trusted: bool,
    ) -> Result<Plan> {
        let context = self.io.state().plan_context.current();
        let is_in_transaction = self.io.state().transaction == TransactionState::Open;
        let (mut param_types, text) = ParamTypes::new(sql, &parsed.placeholders, params);
        let mut referenced = match parsed.reuse {
            Reuse::Checked | Reuse::Reparsed => ReferencedNames::of(sql, parsed.syntax),
            Reuse::Always | Reuse::Never => None,
        };
        let mut is_reusable = is_trusted && parsed.reuse != Reuse::Never;
        // A refused attempt fails an open transaction, so another one needs a savepoint.
        let uses_savepoint = is_in_transaction && (referenced.is_some() || !params.is_empty());
        let is_at_savepoint = &self.preparer.is_at_savepoint;
        let (mut was_refused, mut first_error) = (false, None::<Error>);
        loop {
            let name = self.new_name().filter(|_| parsed.reuse != Reuse::Reparsed);
            let mut request = Request::new();
            if uses_savepoint && was_refused {
                request.run("ROLLBACK TO SAVEPOINT pool_prepare", &[])?;
            } else if uses_savepoint {
                request.run("SAVEPOINT pool_prepare", &[])?;
            }
            request.parse(name.as_deref(), &text, param_types.declared())?;
            request.describe_statement(name.as_deref())?;
            let mut look_up = None;
            if let Some(referenced) = &referenced {
                look_up = self.prepare_look_up(&mut request, context)?;
                let has_inferred = param_types.has_inferred();
                referenced.look_up(&mut request, look_up.as_deref(), has_inferred)?;
            }
            if uses_savepoint {
                request.run("RELEASE SAVEPOINT pool_prepare", &[])?;
            }

            let mut described = Description::default();
            is_at_savepoint.store(uses_savepoint, Relaxed);
            let outcome = self.read_description(request, &mut described).await;
            was_refused = outcome.is_err();
            if let Err(error) = outcome {
                let is_refusal = error.kind() == ErrorKind::Database;
                if is_refusal && described.fields.is_some() && referenced.take().is_some() {
                    // This server's catalog cannot be asked, so the plan serves one run.
                    is_reusable = false;
                } else if !param_types.adjust(&error, &text, parsed.syntax) {
                    is_at_savepoint.store(false, Relaxed);
                    return Err(first_error.filter(|_| is_refusal).unwrap_or(error));
                } else if !matches!(error.sql_state(), Some("42P18" | "42P08")) {
                    first_error.get_or_insert(error);
                }
                continue;
            }
            is_at_savepoint.store(false, Relaxed);
            if let Some(name) = look_up {
                *self.preparer.look_up.lock() = Some((name, context.deallocations));
            }

            let (oids, fields) = (described.parameters, described.fields.unwrap_or_default());
            Error::check_parameter_count(oids.len(), param_types.declared().count())?;
            let all_oids = fields.types().chain(oids.iter().copied()).collect();
            self.look_up_types(all_oids).await?;
            let types = self.preparer.types.lock();
            if param_types.accept(&oids, &types, params) {
                let layout = ResultLayout::new(fields, &types);
                return Ok(Plan {
                    // A text that is sent again may have other columns than these formats are for.
                    is_reusable: is_reusable && (name.is_some() || *layout.formats == *BINARY),
                    text: if name.is_some() { String::new() } else { text },
                    name,
                    param_types,
                    layout,
                    check: described.check,
                    context,
                });
            }
        }
    }

    /// Waits for the server, and rolls back a refused prepare whose future was dropped.
    #[inline]
    pub(crate) async fn wait_until_ready(&self) -> Result<()> {
        self.wait_until_idle().await?;
        if self.preparer.is_at_savepoint.load(Relaxed) {
            let undo = "ROLLBACK TO SAVEPOINT pool_prepare; RELEASE SAVEPOINT pool_prepare";
            if self.io.state().transaction == TransactionState::Failed {
                Box::pin(self.client.batch_execute(undo)).await.ok();
            }
            self.preparer.is_at_savepoint.store(false, Relaxed);
        }
        Ok(())
    }

    /// Takes the prepared [`LOOK_UP`], to be put back once the request has shown that it exists.
    fn prepare_look_up(
        &self,
        request: &mut Request,
        context: PlanContext,
    ) -> Result<Option<PreparedName>> {
        if let Some((name, deallocations)) = self.preparer.look_up.lock().take()
            && deallocations == context.deallocations
        {
            return Ok(Some(name));
        }
        let name = self.new_name();
        request.parse(name.as_deref(), LOOK_UP, [])?;
        Ok(name)
    }

    async fn read_description(&self, request: Request, described: &mut Description) -> Result<()> {
        let mut reply = self.send(request).await?;
        while let Some(message) = reply.next().await? {
            match message[0] {
                PARAMETER_DESCRIPTION_TAG => {
                    let types = message.get(HEADER + size_of::<i16>()..).unwrap_or_default();
                    let oids = types.as_chunks().0.iter().copied();
                    described.parameters = oids.map(Oid::from_be_bytes).collect();
                }
                ROW_DESCRIPTION_TAG | NO_DATA_TAG => {
                    described.fields = Some(ResultColumns::read(&message)?)
                }
                DATA_ROW_TAG => described.check.get_or_insert_default().add(&message),
                _ => {}
            }
        }
        Ok(())
    }
}

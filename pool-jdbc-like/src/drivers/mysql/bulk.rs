//! Running one statement for many parameter sets, in few round trips.
//!
//! Sets share a command only where the result is known to be that of running them in turn.

use std::iter::Peekable;

use mysql_async::prelude::Queryable;

use super::connection::AsyncMysqlConnection;
use super::error::translate;
use super::plan::{CachedPlan, Plan};
use crate::backend::{Backend, ParamSets, Result, Value};
use crate::sql::{Insert, Lexeme, Lexemes, Name, Placeholders, Role, Token};

/// This is well under any `max_allowed_packet`. mysql_async would split a longer command, and
/// report only the last part's row count.
const MAX_BYTES: usize = 512 * 1024;
const MAX_PARAMETERS: usize = 65_535;
/// Fewer sets are not worth the queries that inspect their table.
const MIN_SETS: usize = 8;
/// These keywords and functions may precede a bracket, as none can read an earlier set's rows.
const HARMLESS_CALLS: &str = "values value in and or not where now current_timestamp utc_timestamp \
    uuid concat coalesce ifnull if greatest least upper lower";

#[derive(Clone)]
pub enum BatchMethod {
    OneByOne,
    /// MariaDB's command that runs an `UPDATE` or a `DELETE` for each set.
    Repeat,
    /// One `INSERT` of many rows.
    Insert(InsertColumns),
}

/// The parameters for those columns that a multi-row `INSERT` treats differently from a single row.
#[derive(Clone, Default)]
pub struct InsertColumns {
    /// Outside strict mode, the server refuses NULL for these only in a single-row `INSERT`.
    not_null: Vec<usize>,
    /// The auto-increment column's parameter. Mixing given and generated keys would leave gaps.
    key: Option<usize>,
    has_auto_increment: bool,
    /// The statement may skip or merge rows, which would also leave gaps in generated keys.
    needs_given_keys: bool,
}

impl InsertColumns {
    /// Whether this set's key is generated. Sets share a command only if they agree on that, and
    /// `None` means that this one has to run alone.
    fn generates_key(&self, set: &[Value<'_>]) -> Option<bool> {
        let has_key = (self.key).is_some_and(|at| !matches!(set[at], Value::Null | Value::Int(0)));
        let has_null = self.not_null.iter().any(|&at| set[at] == Value::Null);
        (!has_null && (has_key || !self.needs_given_keys))
            .then_some(self.has_auto_increment && !has_key)
    }
}

impl AsyncMysqlConnection {
    pub(super) async fn run_many(
        &mut self,
        cached: &mut CachedPlan,
        sets: ParamSets<'_>,
    ) -> Result<u64> {
        if sets.is_first {
            let sql = cached.sql.clone();
            let plan = self.plan(cached).await?;
            plan.method = match sets.count < MIN_SETS && sets.is_last {
                true => BatchMethod::OneByOne,
                false => self.choose_method(&sql, plan).await?,
            };
        }
        let method = self.plan(cached).await?.method.clone();
        let (mut sets, mut changed) = (sets.iter().peekable(), 0);
        while let Some(first) = sets.next() {
            changed += match method {
                BatchMethod::OneByOne => self.execute(cached, first).await?,
                _ => self.run_group(cached, &method, first, &mut sets).await?,
            };
        }
        Ok(changed)
    }

    /// Runs the first set, and those after it that can go with it.
    async fn run_group<'v>(
        &mut self,
        cached: &mut CachedPlan,
        method: &BatchMethod,
        first: &[Value<'_>],
        rest: &mut Peekable<impl Iterator<Item = &'v [Value<'v>]>>,
    ) -> Result<u64> {
        let sql = cached.sql.clone();
        // A later set may hold a UTC timestamp, so a stale zone has to be read again now.
        self.tracked.is_utc.take_if(|_| self.tracked.is_zone_stale);
        let plan = self.plan_for(cached, first).await?;
        let group_of = |set: &[Value<'_>]| match method {
            BatchMethod::Insert(columns) => columns.generates_key(set),
            _ => Some(false),
        };
        let size = |set: &[Value<'_>]| set.iter().map(Value::size).sum::<usize>();
        let (mut group, mut bytes) = (vec![plan.bind(first, self.is_local())?], size(first));
        let (width, kind) = (group[0].len(), group_of(first));
        while let Some(set) = rest.next_if(|set| {
            bytes += size(set);
            let may_join = width > 0 && bytes <= MAX_BYTES && kind.is_some();
            may_join && plan.fits(&sql, set) && group_of(set) == kind
        }) {
            group.push(plan.bind(set, self.is_local())?);
        }
        self.tracked.note_message(super::size::of_values(&group[0]));
        let (repeated, text) = (plan.classified.repeated(), plan.text(&sql));
        let classified = Some(self.tracked.before_statement(repeated, &mut plan.names));
        // MariaDB's bulk command reserves keys ahead, and loses those that it does not use.
        let repeats_row = !self.login.is_mariadb || kind == Some(true);

        let (mut group, mut changed) = (group.into_iter(), 0);
        while group.len() > 0 {
            // Each row count is another statement to prepare, so only powers of 8 are used.
            let most = (MAX_PARAMETERS / width.max(1)).clamp(1, group.len());
            let count = match repeats_row {
                true => 8_usize.pow(most.ilog(8)),
                false => group.len(),
            };
            let part = group.by_ref().take(count);
            let ran = if count > 1 && repeats_row {
                let text = self
                    .tracked
                    .context
                    .rewrite(&self.repeat_row(&text, count))?;
                let params: Vec<_> = part.flatten().collect();
                self.tracked.generation += 1;
                let text = text.into();
                (self.call_prepared(classified, text, |conn, it| conn.exec_drop(it, params))).await
            } else {
                let plan = self.ensure_prepared(cached).await?;
                let statement = plan.statement.clone().expect("it is prepared");
                let part: Vec<_> = part.collect();
                self.call(classified, |conn| match <[_; 1]>::try_from(part) {
                    Ok([params]) => conn.exec_drop(statement, params),
                    Err(part) => conn.exec_batch(statement, part),
                })
                .await
            };
            ran.map_err(translate)?;
            changed += self.affected_rows();
        }
        Ok(changed)
    }

    async fn choose_method(&mut self, sql: &str, plan: &Plan) -> Result<BatchMethod> {
        let (lexemes, placeholders) = (Lexemes::new(sql, self.syntax()), &plan.placeholders);
        if self.login.is_mariadb && is_repeatable(&lexemes, placeholders) {
            return Ok(BatchMethod::Repeat);
        }
        let Some(insert) = Insert::parse(&lexemes).filter(|it| it.rows.len() == 1) else {
            return Ok(BatchMethod::OneByOne);
        };
        let row = &insert.rows[0];
        let is_mark = |lexeme: &&Lexeme<'_>| lexeme.is_symbol("?");
        let text = |at: usize| &sql[lexemes[at].start..lexemes[at].end];
        let table = Name {
            schema: (insert.table.len() > 1).then(|| text(insert.table.start)),
            name: text(insert.table.end - 1),
        };
        let is_plain = placeholders.list.iter().all(|it| it.role == Role::Stored)
            && lexemes[row.clone()].iter().filter(is_mark).count() == placeholders.count
            && !lexemes.near(row.start, -2).is("row")
            && is_self_contained(&lexemes[row.start..]);
        if !is_plain || !self.has_transactions(table).await? {
            return Ok(BatchMethod::OneByOne);
        }

        let items: Vec<_> = Insert::items(&lexemes[row.clone()]).collect();
        let may_skip = lexemes.near(0, 0).is("replace") || lexemes.has("ignore duplicate");
        let table_columns = self.insert_columns(sql, &lexemes, &insert).await?;
        let mut columns = InsertColumns::default();
        for (column, place) in &table_columns {
            let item = place.and_then(|place| items.get(place).copied());
            let item = item.unwrap_or_default();
            let start = item.iter().find(is_mark).map(|mark| mark.start);
            let parameter = (placeholders.list.iter()).position(|it| Some(it.span.start) == start);
            if column.is_auto_increment {
                columns.has_auto_increment = true;
                (columns.key, columns.needs_given_keys) = (parameter, may_skip);
            } else if !column.is_nullable && item.iter().any(|it| it.is("null")) {
                return Ok(BatchMethod::OneByOne);
            } else if !column.is_nullable {
                columns.not_null.extend(parameter);
            }
        }
        Ok(match table_columns.is_empty() {
            true => BatchMethod::OneByOne,
            false => BatchMethod::Insert(columns),
        })
    }

    fn repeat_row(&self, sql: &str, count: usize) -> String {
        let lexemes = Lexemes::new(sql, self.syntax());
        let row = &Insert::parse(&lexemes).expect("it is an INSERT").rows[0];
        let (start, end) = (lexemes[row.start - 1].start, lexemes[row.end].end);
        let more = format!(",{}", &sql[start..end]).repeat(count - 1);
        [&sql[..end], &more, &sql[end..]].concat()
    }
}

/// Whether MariaDB's bulk command can run it. That command cannot delete from a join.
fn is_repeatable(lexemes: &Lexemes<'_>, placeholders: &Placeholders) -> bool {
    use Role::{Compared, Equated, Listed, Operand, Stored};

    let (verb, second) = (lexemes.near(0, 0), lexemes.near(1, 0));
    let is_plain = |role| matches!(role, Stored | Equated | Compared | Listed | Operand);
    (verb.is("update") || verb.is("delete") && second.is("from") && !lexemes.has("using"))
        && is_self_contained(lexemes)
        && placeholders.list.iter().all(|it| is_plain(it.role))
}

/// Whether it is certain that nothing in it can read what an earlier set wrote.
fn is_self_contained(lexemes: &[Lexeme<'_>]) -> bool {
    let is_call = |pair: &&[Lexeme<'_>]| pair[0].name().is_some() && pair[1].is_symbol("(");
    let reaches_out = |it: &Lexeme<'_>| {
        it.is("select returning") || it.is_symbol("@") || it.token == Token::Opaque
    };
    let mut calls = lexemes.windows(2).filter(is_call);
    !lexemes.iter().any(reaches_out) && calls.all(|pair| pair[0].is(HARMLESS_CALLS))
}

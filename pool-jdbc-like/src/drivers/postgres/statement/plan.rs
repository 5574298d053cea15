//! What a connection remembers about one text: a plan for each set of parameter types.

use std::sync::Arc;

use super::columns::ResultLayout;
use super::param_types::ParamTypes;
use super::prepare::PreparedName;
use super::schema_check::SchemaCheck;
use crate::backend::lru::LARGE;
use crate::backend::{Result, Value};
use crate::drivers::postgres::protocol::request::Request;
use crate::sql::postgres::plan_context::{PlanContext, reads_the_clock};
use crate::sql::{Lexeme, Lexemes, Placeholders, Syntax};

/// The most plans of one text. One with six optional values can have as many.
const MAX_PLANS: usize = 64;
/// After a stale plan has failed a transaction, the text is prepared for each run until this many
/// in a row have agreed. Its meaning may change out of sight, as when a function sets the search path.
const RUNS_TO_TRUST: u32 = 100;

/// What the SQL alone says about a statement.
pub struct ParsedSql {
    pub syntax: Syntax,
    pub placeholders: Placeholders,
    pub reuse: Reuse,
}

/// When a plan may be used again.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    /// The server analyses such a command each time that it runs, so it cannot go stale.
    Always,
    /// The plan is good while its schema check passes.
    Checked,
    /// The plan is checked too, and parsed for each run because a literal such as `'now'` would
    /// freeze.
    Reparsed,
    Never,
}

impl ParsedSql {
    /// Without parameters, a `?` is an operator.
    pub fn new(sql: &str, syntax: Syntax, has_params: bool) -> Self {
        const QUERIES: &str = "select insert update delete merge with values table";
        const COMMANDS: &str = "begin start commit end rollback abort savepoint release set reset \
                                show lock notify listen unlisten truncate";

        let lexemes = Lexemes::new(sql, syntax);
        let mut placeholders = Placeholders::find(sql, &lexemes, syntax.database);
        if !has_params {
            (placeholders.list, placeholders.count) = (Vec::new(), 0);
        }
        let verb = lexemes.first().copied().unwrap_or(Lexeme::NONE);
        let reuse = match () {
            () if verb.is(COMMANDS) => Reuse::Always,
            () if !verb.is(QUERIES) && !verb.is_symbol("(") => Reuse::Never,
            () if reads_the_clock(sql) => Reuse::Reparsed,
            () => Reuse::Checked,
        };
        Self {
            syntax,
            placeholders,
            reuse,
        }
    }
}

pub struct Plan {
    /// This is `None` if `text` is parsed again for each run.
    pub name: Option<PreparedName>,
    pub text: String,
    pub param_types: ParamTypes,
    pub layout: Arc<ResultLayout>,
    pub check: Option<SchemaCheck>,
    pub context: PlanContext,
    pub is_reusable: bool,
}

impl Plan {
    /// Adds a Parse to the request, unless the plan is prepared under a name.
    #[inline]
    pub fn write_text(&self, request: &mut Request) -> Result<()> {
        match self.name {
            Some(_) => Ok(()),
            None => request.parse(None, &self.text, self.param_types.described()),
        }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        self.layout.fields == other.layout.fields && self.check == other.check
    }
}

#[derive(Default)]
pub struct Plans {
    /// The most recently used comes last.
    list: Vec<Plan>,
    /// How many more runs have to agree before a plan is used again.
    distrust: u32,
}

impl Plans {
    pub fn is_trusted(&self) -> bool {
        self.distrust == 0
    }

    /// Makes the plan that fits these values the latest. False means that there is none.
    #[inline]
    pub fn find(&mut self, params: &[Value<'_>], context: PlanContext) -> bool {
        let serves = |plan: &Plan| {
            plan.is_reusable && plan.context == context && plan.param_types.fit(params)
        };
        let found = self.list.iter().rposition(serves);
        found.map(|at| self.list[at..].rotate_left(1)).is_some()
    }

    #[inline]
    pub fn latest(&mut self) -> &mut Plan {
        self.list.last_mut().expect("a plan was found or added")
    }

    /// Adds a plan as the latest. A long statement keeps fewer plans, to bound the server's memory.
    pub fn add(&mut self, plan: Plan, weight: usize) {
        if !self.is_trusted() {
            let agrees = self.list.last().is_some_and(|last| last.agrees_with(&plan));
            self.distrust = match agrees {
                true => self.distrust - 1,
                false => RUNS_TO_TRUST,
            };
        }
        self.list
            .retain(|old| old.is_reusable && old.context.may_recur(plan.context));
        if self.list.len() >= (LARGE / weight.max(1)).clamp(1, MAX_PLANS) {
            self.list.remove(0);
        }
        self.list.push(plan);
    }

    pub fn clear(&mut self) {
        self.list.clear();
    }

    pub fn distrust(&mut self) {
        self.distrust = RUNS_TO_TRUST;
    }
}

//! The types that are not built in, from the server's catalog.

use std::collections::HashMap;

use postgres_protocol::Oid;
use postgres_protocol::message::backend::DATA_ROW_TAG;
use tokio_postgres::types::Type;

use super::encode::Param;
use crate::backend::row::postgres::texts;
use crate::backend::{Result, Value};
use crate::drivers::postgres::connection::AsyncPostgresConnection;
use crate::drivers::postgres::protocol::request::Request;

/// Returns each type's name, its base type under any domains, and whether every part of it has a
/// binary form. An enum and `citext` are sent as text is.
const LOOK_UP: &str = "\
    WITH RECURSIVE part (whole, oid, is_base) AS (
        SELECT oid, oid, true FROM pg_catalog.unnest($1::pg_catalog.oid[]) AS oid
        UNION
        SELECT whole, held.oid, is_base AND held.is_same
        FROM part JOIN pg_catalog.pg_type t USING (oid), LATERAL (
            SELECT typbasetype, true UNION ALL SELECT typelem, false UNION ALL
            SELECT atttypid, false FROM pg_catalog.pg_attribute WHERE attrelid = typrelid AND attnum > 0
        ) AS held (oid, is_same)
    )
    SELECT whole, pg_catalog.max(typname::text) FILTER (WHERE oid = whole),
        pg_catalog.max(CASE WHEN typtype = 'e' OR typname = 'citext' THEN 25 ELSE oid::int8 END)
            FILTER (WHERE is_base AND typtype <> 'd'),
        pg_catalog.bool_and(typsend <> 0)
    FROM part JOIN pg_catalog.pg_type USING (oid) GROUP BY whole";

#[derive(Clone)]
pub struct TypeInfo {
    pub name: String,
    /// The built-in type whose wire format it has, or else `ANY`.
    pub base: Type,
    pub has_binary: bool,
}

/// What one connection has looked up.
#[derive(Default)]
pub struct Types(HashMap<Oid, TypeInfo>);

impl Types {
    pub fn get(&self, oid: Oid) -> TypeInfo {
        match (Type::from_oid(oid), self.0.get(&oid)) {
            (Some(ty), _) => TypeInfo {
                name: ty.name().into(),
                has_binary: !matches!(
                    ty,
                    Type::ACLITEM | Type::ACLITEM_ARRAY | Type::GTS_VECTOR | Type::GTS_VECTOR_ARRAY
                ),
                base: ty,
            },
            (None, Some(known)) => known.clone(),
            // The type is newer than the transaction's snapshot. Every type has a text form.
            (None, None) => TypeInfo {
                name: Type::UNKNOWN.name().into(),
                base: Type::ANY,
                has_binary: false,
            },
        }
    }

    pub fn lacks(&self, oid: Oid) -> bool {
        Type::from_oid(oid).is_none() && !self.0.contains_key(&oid)
    }
}

impl AsyncPostgresConnection {
    /// Makes sure that the connection knows these types.
    pub(crate) async fn look_up_types(&self, oids: Vec<Oid>) -> Result<()> {
        let types = &self.preparer.types;
        let missing = oids.into_iter().filter(|&oid| types.lock().lacks(oid));
        let missing: Vec<_> = missing.map(|oid| oid.to_string()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let (mut request, list) = (Request::new(), format!("{{{}}}", missing.join(",")));
        request.run(LOOK_UP, &[Param::Text(&Value::Text(list.into()))])?;
        let mut reply = self.send(request).await?;
        while let Some(message) = reply.find(DATA_ROW_TAG).await? {
            let [oid, name, base, has_binary] = texts(&message);
            let Ok(oid) = oid.parse() else { continue };
            let base = base.parse().ok().and_then(Type::from_oid);
            let info = TypeInfo {
                name: name.into(),
                base: base.unwrap_or(Type::ANY),
                has_binary: has_binary == "t",
            };
            types.lock().0.insert(oid, info);
        }
        Ok(())
    }
}

//! The key of an `INSERT`'s first row.
//!
//! The server reports the first key that it generated or, if it generated none, the last that it
//! was given. So if a statement gives several rows their keys, the first has to be read from its
//! text.

use super::connection::AsyncMysqlConnection;
use crate::backend::{Error, ErrorKind, FromValue, Result, Value};
use crate::sql::{Insert, Lexemes, Token};

impl AsyncMysqlConnection {
    /// The first row's key, if the statement has several rows and gives it one itself.
    pub(super) async fn given_key(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
    ) -> Result<Option<i128>> {
        let lexemes = Lexemes::new(sql, self.syntax());
        let Some(insert) = Insert::parse(&lexemes) else {
            return Ok(None);
        };
        let selects = insert.rows.is_empty() && !lexemes.near(insert.table.end, 0).is("set");
        if insert.rows.len() < 2 && !selects {
            return Ok(None);
        }
        let columns = self.insert_columns(sql, &lexemes, &insert).await?;
        let Some(&(_, Some(place))) = columns.iter().find(|(it, _)| it.is_auto_increment) else {
            return Ok(None);
        };
        let first = insert.rows.first().map(|row| &lexemes[row.clone()]);
        let key = match first.map(|row| Insert::items(row).nth(place).unwrap_or_default()) {
            Some([]) => Some(0),
            Some([word]) if word.is("null default") => Some(0),
            Some([literal]) if let Token::Word(digits) | Token::Text(digits) = literal.token => {
                str::from_utf8(digits).ok().and_then(|it| it.parse().ok())
            }
            Some([mark]) if mark.is_symbol("?") => {
                let marks = lexemes.iter().filter(|it| it.is_symbol("?"));
                let at = marks.take_while(|it| it.start < mark.start).count();
                let key =
                    Option::<i128>::from_value(params.get(at).cloned().unwrap_or(Value::Null));
                key.ok().map(Option::unwrap_or_default)
            }
            _ => None,
        };
        match key {
            // Zero, like NULL and `DEFAULT`, asks for a generated key.
            Some(0) => Ok(None),
            Some(key) if !lexemes.has("ignore duplicate") => Ok(Some(key)),
            _ => Err(Error::new(
                ErrorKind::Misuse,
                "MySQL does not say which key the first of several rows gets when the statement \
                 supplies the keys: use `execute`, or insert one row",
            )),
        }
    }
}

//! The privileges that a user has on whole databases.

use crate::sql::Name;

/// Each entry has whether it grants or revokes, its privileges, and a pattern for databases.
pub struct Grants(Vec<(bool, String, String)>);

impl Grants {
    /// Reads the lines of `SHOW GRANTS`, which include those of the active roles.
    pub fn parse(lines: &[String]) -> Self {
        let parse = |line: &String| {
            let (verb, rest) = line.split_once(' ')?;
            let (privileges, rest) = rest.split_once(" ON ")?;
            let pattern = match rest.split_once(".* ")?.0 {
                "*" => "%".into(),
                quoted => Name::unquote(quoted),
            };
            Some((verb == "GRANT", privileges.into(), pattern))
        };
        Self(lines.iter().filter_map(parse).collect())
    }

    pub fn has(&self, privilege: &str, database: &str) -> bool {
        let is_meant = |it: &str| it == privilege || it == "ALL PRIVILEGES";
        let mut lines = self.0.iter().filter(|(_, privileges, pattern)| {
            privileges.split(", ").any(is_meant) && is_like(database.as_bytes(), pattern.as_bytes())
        });
        lines.clone().next().is_some() && lines.all(|(is_granted, ..)| *is_granted)
    }
}

fn is_like(name: &[u8], pattern: &[u8]) -> bool {
    match (pattern, name) {
        ([b'%', rest @ ..], _) => (0..=name.len()).any(|at| is_like(&name[at..], rest)),
        ([b'_', rest @ ..], [_, name @ ..]) => is_like(name, rest),
        ([b'\\', wanted, rest @ ..] | [wanted, rest @ ..], [first, name @ ..]) => {
            wanted == first && is_like(name, rest)
        }
        _ => pattern.is_empty() && name.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_privilege_counts_only_on_a_whole_database_and_unless_it_is_revoked() {
        let lines = [
            "GRANT EXECUTE ON *.* TO `a`@`%`",
            "REVOKE EXECUTE ON `vault`.* FROM `a`@`%`",
            "GRANT ALL PRIVILEGES ON `shop\\_%`.* TO `a`@`%`",
            "GRANT SELECT, TRIGGER ON `log`.`entry` TO `a`@`%`",
            "GRANT `role` TO `a`@`%`",
        ];
        let grants = Grants::parse(&lines.map(String::from));
        assert!(grants.has("TRIGGER", "shop_1") && grants.has("EXECUTE", "log"));
        assert!(!grants.has("TRIGGER", "shops1") && !grants.has("TRIGGER", "log"));
        assert!(!grants.has("EXECUTE", "vault"));
    }
}

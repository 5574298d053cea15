//! What each command does to the connection that carries it.

use std::str::FromStr;
use std::time::Duration;

use super::packed::Words;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CommandEffect {
    None,
    Multi,
    /// EXEC or DISCARD.
    EndMulti,
    Watch,
    Unwatch,
    Select(Option<i64>),
    /// The server may hold the reply back this long. `Duration::MAX` is for ever.
    Blocks(Duration),
    /// The command changes something that only a new connection is sure to restore.
    Permanent,
    /// After the command, there is no longer one reply for each command.
    Unpairs,
}

/// The CLIENT subcommands that leave the caller's own connection as it is. Any other, known or yet
/// to be invented, counts as a setting.
const HARMLESS_CLIENT_SUBCOMMANDS: [&str; 11] = [
    "GETNAME",
    "GETREDIR",
    "HELP",
    "ID",
    "INFO",
    "KILL",
    "LIST",
    "PAUSE",
    "TRACKINGINFO",
    "UNBLOCK",
    "UNPAUSE",
];

const SECONDS: f64 = 1.0;
const MILLISECONDS: f64 = 0.001;

impl CommandEffect {
    pub fn of(name: &[u8], mut words: Words<'_>) -> Self {
        let mut buffer = [0; "PUNSUBSCRIBE".len()];
        let upper = buffer.get_mut(..name.len()).unwrap_or_default();
        for (upper, letter) in upper.iter_mut().zip(name) {
            *upper = letter.to_ascii_uppercase();
        }

        match &*upper {
            b"MULTI" => Self::Multi,
            b"EXEC" | b"DISCARD" => Self::EndMulti,
            b"WATCH" => Self::Watch,
            b"UNWATCH" => Self::Unwatch,
            b"SELECT" => Self::Select(words.next().and_then(number)),

            b"BLPOP" | b"BRPOP" | b"BLMOVE" | b"BRPOPLPUSH" | b"BZPOPMIN" | b"BZPOPMAX" => {
                Self::Blocks(wait(words.last(), SECONDS))
            }
            b"BLMPOP" | b"BZMPOP" => Self::Blocks(wait(words.next(), SECONDS)),
            b"WAIT" | b"WAITAOF" => Self::Blocks(wait(words.last(), MILLISECONDS)),
            // A group or a key may be called "block" too, so the longest candidate is taken.
            b"XREAD" | b"XREADGROUP" => (words.clone().zip(words.skip(1)))
                .filter(|(option, _)| is(option, "BLOCK"))
                .map(|(_, time)| wait(Some(time), MILLISECONDS))
                .max()
                .map_or(Self::None, Self::Blocks),

            b"AUTH" | b"RESET" | b"QUIT" | b"READONLY" | b"READWRITE" | b"ASKING" => {
                Self::Permanent
            }
            b"HELLO" if words.next().is_some() => Self::Permanent,
            b"CLIENT" => match words.next().unwrap_or_default() {
                sub if HARMLESS_CLIENT_SUBCOMMANDS.iter().any(|it| is(sub, it)) => Self::None,
                sub if is(sub, "REPLY") => Self::Unpairs,
                _ => Self::Permanent,
            },
            b"SCRIPT" if words.next().is_some_and(|sub| is(sub, "DEBUG")) => Self::Permanent,

            b"SUBSCRIBE" | b"PSUBSCRIBE" | b"SSUBSCRIBE" | b"UNSUBSCRIBE" | b"PUNSUBSCRIBE"
            | b"SUNSUBSCRIBE" | b"MONITOR" | b"SYNC" | b"PSYNC" | b"REPLCONF" => Self::Unpairs,

            _ => Self::None,
        }
    }

    pub fn wait(&self) -> Option<Duration> {
        match self {
            Self::Blocks(wait) => Some(*wait),
            _ => None,
        }
    }
}

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

fn number<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Zero means no limit. So does an unreadable time, which the server will refuse at once.
fn wait(word: Option<&[u8]>, unit: f64) -> Duration {
    word.and_then(number::<f64>)
        .and_then(|time| Duration::try_from_secs_f64(time * unit).ok())
        .filter(|wait| !wait.is_zero())
        .unwrap_or(Duration::MAX)
}

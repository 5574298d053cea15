use std::time::Duration;

use pool_core::Condition::{self, Broken, NeedsReset, Ready};

use super::RedisSession;

const DATABASE: i64 = 2;

fn pack(command: &str) -> Vec<u8> {
    let words: Vec<Vec<u8>> = command.split(' ').map(Vec::from).collect();
    redis::pack_command(&words)
}

/// Plays a dialogue such as `"MULTI > +OK; GET k"`, in which a command may lack its reply.
fn after(dialogue: &str) -> RedisSession {
    let mut session = RedisSession::new(DATABASE);
    for turn in dialogue.split("; ") {
        let mut parts = turn.split(" > ");
        session.note_request(&pack(parts.next().unwrap())).unwrap();
        for reply in parts {
            let reply = redis::parse_redis_value(format!("{reply}\r\n").as_bytes());
            session.note_reply(&reply.unwrap());
        }
    }
    session
}

#[track_caller]
fn assert_all(expected: Condition, dialogues: &[&str]) {
    for dialogue in dialogues {
        assert_eq!(after(dialogue).condition(), Ok(expected), "{dialogue}");
    }
}

#[test]
fn finished_work_is_clean() {
    let dialogues = [
        "SET MULTI SELECT > +OK",
        "WATCH k > +OK; MULTI > +OK; EXEC > *-1",
        "WATCH k > +OK; MULTI > +OK; EXEC > -EXECABORT discarded",
        "watch k > +OK; Unwatch > +OK",
        "SELECT 5 > +OK; SELECT 2 > +OK",
        "SELECT 99 > -ERR out of range",
        "BLPOP k 1 > *-1",
        "CLIENT id > :1; HELLO > *0; SCRIPT LOAD x > +OK",
        "PUNSUBSCRIBE_AND_MORE > -ERR unknown",
    ];
    assert_all(Ready, &dialogues);
}

#[test]
fn a_command_that_was_refused_or_only_queued_cleans_nothing() {
    let dialogues = [
        "WATCH k > +OK; EXEC > -ERR EXEC without MULTI",
        "WATCH k > +OK; UNWATCH > -NOPERM no",
        "MULTI > +OK; DISCARD > -NOPERM no",
        "MULTI > +OK; EXEC",
        "SELECT 5 > +OK; MULTI > +OK; SELECT 2 > +QUEUED; DISCARD > +OK",
        "MULTI > +OK; SELECT 5 > +QUEUED; EXEC > *0",
        "XREAD STREAMS s 0",
    ];
    assert_all(NeedsReset, &dialogues);
}

#[test]
fn what_cannot_be_undone_ends_the_connection() {
    let dialogues = [
        "client some-future-setting on > +OK",
        "script debug yes > +OK",
        "pUnsubscribe > *0",
        "BZMPOP 0 1 k MIN",
        "xread block 5 STREAMS s $",
    ];
    assert_all(Broken, &dialogues);
}

#[test]
fn readonly_is_noticed_inside_the_reply_to_exec() {
    assert!(after("MULTI > +OK; EVAL s 0 > +QUEUED; EXEC > *1\r\n-READONLY no").saw_readonly);
    assert!(!after("GET k > +READONLY; SET k v > -NOPERM no").saw_readonly);
}

#[test]
fn bytes_that_are_not_whole_commands_end_the_connection() {
    let whole = pack("SET key value");
    let cut = (1..whole.len()).map(|length| &whole[..length]);
    let odd: [&[u8]; 3] = [b"GET k\r\n", b"*-1\r\n", b"*1\r\n$99999999999999999999\r\n"];
    for bytes in cut.chain(odd) {
        let mut session = RedisSession::new(DATABASE);
        session.note_request(bytes).unwrap();
        assert_eq!(session.condition(), Ok(Broken), "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_blocking_command_adds_its_own_wait_to_the_timeout() {
    let millis = Duration::from_millis;
    for (dialogue, expected) in [
        ("GET k", millis(1000)),
        ("BLPOP a b 1.5", millis(2500)),
        ("BLMPOP 2 1 k LEFT; WAIT 1 250", millis(3250)),
        (
            "XREADGROUP GROUP block 1 BLOCK 500 STREAMS s >",
            millis(1500),
        ),
        ("BLMOVE a b LEFT RIGHT 0", Duration::MAX),
        ("BRPOP k 1e300", Duration::MAX),
    ] {
        assert_eq!(
            after(dialogue).reply_timeout(millis(1000)),
            expected,
            "{dialogue}"
        );
    }
}

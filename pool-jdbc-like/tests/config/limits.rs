//! Files that would take too much time or memory.

use pool_jdbc_like::ConfigFormat::{Json, Properties, Toml, Yaml};

use crate::{error, load, with_url};

#[test]
fn a_file_may_have_one_mebibyte() {
    let mut text = with_url("#");
    text += &"\n".repeat((1 << 20) - text.len());
    load(
        Toml,
        &text.replace("url=jdbc:mysql://db/app", "url = 'mysql://db/app' "),
    );
    assert!(error(Properties, &(text + "\n")).contains("larger than the limit of 1 MiB"));
}

#[test]
fn absurd_nesting_is_refused() {
    let nested =
        |open: &str, close: &str| format!("{}1{}", open.repeat(50_000), close.repeat(50_000));
    for (format, text) in [
        (Json, nested("{\"a\":", "}")),
        (Json, nested("[", "]")),
        (Yaml, nested("{a: ", "}")),
        (Yaml, nested("- ", "")),
        (Toml, format!("a = {}", nested("[", "]"))),
        (Toml, format!("a = {}", nested("{a = ", "}"))),
        (Toml, format!("{} = 1", nested("a.", ""))),
    ] {
        let error = error(format, &text);
        assert!(
            ["deeper", "recurs", "limit"]
                .iter()
                .any(|word| error.contains(word)),
            "{error}"
        );
    }
}

#[test]
fn whatever_multiplies_is_bounded() {
    let levels = |line: fn(usize) -> String| (1..30).map(line).collect::<String>();
    let aliases = levels(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1));
    let placeholders = levels(|n| format!("a{n}=${{a{m}}}${{a{m}}}${{a{m}}}\n", m = n - 1));
    let sources: String = (0..1001)
        .map(|n| format!("druid.s{n}.url=mysql://db\n"))
        .collect();
    for (format, text, words) in [
        (Yaml, format!("a0: &a0 x\n{aliases}"), "aliases expand"),
        (Yaml, "a: &a [*a]".into(), "its own anchor"),
        (
            Properties,
            with_url(&format!(
                "a0={}\n{placeholders}name=${{a29}}",
                "x".repeat(9999)
            )),
            "64 MiB",
        ),
        (Properties, with_url("a=${b}\nb=${a}\nname=${a}"), "circle"),
        (
            Json,
            format!("{{\"{}\": [{}1]}}", "k".repeat(99_999), "1,".repeat(999)),
            "32 MiB",
        ),
        (Properties, sources, "more than 1000 sources"),
    ] {
        let error = error(format, &text);
        assert!(error.contains(words), "{error}");
    }
}

//! Draws the README's chart from the output of `cargo bench --bench cycle`: standard input to SVG.

use std::error::Error;
use std::io;

/// The benchmark's titles, and their labels here.
const ROWS: [(&str, &str); 6] = [
    ("threads: 1, objects: 8, empty cycle", "1 thread"),
    ("threads: 8, objects: 8, empty cycle", "8 threads"),
    ("threads: 32, objects: 8, empty cycle", "32 threads"),
    ("tasks: 1, objects: 8, empty cycle", "1 task"),
    ("tasks: 64, objects: 8, yielding", "64 tasks that yield"),
    (
        "keyed: 10 of 10 keys in use, threads: 1",
        "10 keys, 1 thread",
    ),
];

const WIDTH: usize = 840;
const BARS_FROM: f64 = 140.0;
const LONGEST_BAR: f64 = 440.0;
const ROW_HEIGHT: usize = 44;
const TOP: usize = 44;

/// Millions of cycles a second: ours, and the best peer's.
struct Row<'a> {
    ours: f64,
    peer: &'a str,
    theirs: f64,
}

/// A row is `TITLE: RATIO x PEER`, and then a line `  NAME RATE /s` for each pool.
fn find<'a>(output: &'a str, title: &str) -> Option<Row<'a>> {
    let (_, rest) = output.split_once(&format!("{title}: "))?;
    let (_, peer) = rest.lines().next()?.split_once(" x ")?;
    let rate = |name: &str| {
        let pools = rest
            .lines()
            .skip(1)
            .map_while(|line| line.strip_prefix("  "));
        let figures = pools.filter_map(|line| line.strip_prefix(name)).next()?;
        Some(figures.split_whitespace().next()?.parse::<f64>().ok()? / 1e6)
    };
    let (ours, theirs) = (rate("pool-core")?, rate(peer)?);
    Some(Row { ours, peer, theirs })
}

fn main() -> Result<(), Box<dyn Error>> {
    let output = io::read_to_string(io::stdin())?;
    let row = |(title, _)| find(&output, title).ok_or(format!("the input has no row {title:?}"));
    let rows = ROWS.into_iter().map(row).collect::<Result<Vec<_>, _>>()?;
    let fastest = rows.iter().map(|row| row.ours.max(row.theirs));
    let scale = LONGEST_BAR / fastest.fold(0.0, f64::max);

    let height = TOP + ROW_HEIGHT * rows.len();
    println!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Millions of borrows and returns a second, beside the fastest peer (8 objects, 2 cores)</text>"##
    );
    for (place, (row, (_, label))) in rows.iter().zip(ROWS).enumerate() {
        let top = TOP + ROW_HEIGHT * place;
        println!(r#"<text x="12" y="{}">{label}</text>"#, top + 20);
        let ours = format!("pool-core, {:.1} times as many", row.ours / row.theirs);
        for (y, rate, colour, name) in [
            (top, row.ours, "#1f6feb", ours.as_str()),
            (top + 16, row.theirs, "#9aa4b0", row.peer),
        ] {
            let length = rate * scale;
            println!(
                r#"<rect x="{BARS_FROM}" y="{y}" width="{length:.1}" height="14" fill="{colour}"/><text x="{:.1}" y="{}">{rate:.1} {name}</text>"#,
                BARS_FROM + length + 6.0,
                y + 12,
            );
        }
    }
    println!("</svg>");
    Ok(())
}

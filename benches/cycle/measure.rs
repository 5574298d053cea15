//! The method: interleaved runs, medians, and waits measured apart from throughput.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;

const RUNS: usize = 9;
const WARM_UP: Duration = Duration::from_millis(30);

/// One run's clock. Workers count only the cycles that begin inside its window.
pub struct Run {
    phase: CachePadded<AtomicU8>,
    length: Duration,
    /// Two clock reads cost more than a cycle, so runs that time waits do not count for throughput.
    pub times_waits: bool,
}

const WARMING: u8 = 0;
const COUNTING: u8 = 1;
const OVER: u8 = 2;

impl Run {
    /// Opens and closes the window while the workers run, and returns its length.
    pub fn conduct(&self) -> Duration {
        thread::sleep(WARM_UP);
        self.phase.store(COUNTING, Relaxed);
        let start = Instant::now();
        thread::sleep(self.length);
        self.phase.store(OVER, Relaxed);
        start.elapsed()
    }
}

/// One worker's results.
pub struct Score {
    cycles: u64,
    waits: Option<Histogram<u64>>,
}

impl Score {
    pub fn new(run: &Run) -> Self {
        let waits = run.times_waits.then(new_histogram);
        Self { cycles: 0, waits }
    }

    /// Counts a cycle that is about to begin, or returns false if the run is over.
    #[inline]
    pub fn count(&mut self, run: &Run) -> bool {
        let phase = run.phase.load(Relaxed);
        self.cycles += u64::from(phase == COUNTING);
        phase != OVER
    }

    /// A wait that ends after the window still counts, or a starved worker would not show.
    pub fn record_wait(&mut self, run: &Run, asked: Instant) {
        let is_warm = run.phase.load(Relaxed) != WARMING;
        if let Some(waits) = self.waits.as_mut().filter(|_| is_warm) {
            waits.record(asked.elapsed().as_nanos() as u64).unwrap();
        }
    }
}

fn new_histogram() -> Histogram<u64> {
    let mut histogram = Histogram::new_with_max(60_000_000_000, 2).unwrap();
    // Touches its memory now, so that no run pays for the page faults.
    histogram.reset();
    histogram
}

/// The length of a run's window, and its workers' scores.
pub type Results = (Duration, Vec<Score>);

/// A pool's name, and how to do one run on a new pool of its kind.
pub type Contender<'a> = (&'static str, &'a dyn Fn(&'static Run) -> Results);

/// A pool's name, and how to time one go on a new pool of its kind.
pub type Timed<'a> = (&'static str, &'a dyn Fn() -> Duration);

pub struct Row<'a> {
    pub title: String,
    /// Whether borrowers outnumber objects, so that waits and fairness matter.
    pub has_waits: bool,
    pub length: Duration,
    /// Ours first. One whose name is in brackets is a reference, not a peer.
    pub contenders: &'a [Contender<'a>],
}

pub struct Report {
    filter: Option<String>,
}

impl Report {
    pub fn new(filter: Option<String>) -> Self {
        Self { filter }
    }

    fn wants(&self, title: &str) -> bool {
        self.filter.as_ref().is_none_or(|word| title.contains(word))
    }

    pub fn row(&self, row: &Row<'_>) {
        if !self.wants(&row.title) {
            return;
        }
        let throughput = interleave(row, false);
        let timed = row.has_waits.then(|| interleave(row, true));
        let rates: Vec<f64> = throughput.iter().map(|runs| median(runs, rate)).collect();

        print_title(&row.title, row.contenders.iter().map(|it| it.0), &rates);
        for (index, (name, _)) in row.contenders.iter().enumerate() {
            print!("  {name:<14}{:>12.0} /s", rates[index]);
            if let Some(timed) = &timed {
                let wait = |statistic: fn(&Histogram<u64>) -> f64| {
                    let nanos = median(&timed[index], |run| statistic(&all_waits(run)));
                    format!("{:>8.1?}", Duration::from_nanos(nanos as u64))
                };
                print!("   wait mean {}", wait(Histogram::mean));
                print!("  p99.9 {}", wait(|h| h.value_at_quantile(0.999) as f64));
                print!("  max {}", wait(|h| h.max() as f64));
                let spread = median(&throughput[index], spread);
                print!("   slowest/fastest worker {spread:.2}");
            }
            println!();
        }
    }

    /// A row for something that happens once. Ours comes first, and less is better.
    pub fn times(&self, title: &str, contenders: &[Timed<'_>]) {
        if !self.wants(title) {
            return;
        }
        let round = |_| {
            contenders
                .iter()
                .map(|(_, time)| time())
                .collect::<Vec<_>>()
        };
        let rounds: Vec<_> = (0..RUNS).map(round).collect();
        let seconds = |place: usize| median(&rounds, |round| round[place].as_secs_f64());
        let names = contenders.iter().map(|&(name, _)| name);
        let rates: Vec<_> = (0..contenders.len()).map(|it| 1.0 / seconds(it)).collect();
        print_title(title, names.clone(), &rates);
        for (place, name) in names.enumerate() {
            println!(
                "  {name:<14}{:>12.1?}",
                Duration::from_secs_f64(seconds(place))
            );
        }
    }
}

/// Adds our ratio to the best peer, if there is one.
fn print_title(title: &str, names: impl Iterator<Item = &'static str>, rates: &[f64]) {
    let peers = names.zip(rates).skip(1);
    let peers = peers.filter(|(name, _)| !name.starts_with('('));
    match peers.max_by(|a, b| a.1.total_cmp(b.1)) {
        Some((peer, rate)) => println!("{title}: {:.3} x {peer}", rates[0] / rate),
        None => println!("{title}"),
    }
}

/// Each contender's runs, taken in turns so that drift in the machine touches all alike.
fn interleave(row: &Row<'_>, times_waits: bool) -> Vec<Vec<Results>> {
    let mut results: Vec<_> = row.contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..RUNS {
        for ((_, contender), runs) in row.contenders.iter().zip(&mut results) {
            runs.push(contender(Box::leak(Box::new(Run {
                phase: CachePadded::new(WARMING.into()),
                length: row.length,
                times_waits,
            }))));
        }
    }
    results
}

fn median<T>(runs: &[T], of: impl Fn(&T) -> f64) -> f64 {
    let mut values: Vec<f64> = runs.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn rate((window, scores): &Results) -> f64 {
    scores.iter().map(|score| score.cycles).sum::<u64>() as f64 / window.as_secs_f64()
}

fn spread((_, scores): &Results) -> f64 {
    let cycles = scores.iter().map(|score| score.cycles);
    cycles.clone().min().unwrap() as f64 / cycles.max().unwrap() as f64
}

fn all_waits((_, scores): &Results) -> Histogram<u64> {
    let mut all = new_histogram();
    for waits in scores.iter().filter_map(|score| score.waits.as_ref()) {
        all.add(waits).unwrap();
    }
    all
}

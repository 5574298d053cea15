//! A Markdown table with a row for each scenario and a column for each pool.

/// Prints each row as soon as it is measured.
pub struct Table {
    columns: usize,
}

impl Table {
    /// Prints the title and the head.
    pub fn new(title: &str, pools: &[&str]) -> Self {
        println!("\n## {title}\n\n| Scenario | {} |", pools.join(" | "));
        println!("|---|{}", "---|".repeat(pools.len()));
        Self {
            columns: pools.len(),
        }
    }

    /// Prints one scenario's outcome for each pool.
    pub fn row(&self, scenario: &str, outcomes: impl IntoIterator<Item = String>) {
        let outcomes: Vec<_> = outcomes.into_iter().collect();
        assert_eq!(outcomes.len(), self.columns);
        println!("| {scenario} | {} |", outcomes.join(" | "));
    }
}

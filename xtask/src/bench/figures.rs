//! What was measured, as a Markdown table with a verdict on each target.

pub struct Figures {
    title: &'static str,
    columns: Vec<String>,
    rows: Vec<Row>,
}

pub struct Row {
    name: String,
    unit: &'static str,
    /// For each column, the result of each round.
    cells: Vec<Vec<f64>>,
    target: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Met,
    Missed,
    /// Some rounds met the target and some missed it.
    TooNoisy,
}

impl Figures {
    pub fn new(title: &'static str) -> Self {
        Self { title, columns: Vec::new(), rows: Vec::new() }
    }

    pub fn add_column(&mut self, name: &str) {
        self.columns.push(name.to_owned());
    }

    /// Puts a value in the last column.
    pub fn add(&mut self, name: &str, value: f64, unit: &'static str) -> &mut Row {
        self.add_rounds(name, &[value], unit)
    }

    /// Puts the median of several rounds in the last column, with the lowest and the highest.
    pub fn add_rounds(&mut self, name: &str, rounds: &[f64], unit: &'static str) -> &mut Row {
        let index = self.rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            self.rows.push(Row { name: name.to_owned(), unit, cells: Vec::new(), target: None });
            self.rows.len() - 1
        });
        eprintln!("  {name}: {}", cell(rounds, unit));
        self.rows[index].cells.push(rounds.to_vec());
        &mut self.rows[index]
    }

    /// Of this row, in the last column.
    pub fn median(&self, name: &str) -> f64 {
        median(self.rows.iter().find(|row| row.name == name).unwrap().cells.last().unwrap())
    }

    /// Takes out the rows whose names start in bold, as a table of their own.
    pub fn take_headlines(&mut self, title: &'static str) -> Self {
        let rows = self.rows.extract_if(.., |row| row.name.starts_with("**")).collect();
        Self { title, columns: self.columns.clone(), rows }
    }

    pub fn misses_a_target(&self) -> bool {
        self.rows.iter().any(|row| row.verdict() == Some(Verdict::Missed))
    }

    pub fn table(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let head = [self.title].into_iter().chain(self.columns.iter().map(String::as_str)).chain(["Target"]);
        let head: Vec<_> = head.map(str::to_owned).collect();
        let rows = self.rows.iter().map(|row| {
            let values = row.cells.iter().map(|rounds| cell(rounds, row.unit));
            line([row.name.clone()].into_iter().chain(values).chain([row.target_cell()]).collect())
        });
        format!("\n{}{}{}", line(head.clone()), line(vec!["---".to_owned(); head.len()]), rows.collect::<String>())
    }
}

impl Row {
    pub fn at_most(&mut self, target: f64) {
        self.target = Some(target);
    }

    /// The last column is judged.
    fn verdict(&self) -> Option<Verdict> {
        let (target, rounds) = (self.target?, self.cells.last()?);
        Some(match rounds.iter().filter(|value| **value <= target).count() {
            0 => Verdict::Missed,
            count if count == rounds.len() => Verdict::Met,
            _ => Verdict::TooNoisy,
        })
    }

    fn target_cell(&self) -> String {
        let Some((target, verdict)) = self.target.zip(self.verdict()) else { return String::new() };
        let verdict = match verdict {
            Verdict::Met => "met",
            Verdict::Missed => "**missed**",
            Verdict::TooNoisy => "**too noisy to judge**",
        };
        format!("{target}{}: {verdict}", suffix(self.unit))
    }
}

fn suffix(unit: &str) -> String {
    if matches!(unit, "" | "×" | "%") { unit.to_owned() } else { format!(" {unit}") }
}

fn cell(rounds: &[f64], unit: &str) -> String {
    let middle = median(rounds);
    let decimals = match unit {
        "" => usize::from(middle.fract() != 0.0) * 3,
        "ms" => 0,
        _ if unit == "×" || middle < 1.0 => 2,
        _ => 1,
    };
    let value = format!("{middle:.decimals$}{}", suffix(unit));
    if rounds.len() == 1 {
        return value;
    }
    let lowest = rounds.iter().copied().fold(f64::MAX, f64::min);
    format!("{value} ({lowest:.decimals$} to {:.decimals$})", percentile(rounds, 1.0))
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The value that this share of the samples does not pass.
pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(share * sorted.len() as f64).ceil() as usize - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_or_missed_only_if_every_round_agrees() {
        let table: [(&[f64], &str, bool); 4] = [
            (&[1.0, 2.0, 1.5], "1.5 s (1.0 to 2.0) | 2 s: met", false),
            (&[1.0, 2.5, 1.5], "1.5 s (1.0 to 2.5) | 2 s: **too noisy to judge**", false),
            (&[4.0, 3.0], "3.5 s (3.0 to 4.0) | 2 s: **missed**", true),
            (&[3.0], "3.0 s | 2 s: **missed**", true),
        ];
        for (rounds, expected, is_missed) in table {
            let mut figures = Figures::new("T");
            // Only the last column is judged.
            figures.add("time", 9.0, "s");
            figures.add_rounds("time", rounds, "s").at_most(2.0);
            assert!(figures.table().ends_with(&format!("| time | 9.0 s | {expected} |\n")), "{}", figures.table());
            assert_eq!(figures.misses_a_target(), is_missed);
        }
    }

    #[test]
    fn a_percentile_is_one_of_the_samples() {
        let samples: Vec<_> = (1..=200).map(f64::from).collect();
        assert_eq!([0.5, 0.99].map(|share| percentile(&samples, share)), [100.0, 198.0]);
    }
}

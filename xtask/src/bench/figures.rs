//! What was measured, as a Markdown table with a verdict on each target.

pub struct Figures {
    title: &'static str,
    columns: Vec<String>,
    /// Each column's count of Nodes, where the columns are sizes of cluster.
    sizes: Vec<f64>,
    rows: Vec<Row>,
}

pub struct Row {
    name: String,
    unit: &'static str,
    values: Vec<f64>,
    most: Option<f64>,
    is_linear: bool,
}

impl Figures {
    pub fn new(title: &'static str) -> Self {
        Self { title, columns: Vec::new(), sizes: Vec::new(), rows: Vec::new() }
    }

    pub fn add_column(&mut self, name: &str) {
        self.columns.push(name.to_owned());
    }

    pub fn add_size(&mut self, nodes: u32) {
        self.add_column(&format!("{nodes} Nodes"));
        self.sizes.push(nodes.into());
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Puts a value in the last column.
    pub fn add(&mut self, name: &str, value: f64, unit: &'static str) -> &mut Row {
        let index = self.rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            self.rows.push(Row { name: name.to_owned(), unit, values: Vec::new(), most: None, is_linear: false });
            self.rows.len() - 1
        });
        eprintln!("  {name}: {}", with_unit(value, unit));
        self.rows[index].values.push(value);
        &mut self.rows[index]
    }

    pub fn values(&self, name: &str) -> &[f64] {
        &self.rows.iter().find(|row| row.name == name).unwrap().values
    }

    pub fn all_met(&self) -> bool {
        self.rows.iter().all(|row| row.is_met() && self.is_growth_met(row))
    }

    fn is_growth_met(&self, row: &Row) -> bool {
        !row.is_linear || growth(&row.values) <= growth(&self.sizes)
    }

    /// With several sizes of cluster, it also shows how much each time and memory figure grew.
    pub fn table(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let grows = self.sizes.len() > 1;
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let head = [self.title].into_iter().chain(self.columns.iter().map(String::as_str));
        let head: Vec<_> = head.chain(grows.then_some("Growth")).chain(["Target"]).map(str::to_owned).collect();
        let rows = self.rows.iter().map(|row| {
            let mut cells = vec![row.name.clone()];
            cells.extend(row.values.iter().map(|value| with_unit(*value, row.unit)));
            cells.extend(grows.then(|| match row.unit {
                "s" | "MiB" => format!("{:.1}×", growth(&row.values)),
                _ => String::new(),
            }));
            let most = row.most.map(|most| format!("{most}{}: {}", suffix(row.unit), verdict(row.is_met())));
            let linear = (grows && row.is_linear)
                .then(|| format!("growth of {:.0}×: {}", growth(&self.sizes), verdict(self.is_growth_met(row))));
            cells.push(most.into_iter().chain(linear).collect::<Vec<_>>().join("; "));
            line(cells)
        });
        format!("\n{}{}{}", line(head.clone()), line(vec!["---".to_owned(); head.len()]), rows.collect::<String>())
    }
}

impl Row {
    pub fn at_most(&mut self, most: f64) {
        self.most = Some(most);
    }

    /// It must grow no faster than the Nodes.
    pub fn linear(&mut self) -> &mut Self {
        self.is_linear = true;
        self
    }

    fn is_met(&self) -> bool {
        self.most.is_none_or(|most| self.values.last().is_some_and(|value| *value <= most))
    }
}

fn growth(values: &[f64]) -> f64 {
    values.last().zip(values.first()).map_or(1.0, |(last, first)| last / first)
}

fn suffix(unit: &str) -> String {
    if matches!(unit, "" | "×" | "%") { unit.to_owned() } else { format!(" {unit}") }
}

fn with_unit(value: f64, unit: &str) -> String {
    let decimals = match unit {
        "" => usize::from(value.fract() != 0.0) * 3,
        "ms" => 0,
        _ if unit == "×" || value < 1.0 => 2,
        _ => 1,
    };
    format!("{value:.decimals$}{}", suffix(unit))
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
    fn a_target_is_judged_at_the_last_size_and_a_miss_is_shown() {
        let mut figures = Figures::new("T");
        for (size, value) in [(100, 1.0), (200, 3.0)] {
            assert!(figures.all_met());
            figures.add_size(size);
            figures.add("time", value, "s").at_most(2.0);
        }
        assert!(!figures.all_met() && figures.table().ends_with("| time | 1.0 s | 3.0 s | 3.0× | 2 s: **missed** |\n"));
        assert_eq!(
            [0.5, 0.99].map(|share| percentile(&(1..=200).map(f64::from).collect::<Vec<_>>(), share)),
            [100.0, 198.0]
        );
    }

    #[test]
    fn growth_is_judged_against_that_of_the_nodes() {
        for (last, verdict) in [(10.0, "met"), (10.5, "**missed**")] {
            let mut figures = Figures::new("T");
            for (size, value) in [(500, 1.0), (5000, last)] {
                figures.add_size(size);
                figures.add("time", value, "s").linear();
            }
            assert_eq!(figures.all_met(), verdict == "met");
            assert!(figures.table().ends_with(&format!("| growth of 10×: {verdict} |\n")));
        }
    }
}

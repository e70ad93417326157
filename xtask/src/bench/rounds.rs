//! The controller and its floor take turns, so that a machine whose speed drifts slows both alike.

use std::time::Duration;

use nix::time::ClockId;
use nodevouch_harness::Cluster;

use super::figures::Figures;
use super::timed;

/// What one turn took, in seconds.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    pub wall: f64,
    /// The CPU time of the API server, of etcd, and of this process, which plays the bare client or the agents.
    others: f64,
    /// The controller's CPU time.
    pub controller: f64,
}

impl Turn {
    /// `job` gives the CPU time that the controller used for it.
    pub fn of(cluster: &Cluster, what: &str, job: impl FnOnce() -> f64) -> Self {
        let servers = || cluster.api_server.iter().chain([&cluster.etcd]).map(|one| one.cpu_seconds()).sum::<f64>();
        let load = || Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap()).as_secs_f64();
        let (before, mut controller) = (servers() + load(), 0.0);
        let wall = timed(what, || controller = job());
        Self { wall, others: servers() + load() - before, controller }
    }

    fn cpu(&self) -> f64 {
        self.others + self.controller
    }
}

/// The controller has the first turn and the last, so each floor lies between two of its turns.
pub struct Rounds {
    ours: Vec<Turn>,
    floors: Vec<Turn>,
}

impl Rounds {
    pub fn run(count: usize, mut ours: impl FnMut() -> Turn, mut floor: impl FnMut() -> Turn) -> Self {
        let mut rounds = Self { ours: vec![ours()], floors: Vec::new() };
        for _ in 0..count {
            rounds.floors.push(floor());
            rounds.ours.push(ours());
        }
        rounds
    }

    /// The mean of the turns before and after each floor, over that floor. A steady drift cancels out.
    fn ratios(&self, seconds: fn(&Turn) -> f64) -> Vec<f64> {
        let ratio = |(ours, floor): (&[Turn], &Turn)| seconds(&ours[0]).midpoint(seconds(&ours[1])) / seconds(floor);
        self.ours.windows(2).zip(&self.floors).map(ratio).collect()
    }

    pub fn show(&self, name: &str, target: Option<f64>, figures: &mut Figures) {
        let row = figures.add_rounds(&format!("{name}, over its floor"), &self.ratios(|turn| turn.wall), "×");
        if let Some(target) = target {
            row.at_most(target);
        }
        figures.add_rounds(&format!("{name}: all CPU time, over the floor's"), &self.ratios(Turn::cpu), "×");
        let mut add = |row: &str, turns: &[Turn], seconds: fn(&Turn) -> f64| {
            figures.add_rounds(row, &turns.iter().map(seconds).collect::<Vec<_>>(), "s");
        };
        let [ours, floor] = wall_rows(name);
        add(&ours, &self.ours, |turn| turn.wall);
        add(&floor, &self.floors, |turn| turn.wall);
        add(&format!("{name}: the controller's CPU time"), &self.ours, |turn| turn.controller);
    }
}

/// The names of the rows with the controller's wall time, and with its floor's.
pub fn wall_rows(name: &str) -> [String; 2] {
    [format!("**{name}**"), format!("{name}: the floor")]
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_machine_that_slows_down_steadily_does_not_change_the_ratio() {
        let slowness = Cell::new(1.0);
        let turn = |work: f64| Turn { wall: work * slowness.replace(slowness.get() + 1.0), ..Turn::default() };
        assert_eq!(Rounds::run(3, || turn(3.0), || turn(2.0)).ratios(|turn| turn.wall), [1.5; 3]);
    }
}

//! Probes without a port: the agent keeps a file, and a second run of the program reads it.

use std::path::Path;
use std::time::Duration;

/// Twice the longest that one turn of the loop can take when every step runs into its timeout.
const STALE: Duration = Duration::from_mins(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Probe {
    /// Its loop is turning, whether or not the controller answers
    Alive,
    /// It is alive, and has had a report accepted since it started
    Ready,
}

/// Notes that the loop has turned. The file's length is the state, so that a probe cannot read it half written.
pub fn beat(path: &Path, ready: bool) -> Result<(), String> {
    let touch = || {
        let file = std::fs::File::options().create(true).write(true).truncate(false).open(path)?;
        file.set_len(u64::from(ready))?;
        file.set_modified(std::time::SystemTime::now())
    };
    touch().map_err(|error| format!("--health-file {}: {error}", path.display()))
}

pub fn check(path: &Path, probe: Probe) -> Result<(), String> {
    let metadata = path.metadata().map_err(|error| format!("--health-file {}: {error}", path.display()))?;
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
    if age > STALE {
        Err(format!("the agent has been stuck for {}s", age.as_secs()))
    } else if probe == Probe::Ready && metadata.len() == 0 {
        Err("no report has been accepted yet; the agent's log says why".to_owned())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_alive_without_the_controller_until_its_loop_stops() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let state = || [Probe::Alive, Probe::Ready].map(|probe| check(file.path(), probe).is_ok());
        beat(file.path(), false).unwrap();
        assert_eq!(state(), [true, false]);
        beat(file.path(), true).unwrap();
        assert_eq!(state(), [true, true]);
        file.as_file().set_modified(std::time::SystemTime::now() - 2 * STALE).unwrap();
        assert_eq!(state(), [false, false]);
    }
}

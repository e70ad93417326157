//! `kernel.*`

use std::io;

use super::{Facts, Host, fact};

pub fn version(_: &Host) -> io::Result<Facts> {
    Ok(from_release(&nix::sys::utsname::uname()?.release().to_string_lossy()))
}

fn from_release(release: &str) -> Facts {
    let numbers = release.split(|c: char| !c.is_ascii_digit()).take_while(|number| !number.is_empty());
    let parts = ["kernel.major", "kernel.minor"].into_iter().zip(numbers);
    parts.chain([("kernel.version", release)]).map(|(name, value)| fact(name, value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_kept_whole_and_its_numbers_are_split_off() {
        let values = |release| from_release(release).into_iter().map(|(_, value)| value).collect::<Vec<_>>();
        assert_eq!(values("5.4.51-v8+"), ["5", "4", "5.4.51-v8+"]);
        assert_eq!(values("6.10-rc1"), ["6", "10", "6.10-rc1"]);
    }
}

//! A TPM's response codes, as in part 2 of the TPM 2.0 specification.

use std::io;

/// In such a code, further bits tell which handle, session or parameter is meant.
const FORMAT_ONE: u32 = 0x80;
const IS_PARAMETER: u32 = 0x40;

/// The TPM has refused a command.
#[derive(Debug, thiserror::Error)]
#[error("the TPM answered the command {command:#x} with {code:#x}{}", advice(*.code))]
pub struct Refused {
    pub command: u32,
    pub code: u32,
}

impl Refused {
    pub fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// Whether it objects to a parameter, as it does to a template with an algorithm that it lacks.
    pub fn is_about_parameter(&self) -> bool {
        self.code & (FORMAT_ONE | IS_PARAMETER) == FORMAT_ONE | IS_PARAMETER
    }

    pub fn counts_towards_lockout(&self) -> bool {
        self.code & 0xff == 0x08e
    }
}

fn advice(code: u32) -> &'static str {
    match if code & FORMAT_ONE == 0 { code & 0xfff } else { code & 0xbf } {
        0x085 | 0x120 => ": its endorsement hierarchy is turned off. Turn it on in the firmware's settings",
        0x08e | 0x0a2 => ": its endorsement hierarchy has another password. Give that with --tpm-password-file",
        0x100 => ": it has not been started. Turn it on in the firmware's settings, and reboot",
        0x101 => ": it has failed its self-test. Turn the machine off and on, and update the TPM's firmware",
        0x12d | 0x130 => ": its firmware is being updated. Reboot the machine",
        0x143 => ": that command is blocked or missing. Use /dev/tpmrm0, and update the TPM's firmware",
        0x902..=0x905 => ": other programs have filled its memory. Have all of them use /dev/tpmrm0",
        0x908 | 0x90a | 0x922 | 0x923 => ": it stays busy. Look for another program that uses it",
        0x921 => ": it is locked out after wrong passwords. Wait, or run `tpm2_dictionarylockout --clear-lockout`",
        _ => ". `tpm2_rc_decode` explains that code",
    }
}

/// None where the TPM has refused, which leaves the connection usable.
pub fn unless_refused<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if Refused::of(&error).is_some() => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_gets_its_advice_whichever_session_or_handle_it_names_and_from_the_kernel_too() {
        for (code, word) in [(0x9a2, "password"), (0xa8e, "password"), (0x185, "turned off"), (0xb0143, "blocked")] {
            assert!(advice(code).contains(word), "{code:#x}");
        }
    }
}

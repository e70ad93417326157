//! One connection to a TPM. What it loads is flushed when it ends, since a TPM has room for three objects.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use nodevouch_api::attestation::wire::Reader;

use super::refused::Refused;
use super::wire::{Auth, HEADER_BYTES, Header, MAX_BYTES, command, header};

const FLUSH_CONTEXT: u32 = 0x165;
/// TPM_RC_YIELDED, TPM_RC_TESTING and TPM_RC_RETRY.
const TRY_AGAIN: [u32; 3] = [0x908, 0x90a, 0x922];
const NO_ROOM_FOR_OBJECT: u32 = 0x902;
const NO_ROOM_FOR_SESSION: u32 = 0x903;
const ATTEMPTS: usize = 8;
/// What Linux allows a chip for deriving an RSA key. Two minutes have been seen.
pub const LONGEST_COMMAND: Duration = Duration::from_mins(5);

pub struct Tpm {
    /// None once a read or a write has failed, after which answers could be out of step with commands.
    stream: Option<File>,
    loaded: Vec<u32>,
    /// The kernel lists every program's sessions, so on a device they are not ours to end.
    is_shared: bool,
}

impl Tpm {
    pub fn open(path: &Path) -> io::Result<Self> {
        let kind = path.metadata()?.file_type();
        let stream = if kind.is_socket() {
            let socket = UnixStream::connect(path)?;
            socket.set_read_timeout(Some(LONGEST_COMMAND))?;
            File::from(OwnedFd::from(socket))
        } else if kind.is_char_device() {
            File::options().read(true).write(true).open(path).map_err(with_advice)?
        } else {
            return Err(io::Error::other("it is neither a device nor a socket"));
        };
        Ok(Self { stream: Some(stream), loaded: Vec::new(), is_shared: kind.is_char_device() })
    }

    /// Gives what follows the answer's header.
    pub fn call(&mut self, code: u32, handles: &[u32], auths: &[Auth<'_>], parameters: &[u8]) -> io::Result<Vec<u8>> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (result, body) = self.exchange(&command(code, handles, auths, parameters))?;
            match result {
                0 => return Ok(body),
                _ if attempts.next().is_none() => {
                    return Err(io::Error::other(Refused { command: code, code: result }));
                }
                NO_ROOM_FOR_OBJECT => self.flush_leftovers(0x8000_0000)?,
                NO_ROOM_FOR_SESSION if !self.is_shared => self.flush_leftovers(0x0300_0000)?,
                _ if TRY_AGAIN.contains(&result) => std::thread::sleep(Duration::from_millis(100)),
                _ => return Err(io::Error::other(Refused { command: code, code: result })),
            }
        }
    }

    /// For a command whose answer starts with a new handle. Gives that, and the rest.
    pub fn load(
        &mut self,
        code: u32,
        handles: &[u32],
        auths: &[Auth<'_>],
        parameters: &[u8],
    ) -> io::Result<(u32, Vec<u8>)> {
        let answer = self.call(code, handles, auths, parameters)?;
        let mut rest = Reader(&answer);
        let handle = rest.word()?;
        self.loaded.push(handle);
        Ok((handle, rest.0.to_vec()))
    }

    /// For a session that the TPM has ended by itself.
    pub fn forget(&mut self, handle: u32) {
        self.loaded.retain(|other| *other != handle);
    }

    /// A handle that this connection has not loaded is left alone.
    pub fn flush(&mut self, handle: u32) {
        if self.loaded.contains(&handle) {
            self.forget(handle);
            let _ = self.exchange(&command(FLUSH_CONTEXT, &[handle], &[], &[]));
        }
    }

    /// With no resource manager a TPM has one user at a time, so what else is loaded was left by an earlier one.
    fn flush_leftovers(&mut self, first: u32) -> io::Result<()> {
        for handle in first..first + 3 {
            if !self.loaded.contains(&handle) {
                self.exchange(&command(FLUSH_CONTEXT, &[handle], &[], &[]))?;
            }
        }
        Ok(())
    }

    fn exchange(&mut self, command: &[u8]) -> io::Result<(u32, Vec<u8>)> {
        let mut stream = self.stream.take().ok_or(io::ErrorKind::NotConnected)?;
        stream.write_all(command)?;
        let answer = read_answer(&mut stream)?;
        self.stream = Some(stream);
        Ok(answer)
    }
}

fn with_advice(error: io::Error) -> io::Error {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            ". The agent needs the device's group, and a pod needs to be given the device"
        }
        io::ErrorKind::ResourceBusy => ". Use /dev/tpmrm0, which several programs can open at once",
        _ => "",
    };
    io::Error::new(error.kind(), format!("{error}{advice}"))
}

/// Older kernels drop what one read leaves, so each read has room for a whole answer.
fn read_answer(stream: &mut impl Read) -> io::Result<(u32, Vec<u8>)> {
    let (mut answer, mut filled) = (vec![0; MAX_BYTES], 0);
    loop {
        match stream.read(&mut answer[filled..])? {
            0 => return Err(io::Error::other("it has closed the connection")),
            count => filled += count,
        }
        if filled >= HEADER_BYTES
            && let Header { length, code } = header(&answer)?
            && filled >= length
        {
            return Ok((code, answer[HEADER_BYTES..length].to_vec()));
        }
    }
}

impl Drop for Tpm {
    fn drop(&mut self) {
        for handle in self.loaded.clone() {
            self.flush(handle);
        }
    }
}

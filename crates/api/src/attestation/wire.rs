//! The TPM's encoding of structures, as in part 2 of the TPM 2.0 specification. All numbers are big-endian.

use std::io;

pub const SHA256: u16 = 0x000b;
pub const SHA384: u16 = 0x000c;

/// The bytes, after their length.
pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// What is left of a structure.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| io::Error::other("the TPM's answer is cut short"))
    }

    fn number(&mut self, bytes: usize) -> io::Result<u32> {
        Ok(self.take(bytes)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    pub fn short(&mut self) -> io::Result<u16> {
        Ok(self.number(2)? as u16)
    }

    pub fn word(&mut self) -> io::Result<u32> {
        self.number(4)
    }

    pub fn sized(&mut self) -> io::Result<&'a [u8]> {
        let length = self.short()?;
        self.take(length.into())
    }

    /// A number of this length. Some TPMs leave out its leading zeros.
    pub fn padded(&mut self, length: usize) -> Option<Vec<u8>> {
        let bytes = self.sized().ok()?;
        Some([&vec![0; length.checked_sub(bytes.len())?], bytes].concat())
    }
}

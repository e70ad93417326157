//! Makes a stream of bytes valid UTF-8.
//!
//! A kubelet can put any bytes in its Node's `managedFields`, and the API server sends them on as they are. kube
//! refuses such an answer whole, so one node could fail every list and watch.

/// Holds the start of a character that a chunk has cut.
#[derive(Default)]
pub struct Repair(Vec<u8>);

impl Repair {
    /// The next chunk, with `?` for each sequence that is no character.
    pub fn chunk<B: AsRef<[u8]> + From<Vec<u8>>>(&mut self, chunk: B) -> B {
        if self.0.is_empty() && str::from_utf8(chunk.as_ref()).is_ok() {
            return chunk;
        }
        let bytes = [&std::mem::take(&mut self.0), chunk.as_ref()].concat();
        let (mut repaired, mut rest) = (Vec::with_capacity(bytes.len()), &bytes[..]);
        while let Err(error) = str::from_utf8(rest) {
            let (valid, after) = rest.split_at(error.valid_up_to());
            repaired.extend(valid);
            rest = &after[error.error_len().unwrap_or(after.len())..];
            match error.error_len() {
                Some(_) => repaired.push(b'?'),
                None => self.0 = after.to_vec(),
            }
        }
        repaired.extend(rest);
        repaired.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wherever_it_is_cut_characters_are_kept_and_the_rest_is_replaced() {
        let bytes = ["aé€😀".as_bytes(), b"\xff\xe2\x82\"\xed\xa0\x80", "é}".as_bytes()].concat();
        for size in 1..=bytes.len() {
            let mut repair = Repair::default();
            let repaired: Vec<_> = bytes.chunks(size).flat_map(|chunk| repair.chunk(chunk.to_vec())).collect();
            assert_eq!(String::from_utf8(repaired).unwrap(), "aé€😀??\"???é}");
        }
    }
}

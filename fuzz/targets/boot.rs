//! A firmware's log and a quote are read without a panic, and nothing after an honest boot changes what it shows.

#![no_main]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/src/boot.rs"]
mod boot;

use std::sync::LazyLock;

use boot::{Event, Log, Signer};
use nodevouch_engine::boot::{Shown, read_log};

static SIGNER: LazyLock<Signer> = LazyLock::new(Signer::default);

/// With digests that fit, which a fuzzer would never find.
fn events(bytes: &[u8]) -> Vec<Event> {
    let event = |piece: &[u8]| {
        let ([choice, kind], data) = piece.split_first_chunk()?;
        Some(match ["SecureBoot", "PK", "KEK", "db"].get(usize::from(choice % 8)) {
            Some(name) => Event::variable(name, data),
            None => Event::new([4, 7, 7, 0][usize::from(choice % 4)], (*kind).into(), data),
        })
    };
    bytes.split(|byte| *byte == 0xfe).filter_map(event).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((mode, bytes)) = bytes.split_first() else { return };
    let off = Log::of_boot(false, "kernel");
    let honest = read_log(&off.bytes(), &off.digest()).unwrap().values.unwrap();
    match mode % 4 {
        // Any file, for the PCRs of a machine that has Secure Boot off.
        0 => assert!(read_log(bytes, &off.digest()).ok().is_none_or(|boot| boot.values == Some(honest))),
        // Any events that root adds.
        1 => {
            let log = Log([off.0, events(bytes)].concat());
            let values = read_log(&log.bytes(), &log.digest()).unwrap().values.unwrap();
            assert!(!values.secure && values.keys == honest.keys);
        }
        // Any firmware.
        2 => {
            let log = Log([events(bytes), vec![Event::new(7, boot::SEPARATOR, [0; 4])]].concat());
            let _ = read_log(&log.bytes(), &log.digest());
        }
        _ => drop(Shown::check(&SIGNER.sign(bytes.to_vec()), &off.bytes(), SIGNER.key(), b"nonce")),
    }
});

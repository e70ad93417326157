//! Why a quote or a log gives no values.

use nodevouch_api::boot::MAX_LOG_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("its quote is not signed by the key that was activated for its enrolled TPM")]
    OtherSigner,
    #[error("what its TPM has signed is no quote")]
    NotAQuote,
    #[error("its quote is not over this report's challenge")]
    OldQuote,
    #[error("its quote is not of PCRs 4 and 7 in the SHA-256 bank. Turn that bank on in the firmware's settings")]
    OtherPcrs,
    #[error("its firmware's log is over the limit of {} KiB", MAX_LOG_BYTES / 1024)]
    TooLarge,
    #[error("its firmware's log is cut short or malformed")]
    Malformed,
    #[error("its firmware's log has no SHA-256 digests. Turn that bank on in the firmware's settings")]
    NoSha256,
    #[error("its firmware's log does not fit its quote, as when a program has extended PCR 4 or 7 since the boot")]
    Mismatch,
    #[error("its firmware has measured no separator into PCR 7")]
    NoSeparator,
    #[error("its firmware has measured an error into PCR 7")]
    FirmwareError,
    #[error("an event of PCR 7 in its firmware's log does not match its digest")]
    EditedEvent,
    #[error("its firmware ran in debug mode")]
    DebugMode,
    #[error("its firmware has measured {0} more than once, as it may when that is changed. Boot the machine again")]
    Repeated(&'static str),
    #[error("its firmware has measured no valid {0}")]
    Lacks(&'static str),
}

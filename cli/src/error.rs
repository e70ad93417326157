//! What stops a command.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A flag, an argument or a file is wrong.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Forbidden(String),
    /// The cluster does not serve this, or the file holds none.
    #[error("{0}")]
    Missing(String),
}

//! One watch, from its start to its end.

use std::time::Duration;

use bytes::BytesMut;
use http::Method;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use crate::api::Api;
use crate::client::unreachable;
use crate::error::{ApiError, Call};
use crate::kind::escape;
use crate::protobuf;
use crate::wire::{self, Frame, WatchEvent};

/// The API server is asked to end each watch after this time.
const WATCH_SECONDS: u64 = 30;
/// So a watch that is silent for longer than this is dead.
pub const WATCH_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS + 3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchEnd {
    /// It gave an event or a bookmark.
    Active,
    /// It gave nothing. A watch from a resource version that the API server has not reached looks like this too.
    Silent,
}

impl<K: DeserializeOwned> Api<K> {
    /// Hands on the events after `version`, and moves `version` along with them.
    pub async fn watch(
        &self,
        version: &mut String,
        mut handle: impl FnMut(WatchEvent<K>),
    ) -> Result<WatchEnd, ApiError> {
        let call = Call { verb: "watch".to_owned(), path: self.path.clone() };
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}{}", self.selectors);
        let request = self.request(Method::GET, &format!("{}?{query}&resourceVersion={}", self.path, escape(version)));
        let request = request.body(Vec::new()).map_err(|error| ApiError::Refused(format!("{call}: {error}")))?;
        let timed_out = |_| ApiError::Unreachable(format!("{call}: it timed out after {WATCH_TIMEOUT:?} of silence"));
        let response =
            tokio::time::timeout(WATCH_TIMEOUT, self.client.open(&call, request)).await.map_err(timed_out)??;
        let content_type = response.headers().get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let reader = self.protobuf.filter(|_| content_type.starts_with(protobuf::CONTENT_TYPE.as_bytes()));
        let (mut body, mut buffer, mut end) = (response.into_body(), BytesMut::new(), WatchEnd::Silent);
        while let Some(part) = tokio::time::timeout(WATCH_TIMEOUT, body.frame()).await.map_err(timed_out)? {
            let Ok(chunk) = part.map_err(|error| unreachable(&call, &error))?.into_data() else { continue };
            buffer.extend_from_slice(&chunk);
            let mut next_frame = || match reader {
                Some(reader) => protobuf::split_frame(&mut buffer).map(reader.frame),
                // Only a chunk with a line break can end a line, so a long line is not searched again and again.
                None if !chunk.contains(&b'\n') => None,
                None => {
                    let length = buffer.iter().position(|byte| *byte == b'\n')?;
                    Some(wire::json_frame(&buffer.split_to(length + 1)))
                }
            };
            while let Some(frame) = next_frame() {
                match frame.map_err(|cause| ApiError::Unreadable(format!("{call}: {cause}")))? {
                    Frame::Progress { version: reached, event } => {
                        (*version, end) = (reached, WatchEnd::Active);
                        event.into_iter().for_each(&mut handle);
                    }
                    Frame::Failed(failure) => return Err(ApiError::new(&call, &failure)),
                }
            }
        }
        Ok(end)
    }
}

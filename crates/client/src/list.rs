//! Lists, a page at a time.

use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::request::Builder;
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::api::Api;
use crate::error::ApiError;
use crate::kind::escape;
use crate::protobuf;
use crate::wire::{self, Page, UnreadPage};

/// Two pages are held at a time. The number of objects in a page is chosen to come near this size.
const PAGE_BYTES: usize = 1024 * 1024;
/// Large objects can follow small ones. A page that passes this is given up, and a smaller one is asked for.
const MAX_PAGE_BYTES: usize = 16 * PAGE_BYTES;
/// A rule can take a megabyte and a report 64 KiB, so the first page is small.
const FIRST_PAGE: usize = 16;
const MAX_PAGE: usize = 500;
/// While the API server sheds load. The token for the next page lasts five minutes.
const PAGE_REPEATS: u32 = 30;

impl<K: DeserializeOwned> Api<K> {
    pub async fn list(&self) -> Result<Vec<K>, ApiError> {
        let mut all = Vec::new();
        self.visit(|object| all.push(object)).await?;
        Ok(all)
    }

    /// Visits every object, and gives the list's resource version.
    ///
    /// Objects are parsed one at a time, while the API server makes the next page.
    pub async fn visit(&self, mut visit: impl FnMut(K)) -> Result<String, ApiError> {
        let mut page = self.page(FIRST_PAGE, "").await?;
        loop {
            let UnreadPage { metadata, items, read } = page;
            let bytes: usize = items.iter().map(Bytes::len).sum();
            let limit = (PAGE_BYTES * items.len() / bytes.max(1)).clamp(1, MAX_PAGE);
            let visit_all =
                sharing_the_thread(items, |item| read(item).map(&mut visit).map_err(|cause| self.unreadable(&cause)));
            if metadata.next.is_empty() {
                return visit_all.await.map(|()| metadata.resource_version);
            }
            (page, ()) = tokio::try_join!(self.page(limit, &metadata.next), visit_all)?;
        }
    }

    async fn page(&self, mut limit: usize, token: &str) -> Result<UnreadPage<K>, ApiError> {
        let mut repeats = self.page_repeats();
        loop {
            let request = self.page_request(&format!("limit={limit}&continue={}", escape(token))).body(Vec::new());
            // A server may ignore the limit, so the smallest page can have any size.
            let max_bytes = if limit > 1 { MAX_PAGE_BYTES } else { usize::MAX };
            // A buffer that grew by doubling would leave as much again behind.
            let buffer = Vec::with_capacity(if token.is_empty() { 0 } else { PAGE_BYTES + PAGE_BYTES / 4 });
            match self.client.fetch_into(buffer, max_bytes, request).await {
                Err(ApiError::TooLarge(_)) if limit > 1 => limit = limit.div_ceil(FIRST_PAGE),
                // Starting again from the first page would only add to the load.
                Err(ApiError::Busy { wait, .. }) if repeats.next().is_some() => tokio::time::sleep(wait).await,
                body => return self.split_page(body?),
            }
        }
    }

    /// A client that tries each call again by itself has done so already.
    fn page_repeats(&self) -> std::ops::Range<u32> {
        0..if self.client.options.retries_when_busy == 0 { PAGE_REPEATS } else { 0 }
    }

    /// The resource version that a list would have now.
    pub async fn current_version(&self) -> Result<String, ApiError> {
        let body = self.client.fetch(self.page_request("limit=1").body(Vec::new())).await?;
        Ok(self.split_page(body)?.metadata.resource_version)
    }

    /// These printer columns of every object, which are far less to send than the objects.
    ///
    /// They come in one page from the API server's cache, which can lag as a watch does.
    /// An older CRD may lack those after the first `required`, which are then empty.
    pub async fn columns<const N: usize>(
        &self,
        names: [&str; N],
        required: usize,
    ) -> Result<Vec<[String; N]>, ApiError> {
        #[derive(Deserialize)]
        struct Row {
            cells: Vec<serde_json::Value>,
        }
        let accept = HeaderValue::from_static("application/json;as=Table;v=v1;g=meta.k8s.io");
        let mut request = self.page_request("includeObject=None&resourceVersion=0");
        request.headers_mut().map(|headers| headers.insert(ACCEPT, accept));
        let body = self.client.fetch(request.body(Vec::new())).await?;
        let table: Page<Row> = wire::json(&body).map_err(|cause| self.unreadable(&cause))?;
        let indexes = names.map(|name| table.columns.iter().position(|column| column.name == name));
        if indexes[..required].contains(&None) {
            return Err(self.unreadable(&format!("its CRD lacks one of the columns {}", names[..required].join(", "))));
        }
        let cell = |row: &Row, index: Option<usize>| Some(row.cells.get(index?)?.as_str()?.to_owned());
        Ok(table.items.iter().map(|row| indexes.map(|index| cell(row, index).unwrap_or_default())).collect())
    }

    fn page_request(&self, query: &str) -> Builder {
        self.request(Method::GET, &format!("{}?{query}{}", self.path, self.selectors))
    }

    fn split_page(&self, body: Bytes) -> Result<UnreadPage<K>, ApiError> {
        let page = match self.protobuf {
            Some(reader) if protobuf::is_protobuf(&body) => (reader.page)(body),
            _ => wire::json_page(body),
        };
        page.map_err(|cause| self.unreadable(&cause))
    }

    fn unreadable(&self, cause: &str) -> ApiError {
        ApiError::Unreadable(format!("GET {}: {cause}", self.path))
    }
}

/// Lets other tasks run between two items, for up to as long as the items take. Anyone can keep the other tasks busy
/// with requests, so to let them run after every item would make a list take minutes.
async fn sharing_the_thread<T, E>(items: Vec<T>, mut work: impl FnMut(T) -> Result<(), E>) -> Result<(), E> {
    let (start, mut given) = (Instant::now(), Duration::ZERO);
    for item in items {
        work(item)?;
        let now = Instant::now();
        if 2 * given <= now - start {
            tokio::task::yield_now().await;
            given += now.elapsed();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn other_tasks_get_a_turn_but_slow_ones_do_not_get_one_for_each_item() {
        let (turns, items) = (Cell::new(0), Cell::new(0));
        let slow_task = async {
            while items.get() < 100 {
                turns.update(|turns| turns + 1);
                tokio::time::advance(Duration::from_secs(1)).await;
            }
        };
        let list = sharing_the_thread(vec![(); 100], |()| {
            items.update(|items| items + 1);
            Ok::<_, ()>(())
        });
        assert_eq!(tokio::join!(list, slow_task).0, Ok(()));
        assert!((1..=3).contains(&turns.get()), "{turns:?}");
    }
}

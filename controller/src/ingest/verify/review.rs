//! Asks the API server whose a token is.

use std::net::IpAddr;

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use nodevouch_api::NAME;
use nodevouch_client::{Api, Client};
use prometheus_client::metrics::counter::Counter;

use super::rate_limits::RateLimits;
use super::user::User;
use crate::ingest::refusal::{Code, Refusal};

pub struct Reviewer {
    reviews: Api<TokenReview>,
    count: Counter,
    pub limits: RateLimits,
}

impl Reviewer {
    pub fn start(client: &Client, count: &Counter) -> Self {
        Self { reviews: client.api(""), count: count.clone(), limits: RateLimits::start(client) }
    }

    pub async fn review(&self, token: &str, address: IpAddr) -> Result<User, Refusal> {
        let ticket = self.limits.for_token(token, address).await?;
        let spec = TokenReviewSpec { token: token.to_owned().into(), audiences: Some(vec![NAME.to_owned()]) };
        self.count.inc();
        let review = self.reviews.create(&TokenReview { spec, ..TokenReview::default() }).await?;
        let user = user_of(review.status.unwrap_or_default())?;
        self.limits.passed(ticket, &user)?;
        Ok(user)
    }
}

/// Why the API server did not pass a token for our audience.
enum Rejection {
    WrongAudience,
    Expired,
    Invalidated,
    Other,
}

impl Rejection {
    /// A TokenReview gives its cause only as text. This is the one place that reads that text, which could quote the
    /// token and so goes no further.
    fn of(status: &TokenReviewStatus) -> Self {
        let says = |word| status.error.as_ref().is_some_and(|error| error.contains(word));
        // An authenticator that knows nothing of audiences passes a token meant for anyone, and names no audience.
        if status.authenticated == Some(true) || says("audience") {
            Self::WrongAudience
        } else if says("expired") {
            Self::Expired
        } else if says("invalidated") {
            Self::Invalidated
        } else {
            Self::Other
        }
    }
}

fn user_of(status: TokenReviewStatus) -> Result<User, Refusal> {
    if status.authenticated == Some(true) && status.audiences.iter().flatten().any(|audience| audience == NAME) {
        return Ok(User::new(status.user.unwrap_or_default()));
    }
    let invalid = |cause| Refusal::new(Code::InvalidToken, format!("the API server refused the token: {cause}"));
    Err(match Rejection::of(&status) {
        Rejection::WrongAudience => {
            Refusal::new(Code::WrongAudience, format!("the token is not for the audience {NAME}"))
        }
        Rejection::Expired => invalid("it has expired"),
        Rejection::Invalidated => invalid("its pod or account is gone"),
        Rejection::Other => invalid("it is not one of this cluster's, or its pod or account is gone"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_that_passes_for_no_audience_or_another_is_refused() {
        let code = |audiences| {
            let status = serde_json::from_value(json!({"authenticated": true, "audiences": audiences})).unwrap();
            user_of(status).err().map(|refusal| refusal.code)
        };
        let wrong = Some(Code::WrongAudience);
        assert_eq!([json!(null), json!(["api"]), json!(["nodevouch"])].map(code), [wrong, wrong, None]);
    }
}

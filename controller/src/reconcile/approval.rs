//! Approves a CertificateSigningRequest.

use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};

use super::writer::{WriteError, Writer};

/// Only the version that was read is approved. Tells whether it was, which in a dry run it is not.
pub async fn approve(
    writer: &Writer,
    mut object: CertificateSigningRequest,
    reason: &str,
    message: String,
) -> Result<bool, WriteError> {
    object.status.get_or_insert_default().conditions.get_or_insert_default().push(CertificateSigningRequestCondition {
        type_: "Approved".to_owned(),
        status: "True".to_owned(),
        reason: Some(reason.to_owned()),
        message: Some(message),
        ..CertificateSigningRequestCondition::default()
    });
    let what = format!("approve the request {}", object.metadata.name.as_deref().unwrap_or_default());
    Ok(writer.write(what, async |client| client.api("").replace_part(&object, "approval").await).await?.is_some())
}

//! Whom a link trusts, and who it says that it is.

use tokio_native_tls::native_tls::{Certificate, Identity, TlsConnector};

use crate::settings::field::{Field, Table};
use crate::settings::{Result, document};

pub(super) const KEYS: &[&str] = &["ca_file", "cert_file", "key_file"];

/// With `ca_file` it trusts only that, and otherwise the system's certificates.
pub(super) fn connector(table: Table<'_>) -> Result<TlsConnector> {
    let mut builder = TlsConnector::builder();
    if let Some(field) = table.get("ca_file") {
        let found = Certificate::stack_from_pem(pem(field)?.as_bytes()).unwrap_or_default();
        if found.is_empty() {
            return Err(field.refuse("has no certificate in PEM"));
        }
        builder.disable_built_in_roots(true);
        for certificate in found {
            builder.add_root_certificate(certificate);
        }
    }
    if table.get("cert_file").or(table.get("key_file")).is_some() {
        let (certificate, key) = (table.require("cert_file")?, table.require("key_file")?);
        let identity = Identity::from_pkcs8(pem(certificate)?.as_bytes(), pem(key)?.as_bytes());
        builder.identity(identity.map_err(|_| {
            key.refuse(
                "and `cert_file` are not a PKCS #8 key (BEGIN PRIVATE KEY) and its certificate",
            )
        })?);
    }
    builder.build().map_err(|error| table.field.error(format!("cannot set up TLS: {error}")))
}

fn pem(field: Field<'_>) -> Result<String> {
    document::read_text(&field.path()?)
        .map_err(|error| field.refuse(format!("cannot be read: {error}")))
}

//! Whom a link trusts, and who it says that it is.

use metergate_core::settings::Result;
use metergate_core::settings::field::{Field, Table};
use metergate_text::text;
use tokio_native_tls::native_tls::{Certificate, Identity, TlsConnector};

pub(super) const KEYS: &[&str] = &["ca_file", "cert_file", "key_file"];

/// With `ca_file` it trusts only that, and otherwise the system's certificates.
pub(super) fn connector(table: Table<'_>) -> Result<TlsConnector> {
    let mut builder = TlsConnector::builder();
    if let Some(field) = table.get("ca_file") {
        let found = Certificate::stack_from_pem(pem(field)?.as_bytes()).unwrap_or_default();
        if found.is_empty() {
            return Err(field.refuse(text!("has no certificate in PEM", "中没有 PEM 格式的证书")));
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
            key.refuse(text!(
                "and `cert_file` are not a PKCS #8 key (BEGIN PRIVATE KEY) and its certificate",
                "与 `cert_file` 不是配对的 PKCS #8 私钥（BEGIN PRIVATE KEY）和证书"
            ))
        })?);
    }
    builder.build().map_err(|error| {
        table.field.error(text!("cannot set up TLS", "无法初始化 TLS").because(error))
    })
}

fn pem(field: Field<'_>) -> Result<String> {
    field
        .document
        .files
        .text(&field.path()?)
        .map_err(|error| field.refuse(text!("cannot be read", "无法读取").because(error)))
}

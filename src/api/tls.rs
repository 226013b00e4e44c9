//! TLS configuration: the certificate of both listeners, and the trust roots of outgoing connections.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use parking_lot::RwLock;
use rustls::{
    ClientConfig, ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

// The `[tls]` settings. The fields' doc comments are their help texts.
#[derive(PartialEq, confique::Config)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct TlsConfig {
    /// A certificate chain in PEM. If it is set, both listeners use TLS
    #[config(layer_attr(arg(long = "tls-certificate-file")))]
    #[config(layer_attr(arg(env = "DOCKET_TLS_CERTIFICATE_FILE", value_name = "FILE")))]
    pub certificate_file: Option<PathBuf>,

    /// The certificate's private key in PEM
    #[config(layer_attr(arg(long = "tls-key-file")))]
    #[config(layer_attr(arg(env = "DOCKET_TLS_KEY_FILE", value_name = "FILE")))]
    pub key_file: Option<PathBuf>,
}

fn get_crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let parse_file = || CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>();
    let chain = parse_file().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!chain.is_empty(), "{} contains no PEM certificate", path.display());
    Ok(chain)
}

impl TlsConfig {
    /// Reads the configured files. Returns `None` if there are none, which means plain text.
    pub fn load_certificate(&self) -> anyhow::Result<Option<Arc<ServerCertificate>>> {
        let (certificate_file, key_file) = match (&self.certificate_file, &self.key_file) {
            (None, None) => return Ok(None),
            (Some(certificate_file), Some(key_file)) => (certificate_file, key_file),
            _ => bail!("certificate_file and key_file must be set together"),
        };
        Ok(Some(Arc::new(ServerCertificate {
            certified_key: RwLock::new(read_certified_key(certificate_file, key_file)?),
            certificate_file: certificate_file.clone(),
            key_file: key_file.clone(),
        })))
    }
}

/// The certificate that both listeners present. A reload affects only later handshakes.
#[derive(Debug)]
pub struct ServerCertificate {
    certificate_file: PathBuf,
    key_file: PathBuf,
    certified_key: RwLock<Arc<CertifiedKey>>,
}

impl ServerCertificate {
    /// Returns a configuration that presents the most recently loaded certificate.
    pub fn build_server_config(self: Arc<Self>) -> anyhow::Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(get_crypto_provider())
            .with_safe_default_protocol_versions()?;
        Ok(builder.with_no_client_auth().with_cert_resolver(self))
    }

    /// Reads both files again. On an error, the current certificate stays in use.
    pub fn reload(&self) -> anyhow::Result<()> {
        let certified_key = read_certified_key(&self.certificate_file, &self.key_file)?;
        *self.certified_key.write() = certified_key;
        Ok(())
    }
}

impl ResolvesServerCert for ServerCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.certified_key.read().clone())
    }
}

fn read_certified_key(
    certificate_file: &Path,
    key_file: &Path,
) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = read_certificates(certificate_file)?;
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_file(key_file)
        .ok()
        .with_context(|| format!("cannot read a private key in PEM from {}", key_file.display()))?;
    let certified_key =
        CertifiedKey::from_der(chain, key, &get_crypto_provider()).with_context(|| {
            format!(
                "cannot use {} with the key in {}",
                certificate_file.display(),
                key_file.display()
            )
        })?;
    Ok(Arc::new(certified_key))
}

/// Returns a configuration that trusts the system's root certificates, and those in `ca_file`.
pub fn build_client_config(ca_file: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(get_crypto_provider())
        .with_safe_default_protocol_versions()?;
    let extra_roots = ca_file.map(read_certificates).transpose()?.unwrap_or_default();
    let verifier = rustls_platform_verifier::Verifier::new_with_extra_roots(
        extra_roots,
        get_crypto_provider(),
    )?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

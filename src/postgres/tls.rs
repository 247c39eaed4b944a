//! Which certificates a connection trusts, and which it shows.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Certificate;

/// How much of the server's certificate is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verify {
    Nothing,
    Issuer,
    #[default]
    IssuerAndName,
}

/// The TLS parameters of a URL.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tls {
    pub verify: Verify,
    /// `None` for the system's authorities.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// Checks the server's certificate as far as `sslmode` asks for. It leaves the chain to rustls
/// wherever that can read it, and adds what libpq accepts beyond that.
#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    /// The certificates in `sslrootcert`.
    roots: Vec<CertificateDer<'static>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

impl Tls {
    /// Reads the files anew, so that a renewed certificate needs no restart.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with cc alone")]
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(crypto::ring::default_provider());
        let roots = self.roots.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let chain = (self.verify != Verify::Nothing).then(|| self.chain(&roots, &provider));
        let verifier = Verifier {
            chain: chain.transpose()?,
            roots,
            checks_name: self.verify == Verify::IssuerAndName,
            provider: Arc::clone(&provider),
        };
        let config = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.certificate.as_ref().zip(self.key.as_ref()) {
            None => config.with_no_client_auth(),
            Some((certificate, file)) => {
                let key = PrivateKeyDer::from_pem_file(file).map_err(|e| unusable(file, &e))?;
                let key = provider.key_provider.load_private_key(key);
                // `with_client_auth_cert` would refuse an X.509 v1 certificate, which servers take.
                let key = key.map_err(|error| unusable(file, &error))?;
                let own = CertifiedKey::new(certificates(certificate)?, key);
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own)))
            }
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn chain(
        &self,
        roots: &[CertificateDer<'static>],
        provider: &Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ServerCertVerifier>, String> {
        let Some(file) = &self.roots else {
            let system = rustls_platform_verifier::Verifier::new(Arc::clone(provider));
            return Ok(Arc::new(system.map_err(|error| error.to_string())?));
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let own = WebPkiServerVerifier::builder_with_provider(store.into(), Arc::clone(provider));
        Ok(own.build().map_err(|error| unusable(file, &error))?)
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|e| unusable(file, &e))
}

fn unusable(file: &Path, error: &dyn std::error::Error) -> String {
    format!("cannot use {}: {error}", file.display())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let read = |all: &[CertificateDer<'_>]| -> Vec<Certificate> {
            all.iter().filter_map(|der| Certificate::parse(der).ok()).collect()
        };
        let (certificate, roots, issuers) =
            (Certificate::parse(own)?, read(&self.roots), read(others));
        let wrong_name = if certificate.is_refused_by_rustls() {
            let algorithms = self.provider.signature_verification_algorithms.all;
            certificate.verify_chain(&issuers, &roots, now, algorithms)?;
            let (expected, presented) = (name.to_owned(), certificate.names(name));
            CertificateError::NotValidForNameContext { expected, presented }
        } else {
            match chain.verify_server_cert(own, others, name, ocsp, now) {
                // rustls looks at the name last, so the chain has passed.
                Err(Error::InvalidCertificate(
                    error @ (CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. }),
                )) => error,
                result => return result,
            }
        };
        // rustls has not checked a common name against the limits that an authority may have.
        let is_constrained = issuers.iter().chain(&roots).any(Certificate::has_name_constraints);
        match !self.checks_name || certificate.is_for(name) && !is_constrained {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(wrong_name.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let schemes = self.provider.signature_verification_algorithms.mapping;
        let scheme = schemes.iter().find(|(scheme, _)| *scheme == signature.scheme);
        let algorithms = scheme.map_or(&[][..], |(_, algorithms)| *algorithms);
        let certificate = Certificate::parse(certificate)?;
        match algorithms.iter().any(|a| certificate.has_signed(*a, message, signature.signature()))
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        let key = Certificate::parse(certificate)?.public_key()?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

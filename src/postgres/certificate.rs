//! The certificates that libpq accepts and rustls does not.
//!
//! The recipes in PostgreSQL's manual make X.509 v1 certificates, and self-signed ones that are
//! marked as authorities. Both name their host only in the common name.

use std::net::IpAddr;

use rustls::{
    CertificateError,
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
        UnixTime,
    },
};
use x509_cert::{
    TbsCertificate, Version,
    der::{
        Decode, Encode,
        asn1::AnyRef,
        oid::{
            AssociatedOid,
            db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH},
        },
    },
    ext::pkix::{
        BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
        name::GeneralName,
    },
    spki::AlgorithmIdentifierOwned,
};

/// The most certificates that may lie between a server's and its root.
const MOST_INTERMEDIATES: u8 = 6;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// An X.509 certificate of any version. Parsing it checks nothing.
#[derive(PartialEq)]
pub struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &CertificateDer<'_>) -> Result<Self, CertificateError> {
        x509_cert::Certificate::from_der(der).map(Self).map_err(|_| CertificateError::BadEncoding)
    }

    fn content(&self) -> &TbsCertificate {
        &self.0.tbs_certificate
    }

    /// `None` also if it is malformed. [`Self::check`] refuses such a certificate.
    fn extension<'a, T: Decode<'a> + AssociatedOid>(&'a self) -> Option<T> {
        self.content().get::<T>().ok().flatten().map(|(_, extension)| extension)
    }

    /// Whether rustls refuses it as a server's certificate, whoever has signed it.
    pub fn is_refused_by_rustls(&self) -> bool {
        self.content().version != Version::V3
            || self.extension::<BasicConstraints>().is_some_and(|limits| limits.ca)
    }

    pub fn has_name_constraints(&self) -> bool {
        self.content().extensions.iter().flatten().any(|any| any.extn_id == NameConstraints::OID)
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        let der = self.content().subject_public_key_info.to_der();
        der.map(Into::into).map_err(|_| CertificateError::BadEncoding)
    }

    /// Whether the key in this certificate made `signature` over `message`.
    pub fn has_signed(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        let key = &self.content().subject_public_key_info;
        let bits = key.subject_public_key.raw_bytes();
        is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
            && algorithm.verify_signature(bits, message, signature).is_ok()
    }

    /// Fails unless this certificate is one of `roots`, or leads to one through `intermediates`.
    pub fn verify_chain(
        &self,
        intermediates: &[Self],
        roots: &[Self],
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<(), CertificateError> {
        let mut current = self;
        for below in 0..=MOST_INTERMEDIATES + 1 {
            current.check(now)?;
            if roots.contains(current) {
                return Ok(());
            }
            let is_issuer =
                |issuer: &&Self| issuer.may_issue(below) && issuer.has_issued(current, algorithms);
            // An X.509 v1 certificate cannot say whether it is an authority, so only a root may be one.
            let intermediates =
                intermediates.iter().filter(|any| any.content().version == Version::V3);
            let issuer = roots.iter().chain(intermediates).find(is_issuer);
            current = issuer.ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer)
    }

    /// What must hold for every certificate of a chain.
    fn check(&self, now: UnixTime) -> Result<(), CertificateError> {
        let content = self.content();
        if now.as_secs() < content.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > content.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        let known =
            [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        let mut extensions = content.extensions.iter().flatten();
        if extensions.any(|any| any.critical && !known.contains(&any.extn_id))
            || self.has_name_constraints()
        {
            return Err(CertificateError::UnhandledCriticalExtension);
        }
        let malformed = |_| CertificateError::BadEncoding;
        content.get::<KeyUsage>().map_err(malformed)?;
        content.get::<SubjectAltName>().map_err(malformed)?;
        match content.get::<ExtendedKeyUsage>().map_err(malformed)? {
            Some((_, purposes)) if !purposes.0.contains(&ID_KP_SERVER_AUTH) => {
                Err(CertificateError::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    /// Whether it is an authority that allows so many intermediate certificates `below` it.
    fn may_issue(&self, below: u8) -> bool {
        let allows = |limits: BasicConstraints| {
            limits.ca && limits.path_len_constraint.is_none_or(|most| below <= most)
        };
        let content = self.content();
        let is_v1_root = content.version == Version::V1 && content.issuer == content.subject;
        (is_v1_root || self.extension().is_some_and(allows))
            && self.extension::<KeyUsage>().is_none_or(|usage| usage.key_cert_sign())
    }

    fn has_issued(&self, other: &Self, algorithms: &[Algorithm]) -> bool {
        let Ok(message) = other.content().to_der() else { return false };
        let verifies = |algorithm: &Algorithm| {
            is_algorithm(&other.content().signature, &algorithm.signature_alg_id())
                && self.has_signed(*algorithm, &message, other.0.signature.raw_bytes())
        };
        self.content().subject == other.content().issuer && algorithms.iter().any(verifies)
    }

    /// The names that libpq compares with `host`: the alternative names and, if none of them is of
    /// the host's kind (a DNS name or an IP address), the common name.
    pub fn names(&self, host: &ServerName<'_>) -> Vec<String> {
        let (mut domains, mut addresses) = (Vec::new(), Vec::new());
        for name in self.extension::<SubjectAltName>().into_iter().flat_map(|names| names.0) {
            match name {
                GeneralName::DnsName(name) => domains.push(name.to_string()),
                GeneralName::IpAddress(bytes) => addresses.extend(address(bytes.as_bytes())),
                _ => {}
            }
        }
        let of_its_kind =
            if matches!(host, ServerName::IpAddress(_)) { &addresses } else { &domains };
        let mut attributes = self.content().subject.0.iter().flat_map(|part| part.0.iter());
        let common = attributes.find(|any| any.oid == COMMON_NAME && of_its_kind.is_empty());
        let common = common.map(|name| String::from_utf8_lossy(name.value.value()).into_owned());
        domains.into_iter().chain(addresses).chain(common).collect()
    }

    /// Whether it names `host`. A `*` at the start of a name stands for one label of a DNS name.
    pub fn is_for(&self, host: &ServerName<'_>) -> bool {
        let text = host.to_str();
        let domain = text.split_once('.').filter(|_| matches!(host, ServerName::DnsName(_)));
        self.names(host).iter().any(|name| match name.strip_prefix("*.").zip(domain) {
            Some((wanted, (_, domain))) => wanted.eq_ignore_ascii_case(domain),
            None => name.eq_ignore_ascii_case(&text),
        })
    }
}

/// rustls spells an algorithm as the DER of its identifier, without the outer tag and length.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, spelled: &[u8]) -> bool {
    let is_same = |der: Vec<u8>| AnyRef::from_der(&der).is_ok_and(|any| any.value() == spelled);
    identifier.to_der().is_ok_and(is_same)
}

fn address(bytes: &[u8]) -> Option<String> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let address = v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    address.ok().map(|address| address.to_string())
}

//! Fetches the media that requests link to. A client chooses the address, so the server's own network is out of bounds.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Error};

const MAX_BYTES: u64 = 32 << 20;
const MAX_REDIRECTS: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(30);

/// Which addresses media may be fetched from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Those of the internet.
    Public,
    /// Also this machine's and its network's.
    Any,
}

#[derive(Clone)]
pub struct Fetcher(Agent);

impl Fetcher {
    pub fn new(reach: Reach) -> Self {
        Self::with_patience(reach, PATIENCE)
    }

    fn with_patience(reach: Reach, patience: Duration) -> Self {
        #[allow(deprecated, reason = "the other provider needs a large C build")]
        let cryptography = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(cryptography).build())
            // A proxy would look names up itself, past the rule.
            .proxy(None)
            .user_agent(concat!("chaski/", env!("CARGO_PKG_VERSION")))
            .max_redirects(MAX_REDIRECTS)
            .timeout_global(Some(patience));
        Self(Agent::with_parts(config.build(), DefaultConnector::new(), reach))
    }

    /// Blocks.
    pub fn get(&self, link: &str) -> Result<Vec<u8>, String> {
        let url = url::Url::parse(link).map_err(|cause| format!("the URL is not valid: {cause}"))?;
        let read = |body: ureq::Body| body.into_with_config().limit(MAX_BYTES).read_to_vec();
        self.0.get(url.as_str()).call().and_then(|response| read(response.into_body())).map_err(|error| {
            let cause = match error {
                Error::StatusCode(status) => format!("its server answered with status {status}"),
                Error::BodyExceedsLimit(_) => format!("the file is larger than {} MiB", MAX_BYTES >> 20),
                Error::Timeout(_) => format!("it took more than {} seconds", PATIENCE.as_secs()),
                Error::TooManyRedirects => format!("it redirects more than {MAX_REDIRECTS} times"),
                Error::Other(cause) => cause.to_string(),
                other => format!("{:.200}", other.to_string()),
            };
            format!("cannot fetch the URL: {cause}; correct it, or send the file as a data: URL")
        })
    }
}

/// Each connection, also after a redirect, goes to an address that has passed here.
impl Resolver for Reach {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        if *self == Self::Any || addresses.iter().all(|address| is_public(address.ip())) {
            return Ok(addresses);
        }
        Err(Error::Other("it leads to a local or private address, which needs --media-urls any".into()))
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // "This network", carrier-grade NAT, protocol assignments, benchmarks, and multicast with all above it.
            let is_reserved =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_reserved || address.is_loopback() || address.is_private() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that is in them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            // Teredo hides one.
            [0x2001, 0, ..] => false,
            [first, ..] => matches!(first, 0x2000..0x4000),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_site_that_is_silent_or_trickles_is_given_up() {
        let [silent, trickling] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = [&silent, &trickling].map(|site| site.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut connection, _) = trickling.accept().unwrap();
            let mut part = "HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n";
            while connection.write_all(part.as_bytes()).is_ok() {
                std::thread::sleep(Duration::from_millis(10));
                part = ".";
            }
        });
        for address in addresses {
            let outcome =
                Fetcher::with_patience(Reach::Any, Duration::from_millis(300)).get(&format!("http://{address}"));
            assert!(outcome.as_ref().is_err_and(|cause| cause.contains("it took more than")), "{outcome:?}");
        }
    }

    #[test]
    fn only_addresses_of_the_internet_are_public() {
        let public = "1.2.3.4 100.63.0.1 100.128.0.1 172.32.0.1 223.0.0.1 2a00::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4";
        let others = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 169.254.1.2 172.16.0.1 172.31.255.255 \
            192.0.0.8 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 fc00::1 \
            fd12::1 fe80::1 fec0::1 ff02::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1";
        for (addresses, expected) in [(public, true), (others, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}

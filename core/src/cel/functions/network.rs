//! IP addresses and CIDR ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Answer;
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, Int, Ip, String as Str};
use crate::cel::{Budget, Unevaluable};

const MALFORMED: Unevaluable = Unevaluable::Failed("an IP address or a CIDR is malformed");

/// An address with a prefix length, such as `10.0.0.1/8`. The address is kept as it was written.
#[derive(Clone, Copy, PartialEq)]
pub struct Cidr {
    address: IpAddr,
    prefix: u32,
}

/// Calls a function that parses or examines an IP address or a CIDR, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], _: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("isIP", [Str(text)]) => Bool(parse_ip(text).is_some()),
        ("ip", [Str(text)]) => Ip(parse_ip(text).ok_or(MALFORMED)?),
        ("ip.isCanonical", [Str(text)]) => {
            Bool(parse_ip(text).ok_or(MALFORMED)?.to_string() == **text)
        }
        ("isCIDR", [Str(text)]) => Bool(Cidr::parse(text).is_some()),
        ("cidr", [Str(text)]) => Value::Cidr(Cidr::parse(text).ok_or(MALFORMED)?),
        ("string", [Ip(address)]) => Value::string(&address.to_string()),
        ("family", [Ip(address)]) => Int(if address.is_ipv4() { 4 } else { 6 }),
        ("isUnspecified", [Ip(address)]) => Bool(address.is_unspecified()),
        ("isLoopback", [Ip(address)]) => Bool(address.is_loopback()),
        ("isLinkLocalUnicast", [Ip(address)]) => Bool(is_link_local_unicast(address)),
        ("isLinkLocalMulticast", [Ip(IpAddr::V4(address))]) => {
            Bool(matches!(address.octets(), [224, 0, 0, _]))
        }
        ("isLinkLocalMulticast", [Ip(IpAddr::V6(address))]) => {
            Bool(address.segments()[0] & 0xff0f == 0xff02)
        }
        ("isGlobalUnicast", [Ip(address)]) => {
            let is_local =
                address.is_unspecified() || address.is_loopback() || is_link_local_unicast(address);
            Bool(!is_local && !address.is_multicast() && *address != Ipv4Addr::BROADCAST)
        }
        (_, [Value::Cidr(cidr), rest @ ..]) => return call_cidr_method(name, cidr, rest),
        _ => return Ok(None),
    }))
}

fn call_cidr_method<'a>(name: &str, cidr: &Cidr, arguments: &[Value<'a>]) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("string", []) => Value::string(&format!("{}/{}", cidr.address, cidr.prefix)),
        ("ip", []) => Ip(cidr.address),
        ("prefixLength", []) => Int(cidr.prefix.into()),
        ("masked", []) => Value::Cidr(Cidr {
            address: cidr.mask(cidr.address),
            ..*cidr
        }),
        ("containsIP", [Ip(address)]) => Bool(cidr.contains(*address)),
        ("containsIP", [Str(text)]) => Bool(cidr.contains(parse_ip(text).ok_or(MALFORMED)?)),
        ("containsCIDR", [Value::Cidr(inner)]) => Bool(cidr.covers(inner)),
        ("containsCIDR", [Str(text)]) => Bool(cidr.covers(&Cidr::parse(text).ok_or(MALFORMED)?)),
        _ => return Ok(None),
    }))
}

/// Parses an address as Kubernetes does, which refuses an IPv4 address that is mapped into IPv6.
fn parse_ip(text: &str) -> Option<IpAddr> {
    let address: IpAddr = text.parse().ok()?;
    if address.to_canonical() != address {
        return None;
    }
    Some(address)
}

fn is_link_local_unicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

impl Cidr {
    fn parse(text: &str) -> Option<Self> {
        let (address, digits) = text.split_once('/')?;
        let address = parse_ip(address)?;
        let prefix: u32 = digits.parse().ok()?;
        let bits = if address.is_ipv4() {
            Ipv4Addr::BITS
        } else {
            Ipv6Addr::BITS
        };
        // The length may have no sign and no leading zero.
        if prefix > bits || prefix.to_string() != digits {
            return None;
        }
        Some(Self { address, prefix })
    }

    /// Clears the bits of `address` that lie beyond this prefix.
    fn mask(&self, address: IpAddr) -> IpAddr {
        match address {
            IpAddr::V4(address) => {
                (address & Ipv4Addr::from(!u32::MAX.unbounded_shr(self.prefix))).into()
            }
            IpAddr::V6(address) => {
                (address & Ipv6Addr::from(!u128::MAX.unbounded_shr(self.prefix))).into()
            }
        }
    }

    fn contains(&self, address: IpAddr) -> bool {
        self.mask(address) == self.mask(self.address)
    }

    fn covers(&self, inner: &Self) -> bool {
        self.prefix <= inner.prefix && self.contains(inner.address)
    }
}

//! From `--web.listen-address` to bound sockets.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

/// All that `:10077`, `127.0.0.1:0`, `[::1]:10077` or `name:10077` stands for.
pub fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    Ok(match address.strip_prefix(':').map(str::parse::<u16>) {
        Some(Ok(port)) => {
            let everywhere: [IpAddr; 2] = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
            everywhere.map(|ip| (ip, port).into()).into()
        }
        _ => address.to_socket_addrs()?.collect::<BTreeSet<_>>().into_iter().collect(),
    })
}

/// Binds the addresses, skipping those that this host lacks (as where IPv6 is off). Fails if none is left.
pub fn bind_available(addresses: &[SocketAddr]) -> io::Result<Vec<TcpListener>> {
    let mut listeners: Vec<TcpListener> = Vec::new();
    let mut last_error = io::Error::from(ErrorKind::AddrNotAvailable);
    for mut address in addresses.iter().copied() {
        if let Some(first) = listeners.first() {
            address.set_port(first.local_addr()?.port());
        }
        match TcpListener::bind(address) {
            Ok(listener) => listeners.push(listener),
            // Unless the host sets `net.ipv6.bindv6only`, our own `[::]` has taken IPv4 too.
            Err(_) if address.ip().is_unspecified() && !listeners.is_empty() => {}
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            Err(error) => last_error = error,
        }
    }
    if listeners.is_empty() { Err(last_error) } else { Ok(listeners) }
}

pub fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::AddrInUse => "stop what uses that port, or choose another with --web.listen-address",
        ErrorKind::PermissionDenied => "give --web.listen-address a port above 1023",
        _ => {
            "give --web.listen-address an address of this host, as in :10077, 127.0.0.1:10077 or [::1]:10077"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_that_the_host_lacks_is_passed_over_only_when_another_is_left() {
        // A link-local address without an interface can never be bound.
        let lacking: SocketAddr = "[fe80::1]:0".parse().unwrap();
        let listeners = bind_available(&[lacking, "127.0.0.1:0".parse().unwrap()]).unwrap();
        assert_eq!(listeners.len(), 1);
        assert_eq!(listeners[0].local_addr().unwrap().ip(), Ipv4Addr::LOCALHOST);
        assert!(bind_available(&[lacking]).is_err());
    }

    #[test]
    fn addresses_of_one_name_share_the_port_that_the_system_picks() {
        let addresses = ["127.0.0.2:0".parse().unwrap(), "127.0.0.3:0".parse().unwrap()];
        let ports: Vec<u16> = bind_available(&addresses)
            .unwrap()
            .iter()
            .map(|each| each.local_addr().unwrap().port())
            .collect();
        assert_eq!(ports, [ports[0]; 2]);
    }

    #[test]
    fn port_in_use_is_an_error_even_when_another_address_is_free() {
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let error =
            bind_available(&[taken.local_addr().unwrap(), "127.0.0.2:0".parse().unwrap()]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrInUse);
    }
}

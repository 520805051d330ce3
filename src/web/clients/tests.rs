use std::net::Ipv4Addr;

use super::*;

const PROMETHEUS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const OTHER_HOST: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));

/// Lets a newcomer into a full server, and returns the position of the permit that had to go.
async fn displaced(clients: &Clients, permits: &mut Vec<Arc<Permit>>, newcomer: IpAddr) -> usize {
    let leave = async {
        tokio::task::yield_now().await;
        let position = permits.iter().position(|permit| permit.lease.borrow().length.is_none()).unwrap();
        permits.remove(position).lost().await;
        position
    };
    let (permit, position) = tokio::join!(clients.admit(newcomer), leave);
    permits.push(permit);
    position
}

#[tokio::test]
async fn flood_displaces_only_the_host_that_it_comes_from() {
    let clients = Clients::with_permits(3);
    let mut permits = vec![
        clients.admit(PROMETHEUS).await,
        clients.admit(OTHER_HOST).await,
        clients.admit(OTHER_HOST).await,
    ];
    for _ in 0..10 {
        assert_eq!(displaced(&clients, &mut permits, OTHER_HOST).await, 1);
    }
}

#[tokio::test]
async fn connection_with_a_recent_request_outlasts_a_silent_one() {
    let clients = Clients::with_permits(2);
    let mut permits = vec![clients.admit(OTHER_HOST).await, clients.admit(OTHER_HOST).await];
    tokio::time::sleep(Duration::from_millis(1)).await;
    permits[0].renew();
    assert_eq!(displaced(&clients, &mut permits, OTHER_HOST).await, 1);
}

#[tokio::test]
async fn request_does_not_win_back_a_permit_that_is_promised() {
    let clients = Clients::with_permits(1);
    let permit = clients.admit(OTHER_HOST).await;
    clients.evict();
    permit.renew();
    assert!(tokio::time::timeout(Duration::ZERO, permit.lost()).await.is_ok());
}

#[tokio::test]
async fn permit_is_lost_when_its_lease_runs_out_and_kept_by_a_request() {
    let clients = Clients::with_permits(1);
    let permit = clients.admit(OTHER_HOST).await;
    let lost_after = async |silence: u64| {
        permit.lease.send_modify(|lease| {
            lease.length = lease.length.map(|it| it.saturating_sub(Duration::from_secs(silence)))
        });
        tokio::time::timeout(Duration::from_millis(20), permit.lost()).await.is_ok()
    };
    assert!(lost_after(10).await);
    permit.renew();
    assert!(!lost_after(10).await);
    assert!(lost_after(60).await);
}

use std::net::Ipv4Addr;

use super::*;

const PROMETHEUS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const CROWD: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));

/// Lets a newcomer into a full house, and returns the position of the seat that had to go.
async fn displaced(clients: &Clients, seats: &mut Vec<Arc<Seat>>, newcomer: IpAddr) -> usize {
    let leave = async {
        tokio::task::yield_now().await;
        let position = seats.iter().position(|seat| seat.lease.borrow().length.is_none()).unwrap();
        seats.remove(position).lost().await;
        position
    };
    let (seat, position) = tokio::join!(clients.admit(newcomer), leave);
    seats.push(seat);
    position
}

#[tokio::test]
async fn flood_displaces_only_the_host_that_it_comes_from() {
    let clients = Clients::with_seats(3);
    let mut seats =
        vec![clients.admit(PROMETHEUS).await, clients.admit(CROWD).await, clients.admit(CROWD).await];
    for _ in 0..10 {
        assert_eq!(displaced(&clients, &mut seats, CROWD).await, 1);
    }
}

#[tokio::test]
async fn connection_with_a_recent_request_outlasts_a_silent_one() {
    let clients = Clients::with_seats(2);
    let mut seats = vec![clients.admit(CROWD).await, clients.admit(CROWD).await];
    tokio::time::sleep(Duration::from_millis(1)).await;
    seats[0].renew();
    assert_eq!(displaced(&clients, &mut seats, CROWD).await, 1);
}

#[tokio::test]
async fn request_does_not_win_back_a_seat_that_is_promised() {
    let clients = Clients::with_seats(1);
    let seat = clients.admit(CROWD).await;
    clients.evict();
    seat.renew();
    assert!(tokio::time::timeout(Duration::ZERO, seat.lost()).await.is_ok());
}

#[tokio::test]
async fn seat_is_lost_when_its_lease_runs_out_and_kept_by_a_request() {
    let clients = Clients::with_seats(1);
    let seat = clients.admit(CROWD).await;
    let lost_after = async |silence: u64| {
        seat.lease.send_modify(|lease| {
            lease.length = lease.length.map(|it| it.saturating_sub(Duration::from_secs(silence)))
        });
        tokio::time::timeout(Duration::from_millis(20), seat.lost()).await.is_ok()
    };
    assert!(lost_after(10).await);
    seat.renew();
    assert!(!lost_after(10).await);
    assert!(lost_after(60).await);
}

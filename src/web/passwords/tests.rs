use std::net::Ipv4Addr;
use std::time::Duration;

use super::*;

const PROMETHEUS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const OTHER_HOST: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2));

fn users(name: &str, password: &str) -> Users {
    Users::from_iter([(name.into(), bcrypt::hash(password, 4).unwrap().parse().unwrap())])
}

fn authorization(value: &str) -> HeaderMap {
    HeaderMap::from_iter([(AUTHORIZATION, value.parse().unwrap())])
}

fn basic(pair: &str) -> HeaderMap {
    authorization(&format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

#[tokio::test]
async fn only_the_right_pair_is_admitted() {
    let (auth, users) = (BasicAuth::default(), users("prom", "pä:ss"));
    for (headers, expected) in [
        (basic("prom:pä:ss"), true),
        (basic("prom:pä"), false),
        (basic("prom:"), false),
        (basic("prom"), false),
        (basic("other:pä:ss"), false),
        (authorization("Basic !"), false),
        (authorization(&format!("Bearer {}", BASE64_STANDARD.encode("prom:pä:ss"))), false),
        (HeaderMap::new(), false),
    ] {
        assert_eq!(auth.admits(&users, &headers, OTHER_HOST).await, expected, "{headers:?}");
    }
}

#[tokio::test]
async fn known_password_ends_with_its_hash_or_its_user() {
    let auth = BasicAuth::default();
    assert!(auth.admits(&users("prom", "old"), &basic("prom:old"), PROMETHEUS).await);
    assert!(!auth.admits(&users("prom", "new"), &basic("prom:old"), PROMETHEUS).await);
    assert!(!auth.admits(&users("other", "old"), &basic("prom:old"), PROMETHEUS).await);
}

#[tokio::test]
async fn known_password_does_not_queue() {
    let (auth, users, right) = (BasicAuth::default(), users("prom", "right"), basic("prom:right"));
    assert!(auth.admits(&users, &right, OTHER_HOST).await);
    let _busy = auth.bcrypt_queue.lock().await;
    assert_eq!(tokio::time::timeout(Duration::ZERO, auth.admits(&users, &right, OTHER_HOST)).await, Ok(true));
}

#[tokio::test]
async fn first_scrape_waits_for_one_wrong_password_of_another_host_not_for_all() {
    let (auth, users) = (Arc::new(BasicAuth::default()), users("prom", "right"));
    let busy = auth.bcrypt_queue.lock().await;
    let mut requests = tokio::task::JoinSet::new();
    for (pair, host) in [("prom:wrong", OTHER_HOST); 5].into_iter().chain([("prom:right", PROMETHEUS)]) {
        let (auth, users) = (auth.clone(), users.clone());
        requests.spawn(async move { auth.admits(&users, &basic(pair), host).await });
    }
    while !auth.host_queues.lock().unwrap().contains_key(&PROMETHEUS) {
        tokio::task::yield_now().await;
    }
    drop(busy);
    // Answers can overtake each other, but a password is stored before the next check begins.
    let mut answers = vec![requests.join_next().await.unwrap().unwrap()];
    answers.push(requests.join_next().await.unwrap().unwrap());
    assert!(auth.known.lock().unwrap().contains_key("prom"));
    answers.extend(requests.join_all().await);
    assert_eq!(answers.iter().filter(|&&is_admitted| is_admitted).count(), 1);
}

#[test]
fn every_refusal_takes_the_same_number_of_rounds() {
    for own_cost in [None, Some(4), Some(10), Some(12)] {
        let rounds: u64 = own_cost.into_iter().chain(padding(own_cost, 12)).map(|cost| 1 << cost).sum();
        assert_eq!(rounds, 1 << 12, "{own_cost:?}");
    }
}

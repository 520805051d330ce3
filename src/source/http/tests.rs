use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use rustls::pki_types::PrivateKeyDer;

use super::*;

const PATIENT: Duration = Duration::from_secs(60);

/// Gives the one connection that it takes to `answer`. Returns `host:port`.
fn server<T: Send + 'static>(
    answer: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (String, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (address, thread::spawn(move || answer(listener.accept().unwrap().0)))
}

/// Returns the head of the request, in lower case.
fn reply(mut stream: impl Read + Write, response: &[u8]) -> String {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let _ = stream.write_all(response);
    head.join("\n").to_lowercase()
}

fn fetch(client: &Client) -> Result<String, SourceError> {
    Ok(io::read_to_string(client.get("/nodes?x=1", &[("X-Token", "s3cret")], 1000)?.success()?)?)
}

fn failure_on(response: Vec<u8>) -> String {
    let (address, _) = server(move |stream| reply(stream, &response));
    let client = Client::new(&format!("http://user:s3cret@{address}"), None, PATIENT).unwrap();
    let message = fetch(&client).unwrap_err().to_string();
    assert!(message.contains(&format!("http://{address}/nodes")) && !message.contains("s3cret"), "{message}");
    message
}

#[test]
fn request_carries_the_base_path_headers_and_password() {
    let (address, head) = server(|stream| reply(stream, b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"));
    let client = Client::new(&format!("http://a:b@{address}/site/"), None, PATIENT).unwrap();
    assert_eq!(fetch(&client).unwrap(), "ok");
    let head = head.join().unwrap();
    for line in ["get /site/nodes?x=1 ", "x-token: s3cret", "authorization: basic ytpi"] {
        assert!(head.contains(line), "{head}");
    }
}

#[test]
fn redirect_is_not_followed() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = elsewhere.local_addr().unwrap();
    let message = failure_on(format!("HTTP/1.1 302 Found\r\nLocation: http://{target}/\r\n\r\n").into());
    assert!(message.contains("redirects are not followed"), "{message}");
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn bad_answers_name_their_cause_and_no_secret() {
    for (response, cause) in [
        ("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n", "401 Unauthorized; check the credentials"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", "cut off"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "cut off"),
        ("SSH-2.0-OpenSSH_9.2\r\n", "not HTTP"),
    ] {
        let message = failure_on(response.into());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn limit_counts_decompressed_bytes() {
    let head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nConnection: close\r\n\r\n".to_vec();
    let mut response = flate2::write::GzEncoder::new(head, flate2::Compression::best());
    response.write_all(&[0; 100_000]).unwrap();
    let response = response.finish().unwrap();
    assert!(response.len() < 1000);
    assert!(failure_on(response).contains("limit of 1000 bytes"));
}

#[test]
fn dripping_body_does_not_extend_the_deadline() {
    let (address, _) = server(|mut stream| {
        reply(&mut stream, b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n");
        while stream.write_all(b"x").is_ok() {
            thread::sleep(Duration::from_millis(50));
        }
    });
    let client = Client::new(&format!("http://{address}"), None, Duration::from_millis(300)).unwrap();
    assert!(matches!(fetch(&client), Err(SourceError::Hung { .. })));
}

#[test]
fn https_trusts_the_ca_file_and_no_stranger() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(crypto_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap());
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca_file, format!("\u{feff}{}", identity.cert.pem())).unwrap();

    let [trusted, stranger] = [Some(ca_file.path()), None].map(|ca_file| {
        let tls = rustls::ServerConnection::new(config.clone()).unwrap();
        let (address, _) = server(|stream| {
            reply(rustls::StreamOwned::new(tls, stream), b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        });
        fetch(&Client::new(&format!("https://{address}"), ca_file, PATIENT).unwrap())
    });
    assert_eq!(trusted.unwrap(), "ok");
    assert!(stranger.unwrap_err().to_string().contains("set the CA file"));
}

#[test]
fn malformed_url_is_refused_without_being_shown() {
    for url in [
        "",
        "ctl:6820",
        "ftp://ctl",
        "http://",
        "http://ctl:99999",
        "http://u:12/s3cret@ctl",
        "http://ctl?s3cret",
    ] {
        let message = Client::new(url, None, PATIENT).err().expect(url).to_string();
        assert!(message.contains("malformed") && !message.contains("s3cret"), "{message}");
    }
    assert_eq!(split_password("https://u:p@[::1]:6820/a/").unwrap().0, "https://[::1]:6820/a");
}

//! The life of one connection, from accepting it to closing it.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::clients::Permit;
use super::config::Config;
use super::handler::Handler;
use super::reply;
use crate::poller::Reader;

/// The limit for the request line and headers. There is room for the cookies of a single sign-on proxy.
const MAX_HEAD_BYTES: usize = 32 << 10;

/// The first byte that a TLS client sends.
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

pub async fn accept(listener: TcpListener, handler: Arc<Handler>, mut stopping: watch::Receiver<()>) {
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stopping.changed() => return,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}; check the limit on open files");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let permit = handler.clients.admit(peer.ip().to_canonical()).await;
        let connection = Connection { config: handler.config(), handler: handler.clone(), permit };
        let stopping = stopping.clone();
        tokio::spawn(async move {
            tokio::select! {
                result = connection.open(stream, stopping) => if let Err(error) = result {
                    tracing::debug!(%peer, "a connection failed: {error}");
                },
                () = connection.permit.lost() => tracing::debug!(%peer, "closed a connection that was slow or idle"),
            }
        });
    }
}

struct Connection {
    handler: Arc<Handler>,
    permit: Arc<Permit>,
    /// The configuration as it was when the client connected.
    config: Arc<Config>,
}

/// The status and text with which every request of a refused connection is answered.
type Refusal = (StatusCode, &'static str);

impl Connection {
    async fn open(&self, stream: TcpStream, stopping: watch::Receiver<()>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.config.tls else {
            return self.converse(stream, Ok(Reader::Anonymous), stopping).await;
        };
        let mut first = [0];
        if stream.peek(&mut first).await? == 0 {
            return Ok(());
        }
        if first != [TLS_HANDSHAKE_RECORD] {
            let refusal = (StatusCode::BAD_REQUEST, "This port speaks TLS; use https://.");
            return self.converse(stream, Err(refusal), stopping).await;
        }
        match tls.acceptor.accept(stream).await {
            Ok(stream) => {
                let refusal =
                    (StatusCode::FORBIDDEN, "The client certificate has no name in client_allowed_sans.");
                let reader = tls.reader(stream.get_ref().1).ok_or(refusal);
                self.converse(stream, reader, stopping).await
            }
            Err(error) => {
                let remedy = handshake_remedy(&error);
                self.handler
                    .log_refusal(self.permit.host, format!("the TLS handshake failed: {error}; {remedy}"));
                Ok(())
            }
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        reader: Result<Reader, Refusal>,
        mut stopping: watch::Receiver<()>,
    ) -> io::Result<()> {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request, reader).await) });
        let connection = http1::Builder::new()
            // The permit enforces the timeouts, as it also covers the handshake and a client that stops reading.
            .header_read_timeout(None)
            // `nc` and its like close their side once the request is sent.
            .half_close(true)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(2 * MAX_HEAD_BYTES)
            // Without this, hyper may copy the body for each client.
            .writev(true)
            .serve_connection(TokioIo::new(stream), service);
        tokio::pin!(connection);
        tokio::select! {
            result = &mut connection => result,
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
        .map_err(io::Error::other)
    }

    async fn answer(&self, request: Request<Incoming>, reader: Result<Reader, Refusal>) -> reply::Reply {
        let reader = match reader {
            Ok(reader) => reader,
            Err((status, line)) => {
                self.handler.log_refusal(self.permit.host, line);
                return reply::with(reply::text(status, line), header::CONNECTION, "close");
            }
        };
        self.permit.renew();
        let config = self.handler.config();
        let reply = self.handler.answer(&request.into_parts().0, self.permit.host, reader, &config).await;
        // Close after a reload: Prometheus keeps a connection for ever, and would never meet a new certificate or CA.
        if Arc::ptr_eq(&config, &self.config) {
            reply
        } else {
            reply::with(reply, header::CONNECTION, "close")
        }
    }
}

fn handshake_remedy(error: &io::Error) -> &'static str {
    use rustls::CertificateError::{BadSignature, UnknownIssuer};
    use rustls::Error::{InvalidCertificate, NoCertificatesPresented, PeerIncompatible};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(NoCertificatesPresented | InvalidCertificate(UnknownIssuer | BadSignature)) => {
            "give the client a certificate that the CA in client_ca_file has signed"
        }
        Some(InvalidCertificate(_)) => {
            "the client's certificate must be current, X.509 version 3, fit for client use and not marked CA:TRUE"
        }
        Some(PeerIncompatible(_)) => "allow a version, cipher suite and curve that the client has",
        _ => "check that the client trusts the server's certificate, and finds this host's name in it",
    }
}

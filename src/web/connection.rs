//! The life of one connection, from accepting it to closing it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::clients::{Clients, Seat};
use super::routes::Routes;
use crate::poller::Board;

/// The request line and headers. There is room for the cookies of a single sign-on proxy.
const MAX_HEAD_BYTES: usize = 32 << 10;

/// What all connections share.
pub struct Site {
    pub board: Arc<Board>,
    pub routes: Routes,
    pub clients: Clients,
}

pub async fn accept(listener: TcpListener, site: Arc<Site>, mut stopping: watch::Receiver<()>) {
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
        let seat = site.clients.admit(peer.ip()).await;
        let (site, stopping) = (site.clone(), stopping.clone());
        tokio::spawn(async move {
            tokio::select! {
                result = converse(stream, &site, &seat, stopping) => if let Err(error) = result {
                    tracing::debug!(%peer, "a connection failed: {error}");
                },
                () = seat.lost() => tracing::debug!(%peer, "closed a connection that was slow or idle"),
            }
        });
    }
}

async fn converse(
    stream: TcpStream,
    site: &Site,
    seat: &Seat,
    mut stopping: watch::Receiver<()>,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let service = service_fn(|request: Request<Incoming>| async {
        seat.renew();
        Ok::<_, Infallible>(site.routes.answer(&request.into_parts().0, &site.board).await)
    });
    let connection = http1::Builder::new()
        // The seat keeps the time, as it also covers the handshake and a client that stops reading.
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
    .map_err(std::io::Error::other)
}

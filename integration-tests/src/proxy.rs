//! A TCP proxy on loopback, whose connections can be stalled and cut.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Default)]
struct State {
    cuts: usize,
    holds_requests: bool,
    holds_replies: bool,
}

pub struct Proxy {
    pub port: u16,
    state: watch::Sender<State>,
}

impl Proxy {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            state: watch::Sender::default(),
        };
        let state = proxy.state.subscribe();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                let ((from_client, to_client), (from_server, to_server)) =
                    (client.into_split(), server.into_split());
                let (mut state, cuts) = (state.clone(), state.borrow().cuts);
                tokio::spawn(async move {
                    tokio::select! {
                        _ = pipe(from_client, to_server, state.clone(), |it| !it.holds_requests) => {}
                        _ = pipe(from_server, to_client, state.clone(), |it| !it.holds_replies) => {}
                        _ = state.wait_for(|it| it.cuts > cuts) => {}
                    }
                });
            }
        });
        proxy
    }

    pub fn hold_requests(&self, holds: bool) {
        self.state.send_modify(|it| it.holds_requests = holds);
    }

    pub fn hold_replies(&self, holds: bool) {
        self.state.send_modify(|it| it.holds_replies = holds);
    }

    /// Closes every connection. New ones work.
    pub fn cut(&self) {
        self.state.send_modify(|it| it.cuts += 1);
    }
}

async fn pipe(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut state: watch::Receiver<State>,
    is_open: fn(&State) -> bool,
) -> Option<()> {
    let mut bytes = vec![0; 1 << 16];
    loop {
        let count = from.read(&mut bytes).await.ok().filter(|&it| it > 0)?;
        state.wait_for(is_open).await.ok()?;
        to.write_all(&bytes[..count]).await.ok()?;
    }
}

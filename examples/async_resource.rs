//! Pools a resource of its own from async code: connections to a small line-based service.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pool_core::{AsyncPool, AsyncPooledObjectFactory, BoxError, Condition, PoolConfig};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

struct Client {
    stream: BufReader<TcpStream>,
    /// Stays set if a request fails or its future is dropped.
    awaits_reply: bool,
}

impl Client {
    async fn shout(&mut self, text: &str) -> io::Result<String> {
        self.awaits_reply = true;
        self.stream
            .write_all(format!("{text}\n").as_bytes())
            .await?;
        let mut reply = String::new();
        if self.stream.read_line(&mut reply).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.awaits_reply = false;
        Ok(reply.trim_end().to_owned())
    }
}

struct ClientFactory(SocketAddr);

impl AsyncPooledObjectFactory for ClientFactory {
    type Object = Client;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Client> {
        Ok(Client {
            stream: BufReader::new(TcpStream::connect(self.0).await?),
            awaits_reply: false,
        })
    }

    async fn validate(&self, client: &mut Client) -> io::Result<()> {
        client.shout("ping").await.map(drop)
    }

    /// An unread reply would become the answer to the next borrower's request.
    fn passivate(&self, client: &mut Client) -> io::Result<Condition> {
        Ok(match client.awaits_reply {
            true => Condition::Broken,
            false => Condition::Ready,
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let factory = ClientFactory(start_service().await?);
    let pool = AsyncPool::new(factory, PoolConfig::default().name("shout").max_active(4)).await?;

    let mut requests = JoinSet::new();
    for n in 0..100 {
        let pool = pool.clone();
        requests.spawn(async move {
            let reply = pool.get().await?.shout(&format!("hello {n}")).await?;
            assert_eq!(reply, format!("HELLO {n}"));
            Ok::<_, BoxError>(())
        });
    }
    requests.join_all().await.into_iter().try_for_each(|r| r)?;
    println!("100 tasks each got their own reply.\n");

    pool.close_gracefully(Duration::from_secs(5)).await?;
    println!("{}", pool.stats());
    Ok(())
}

/// Answers each line with the same line in capitals.
async fn start_service() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (reader, mut writer) = stream.split();
                let mut lines = BufReader::new(reader).lines();
                while let Some(line) = lines.next_line().await? {
                    let reply = line.to_uppercase() + "\n";
                    writer.write_all(reply.as_bytes()).await?;
                }
                io::Result::Ok(())
            });
        }
    });
    Ok(address)
}

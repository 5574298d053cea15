//! A throw-away server process.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, iter};

use parking_lot::Mutex;

use crate::wait_until;

/// Whom servers run as when the tests run as root, which databases refuse.
const NOBODY: u32 = 65534;

/// Runs `$2...`, and sends it the signal `$1` once its own input closes. The input is a pipe from
/// the test process, so that happens however the tests end. A server that will not stop is killed.
const SUPERVISOR: &str = r#"
    signal=$1; shift
    exec 3<&0
    "$@" 3<&- >&2 & server=$!
    (
        exec >&2
        read -r _ <&3
        kill -s "$signal" "$server"
        for _ in $(seq 30); do sleep 1; done
        kill -s KILL "$server"
    ) & watcher=$!
    wait "$server"
    kill "$watcher" 2>/dev/null
"#;

/// Removes the folder `$1` once its own input closes. The supervisor holds that open too, because
/// a server that loses its folder may never finish stopping.
const JANITOR: &str = r#"read -r _; rm -rf "$1""#;

/// A server with a temporary folder and a loopback port of its own. The process and the folder go
/// when this is dropped or the test process ends, also if it is killed, so it may live in a `static`.
///
/// ```no_run
/// let mut server = pool_tests::Server::new();
/// let port = server.port().to_string();
/// server.launch("redis-server", ["--port", &port], "TERM");
/// server.restart();
/// ```
pub struct Server {
    running: Mutex<Option<Tethered>>,
    /// The stop signal, the program and its arguments.
    launch: Vec<OsString>,
    folder: PathBuf,
    user: Option<u32>,
    /// Claims the TCP port of the same number among test processes, also while the server is down.
    claim: UdpSocket,
    janitor: Tethered,
}

impl Server {
    /// Reserves a folder and a port. Nothing runs until [`launch`](Self::launch).
    #[expect(clippy::new_without_default, reason = "it has side effects")]
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("pool-test-").tempdir();
        let folder = folder.expect("a temporary folder").keep();
        let janitor = Tethered::spawn(Command::new("sh").args(["-c", JANITOR, "sh"]).arg(&folder));
        let is_root = folder.metadata().expect("the new folder").uid() == 0;
        let user = is_root.then_some(NOBODY);
        chown(&folder, user, user).expect("handing the folder over");
        Self {
            running: Mutex::new(None),
            launch: Vec::new(),
            folder,
            user,
            claim: claim_port(),
            janitor,
        }
    }

    /// The server's working directory.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The port that the server must listen on.
    pub fn port(&self) -> u16 {
        self.address().port()
    }

    /// The loopback address with that port.
    pub fn address(&self) -> SocketAddr {
        self.claim.local_addr().expect("a bound socket")
    }

    /// Puts a file in the folder that only the server's user can read, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        use std::os::unix::fs::PermissionsExt;

        let path = self.folder.join(name);
        fs::write(&path, contents).expect("writing a server's file");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("hiding the file");
        chown(&path, self.user, self.user).expect("handing the file over");
        path
    }

    /// Runs a set-up program, such as `initdb`, as the server's user. Panics if it fails.
    pub fn run(&self, program: impl AsRef<OsStr>, args: impl IntoIterator<Item: AsRef<OsStr>>) {
        let output = self.command(&program).args(args).output();
        let output = output.unwrap_or_else(|error| panic!("{:?}: {error}", program.as_ref()));
        assert!(
            output.status.success(),
            "{:?}: {output:?}",
            program.as_ref()
        );
    }

    /// Starts the server, which `signal` (such as `TERM`) stops, and waits until its port is open.
    pub fn launch(
        &mut self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        signal: &str,
    ) {
        self.launch = vec![signal.into(), program.as_ref().into()];
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        self.launch.extend(args);
        self.start();
    }

    /// Starts the stopped server again, and waits until its port is open.
    pub fn start(&self) {
        let mut running = self.running.lock();
        assert!(running.is_none(), "the server is already running");
        let log_path = self.folder.join("server.log");
        let log = File::create(&log_path).expect("the server's log");
        let mut command = self.command("sh");
        command.args(["-c", SUPERVISOR, "sh"]).args(&self.launch);
        let to_janitor = self.janitor.0.stdin.as_ref().expect("it was piped").as_fd();
        command.stdout(to_janitor.try_clone_to_owned().expect("copying a pipe"));
        let supervisor = running.insert(Tethered::spawn(command.stderr(log)));
        wait_until("the server listens", || {
            if let Ok(Some(_)) = supervisor.0.try_wait() {
                let log = fs::read_to_string(&log_path).unwrap_or_default();
                panic!("{:?} ended:\n{log}", self.launch);
            }
            TcpStream::connect(self.address()).is_ok()
        });
    }

    /// Stops the server and waits until it has ended. Its folder and port are kept.
    pub fn stop(&self) {
        self.running.lock().take();
    }

    /// Stops the server and starts it again.
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("HOME", &self.folder);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

/// Finds a program in the `PATH`, the `sbin` folders or `elsewhere`. Panics if it is not installed.
pub fn find_program(name: &str, elsewhere: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(["/usr/sbin".into(), "/usr/local/sbin".into()])
        .chain(elsewhere)
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed: run tests/install-servers"))
}

/// A script that ends when its input closes. Dropping this closes the input and waits.
struct Tethered(Child);

impl Tethered {
    fn spawn(command: &mut Command) -> Self {
        // In a group of its own, it survives the Ctrl-C that it has to clean up after.
        let child = command.stdin(Stdio::piped()).process_group(0).spawn();
        Self(child.expect("starting sh"))
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

/// Picks below the ephemeral range, so that no outgoing connection takes the port during a restart.
fn claim_port() -> UdpSocket {
    iter::repeat_with(|| (Ipv4Addr::LOCALHOST, fastrand::u16(15_000..30_000)))
        .take(1000)
        .find_map(|address| {
            let claim = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| claim)
        })
        .expect("a free loopback port")
}

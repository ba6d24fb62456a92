//! All that only Unix has, and what only Linux has. No other file names a system call or a place in `/proc`.

use std::fs::{File, Metadata, Permissions};
use std::os::fd::AsRawFd;
pub use std::os::unix::fs::FileExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::forks::PerProcess;

/// Tells a file from all others, by whatever name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }
}

/// When its content last changed, in seconds and nanoseconds since 1970.
pub fn modified(file: &Metadata) -> (i64, i64) {
    (file.mtime(), file.mtime_nsec())
}

/// When anything about it last changed, in microseconds since 1970. No program can set this.
pub fn changed(file: &Metadata) -> i64 {
    file.ctime() * 1_000_000 + file.ctime_nsec() / 1000
}

/// Whether an open file has been deleted or replaced.
pub fn is_unlinked(file: &Metadata) -> bool {
    file.nlink() == 0
}

pub fn is_executable(file: &Metadata) -> bool {
    file.mode() & 0o111 != 0
}

pub fn private_folder() -> Permissions {
    Permissions::from_mode(0o700)
}

/// Gives `successor` the mode and, as far as this user may, the owner and group of the file at `path`, if there is one.
pub fn inherit_access(successor: &Path, path: &Path) -> std::io::Result<()> {
    let Ok(old) = path.metadata() else { return Ok(()) };
    let new = successor.metadata()?;
    let mut mode = old.mode() & 0o777;
    if new.uid() != old.uid() {
        drop(chown(successor, Some(old.uid()), None));
    }
    // What was meant for one group is not given to another.
    if new.gid() != old.gid() && chown(successor, None, Some(old.gid())).is_err() {
        mode = mode & 0o707 | (mode & 0o007) << 3;
    }
    if mode == new.mode() & 0o777 { Ok(()) } else { std::fs::set_permissions(successor, Permissions::from_mode(mode)) }
}

/// Lets the disk start on what has been written, so that a later sync waits for little.
#[allow(unsafe_code, reason = "the standard library can only sync and wait")]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn start_saving(file: &File) {
    // SAFETY: the descriptor is open, and no memory is passed. A failure to write is reported by the sync.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
}

/// Lets the disk start on bytes that will soon be read.
#[allow(unsafe_code, reason = "the standard library can only read and wait")]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn start_reading(file: &File, range: &std::ops::Range<u64>) {
    // SAFETY: the descriptor is open, and no memory is passed. It is only advice, so a failure does not matter.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::posix_fadvise(
            file.as_raw_fd(),
            range.start as _,
            (range.end - range.start) as _,
            libc::POSIX_FADV_WILLNEED,
        );
    }
}

/// The bytes that this process has had read from disks, and not from the page cache. Only Linux tells.
fn bytes_from_disk() -> Option<u64> {
    let counts = std::fs::read_to_string("/proc/self/io").ok()?;
    counts.lines().find_map(|line| line.strip_prefix("read_bytes: "))?.parse().ok()
}

/// Whether the process has lately been reading what the page cache lacks.
pub fn is_reading_disk() -> bool {
    const INTERVAL: Duration = Duration::from_millis(40);
    const LEAST_BYTES: u64 = 256 << 10;
    static LAST: PerProcess<Mutex<Option<(Instant, u64, bool)>>> = PerProcess::new();
    let mut last = LAST.get(Mutex::default).lock();
    match *last {
        Some((time, _, verdict)) if time.elapsed() < INTERVAL => verdict,
        _ => {
            let bytes = bytes_from_disk().unwrap_or(0);
            let verdict = bytes >= last.map_or(0, |(_, before, _)| before) + LEAST_BYTES;
            last.insert((Instant::now(), bytes, verdict)).2
        }
    }
}

/// Makes a write to a closed pipe, or past `ulimit -f`, an error. By default it kills the process, which leaves its draft.
#[allow(unsafe_code, reason = "the standard library cannot ignore a signal")]
pub fn survive_failed_writes() {
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        // SAFETY: no handler is installed, so no code runs when the signal comes.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Keeps files from taking the place of a closed stdout, as Rust's own start-up does.
pub fn occupy_standard_streams() {
    let open = || File::options().read(true).write(true).open("/dev/null").ok();
    std::iter::from_fn(open).take_while(|file| file.as_raw_fd() <= 2).for_each(std::mem::forget);
}

/// Keeps the terminal's Ctrl-C from a child.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

pub fn was_terminated(ended: ExitStatus) -> bool {
    ended.signal() == Some(libc::SIGTERM)
}

/// The signals by which a user or a service manager asks a server to end.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Says whether this process may have huge pages, and gives what held before.
#[allow(unsafe_code, reason = "this system call has no safe wrapper")]
pub fn allow_huge_pages(allows: bool) -> bool {
    // SAFETY: only numbers are passed, and no memory changes what it holds.
    #[cfg(target_os = "linux")]
    unsafe {
        let was_disabled = libc::prctl(libc::PR_GET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize);
        libc::prctl(libc::PR_SET_THP_DISABLE, usize::from(!allows), 0usize, 0usize, 0usize);
        was_disabled == 0
    }
    #[cfg(not(target_os = "linux"))]
    allows
}

/// Says whether the whole huge pages within the capacity of `cells` should be such.
#[allow(unsafe_code, reason = "this system call has no safe wrapper")]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn want_huge_pages<T>(cells: &mut Vec<T>, wants: bool) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = cells.as_mut_ptr().cast::<libc::c_void>().map_addr(|start| start.next_multiple_of(HUGE_PAGE));
    let bytes = (cells.capacity() * size_of::<T>() / HUGE_PAGE).saturating_sub(1) * HUGE_PAGE;
    // SAFETY: the range lies within the vector's allocation, and this advice does not change what it holds.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::madvise(start, bytes, if wants { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE });
    }
}

pub fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim_end().to_owned()
}

/// Equal for processes that can see each other. `None` where that cannot be told.
pub fn process_space() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", boot.trim(), namespace.display()))
}

/// For a process in this [`process_space`].
pub fn is_running(process: u32) -> bool {
    Path::new(&format!("/proc/{process}")).exists()
}

pub fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// Where Linux must free memory, it then takes this process before others.
pub fn be_killed_first() {
    drop(std::fs::write("/proc/self/oom_score_adj", "1000"));
}

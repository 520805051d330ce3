//! Keeps the heap from growing over many polls.

/// glibc raises its threshold for `mmap` when a large block is freed. Each poll's long lists then land in the
/// heaps of its threads, and leave holes that are never given back. A fixed threshold saves a quarter of the memory,
/// and one heap for all threads lets each source use what the others have freed.
#[allow(unsafe_code)]
pub fn return_large_blocks() {
    // SAFETY: it takes no pointers, and is called before there is a second thread.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

//! What the worker provides, in `web/src/runtime/worker/instance.ts`. Where one of these fails it throws, which ends
//! the engine.

#[link(wasm_import_module = "chaski")]
unsafe extern "C" {
    /// Writes the bytes that are on offer, which must number `len`.
    fn take(target: *mut u8, len: usize);
    /// Writes `len` bytes of a file. An `f64` is exact for any offset in a Blob.
    pub fn read(name: *const u8, name_len: usize, offset: f64, target: *mut u8, len: usize);

    /// Negative if there is no such file.
    pub safe fn file_size(name: *const u8, name_len: usize) -> f64;
    /// Offers the decoders' reply and returns its length, or offers why there is none and returns `!length`.
    pub safe fn decode(request: *const u8, len: usize) -> isize;
    pub safe fn reply(message: *const u8, len: usize);
    pub safe fn steady_ms() -> f64;
    pub safe fn unix_ms() -> f64;
    /// The seconds by which the local clock is ahead.
    pub safe fn utc_offset() -> i32;
    pub safe fn random() -> u64;
    pub safe fn log(level: u32, line: *const u8, len: usize);
    /// Notes that an allocation failed, in case a trap follows.
    pub safe fn refused(bytes: usize);
    pub safe fn panicked(message: *const u8, len: usize) -> !;
}

/// The `len` bytes that JavaScript has offered.
pub fn offered(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    // SAFETY: it writes at most `len` bytes.
    unsafe { take(bytes.as_mut_ptr(), len) };
    bytes
}

/// The clock that llguidance links to.
#[unsafe(no_mangle)]
extern "C" fn now() -> f64 {
    steady_ms()
}

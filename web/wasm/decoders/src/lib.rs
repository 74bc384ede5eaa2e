//! Decodes one image or recording for the engine's wasm, whose [`chaski_media::RemoteDecoders`] makes the request.
//!
//! The host writes the request where [`allocate`] says, and calls [`decode`]. It makes a new instance for each file, so
//! nothing is ever freed, and a trap costs only that file. The module has no imports.
//!
//! Internal to chaski: this API may change in any release.

/// Makes room for a request of `len` bytes.
#[unsafe(no_mangle)]
pub extern "C" fn allocate(len: usize) -> *mut u8 {
    vec![0; len].leak().as_mut_ptr()
}

/// Returns the address of the reply's length, a little-endian u32 that may be unaligned. The reply follows it.
///
/// # Safety
///
/// `request` is what [`allocate`] returned for `len`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn decode(request: *const u8, len: usize) -> *const u8 {
    // SAFETY: `allocate` made these bytes, and nothing frees them.
    let request = unsafe { std::slice::from_raw_parts(request, len) };
    let mut reply = vec![0; size_of::<u32>()];
    chaski_media::answer_request(request, &mut reply);
    let (len, rest) = reply.split_at_mut(size_of::<u32>());
    len.copy_from_slice(&(rest.len() as u32).to_le_bytes());
    reply.leak().as_ptr()
}

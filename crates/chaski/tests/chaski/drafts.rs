//! Speculative decoding.

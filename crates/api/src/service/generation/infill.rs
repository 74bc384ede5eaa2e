//! Filling in the middle.

//! Tool calls and reasoning.

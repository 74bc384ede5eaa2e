//! The session is tested through `chaski glue`, in the crate `chaski`.

mod codec;
mod typescript;

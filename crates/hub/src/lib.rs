//! Finds, downloads and imports models.

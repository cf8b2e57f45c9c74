//! The write-ahead log and the rollback journal: bytes in, checked frames and records out.

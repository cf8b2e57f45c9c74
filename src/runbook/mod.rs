//! The steps around a salvage: snapshot, rank and install.

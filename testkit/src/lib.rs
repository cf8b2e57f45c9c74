//! Seeded databases, damage and ground truth.

//! Tests of the archive, which stores checkpoints and evicted state.

mod checkpoints;
mod eviction;
mod index;
mod index_corruption;
mod retention;
mod startup;

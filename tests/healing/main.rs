//! No wrong clock and no wrong stamp blinds a fleet for long.

mod forge;
mod scenes;
mod simulation;
#[path = "../support/mod.rs"]
mod support;

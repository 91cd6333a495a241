//! Antecede's clocks, stamps and state machines. Applications use the `antecede` crate.
//!
//! Nothing here takes a lock, reads the time, draws a random number or calls back. The caller
//! passes the time in, and gets back what happened:
//!
//! ```
//! use antecede_core::clock::{Date, NodeId};
//! use antecede_core::engine::{Engine, Settings};
//! use antecede_core::stamp::Relation;
//!
//! let mut a = Engine::new(NodeId::from_random(1), "A", Settings::default())?;
//! let mut b = Engine::new(NodeId::from_random(2), "B", Settings::default())?;
//! let now = Date::default();
//!
//! let sent = a.tick(now).value;
//! b.merge(&sent, now)?;
//! assert_eq!(sent.relation(&b.tick(now).value), Relation::Before);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The modules are layers. [`stamp`] uses only [`clock`]. [`detect`], [`order`] and [`resolve`]
//! use those two, and [`engine`] stands on top.

#![forbid(unsafe_code)]

pub mod clock;
pub mod detect;
pub mod engine;
pub mod order;
pub mod resolve;
pub mod stamp;

#[cfg(test)]
mod testing;

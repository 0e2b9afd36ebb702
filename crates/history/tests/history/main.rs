//! Tests the recorder with the events of a real broker.

mod fixture;
mod limits;
mod queries;
mod states;
mod traces;

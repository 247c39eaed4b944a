//! Other programs: what they are started with, and running one to its end.

mod program;
mod run;

pub use program::{Environment, Program, check_program, command, missing};
pub use run::{Exit, Invocation, run};

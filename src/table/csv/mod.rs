//! CSV in any dialect.
//!
//! [`open`] reads the top of a file (`top`), and detects what the rule leaves open (`detect`,
//! `sample`). The [`Rows`] that it gives are cut into `chunks`. Each chunk is parsed (`dialect`,
//! `quick`) and fitted to the columns (`rows`), and `reader` follows the file in order to its end.

mod chunks;
mod detect;
mod dialect;
mod options;
mod quick;
mod reader;
mod rows;
mod sample;
mod top;

pub use chunks::Rows;
pub use dialect::Dialect;
pub use options::{Options, Pace};
pub use top::open;

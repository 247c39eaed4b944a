//! Lends one file of a stream in which each file has its own checksum.

use std::io::{self, BufRead, Read};

use super::{Member, Visitor, stream::drain};
use crate::{
    entry::{Body, read_buffered},
    fault::{Code, Result},
};

/// Leaves the stream at the end of the file. Damage to a file is no fault of the archive if the
/// visitor goes on without that file, as it does under `what-worked`.
pub fn lend(file: &mut dyn BufRead, member: &Member, visitor: &mut dyn Visitor) -> Result<()> {
    let mut loan = Loan { file, is_in_use: false };
    visitor.take(Body::Stream(&mut loan))?;
    match drain(loan.file) {
        Err(fault) if !loan.is_in_use && matches!(fault.code(), Code::Damaged | Code::Password) => {
            Ok(())
        }
        verdict => verdict.map_err(|fault| fault.about(&member.name)),
    }
}

struct Loan<'a> {
    file: &'a mut dyn BufRead,
    /// Whether the borrower has seen bytes, and no error since.
    is_in_use: bool,
}

impl BufRead for Loan<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let chunk = self.file.fill_buf();
        self.is_in_use = chunk.is_ok();
        chunk
    }

    fn consume(&mut self, count: usize) {
        self.file.consume(count);
    }
}

impl Read for Loan<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
